//! Reads the site's own notices: banners, dialogs and labels, but never a message's text.

use solweb_wire::{Cause, Effort, Fault};
use wasm_bindgen::JsCast;
use web_sys::{Element, Node};

use crate::dom::{self, ElementExt};
use crate::page::{Page, find_each};
use crate::{limits, observed_responses};

/// The text of every notice on the page.
pub struct Notices<'a> {
    page: Page<'a>,
    pub texts: Vec<String>,
}

impl<'a> Notices<'a> {
    pub fn on(page: Page<'a>) -> Self {
        let (never, mut texts, mut read) = (never_labels(page), Vec::new(), Vec::<Element>::new());
        for area in find_each(page.profile, &page.profile.notices.areas) {
            let was_read = read.iter().any(|it| it.contains(Some(&area)));
            if !was_read && has_labels(&area, &never) {
                collect(&area, &never, &mut texts);
                read.push(area);
            }
        }
        Self { page, texts }
    }

    pub fn saying(&self, phrases: &[String]) -> Option<&str> {
        self.all_saying(phrases).next()
    }

    fn all_saying<'s>(&'s self, phrases: &[String]) -> impl Iterator<Item = &'s str> + use<'s> {
        let phrases: Vec<_> = phrases.iter().map(|phrase| folded(phrase)).collect();
        let has_one = move |text: &&String| phrases.iter().any(|phrase| text.contains(phrase));
        self.texts.iter().filter(has_one).map(String::as_str)
    }

    /// Returns the account limit that the page shows, if any. It may not cover the effort in use.
    pub fn limit(&self) -> Option<Fault> {
        let profile = self.page.profile;
        let resets = || observed_responses::resets(&profile.stream);
        let cap = |efforts| resets().cap(&profile.families, efforts);
        if self.page.shows(&profile.site.rate_limit)
            || self.saying(&profile.notices.rate_limit).is_some()
        {
            Some(Cause::RateLimited.because("chatgpt.com says that there are too many requests."))
        } else if resets().sending.is_some() || self.saying(&profile.notices.hard_cap).is_some() {
            Some(cap(Vec::new()))
        } else {
            // The model's name and the phrase may be in different elements.
            self.saying(&profile.notices.soft_cap)?;
            let banner = self.all_saying(&profile.notices.cap_words).collect::<Vec<_>>().join(" ");
            Some(cap(limits::named_by_banner(&profile.families, &banner)))
        }
    }

    /// Fails if the page shows a reason not to send a prompt at this effort.
    pub fn allow(&self, effort: Effort) -> Result<(), Fault> {
        if let Some(limit) = self.limit().filter(|limit| limit.covers(effort)) {
            return Err(limit);
        }
        if self.page.shows(&self.page.profile.site.comparison) {
            let detail =
                "chatgpt.com asks which of two replies is better, which is not solweb's to say.";
            return Err(Cause::ChatClosed.because(detail));
        }
        if self.page.shows(&self.page.profile.site.approval) {
            return Err(Cause::ChatClosed.because("The chat waits for the owner's approval."));
        }
        self.closure().map_or(Ok(()), Err)
    }

    pub fn closure(&self) -> Option<Fault> {
        if self.saying(&self.page.profile.notices.full).is_some() {
            return Some(Fault::full());
        }
        self.saying(&self.page.profile.notices.closed)?;
        Some(Cause::ChatClosed.because("chatgpt.com takes no more messages in this chat."))
    }
}

/// Returns whether a label in `area` consists of exactly one of the phrases.
pub fn is_labelled(page: Page, area: &Element, phrases: &[String]) -> bool {
    let (never, mut labels) = (never_labels(page), Vec::new());
    if has_labels(area, &never) {
        collect(area, &never, &mut labels);
    }
    let is_shown =
        |phrase: &String| labels.iter().any(|it| it.trim_end_matches('.') == folded(phrase));
    phrases.iter().any(is_shown)
}

/// Returns a selector for the elements whose text is never a label.
fn never_labels(page: Page) -> String {
    let generation = page.generation;
    let never: [&str; 4] = [
        &page.profile.notices.never,
        &generation.prompt_text,
        &generation.answer,
        &generation.attachment,
    ];
    // Unlike a plain list, this one allows an empty selector.
    format!(":is({})", never.join(","))
}

fn has_labels(area: &Element, never: &str) -> bool {
    area.is_shown() && area.inside(never).is_none()
}

/// Collects the normalised text of each visible element in `element`.
fn collect(element: &Element, never: &str, labels: &mut Vec<String>) {
    let mut own = String::new();
    for child in dom::children(element) {
        match child.dyn_ref::<Element>() {
            Some(child) if child.is(never) => {}
            Some(child) => collect(child, never, labels),
            None if child.node_type() == Node::TEXT_NODE => own.extend(child.node_value()),
            None => {}
        }
    }
    if !own.trim().is_empty() && element.is_shown() {
        labels.push(folded(&own));
    }
}

fn folded(text: &str) -> String {
    solweb_wire::lowercase(&text.split_whitespace().collect::<Vec<_>>().join(" ")).replace('’', "'")
}
