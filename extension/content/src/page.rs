//! What the page shows now: its generation, its state and its turns.

use solweb_wire::profile::{Generation, Profile};
use solweb_wire::{Cause, Fault};
use web_sys::Element;

use crate::dom::{self, ElementExt};

#[derive(Clone, Copy)]
pub struct Page<'a> {
    pub profile: &'a Profile,
    pub generation: &'a Generation,
}

pub struct Prompt {
    pub id: String,
    element: Element,
}

/// A turn on which the page shows no sign of work.
#[derive(Default)]
pub struct Resting {
    pub answers: Vec<Element>,
    /// The answer is drawn and has its action bar, or is stated to be complete.
    pub looks_finished: bool,
    pub stated_complete: bool,
    pub error: Option<String>,
}

/// Elements of the active page only.
pub fn find_all(profile: &Profile, selector: &str) -> Vec<Element> {
    let root = dom::document().document_element();
    let mut found = root.map(|root| root.all(selector)).unwrap_or_default();
    found.retain(|element| element.inside(&profile.site.stale_page).is_none());
    found
}

/// The conversation's lasting address. A provisional id has a colon in it.
pub fn lasting_url(profile: &Profile) -> Option<String> {
    let location = dom::window().location();
    let path = location.pathname().ok()?;
    let (_, id) = path.rsplit_once(&profile.site.conversation_path)?;
    let provisional = id.is_empty() || id.contains(':') || id.to_ascii_lowercase().contains("%3a");
    (!provisional).then(|| Some(location.origin().ok()? + &path))?
}

impl<'a> Page<'a> {
    /// None while the site is loading; an error when it needs the owner.
    pub fn detect(profile: &'a Profile) -> Result<Option<Self>, Fault> {
        let shows = |selector: &str| !find_all(profile, selector).is_empty();
        if shows(&profile.site.signed_out) {
            return Err(Cause::SignedOut.because("The browser is signed out of chatgpt.com."));
        }
        let generation = profile.generations.values().find(|generation| shows(&generation.form));
        if let Some(generation) = generation {
            return Ok(Some(Self { profile, generation }));
        }
        let title = dom::document().title();
        if shows(&profile.site.challenge)
            || profile.site.challenge_titles.iter().any(|known| title.starts_with(known))
        {
            return Err(Cause::Challenged.because("chatgpt.com asks to verify a human."));
        }
        Ok(None)
    }

    pub fn all(&self, selector: &str) -> Vec<Element> {
        find_all(self.profile, selector)
    }

    pub fn all_in_form(&self, selector: &str) -> Vec<Element> {
        self.all(&self.generation.form).first().map(|form| form.all(selector)).unwrap_or_default()
    }

    /// Looked up every time: the site replaces these nodes.
    pub fn in_form(&self, selector: &str) -> Option<Element> {
        self.all_in_form(selector).into_iter().next()
    }

    pub fn refuse_if_limited(&self) -> Result<(), Fault> {
        if self.all(&self.profile.site.rate_limit).is_empty() {
            return Ok(());
        }
        Err(Cause::RateLimited.because("chatgpt.com says that there are too many requests."))
    }

    pub fn shows_stop(&self) -> bool {
        self.in_form(&self.generation.stop).is_some()
    }

    /// The prompts that are mounted, oldest first. The site unmounts old ones.
    pub fn prompts(&self) -> Vec<Prompt> {
        let attribute = &self.generation.prompt_id_attribute;
        let prompt =
            |element: Element| Some(Prompt { id: element.get_attribute(attribute)?, element });
        self.all(&self.generation.prompt).into_iter().filter_map(prompt).collect()
    }

    pub fn text_of(&self, prompt: &Prompt) -> String {
        prompt.element.first(&self.generation.prompt_text).map(|it| it.words()).unwrap_or_default()
    }

    pub fn answer_ids(&self) -> Vec<String> {
        let holders = self.all(&self.generation.answer_holder);
        holders
            .iter()
            .filter_map(|it| it.get_attribute(&self.generation.answer_id_attribute))
            .collect()
    }

    pub fn model_of(&self, answer: &Element) -> Option<String> {
        answer
            .inside(&self.generation.answer_holder)?
            .get_attribute(&self.generation.model_attribute)
    }

    /// The turn that `message` opened, or None while the site is at work on it.
    pub fn resting(&self, message: Option<&str>) -> Option<Resting> {
        let generation = self.generation;
        let prompts = self.prompts();
        let mut from_ours = prompts.iter().skip_while(|prompt| Some(&*prompt.id) != message);
        let (ours, next) = (from_ours.next(), from_ours.next());
        if next.is_none() && self.shows_stop() {
            return None;
        }
        let Some(ours) = ours else { return Some(Resting::default()) };
        let in_turn = |selector: &str| {
            let mut found = self.all(selector);
            found.retain(|element| {
                ours.element.precedes(element)
                    && next.is_none_or(|next| element.precedes(&next.element))
            });
            found
        };
        let is_outside_messages = |element: &&Element| {
            element.inside(&generation.answer).is_none()
                && element.inside(&generation.prompt_text).is_none()
        };
        let error = in_turn(&generation.error)
            .iter()
            .filter(is_outside_messages)
            .filter(|element| element.inside(&self.profile.content.skip).is_none())
            .map(|element| element.words().split_whitespace().collect::<Vec<_>>().join(" "))
            .find(|text| !text.is_empty());
        if error.is_none() && !in_turn(&generation.generating).is_empty() {
            return None;
        }

        let mut answers = in_turn(&generation.answer);
        answers.dedup_by(|inner, outer| outer.contains(Some(inner)));
        if generation.last_answer_only {
            answers = answers.pop().into_iter().collect();
        }
        let stated_complete = !in_turn(&generation.complete).is_empty();
        let looks_finished = answers.last().is_some_and(|last| {
            let actions = in_turn(&generation.actions);
            stated_complete
                || actions.iter().filter(is_outside_messages).any(|it| last.precedes(it))
        }) && in_turn(&generation.drawing).is_empty();
        Some(Resting { answers, looks_finished, stated_complete, error })
    }
}
