//! Reads what the page currently shows: its generation, its state and its turns.

use solweb_wire::profile::{Generation, Profile};
use solweb_wire::{Cause, ChatPosition, Fault, SITE, Sought};
use web_sys::Element;

use crate::dom::{self, ElementExt};
use crate::fuzzy_match::{adds_nothing, is_uuid, resembles};
use crate::notices::is_labelled;
use crate::selector::alternatives;
use crate::stored::Stored;
use crate::{fallback, observed_responses, stop};

#[derive(Clone, Copy)]
pub struct Page<'a> {
    pub profile: &'a Profile,
    /// The generation's name in the profile.
    pub name: &'a str,
    pub generation: &'a Generation,
}

pub struct Prompt {
    pub id: String,
    pub element: Element,
}

/// A prompt, and the next one if there is any.
pub struct TurnBounds(Prompt, Option<Prompt>);

impl TurnBounds {
    pub fn holds(&self, element: &Element) -> bool {
        let is_before = |next: &Prompt| element.precedes(&next.element);
        self.0.element.precedes(element) && self.1.as_ref().is_none_or(is_before)
    }
}

/// The state of a turn for which the page shows no Stop button.
#[derive(Default)]
pub struct Resting {
    pub shows_prompt: bool,
    /// Whether the turn is marked as busy. That marker can stay forever.
    pub is_marked_busy: bool,
    pub answers: Vec<Element>,
    /// Whether the answer is rendered and either has its action bar or is marked complete.
    pub looks_finished: bool,
    pub stated_complete: bool,
    pub galleries: Vec<Element>,
    pub error: Option<Fault>,
}

/// Returns the matching elements of the active page, excluding those of stale pages.
pub fn find_all(profile: &Profile, selector: &str) -> Vec<Element> {
    let mut found = dom::root().map(|root| root.all(selector)).unwrap_or_default();
    found.retain(|element| element.inside(&profile.site.stale_page).is_none());
    found
}

/// Works like [`find_all`] and is faster, but yields elements in no order and may repeat them.
pub fn find_each(profile: &Profile, list: &str) -> impl Iterator<Item = Element> {
    alternatives(list).flat_map(|selector| find_all(profile, selector))
}

/// Returns the first match on the active page. The search stops there, which matters on a long
/// page.
fn find_first(profile: &Profile, selector: &str) -> Option<Element> {
    let stale = &*profile.site.stale_page;
    dom::root()?.first(&format!(":is({selector}):not(:is({stale}), :is({stale}) *)"))
}

/// Returns the conversation's permanent URL, or `None` if it has none yet. A provisional id
/// contains a colon.
pub fn lasting_url(profile: &Profile) -> Option<String> {
    let path = dom::window().location().pathname().ok()?;
    let setting = &profile.site.conversation_path;
    let mut segments = path.rsplit('/');
    if !path.contains(setting.as_str())
        && segments.next().is_some_and(is_uuid)
        && let Some(prefix) = segments.next().filter(|prefix| !prefix.is_empty())
    {
        fallback::adopt("site.conversation_path", setting, format!("/{prefix}/"));
    }
    let (_, id) = path.rsplit_once(setting.as_str())?;
    let provisional = id.is_empty() || id.contains(':') || id.to_ascii_lowercase().contains("%3a");
    (!provisional).then(|| SITE.trim_end_matches('/').to_owned() + &path)
}

pub fn url_of(profile: &Profile, conversation: &str) -> String {
    format!("{SITE}{}{conversation}", profile.site.conversation_path.trim_start_matches('/'))
}

pub fn conversation_id(url: &str) -> &str {
    url.rsplit('/').next().unwrap_or_default()
}

pub fn head_changed() -> Fault {
    Cause::HeadChanged.because("Someone else has added a message to the chat.")
}

/// Fails if the site has refused to give the page the stored conversation.
pub fn refuse_unloaded(profile: &Profile, position: &ChatPosition) -> Result<(), Fault> {
    let refusal =
        |url: &String| observed_responses::history_refusal(&profile.stream, conversation_id(url));
    position.url.as_ref().and_then(refusal).map_or(Ok(()), Err)
}

impl<'a> Page<'a> {
    /// Detects the page's generation. Returns `None` while the site is loading, and an error if it
    /// needs the owner.
    pub fn detect(profile: &'a Profile) -> Result<Option<Self>, Fault> {
        let shows = |selector: &str| find_each(profile, selector).next().is_some();
        if shows(&profile.site.signed_out) {
            return Err(Cause::SignedOut.because("The browser is signed out of chatgpt.com."));
        }
        for (name, generation) in profile.generations.iter() {
            let forms: Vec<_> = find_each(profile, &generation.form).collect();
            if forms.len() > 1 && forms.iter().any(ElementExt::is_shown) {
                fallback::composer::exclude_stale_pages(profile);
            }
            if !forms.is_empty() {
                return Ok(Some(Self { profile, name, generation }));
            }
        }
        let title = dom::document().title();
        if shows(&profile.site.challenge)
            || profile.site.challenge_titles.iter().any(|known| title.starts_with(known))
        {
            return Err(Cause::Challenged.because("chatgpt.com asks to verify a human."));
        }
        fallback::composer::find_form(profile)
    }

    /// Returns the key in the profile of one of this generation's settings.
    pub fn key(&self, setting: &str) -> String {
        format!("generations.{}.{setting}", self.name)
    }

    pub fn stored(&self) -> Stored<'a> {
        Stored(&self.profile.stream)
    }

    /// Returns whether the composer has its editor yet. Fails if it is unclear which that is.
    pub fn has_editor(&self) -> Result<bool, Fault> {
        let mut forms = self.all(&self.generation.form);
        if forms.len() > 1 {
            forms.retain(ElementExt::is_shown);
            fallback::sole(forms, "composers")?;
        }
        if self.in_form(&self.generation.editor).is_none() {
            fallback::composer::find_editor(*self)?;
        }
        Ok(fallback::sole(self.all_in_form(&self.generation.editor), "editors")?.is_some())
    }

    pub fn all(&self, selector: &str) -> Vec<Element> {
        find_all(self.profile, selector)
    }

    pub fn all_in_form(&self, selector: &str) -> Vec<Element> {
        find_first(self.profile, &self.generation.form)
            .map(|form| form.all(selector))
            .unwrap_or_default()
    }

    /// Returns the first match in the composer's form. It is never cached, because the site
    /// replaces these nodes.
    pub fn in_form(&self, selector: &str) -> Option<Element> {
        find_first(self.profile, &self.generation.form)?.first(selector)
    }

    pub fn shows(&self, selector: &str) -> bool {
        find_each(self.profile, selector).any(|it| it.is_shown())
    }

    pub fn shows_stop(&self) -> bool {
        self.in_form(&self.generation.stop).is_some()
    }

    /// Returns the mounted prompts, oldest first. The site unmounts old ones.
    pub fn prompts(&self) -> Vec<Prompt> {
        let attribute = &self.generation.prompt_id_attribute;
        let prompt =
            |element: Element| Some(Prompt { id: element.get_attribute(attribute)?, element });
        self.all(&self.generation.prompt).into_iter().filter_map(prompt).collect()
    }

    /// Works like `prompts`, but if the profile knows none, looks for them by the id of one or by
    /// the text of the first.
    pub fn prompts_like(&self, id: Option<&str>, first_text: Option<&str>) -> Vec<Prompt> {
        let known = self.prompts();
        if !known.is_empty() {
            return known;
        }
        fallback::transcript::find_prompts(*self, id, first_text);
        self.prompts()
    }

    /// Returns the id of the sought prompt. That is the prompt after the head, if its text matches
    /// and it is not in `earlier`. Only the page that sent it can find it when the head is not
    /// shown.
    pub fn find(&self, sought: &Sought, earlier: &[String], clicked_here: bool) -> Option<String> {
        let id = sought.message.as_ref().or(sought.position.head.as_ref());
        let prompts = self.prompts_like(id.map(String::as_str), Some(&sought.prompt));
        if let Some(known) = prompts.iter().find(|it| Some(&it.id) == sought.message.as_ref()) {
            return Some(known.id.clone());
        }
        let head = sought.position.head.as_ref();
        let candidate = match prompts.iter().position(|prompt| Some(&prompt.id) == head) {
            Some(head) => prompts.get(head + 1),
            None if head.is_none() => prompts.first(),
            None => prompts.last().filter(|_| clicked_here),
        };
        let candidate =
            candidate.filter(|it| sought.message.is_none() && !earlier.contains(&it.id))?;
        let by_text =
            || fallback::transcript::find_bubble(*self, &candidate.element, &sought.prompt);
        let bubble = candidate.element.first(&self.generation.prompt_text).or_else(by_text)?;
        let shown = bubble.words_outside(&self.profile.content.skip);
        // Only its text identifies a first prompt as ours, and two agents' first prompts are very
        // similar, so match it more strictly.
        let is_placed = clicked_here || head.is_some();
        (resembles(&sought.prompt, &shown) && (is_placed || adds_nothing(&sought.prompt, &shown)))
            .then(|| candidate.id.clone())
    }

    pub fn answer_ids(&self) -> Vec<String> {
        self.ids_of(&self.all(&self.generation.answer_holder))
    }

    /// Returns the ids of the answers in the turn that `message` opened.
    pub fn answer_ids_of(&self, message: Option<&str>) -> Vec<String> {
        self.ids_of(&self.in_turn(message, &self.generation.answer_holder))
    }

    fn ids_of(&self, holders: &[Element]) -> Vec<String> {
        holders
            .iter()
            .filter_map(|it| it.get_attribute(&self.generation.answer_id_attribute))
            .collect()
    }

    /// Returns an attribute of the message element that contains `answer`.
    pub fn about(&self, answer: &Element, attribute: &str) -> Option<String> {
        answer.inside(&self.generation.answer_holder)?.get_attribute(attribute)
    }

    /// Returns the elements that match `selector` in the turn that `message` opened.
    pub fn in_turn(&self, message: Option<&str>, selector: &str) -> Vec<Element> {
        self.turn_of(message).map(|turn| self.within(&turn, selector)).unwrap_or_default()
    }

    /// Returns the state of the turn that `message` opened, or `None` while Stop is shown. Stop is
    /// ignored if `is_over` is set.
    pub fn resting(&self, message: Option<&str>, is_over: bool) -> Option<Resting> {
        let generation = self.generation;
        let turn = self.turn_of(message);
        if turn.as_ref().is_none_or(|turn| turn.1.is_none()) && !is_over && self.shows_stop() {
            return None;
        }
        let Some(turn @ TurnBounds(ours, next)) = &turn else { return Some(Resting::default()) };
        let in_turn = |selector: &str| self.within(turn, selector);
        let holders =
            ours.element.inside(&generation.turn).into_iter().chain(in_turn(&generation.turn));
        let holders =
            holders.filter(|it| next.as_ref().is_none_or(|next| !it.contains(Some(&next.element))));
        let error = self.error_of(&holders.collect::<Vec<_>>(), &in_turn(&generation.error));
        let is_marked_busy = error.is_none() && !in_turn(&generation.generating).is_empty();

        let mut answers = in_turn(&generation.answer);
        answers.dedup_by(|inner, outer| outer.contains(Some(inner)));
        let is_comparison = !in_turn(&self.profile.site.comparison).is_empty();
        if *generation.last_answer_only || is_comparison {
            answers = answers.pop().into_iter().collect();
        }
        let galleries = in_turn(&generation.gallery);
        let stated_complete = !in_turn(&generation.complete).is_empty();
        let has_actions = |last: &Element| {
            let actions = in_turn(&generation.actions);
            actions.iter().any(|it| self.is_outside_messages(it) && last.precedes(it))
        };
        // A reply that is only a picture has no action bar.
        let looks_finished = answers.last().map_or(!galleries.is_empty(), |last| {
            stated_complete || is_comparison || has_actions(last)
        }) && in_turn(&generation.drawing).is_empty();
        Some(Resting {
            shows_prompt: true,
            is_marked_busy,
            answers,
            looks_finished,
            stated_complete,
            galleries,
            error,
        })
    }

    pub fn turn_of(&self, message: Option<&str>) -> Option<TurnBounds> {
        let mut from_ours = self.prompts().into_iter().skip_while(|it| Some(&*it.id) != message);
        Some(TurnBounds(from_ours.next()?, from_ours.next()))
    }

    fn within(&self, turn: &TurnBounds, selector: &str) -> Vec<Element> {
        self.all(selector).into_iter().filter(|element| turn.holds(element)).collect()
    }

    fn is_outside_messages(&self, element: &Element) -> bool {
        element.inside(&self.generation.answer).is_none()
            && element.inside(&self.generation.prompt_text).is_none()
    }

    fn error_of(&self, holders: &[Element], marks: &[Element]) -> Option<Fault> {
        let notices = &self.profile.notices;
        let says = |phrases| holders.iter().any(|holder| is_labelled(*self, holder, phrases));
        if says(&notices.stopped) {
            return Some(stop::interrupted());
        }
        let shown = marks
            .iter()
            .filter(|mark| self.is_outside_messages(mark) && mark.is_shown() && !mark.is_tiny())
            .filter(|mark| mark.inside(&self.profile.content.skip).is_none())
            .map(|mark| mark.words().split_whitespace().collect::<Vec<_>>().join(" "))
            .find(|text| !text.is_empty());
        match shown.map(|shown| shown.chars().take(200).collect::<String>()) {
            Some(shown) => {
                Some(Cause::SiteError.because(format!("chatgpt.com showed an error: \"{shown}\".")))
            }
            None => says(&notices.failed)
                .then(|| Cause::SiteError.because("chatgpt.com says that the model failed.")),
        }
    }
}
