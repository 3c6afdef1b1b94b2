//! Operations that report the host's status and check that the page still works.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use solweb_chat::{Ask, Origin, Purpose, Reader, TurnState};
use solweb_core::{Effect, Error, Operation, iso_time};
use solweb_wire::{Effort, Fault, Finding, Pick, Survey, TurnId};

use super::{ErrorInfo, Host, turns};
use crate::report::outline;
use crate::report::recording::Recording;

const INSTRUCTION: &str = "This is a test of a browser extension. Reply with exactly the following \
    Markdown, and nothing else. Do not save it to memory.\n\n";
const SAMPLE: &str = "A **bold** word and `inline_code`, as in `https://example.com/my_page`.\n\n\
    - one\n- two\n\n```json\n{\"tool\": \"final\", \"text\": \"a < b\"}\n```";

/// Show the browser, the work in progress, and what blocks it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Status {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct HostStatus {
    pub version: String,
    /// The build that the browser has loaded.
    pub extension: Option<String>,
    /// Why no browser is connected.
    pub no_browser: Option<ErrorInfo>,
    pub no_browser_for_s: f64,
    /// Whether any browser has ever connected.
    pub has_had_browser: bool,
    /// Other browser profiles that have asked to connect.
    pub waiting_browsers: Vec<WaitingBrowser>,
    pub paused_by_owner: bool,
    pub pauses: Vec<Pause>,
    pub lesser_models: BTreeMap<Effort, String>,
    /// What pages have found by its role, by its key in `page.toml`. Null is a part that they do without.
    pub fallbacks: BTreeMap<String, Value>,
    /// Why the last change to `page.toml` is not in use.
    pub profile_error: Option<String>,
    pub tabs: usize,
    pub in_flight: usize,
    pub queue: usize,
    pub unknown_turns: Vec<TurnId>,
    /// The median time of the answered turns among the latest 20.
    pub turn_p50_s: Option<f64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct WaitingBrowser {
    pub id: String,
    pub name: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Pause {
    #[serde(flatten)]
    pub trouble: ErrorInfo,
    pub efforts: Vec<Effort>,
    pub resume_at: Option<String>,
}

/// Load chatgpt.com in a tab, and say which selectors find their element. Sends nothing.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckPage {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PageCheck {
    pub generation: String,
    pub obstacle: Option<ErrorInfo>,
    /// Each is `found`, `missing` or `unseen`.
    #[schemars(with = "BTreeMap<String, String>")]
    pub selectors: BTreeMap<String, Finding>,
    /// What the page has found by its role, by its key in `page.toml`.
    pub fallbacks: BTreeMap<String, Value>,
    pub outline: String,
}

/// Send a test prompt, and return the page at each step and its stream, with nothing of yours in
/// them. Spends one message.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RecordPage {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PageRecording {
    /// Why the turn failed, if it did.
    pub failure: Option<ErrorInfo>,
    /// What `scripts/replay` takes. Null if no page was reached.
    pub recording: Option<Value>,
}

/// Send a test prompt with a URL and code, and return each reader's reply. Spends one message.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckRoundTrip {}

/// The same reply, as each reader saw it.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RoundTrip {
    pub turn: TurnId,
    pub model: Option<String>,
    /// Whether the page sent the prompt exactly. False if unknown.
    pub is_prompt_exact: bool,
    pub from_stream: Option<String>,
    pub from_page: Option<String>,
    pub page_error: Option<ErrorInfo>,
}

/// Type the longest message into a new chat in a hidden tab, and read it back. Sends nothing.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckTyping {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Typing {
    pub characters: usize,
    /// This includes loading the page.
    pub seconds: f64,
}

impl From<Fault> for Pause {
    fn from(fault: Fault) -> Self {
        Self {
            efforts: Effort::ALL.into_iter().filter(|it| fault.covers(*it)).collect(),
            resume_at: fault.limit.as_ref().and_then(|limit| limit.until).map(iso_time),
            trouble: fault.into(),
        }
    }
}

impl Operation for Status {
    const NAME: &str = "status";
    const EFFECT: Effect = Effect::Reads;
    type Context = Host;
    type Output = HostStatus;

    async fn run(self, Host { chat, .. }: &Host) -> Result<HostStatus, Error> {
        let status = chat.status();
        let mut faults: Vec<_> = status.pauses.into_iter().map(|pause| pause.fault).collect();
        // Its pause ends when it is time to look again, but it holds until a sign-in has been seen.
        faults.retain(|fault| !fault.cause.needs_owner());
        let pauses = status.owner_needed.into_iter().chain(faults).map(Pause::from);
        let waiting = status.waiting_browsers.into_iter();
        let turns: Vec<turns::Turn> =
            chat.turns(turns::DEFAULT_COUNT)?.into_iter().map(Into::into).collect();
        let unknown = turns.iter().filter(|turn| turn.state == TurnState::Unknown);
        Ok(HostStatus {
            version: env!("CARGO_PKG_VERSION").into(),
            extension: status.browser.clone().ok(),
            no_browser: status.browser.err().map(ErrorInfo::from),
            no_browser_for_s: status.absent_for as f64 / 1000.0,
            has_had_browser: status.has_had_browser,
            waiting_browsers: waiting
                .map(|it| WaitingBrowser { id: it.id, name: it.name })
                .collect(),
            paused_by_owner: status.paused_by_owner,
            pauses: pauses.collect(),
            lesser_models: status.demotions,
            fallbacks: status.fallbacks,
            profile_error: status.profile_error,
            tabs: status.tabs,
            in_flight: status.in_flight,
            queue: status.queue,
            unknown_turns: unknown.map(|turn| turn.id).collect(),
            turn_p50_s: turns::median_seconds(&turns),
        })
    }
}

/// Fail if a sign-out, a challenge or a cap would block a turn of this effort. Loads one page, and
/// sends nothing.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckAccess {
    pub effort: Effort,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Access {
    pub ok: bool,
}

impl Operation for CheckAccess {
    const NAME: &str = "check_access";
    const EFFECT: Effect = Effect::Reads;
    type Context = Host;
    type Output = Access;

    async fn run(self, Host { chat, .. }: &Host) -> Result<Access, Error> {
        chat.check_access(self.effort).await?;
        Ok(Access { ok: true })
    }
}

impl Operation for CheckPage {
    const NAME: &str = "check_page";
    const EFFECT: Effect = Effect::Reads;
    type Context = Host;
    type Output = PageCheck;

    async fn run(self, Host { chat, .. }: &Host) -> Result<PageCheck, Error> {
        let Survey { generation, obstacle, selectors, fallbacks, snapshot } = chat.survey().await?;
        Ok(PageCheck {
            generation,
            obstacle: obstacle.map(ErrorInfo::from),
            selectors: selectors.into_iter().collect(),
            fallbacks: fallbacks.into_iter().collect(),
            outline: outline::of(&snapshot.nodes),
        })
    }
}

impl Operation for RecordPage {
    const NAME: &str = "record_page";
    const EFFECT: Effect = Effect::Changes;
    type Context = Host;
    type Output = PageRecording;

    async fn run(self, Host { chat, .. }: &Host) -> Result<PageRecording, Error> {
        let (key, ask) = test_prompt();
        let prompt = ask.prompt.clone();
        let (outcome, records) = chat.record(&key, ask).await;
        let recording =
            (!records.is_empty()).then(|| json!(Recording::new(records, &prompt, SAMPLE)));
        Ok(PageRecording { failure: outcome.err().map(|it| it.fault.into()), recording })
    }
}

impl Operation for CheckRoundTrip {
    const NAME: &str = "check_round_trip";
    const EFFECT: Effect = Effect::Changes;
    type Context = Host;
    type Output = RoundTrip;

    async fn run(self, Host { chat, .. }: &Host) -> Result<RoundTrip, Error> {
        let (key, ask) = test_prompt();
        let answer = chat.ask(&key, ask, |_| {}).await.map_err(|mut failure| {
            if failure.has_another_insertion() {
                failure.fault.detail += " The next prompt will be inserted in another way.";
            }
            failure.fault
        })?;
        let (from_stream, from_page) = match answer.reader {
            Reader::Stream => (Some(answer.text), chat.reread(answer.turn).await),
            Reader::Page => (None, Ok(answer.text)),
        };
        Ok(RoundTrip {
            turn: answer.turn,
            model: answer.model,
            is_prompt_exact: answer.reader == Reader::Stream,
            from_stream,
            page_error: from_page.clone().err().map(ErrorInfo::from),
            from_page: from_page.ok(),
        })
    }
}

impl Operation for CheckTyping {
    const NAME: &str = "check_typing";
    const EFFECT: Effect = Effect::Reads;
    type Context = Host;
    type Output = Typing;

    async fn run(self, Host { chat, .. }: &Host) -> Result<Typing, Error> {
        let start = std::time::Instant::now();
        let characters = chat.try_longest_prompt().await?;
        Ok(Typing { characters, seconds: start.elapsed().as_secs_f64() })
    }
}

/// Returns the key and the prompt for a test in a new chat.
fn test_prompt() -> (String, Ask) {
    let conversation = solweb_chat::new_conversation();
    let key = format!("check/{}", conversation.0);
    let ask = Ask {
        conversation,
        prompt: format!("{INSTRUCTION}{SAMPLE}"),
        files: Vec::new(),
        effort: Effort::Instant,
        pick: Pick::Current,
        must_be_exact: true,
        live: false,
        origin: Origin::new("doctor", Purpose::Prompt, "A test of the page"),
    };
    (key, ask)
}
