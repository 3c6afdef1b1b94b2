//! Following one turn from the click to its whole reply, with both readers.
//!
//! The stream settles a turn whenever it is understood. Otherwise the page does, but a page that
//! was hidden while it drew a reply can look finished and be cut short. Such a page is never
//! read: it is loaded afresh, which draws the stored reply in one go.

use solweb_wire::profile::Profile;
use solweb_wire::{Body, Cause, Event, Fault, Fingerprint, Reply, SITE};

use crate::dom::{self, ElementExt};
use crate::likeness::resembles;
use crate::page::{Page, Resting, lasting_url};
use crate::prepare::LOAD_LIMIT_MS;
use crate::stream::StreamReader;
use crate::tap::Tap;
use crate::wake::Wake;
use crate::{composer, rendered};

/// Stop can vanish and the action bar flash in mid-reply, so a look of being done must last.
const QUIET_MS: f64 = 2_000.0;
/// For a page that contradicts a stream still open, or that shows no reply at all.
const PATIENCE_MS: f64 = 20_000.0;
const ALIVE_EVERY_MS: f64 = 10_000.0;

pub struct Subject {
    pub prompt: String,
    /// The prompt before ours.
    pub head: Option<String>,
    /// Our prompt's id, once it is known.
    pub message: Option<String>,
    /// Ids of the messages that were there before the click.
    pub earlier: Vec<String>,
    pub clicked_here: bool,
    pub live: bool,
}

pub struct Follower<'a> {
    profile: &'a Profile,
    subject: &'a Subject,
    wake: Wake,
    tap: Tap,
    stream: StreamReader<'a>,
    message: Option<String>,
    located: bool,
    /// This page has seen the reply being made.
    watched: bool,
    was_hidden: bool,
    /// How the resting page looked, and since when.
    rest: Option<((Fingerprint, bool), f64)>,
    last_alive: f64,
}

enum Step {
    Done(Event),
    Wait(Option<f64>),
}

impl<'a> Follower<'a> {
    /// Starts listening, so it comes before the click.
    pub fn new(profile: &'a Profile, subject: &'a Subject) -> Self {
        let wake = Wake::new();
        Self {
            profile,
            subject,
            tap: Tap::arm(&profile.stream, wake.bell()),
            wake,
            stream: StreamReader::new(&profile.stream, &subject.prompt, subject.earlier.clone()),
            message: subject.message.clone(),
            located: false,
            watched: subject.clicked_here,
            was_hidden: false,
            rest: None,
            last_alive: dom::now_ms(),
        }
    }

    /// Gives the event that ends the turn on this page.
    pub async fn run(&mut self, report: impl Fn(Event)) -> Event {
        loop {
            match self.step(&report) {
                Ok(Step::Wait(deadline)) => self.wake.changed(deadline).await,
                Ok(Step::Done(event)) => return event,
                Err(fault) => return Event::Failed(fault),
            }
        }
    }

    pub fn answer_ids(&self) -> Vec<String> {
        self.stream.answer_ids()
    }

    fn step(&mut self, report: &impl Fn(Event)) -> Result<Step, Fault> {
        let now = dom::now_ms();
        self.was_hidden |= dom::document().hidden();
        for signal in self.tap.drain() {
            if self.stream.feed(signal) {
                self.watched = true;
                self.rest = None;
                if now - self.last_alive >= ALIVE_EVERY_MS {
                    self.last_alive = now;
                    report(Event::Alive);
                }
            }
        }
        let page = Page::detect(self.profile)?;
        self.identify(page, report);
        if let Some(page) = page {
            if let Some(outcome) = self.stream.outcome(page.generation) {
                return Ok(Step::Done(Event::Finished(outcome?)));
            }
            if self.subject.live
                && let Some((from, text)) = self.stream.new_text(page.generation)
            {
                report(Event::Text { from, text });
            }
        }
        let resting =
            page.map_or(Some(Resting::default()), |it| it.resting(self.message.as_deref()));
        let Some(resting) = resting else {
            self.watched = true;
            self.rest = None;
            return Ok(Step::Wait(None));
        };
        self.judge(page, &resting, now)
    }

    fn identify(&mut self, page: Option<Page>, report: &impl Fn(Event)) {
        if self.message.is_none() {
            self.message =
                self.stream.message().map(Into::into).or_else(|| self.find_prompt(page?));
            if let Some(message) = self.message.clone() {
                report(Event::Accepted { message });
            }
        }
        if !self.located && self.message.is_some() {
            let path = self.profile.site.conversation_path.trim_start_matches('/');
            let from_stream = || Some(format!("{SITE}{path}{}", self.stream.conversation()?));
            if let Some(url) = lasting_url(self.profile).or_else(from_stream) {
                self.located = true;
                report(Event::Located { url });
            }
        }
    }

    /// Our prompt is the one after the head, and has our text.
    fn find_prompt(&self, page: Page) -> Option<String> {
        let prompts = page.prompts();
        let head = self.subject.head.as_ref();
        let candidate = match prompts.iter().position(|prompt| Some(&prompt.id) == head) {
            Some(head) => prompts.get(head + 1),
            None if head.is_none() => prompts.first(),
            None => prompts.last().filter(|_| self.subject.clicked_here),
        };
        let candidate = candidate.filter(|prompt| !self.subject.earlier.contains(&prompt.id))?;
        resembles(&self.subject.prompt, &page.text_of(candidate)).then(|| candidate.id.clone())
    }

    fn judge(&mut self, page: Option<Page>, resting: &Resting, now: f64) -> Result<Step, Fault> {
        let text: String = resting.answers.iter().map(ElementExt::text).collect();
        let look = (Fingerprint::of(&text), resting.looks_finished);
        let since = self.rest.filter(|(last, _)| *last == look).map_or(now, |(_, since)| since);
        self.rest = Some((look, since));

        let trusted = !(self.watched && self.was_hidden);
        let has_proof = resting.looks_finished && !text.trim().is_empty();
        let can_reload = self.watched && self.located;
        let can_go_on = if trusted { has_proof } else { can_reload };
        let must_last = if resting.error.is_some() {
            QUIET_MS
        } else if !can_go_on {
            if self.watched { PATIENCE_MS } else { LOAD_LIMIT_MS }
        } else {
            match (self.stream.is_flowing(), resting.stated_complete) {
                (false, true) => 0.0,
                (true, false) => PATIENCE_MS,
                _ => QUIET_MS,
            }
        };
        if now < since + must_last {
            return Ok(Step::Wait(Some(since + must_last)));
        }

        if let Some(shown) = &resting.error {
            let shown: String = shown.chars().take(200).collect();
            let fault =
                Cause::SiteError.because(format!("chatgpt.com showed an error: \"{shown}\"."));
            return Err(self.stream.refusal().unwrap_or(fault));
        }
        match page {
            Some(page) if trusted && has_proof => Ok(Step::Done(Event::Finished(Reply {
                body: Body::Html(rendered::plain_html(&self.profile.content, &resting.answers)?),
                model: resting.answers.last().and_then(|answer| page.model_of(answer)),
                used_sandbox: self.stream.used_sandbox(),
            }))),
            _ if can_reload => Ok(Step::Done(Event::NeedsReload)),
            Some(page) if self.click_was_swallowed(page) => {
                composer::clear(page);
                let fault = Cause::PageUnknown.because("The page ignored the click on Send.");
                Ok(Step::Done(Event::NotSent(fault)))
            }
            _ if self.message.is_none() => Err(Cause::SendUnknown
                .because("The prompt may have been sent, but is not on the page.")),
            _ => Err(self.stream.refusal().unwrap_or_else(|| {
                Cause::Unreadable.because("The page shows no finished text in reply to the prompt.")
            })),
        }
    }

    fn click_was_swallowed(&self, page: Page) -> bool {
        self.subject.clicked_here
            && self.message.is_none()
            && !self.stream.saw_request()
            && composer::send_button(page, &self.subject.prompt).is_some()
    }
}
