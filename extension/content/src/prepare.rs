//! Everything up to the click: the right chat, an idle page, the effort, and the prompt in place.

use solweb_wire::profile::Profile;
use solweb_wire::{Cause, Effort, Fault, Fingerprint, Place};
use web_sys::Element;

use crate::composer;
use crate::page::{Page, lasting_url};
use crate::picker::Picker;
use crate::wake::Wake;

/// The editor has been seen to mount more than 30 s after the page.
pub const LOAD_LIMIT_MS: f64 = 60_000.0;

pub struct Preparation {
    pub place: Place,
    pub prompt: String,
    pub effort: Effort,
    pub own_drafts: Vec<Fingerprint>,
    /// The prompts that this very page has sent or shown, oldest first. It may be slow to draw
    /// the last of them.
    pub history: Vec<String>,
}

pub struct Prepared {
    pub preparation: Preparation,
    effort_signature: Option<String>,
}

impl Preparation {
    pub async fn run(mut self, profile: &Profile) -> Result<Prepared, Fault> {
        self.prompt = self.prompt.replace("\r\n", "\n").replace('\r', "\n");
        let wake = Wake::new();
        let page = self.wait_until_idle(profile, &wake).await?;
        Picker { page, wake: &wake }.choose_chat().await?;
        // A change of surface replaces the composer.
        let page = self.wait_until_idle(profile, &wake).await?;
        Picker { page, wake: &wake }.choose_effort(self.effort).await?;

        let draft = composer::text(page).unwrap_or_default();
        if !draft.trim().is_empty() && !self.own_drafts.contains(&Fingerprint::of(&draft)) {
            return Err(
                Cause::ForeignDraft.because("The composer holds a draft that is not solweb's.")
            );
        }
        composer::fill(page, &wake, &self.prompt).await?;
        Ok(Prepared { preparation: self, effort_signature: Picker::signature(page) })
    }

    async fn wait_until_idle<'a>(
        &self,
        profile: &'a Profile,
        wake: &Wake,
    ) -> Result<Page<'a>, Fault> {
        let mut obstacle = "";
        let page = wake.until(LOAD_LIMIT_MS, || {
            Ok(self.idle_page(profile)?.inspect_err(|found| obstacle = found).ok())
        });
        page.await?.ok_or_else(|| Cause::PageUnknown.because(obstacle))
    }

    /// The inner error is an obstacle that may pass by itself.
    fn idle_page<'a>(&self, profile: &'a Profile) -> Result<Result<Page<'a>, &'static str>, Fault> {
        let Some(page) = Page::detect(profile)? else {
            return Ok(Err("The page has no composer."));
        };
        page.refuse_if_limited()?;
        let prompts = page.prompts();
        let last = prompts.last().map(|prompt| &prompt.id);
        let head = self.place.head.as_ref();
        let url = lasting_url(profile);
        let conversation =
            |url: &Option<String>| Some(url.as_ref()?.rsplit('/').next()?.to_owned());
        if (head.is_none() && last.is_some())
            || (url.is_some() && conversation(&url) != conversation(&self.place.url))
        {
            return Err(Cause::TabLost.because("The tab shows another chat."));
        }
        let is_behind =
            self.history.last() == head && last.is_none_or(|id| self.history.contains(id));
        if last != head && !is_behind {
            let head_is_known =
                |head| self.history.contains(head) || prompts.iter().any(|it| it.id == *head);
            if head.is_some_and(head_is_known) {
                return Err(
                    Cause::HeadChanged.because("Someone else has added a message to the chat.")
                );
            }
            return Ok(Err("The page does not show the conversation's last message."));
        }
        Ok(if page.in_form(&page.generation.editor).is_none() {
            Err("The composer has no editor.")
        } else if page.shows_stop() {
            Err("The page is still generating.")
        } else {
            Ok(page)
        })
    }
}

impl Prepared {
    /// Checks everything once more: the host may have held the turn for a while.
    pub fn send_button<'a>(&self, profile: &'a Profile) -> Result<(Page<'a>, Element), Fault> {
        let changed = |detail| Cause::PromptAltered.because(detail);
        let page = self.preparation.idle_page(profile)?.map_err(changed)?;
        if Picker::signature(page) != self.effort_signature {
            return Err(changed("The effort changed before the send."));
        }
        let button = composer::send_button(page, &self.preparation.prompt);
        Ok((page, button.ok_or_else(|| changed("The editor's text changed before the send."))?))
    }
}
