//! For a caller that keeps a conversation of its own for long: where it stands, and its last turn.

use solweb_store::Error;
use solweb_wire::{ConversationId, Place, ToBrowser};

use super::Chat;
use crate::TurnRecord;

impl Chat {
    pub fn place(&self, conversation: &ConversationId) -> Result<Option<Place>, Error> {
        self.0.journal.place(conversation)
    }

    /// Its next turn begins there, on a freshly loaded page. No turn of it may be under way.
    pub fn set_place(&self, conversation: &ConversationId, place: &Place) -> Result<(), Error> {
        self.in_order(|| self.0.journal.put_place(conversation, place))?;
        self.leave(conversation, 0);
        Ok(())
    }

    pub fn last_turn(&self, conversation: &ConversationId) -> Result<Option<TurnRecord>, Error> {
        self.0.journal.last_record(conversation)
    }

    /// A notification from the browser, if one is connected.
    pub fn notify(&self, title: &str, message: &str) {
        self.0
            .state
            .lock()
            .send(ToBrowser::Notify { title: title.into(), message: message.into() });
    }
}
