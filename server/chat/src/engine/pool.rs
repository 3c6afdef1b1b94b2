//! Which conversations have a tab, and which one gives its tab up next.

use solweb_wire::ConversationId;

/// Least recently used first.
#[derive(Default)]
pub struct Pool(Vec<ConversationId>);

impl Pool {
    pub fn new(tabs: Vec<ConversationId>) -> Self {
        Self(tabs)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn has(&self, conversation: &ConversationId) -> bool {
        self.0.contains(conversation)
    }

    pub fn remove(&mut self, conversation: &ConversationId) {
        self.0.retain(|other| other != conversation);
    }

    /// Gives the conversations that must release their tabs to make room.
    pub fn acquire(
        &mut self,
        conversation: &ConversationId,
        limit: usize,
        is_busy: impl Fn(&ConversationId) -> bool,
    ) -> Vec<ConversationId> {
        self.remove(conversation);
        let excess = (self.0.len() + 1).saturating_sub(limit);
        let released = self.0.extract_if(.., |other| !is_busy(other)).take(excess).collect();
        self.0.push(conversation.clone());
        released
    }
}
