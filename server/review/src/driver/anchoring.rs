//! Finds a chat's current position, given that others may have written in it.

use solweb_wire::{Cause, PageState};

use super::{Driver, Step};
use crate::Status;

const MAX_MISSES: u32 = 4;

impl Driver {
    /// Makes the next turn start at the binding's position. It uses a freshly loaded page, which
    /// shows anything that others have added.
    pub(super) async fn take_place(&mut self) -> Step<()> {
        let chat = self.review.chat.clone();
        if let Some(turn) = chat.last_turn(&self.binding.conversation)? {
            chat.ended(turn.id).await;
        }
        self.review.catch_up(&mut self.binding)?;
        if !self.binding.is_anchored() {
            let sight = self.still_sight().await?;
            self.binding.anchor(&sight);
        }
        Ok(chat.set_place(&self.binding.conversation, &self.binding.place)?)
    }

    pub(super) async fn adopt(&mut self) -> Step<Status> {
        self.review.catch_up(&mut self.binding)?;
        let (text, model) = self.anchor_on_finished_reply().await?;
        self.binding.tokens += solweb_core::count_tokens(&text);
        (self.record.text, self.record.view.model) = (Some(text), model);
        Ok(Status::Completed)
    }

    /// Waits for the chat's last reply to finish, anchors the binding there, and returns the
    /// reply's text and model. The reply is accepted only once a second look shows nothing after
    /// it.
    pub(super) async fn anchor_on_finished_reply(&mut self) -> Step<(String, Option<String>)> {
        self.enter("Reading the chat's last reply.")?;
        let url = self.binding.place.url.clone().unwrap_or_default();
        let (mut sight, mut misses) = (self.look().await?, 0);
        while misses < MAX_MISSES {
            let empty = || {
                sight
                    .closure
                    .clone()
                    .unwrap_or(Cause::ChatClosed.because("The chat shows no message."))
            };
            let head = sight.prompts.last().cloned().ok_or_else(empty)?;
            let reply = match self.review.chat.read_reply(&url, &head).await {
                Err(fault) if self.wait_until_resumed(&fault).await? => None,
                reply => reply?,
            };
            sight = self.look().await?;
            if let Some(reply) =
                reply.filter(|_| sight.prompts.last() == Some(&head) && !sight.is_generating)
            {
                self.binding.anchor(&sight);
                return Ok(reply);
            }
            misses = if sight.is_generating { 0 } else { misses + 1 };
        }
        Err(Cause::Unreadable.because("The chat would not show one finished reply twice.").into())
    }

    /// Returns the page's state once no reply is being generated. The last reply need not be
    /// complete, as long as it has ended.
    async fn still_sight(&mut self) -> Step<PageState> {
        let sight = self.look().await?;
        if !sight.is_generating {
            return Ok(sight);
        }
        self.anchor_on_finished_reply().await?;
        self.look().await
    }

    async fn look(&mut self) -> Step<PageState> {
        loop {
            match self.review.chat.look(self.binding.place.clone(), false).await {
                Err(fault) if self.wait_until_resumed(&fault).await? => {}
                sight => return Ok(sight?),
            }
        }
    }
}
