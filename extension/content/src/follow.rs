//! Follows one turn from the click to its complete reply, reading both the stream and the page.
//!
//! The stream decides the outcome whenever it is understood. Otherwise the page does, but a page
//! that was hidden while it rendered a reply can look finished and yet be truncated. Such a page is
//! never read. It is reloaded, which renders the stored reply all at once.

mod judging;

use solweb_wire::profile::Profile;
use solweb_wire::{Cause, Effort, Event, Fault, Record, Reply, Sought};
use web_sys::Element;

use self::judging::Look;
use crate::change_watcher::{self, ChangeWatcher};
use crate::composer::Typed;
use crate::dom::ElementExt;
use crate::notices::Notices;
use crate::page::{Page, Resting, head_changed, lasting_url, refuse_unloaded, url_of};
use crate::stop::{StopWatch, interrupted};
use crate::stream::{Route, StreamReader};
use crate::tap::Tap;
use crate::{audit, dom, fallback, files, observed_responses, picker, recorder};

/// How long a reply must keep looking finished, because Stop can vanish and the action bar can
/// flash in mid-reply.
const QUIET_MS: f64 = 2_000.0;
/// How long to wait on a busy marker that nothing else confirms, an approval card, or an answer
/// that may be stored late.
const STUCK_MS: f64 = 8_000.0;
/// How long after the click a reply is taken to be coming, if no stream says so.
const START_MS: f64 = 1_000.0;
const ALIVE_INTERVAL_MS: f64 = 1_000.0;
/// The shortest time between checks for banners and, while the stream is read, between readings of
/// the page. Each takes several searches of the whole page, which is too slow to do for every word.
const PAGE_CHECK_INTERVAL_MS: f64 = 250.0;

pub struct Subject {
    pub sought: Sought,
    /// The ids of the messages that existed before the click.
    pub earlier: Vec<String>,
    /// The details of the click, or `None` if another page sent the prompt.
    pub click: Option<Click>,
}

pub struct Click {
    pub typed: Typed,
    /// The ids of the messages that are known to answer the previous prompt.
    pub parents: Vec<String>,
    pub live: bool,
}

pub struct Follower<'a> {
    profile: &'static Profile,
    subject: &'a Subject,
    change_watcher: ChangeWatcher,
    tap: Tap,
    stop: StopWatch,
    stream: StreamReader<'a>,
    /// The page as it was last detected.
    page: Option<Page<'static>>,
    message: Option<String>,
    url: Option<String>,
    was_audited: bool,
    is_over: bool,
    approval_since: Option<f64>,
    told_of_limit: bool,
    page_check_due: f64,
    /// Whether this page has seen the reply being generated.
    watched: bool,
    was_hidden: bool,
    /// How the idle page last looked, and since when.
    rest: Option<(Look, f64)>,
    last_alive: f64,
    started: f64,
    /// Whether a page that only loaded the chat has shown the prompt without a finished reply.
    saw_unfinished: bool,
    has_recorded_reply: bool,
}

enum Step {
    Done(Event),
    Wait(Option<f64>),
}

impl<'a> Follower<'a> {
    /// Creates a follower and starts listening, so it must be called before the click.
    pub fn new(profile: &'static Profile, subject: &'a Subject) -> Self {
        let change_watcher = ChangeWatcher::new();
        let is_owner_here = dom::window().navigator().user_activation().has_been_active();
        Self {
            profile,
            subject,
            tap: Tap::arm(&profile.stream, &subject.sought.prompt, change_watcher.notifier()),
            change_watcher,
            stream: StreamReader::new(
                profile,
                &subject.sought.prompt,
                subject.earlier.clone(),
                subject.click.is_some() && !is_owner_here,
            ),
            page: None,
            stop: StopWatch::new(profile),
            message: subject.sought.message.clone(),
            was_audited: false,
            is_over: subject.sought.is_over,
            approval_since: None,
            told_of_limit: false,
            page_check_due: dom::now_ms() + PAGE_CHECK_INTERVAL_MS,
            url: None,
            watched: subject.click.is_some(),
            was_hidden: false,
            rest: None,
            last_alive: dom::now_ms(),
            started: dom::now_ms(),
            saw_unfinished: false,
            has_recorded_reply: false,
        }
    }

    pub async fn click(&self, send: &Element) {
        self.change_watcher.ignoring(async { send.click() }).await;
    }

    /// Follows the turn, and returns the event that ends it on this page.
    pub async fn run(&mut self, report: impl Fn(Event)) -> Event {
        loop {
            match self.step(&report) {
                Ok(Step::Wait(deadline)) => self.change_watcher.changed(deadline).await,
                Ok(Step::Done(event)) => return event,
                Err(fault) => return Event::Failed(fault),
            }
        }
    }

    /// Records the page at the end of a recorded turn, once it has had time to draw that.
    pub async fn record_end(&self, end: &Event, report: &dyn Fn(Event)) {
        if !recorder::is_on() {
            return;
        }
        let deadline = dom::now_ms() + QUIET_MS;
        while dom::now_ms() < deadline {
            self.change_watcher.changed(Some(deadline)).await;
        }
        let has_failed = matches!(end, Event::Failed(_) | Event::NotSent(_));
        recorder::record_step(self.profile, if has_failed { "failed" } else { "finished" }, report);
    }

    pub fn reply_ids(&self) -> Vec<String> {
        self.stream.reply_ids()
    }

    fn step(&mut self, report: &impl Fn(Event)) -> Result<Step, Fault> {
        let now = dom::now_ms();
        self.was_hidden |= dom::document().hidden();
        for signal in self.tap.drain() {
            let copy = recorder::is_on().then(|| signal.clone());
            if self.stream.feed(signal) {
                copy.into_iter().for_each(|copy| report(Event::Recorded(Record::Signal(copy))));
                self.watched = true;
                self.rest = None;
                if now - self.last_alive >= ALIVE_INTERVAL_MS {
                    self.last_alive = now;
                    report(Event::Alive);
                }
            }
        }
        let is_due = now >= self.page_check_due;
        let known = self.page.filter(|_| !is_due && self.stream.is_readable());
        let page = known.map_or_else(|| Page::detect(self.profile), |page| Ok(Some(page)));
        self.page = page.clone().ok().flatten();
        self.find_what_changed(self.page, now, report);
        self.identify(self.page, report);
        if let Some(refused) = self.refused(true) {
            return Ok(Step::Done(refused));
        }
        self.audit(report)?;
        let page = page?;
        if self.stop.was_pressed() {
            return Err(interrupted());
        }
        if self.subject.click.is_none() {
            refuse_unloaded(self.profile, &self.subject.sought.position)?;
        }
        if is_due {
            self.page_check_due = now + PAGE_CHECK_INTERVAL_MS;
        }
        let mut step = match page.and_then(|page| self.read_stream(page, report).transpose()) {
            Some(end) => end.map(Step::Done),
            None if !is_due && self.stream.is_readable() => Ok(Step::Wait(None)),
            None => self.read_page(page, now, report),
        };
        let Some(page) = page else { return step };
        if let Ok(Step::Wait(deadline)) = &mut step {
            let next =
                if is_due { self.approval_deadline(page, now)? } else { Some(self.page_check_due) };
            *deadline = deadline.iter().copied().chain(next).reduce(f64::min);
            if !is_due {
                return step;
            }
        }
        if !self.told_of_limit
            && let Some(limit) = Notices::on(page).limit()
        {
            self.told_of_limit = true;
            report(Event::Limited(limit));
        }
        step
    }

    /// Adopts the paths that the stream has come on, and looks for Stop once a reply is coming.
    fn find_what_changed(&mut self, page: Option<Page>, now: f64, report: &impl Fn(Event)) {
        let paths = &self.profile.stream;
        for (route, path) in self.stream.take_new_paths() {
            match route {
                Route::Resume => {
                    fallback::add_path("stream.resume_paths", &paths.resume_paths, &path)
                }
                _ => fallback::add_path("stream.send_paths", &paths.send_paths, &path),
            }
        }
        let Some(page) = page.filter(|_| self.subject.click.is_some()) else { return };
        if !self.stream.was_taken() && now < self.started + START_MS {
            return change_watcher::wake_at(self.started + START_MS);
        }
        fallback::buttons::find_stop(page);
        if !std::mem::replace(&mut self.has_recorded_reply, true) {
            recorder::record_step(self.profile, "replying", report);
        }
    }

    /// Checks the page's request once the site has accepted it. A refused request has done no harm.
    fn audit(&mut self, report: &impl Fn(Event)) -> Result<(), Fault> {
        let (Some(click), Some(request)) = (&self.subject.click, self.stream.request()) else {
            return Ok(());
        };
        if self.was_audited || !self.stream.was_taken() {
            return Ok(());
        }
        self.was_audited = true;
        self.refuse_work(request.model.as_deref())?;
        let is_unknown = |id: &String| !click.parents.contains(id);
        if !click.parents.is_empty() && request.parent.as_ref().is_some_and(is_unknown) {
            return Err(head_changed());
        }
        let wanted = self.subject.sought.effort;
        let is_wrong = |effort: &Effort| wanted != Effort::Auto && *effort != wanted;
        if let Some(effort) = request.effort(self.profile).filter(is_wrong) {
            picker::forget_verified();
            report(Event::SentAt(effort));
        }
        let Typed { text, insertion, next } = &click.typed;
        if let Some((line, change)) = request.difference(text, *insertion) {
            report(Event::Altered { line, change, next: *next });
        }
        Ok(())
    }

    fn refuse_work(&self, model: Option<&str>) -> Result<(), Fault> {
        if model.is_some_and(|model| audit::is_work(self.profile, model)) {
            Err(Cause::WrongSurface.because("The prompt went to Work, and not to Chat."))
        } else {
            Ok(())
        }
    }

    /// Returns when a visible approval card times out, and fails once it has.
    fn approval_deadline(&mut self, page: Page, now: f64) -> Result<Option<f64>, Fault> {
        let is_shown = page.shows(&self.profile.site.approval);
        self.approval_since = is_shown.then(|| self.approval_since.unwrap_or(now));
        match self.approval_since.map(|since| since + STUCK_MS) {
            Some(deadline) if now >= deadline => Err(Cause::NeedsApproval
                .because("ChatGPT asks for an approval, which is not solweb's to give.")),
            deadline => Ok(deadline),
        }
    }

    /// Reports what the stream has added, and returns the turn's end if the stream has decided it.
    fn read_stream(&mut self, page: Page, report: &impl Fn(Event)) -> Result<Option<Event>, Fault> {
        if let Some(reply) = self.stream.outcome(page.generation).transpose()?
            && !self.awaits_address()
            && let Some(finished) = self.finish(page, reply)?
        {
            return Ok(Some(finished));
        }
        if self.subject.click.as_ref().is_some_and(|click| click.live) {
            if let Some(text) = self.stream.new_reasoning() {
                report(Event::Reasoning(text));
            }
            if let Some((from, text)) = self.stream.new_text() {
                let (has_components, used_sandbox) =
                    (page.generation.has_components, self.stream.used_sandbox());
                report(Event::Text { from, text, has_components, used_sandbox });
            }
        }
        Ok(None)
    }

    fn read_page(
        &mut self,
        page: Option<Page<'static>>,
        now: f64,
        report: &impl Fn(Event),
    ) -> Result<Step, Fault> {
        let is_over = self.subject.sought.is_over || self.stream.has_ended_empty();
        if is_over && !self.is_over {
            report(Event::Over);
        }
        self.is_over = is_over;
        let resting = |page: Page| {
            let resting = page.resting(self.message.as_deref(), self.is_over)?;
            let Some(message) = self.message.as_deref() else { return Some(resting) };
            // While a stream is read, the page's own copy of the reply is not needed.
            if self.stream.is_readable() {
                return Some(resting);
            }
            page.prompts_like(Some(message), None);
            fallback::transcript::find_reply(page, message);
            page.resting(Some(message), self.is_over)
        };
        let resting = page.map_or(Some(Resting::default()), resting);
        let is_at_work = |it: &Resting| it.is_marked_busy && self.stream.is_flowing();
        let Some(resting) = resting.filter(|it| !is_at_work(it)) else {
            self.watched = true;
            self.rest = None;
            return Ok(Step::Wait(None));
        };
        self.judge(page, &resting, now)
    }

    fn identify(&mut self, page: Option<Page>, report: &impl Fn(Event)) {
        let Subject { sought, earlier, click } = self.subject;
        let on_page = || page?.find(sought, earlier, click.is_some());
        if self.message.is_none() {
            self.message = self.stream.message().map(Into::into).or_else(on_page);
            if let Some(message) = self.message.clone() {
                report(Event::Accepted { message });
            }
        }
        let is_here = || self.message.is_some() && (click.is_some() || on_page().is_some());
        // An address that was made from the stream is wrong if the site has since shown a new path.
        let path = &self.profile.site.conversation_path;
        let shown = lasting_url(self.profile);
        let is_unknown = self.url.as_ref().is_none_or(|url| !url.contains(path.as_str()));
        if is_unknown && !sought.position.start.temporary && is_here() {
            let from_stream = || Some(url_of(self.profile, self.stream.conversation()?));
            if let Some(url) = shown.or_else(from_stream) {
                self.url = Some(url.clone());
                // The host has the address of a chat that it continues.
                if click.is_none() || self.url != sought.position.url {
                    report(Event::Located { url });
                }
            }
        }
    }

    /// Returns whether to give a changed page a moment to show its chat's address, whose path may
    /// have changed too.
    fn awaits_address(&self) -> bool {
        let is_unsure =
            fallback::is_in_use() && self.url.is_some() && lasting_url(self.profile).is_none();
        is_unsure && !fallback::has_waited("address", QUIET_MS)
    }

    fn refused(&self, only_if_final: bool) -> Option<Event> {
        let refusal = self.stream.refusal().filter(|it| it.is_final() || !only_if_final)?;
        let resets = observed_responses::resets(&self.profile.stream);
        let fault = refusal.fault(self.profile, self.subject.sought.effort, &resets, dom::clock());
        Some(if self.stream.was_never_taken() {
            Event::NotSent(fault)
        } else {
            Event::Failed(fault)
        })
    }

    /// Builds the `Finished` event. Returns `None` while one of the reply's images has not loaded.
    fn finish(&self, page: Page, mut reply: Reply) -> Result<Option<Event>, Fault> {
        let galleries = page.in_turn(self.message.as_deref(), &page.generation.gallery);
        let pictures = files::loaded_pictures(page, &galleries);
        let Some(pictures) = pictures.filter(|it| it.len() >= self.stream.pictures()) else {
            return Ok(None);
        };
        reply.pictures = files::copy(&pictures)?;
        self.refuse_work(reply.model.as_deref())?;
        let is_lesser = |model| audit::is_demoted(self.profile, self.subject.sought.effort, model);
        reply.demoted = reply.model.as_deref().is_some_and(is_lesser);
        Ok(self.message.clone().map(|message| Event::Finished {
            reply,
            message,
            url: self.url.clone(),
        }))
    }
}
