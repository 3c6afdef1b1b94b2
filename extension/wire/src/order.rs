//! What the host asks of a page, and what the page reports.

use serde::{Deserialize, Serialize};

use crate::profile::Insertion;
use crate::{Choice, Effort, Fault, Findings, Millis, PageState, SITE, Survey};

pub type TurnId = i64;

/// One attempt to send a turn. Orders and reports for any other attempt are ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AttemptId {
    pub turn: TurnId,
    pub attempt: u32,
}

/// From the worker to a content script.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToPage<Profile> {
    Profile(Profile),
    Order(Order),
    /// Drop the turn, leave no draft of ours behind, and say whether the tab may be closed.
    Vacate,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FromPage {
    Report(Report),
    Vacancy(Vacancy),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Vacancy {
    Vacant,
    Generating,
    /// The owner has clicked or typed in the page.
    InUse,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub ticket: AttemptId,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Do everything short of the click.
    Prepare(Draft),
    /// Click Send, if this very page is prepared for the ticket, and read the reply.
    Send {
        /// Report text as it arrives.
        live: bool,
        /// By the page's own clock. An order that comes later does not click.
        not_after: Millis,
    },
    /// Find a prompt that may have been sent, and read its reply. This never sends.
    Capture {
        sought: Sought,
        /// The page was loaded for this order, so it has no half-drawn reply left over.
        fresh: bool,
        /// Press Stop instead of reading.
        stop: bool,
    },
    /// Answer with `Event::Here`, and go on.
    Probe,
    /// Check the profile against the page. This never sends.
    Survey(Place),
    /// Give `Event::Here` if a new chat could be begun at this effort. This touches nothing.
    Glance(Effort),
    /// Say what the page shows. With `repair`, first choose its strongest model and effort. This never sends.
    Look { place: Place, repair: bool },
    /// If the picker shows one of `ours`, set it to `theirs`. Answer with `Event::Here`. This never sends.
    Restore { theirs: Choice, ours: Vec<Choice> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Draft {
    pub place: Place,
    pub prompt: String,
    pub files: Vec<File>,
    pub effort: Effort,
    pub pick: Pick,
    /// The site restores drafts across tabs. These are ours, and may be replaced.
    pub own_drafts: Vec<Fingerprint>,
    /// The ways before this one have altered a prompt.
    pub first_insertion: Option<Insertion>,
    pub findings: Findings,
    /// The id of the answer that the caller got for the head.
    pub last_answer: Option<String>,
}

/// Which of the picker's models to use. Its first is taken for the strongest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pick {
    #[default]
    Current,
    First,
    /// The first, and the effort must be its highest.
    Strongest,
    /// The first that offers the effort now.
    Any,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sought {
    pub place: Place,
    pub prompt: String,
    pub effort: Effort,
    /// The prompt's id, once it is known.
    pub message: Option<String>,
    /// The site has said that the reply is over, whatever signs of work the page shows.
    pub is_over: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct File {
    pub name: String,
    pub media_type: String,
    pub base64: String,
}

/// Where a conversation stands on the site. A new chat has only a start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub start: Start,
    pub url: Option<String>,
    /// The id of the last prompt that was answered.
    pub head: Option<String>,
}

/// The page on which a chat begins.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Start {
    pub url: String,
    /// Stands in the page's address, unless the site has sent the tab elsewhere.
    pub mark: String,
    /// The site does not keep the chat, so it never has an address and ends with its page.
    pub temporary: bool,
}

impl Start {
    /// From the address of a project's page, or of any chat in it.
    pub fn of_project(address: &str) -> Option<Self> {
        let path =
            address.trim().trim_start_matches("https://").strip_prefix("chatgpt.com/g/g-p-")?;
        let name = path.split(['/', '?', '#']).next()?;
        // The rest of the name changes when the project is renamed.
        let id = name.split('-').next().filter(|id| !id.is_empty())?;
        Some(Self {
            url: format!("{SITE}g/g-p-{name}/project"),
            mark: format!("/g-p-{id}"),
            temporary: false,
        })
    }
}

impl Default for Start {
    fn default() -> Self {
        Self { url: SITE.into(), mark: String::new(), temporary: false }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub ticket: AttemptId,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Prepared {
        clock: Millis,
    },
    Learnt(Findings),
    /// The page has stored a choice for the account. `found` is None where it was solweb's own.
    Picked {
        found: Option<Choice>,
        left: Choice,
    },
    /// The page's request does not hold the prompt as it was typed.
    Altered {
        line: usize,
        /// Such as: the page sent "a" where the prompt has "b".
        change: String,
        /// The way of inserting that is still to be tried.
        next: Option<Insertion>,
    },
    /// The page's request asks for this effort, which is not the one that was set.
    SentAt(Effort),
    /// The page gave the prompt this message id.
    Accepted {
        message: String,
    },
    /// The conversation has a lasting address.
    Located {
        url: String,
    },
    /// More of the answer's markup, starting at this byte.
    Text {
        from: usize,
        text: String,
        has_components: bool,
    },
    /// The site is still at work.
    Alive,
    /// The stream has come to its end with no answer.
    Over,
    /// The answer to a probe.
    Here,
    /// The page shows a limit, which does not end this turn.
    Limited(Fault),
    /// The stored conversation ends with the prompt before ours.
    Absent,
    /// The reply seems over, but only a freshly loaded page can be trusted to show all of it.
    NeedsReload,
    /// It repeats the prompt's id and the address, which may have been said while the link was down.
    Finished {
        reply: Reply,
        message: String,
        url: Option<String>,
    },
    /// The prompt provably never left the page, or the site refused to take it.
    NotSent(Fault),
    Failed(Fault),
    Surveyed(Survey),
    Seen(PageState),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub body: Body,
    /// The model that really answered, where the site says.
    pub model: Option<String>,
    /// That is a lesser model than the effort asks for.
    pub demoted: bool,
    /// The id of the answer's last message, where the stream gave it.
    pub id: Option<String>,
    /// Generated images.
    pub pictures: Vec<File>,
    /// ChatGPT ran code in its own container on the way.
    pub used_sandbox: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    /// From the response stream, as the site wrote it.
    Markup { messages: Vec<Markup>, has_components: bool },
    /// From the page, reduced to plain semantic HTML with none of the site's own markup.
    Html(String),
}

/// One message of an answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Markup {
    pub text: String,
    /// What the citation markers in the text stand for.
    pub references: Vec<serde_json::Value>,
}

impl Reply {
    pub fn of(body: Body) -> Self {
        Self {
            body,
            model: None,
            demoted: false,
            id: None,
            pictures: Vec::new(),
            used_sandbox: false,
        }
    }
}

/// Recognises a text again, whatever an editor did to its spacing and punctuation. Not secure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint(pub u32);

impl Fingerprint {
    pub fn of(text: &str) -> Self {
        // FNV-1a: the value must be the same natively and in WASM, which rules out std's hasher.
        let letters = text.chars().filter(|letter| letter.is_alphanumeric());
        Self(
            letters.fold(0x811c_9dc5, |hash, letter| {
                (hash ^ u32::from(letter)).wrapping_mul(0x0100_0193)
            }),
        )
    }
}
