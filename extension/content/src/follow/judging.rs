//! Decides what a page at rest says about the turn, when the stream has not decided it.

use solweb_wire::{Body, Cause, Event, Fault, Fingerprint, Reply};
use web_sys::Element;

use super::{Click, Follower, QUIET_MS, STUCK_MS, Step};
use crate::dom::ElementExt;
use crate::notices::Notices;
use crate::page::{Page, Resting};
use crate::stop::interrupted;
use crate::stored::Stored;
use crate::{composer, fallback, files, observed_responses, rendered};

/// How long to wait on a page that contradicts a stream that is still open, or that shows no reply
/// at all.
const TIMEOUT_MS: f64 = 20_000.0;

/// A fingerprint of the answer's text, and whether the reply is complete, the prompt is absent, and
/// an error is shown.
pub type Look = (Fingerprint, bool, bool, bool);

impl Follower<'_> {
    pub(super) fn judge(
        &mut self,
        page: Option<Page<'static>>,
        resting: &Resting,
        now: f64,
    ) -> Result<Step, Fault> {
        let text: String = resting.answers.iter().map(ElementExt::text).collect();
        let pictures = page.and_then(|page| files::loaded_pictures(page, &resting.galleries));
        let pictures = pictures.map(|it| it.len()).filter(|count| *count >= self.stream.pictures());
        let id_of = |answer| page?.about(answer, &page?.generation.answer_id_attribute);
        let answer_ids: Vec<_> = resting.answers.iter().filter_map(id_of).collect();
        let stored = Stored(&self.profile.stream);
        self.notice_missed_reply(resting, &answer_ids);
        // A page that has only loaded the chat shows just what is stored.
        let is_stored_whole = || !self.watched && answer_ids.iter().any(|id| stored.has_ended(id));
        let is_bar_unsure = resting.is_marked_busy || fallback::is_in_use();
        let has_proof = (resting.looks_finished || is_bar_unsure && is_stored_whole())
            && pictures.is_some_and(|count| count > 0 || !text.trim().is_empty());
        let is_absent = page.is_some_and(|page| self.ends_at_head(page));
        let look = (Fingerprint::of(&text), has_proof, is_absent, resting.error.is_some());
        let since = self.rest.filter(|(last, _)| *last == look).map_or(now, |(_, since)| since);
        self.rest = Some((look, since));

        let can_reload = self.watched && self.url.is_some();
        // On a changed page, the stored chat is the safer source, and only a reload brings it.
        let trusted = !(self.watched && self.was_hidden || can_reload && fallback::is_in_use());
        let awaits_picture = pictures.is_none() && page.is_some();
        let can_go_on = if trusted { has_proof } else { can_reload && !awaits_picture };
        let lacks_answer = self.is_over && resting.shows_prompt && resting.galleries.is_empty();
        let must_last = if resting.error.is_some() || is_absent {
            QUIET_MS
        } else if !can_go_on && lacks_answer {
            STUCK_MS
        } else if !can_go_on {
            let load_limit = fallback::load_limit_ms(self.profile);
            if self.watched { TIMEOUT_MS.min(load_limit) } else { load_limit }
        } else if resting.is_marked_busy && !self.is_over {
            STUCK_MS
        } else {
            match (self.stream.is_flowing(), resting.stated_complete) {
                (false, true) => 0.0,
                (true, false) => TIMEOUT_MS,
                _ => QUIET_MS,
            }
        };
        if now < since + must_last {
            return Ok(Step::Wait(Some(since + must_last)));
        }

        if let Some(refused) = self.refused(false) {
            return Ok(Step::Done(refused));
        }
        if let Some(fault) = &resting.error {
            // If only the page's connection failed, the site may still finish the reply.
            let may_be_stored = can_reload && fault.cause == Cause::SiteError;
            return match page.and_then(|page| Notices::on(page).closure()) {
                Some(closure) => Err(closure),
                None if may_be_stored => Ok(Step::Done(Event::NeedsReload)),
                None => Err(fault.clone()),
            };
        }
        if let Some(page) = page.filter(|_| trusted && has_proof) {
            if observed_responses::is_reading() {
                return Ok(Step::Wait(None));
            }
            if answer_ids.iter().any(|id| stored.was_cut(id)) {
                return Err(interrupted());
            }
            let reply = Reply {
                model: resting
                    .answers
                    .last()
                    .and_then(|answer| page.about(answer, &page.generation.model_attribute)),
                used_sandbox: self.stream.used_sandbox(),
                is_from_page: true,
                ..Reply::of(body_of(page, &resting.answers, &answer_ids)?)
            };
            return Ok(self.finish(page, reply)?.map_or(Step::Wait(None), Step::Done));
        }
        match page {
            _ if is_absent => Ok(Step::Done(Event::Absent)),
            _ if can_reload || self.failed_to_load(page) => Ok(Step::Done(Event::NeedsReload)),
            _ if lacks_answer => {
                Err(Cause::NoAnswer.because("ChatGPT ended its turn with no answer."))
            }
            Some(page) if self.click_was_swallowed(page) => {
                composer::clear_soon(page);
                let fault = Cause::PageUnknown.because("The page ignored the click on Send.");
                Ok(Step::Done(Event::NotSent(fault)))
            }
            _ if self.url.is_none() && !self.subject.sought.position.start.temporary => {
                Err(Cause::SendUnknown.because(
                    "The prompt may have been sent, but the page shows no stored chat with it.",
                ))
            }
            _ => Err(Cause::Unreadable.because("The page shows no finished reply to the prompt.")),
        }
    }

    /// Notices a reply that ended after this page had loaded the chat. If the page's Stop button is
    /// not known, nothing else shows that the page has drawn the reply from a stream.
    fn notice_missed_reply(&mut self, resting: &Resting, answer_ids: &[String]) {
        self.saw_unfinished |= resting.shows_prompt && !resting.looks_finished;
        if !self.watched && self.saw_unfinished && resting.looks_finished && !answer_ids.is_empty()
        {
            let stored = Stored(&self.profile.stream);
            let is_settled = |id: &String| stored.is_finished(id) || stored.was_cut(id);
            self.watched = self.message.as_ref().is_some_and(|id| stored.has(id))
                && !answer_ids.iter().any(is_settled);
        }
    }

    /// Returns whether another load could show more. A changed page may be at work on the reply with
    /// no sign of it that is known.
    fn failed_to_load(&self, page: Option<Page>) -> bool {
        !self.watched
            && self.subject.sought.position.url.is_some()
            && page.is_none_or(|page| page.prompts().is_empty() || fallback::is_in_use())
    }

    /// Returns whether the freshly loaded conversation ends with the prompt before ours or, if its
    /// address was a guess, lacks ours.
    fn ends_at_head(&self, page: Page) -> bool {
        let sought = &self.subject.sought;
        let mut prompts = page.prompts();
        if sought.is_tentative {
            let is_ours =
                |id: &String| page.stored().has(id) || prompts.iter().any(|it| it.id == *id);
            let is_loaded =
                !prompts.is_empty() || !observed_responses::chats(&self.profile.stream).is_empty();
            return is_loaded && !sought.message.as_ref().is_some_and(is_ours);
        }
        let last = prompts.pop().map(|prompt| prompt.id);
        !self.watched && last.is_some() && last == sought.position.head
    }

    fn click_was_swallowed(&self, page: Page) -> bool {
        let is_still_typed =
            |click: &Click| matches!(composer::send_button(page, &click.typed.text), Ok(Some(_)));
        self.message.is_none()
            && !self.stream.saw_request()
            && self.subject.click.as_ref().is_some_and(is_still_typed)
    }
}

/// Returns the text of the answers. The stored chat's own is used if the page has changed, or has
/// drawn a code block in a way that is not known.
fn body_of(page: Page, answers: &[Element], ids: &[String]) -> Result<Body, Fault> {
    let html = rendered::plain_html(&page.profile.content, answers);
    let stored: Option<Vec<_>> = ids.iter().map(|id| page.stored().markup(id)).collect();
    let Some(messages) = stored.filter(|it| !it.is_empty()) else { return html.map(Body::Html) };
    let is_exact = |html: &String| messages.iter().all(|it| rendered::has_all_code(html, &it.text));
    Ok(match html.ok().filter(|html| !fallback::is_in_use() && is_exact(html)) {
        Some(html) => Body::Html(html),
        None => Body::Markup { messages, has_components: page.generation.has_components },
    })
}
