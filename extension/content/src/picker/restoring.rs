//! Records and restores the owner's choice in the picker, because the site stores the choice for
//! the whole account.

use std::cell::RefCell;

use solweb_wire::{Cause, Choice, Effort, Event, Fault};

use super::{MAX_SETTINGS, Picker};
use crate::dom::ElementExt;

thread_local! {
    /// The first and last choices that the control has shown during the current operation.
    static FIRST_AND_LAST: RefCell<Option<[Choice; 2]>> = RefCell::default();
    /// The choice at which this page last left the control.
    static LEFT: RefCell<Option<Choice>> = RefCell::default();
}

impl Picker<'_> {
    /// Sets the picker to `theirs`, unless the owner has made another choice since ours.
    pub async fn restore(&self, theirs: &Choice, ours: &[Choice]) -> Result<(), Fault> {
        self.wait_for_control(Effort::Medium, None).await?;
        if self.trigger().is_none() {
            let wanted = if theirs.position == 0 { Effort::Instant } else { Effort::Medium };
            return self.set_think(wanted).await;
        }
        self.open().await?;
        let is_ours = self.choice().is_some_and(|choice| ours.contains(&choice));
        let rank = self.models().iter().position(|name| Some(name) == theirs.model.as_ref());
        self.close().await?;
        if !is_ours {
            return Ok(());
        }
        if let Some(rank) = rank {
            self.choose_model(rank).await?;
        }
        for _ in 0..MAX_SETTINGS {
            self.open().await?;
            let was_set = self.set_position(theirs.position).await;
            self.close().await?;
            if was_set? {
                return Ok(());
            }
        }
        Err(Cause::PageUnknown.because("The picker did not keep the owner's effort."))
    }

    /// Moves the control to `position`. Returns `true` if it was already there or can get no
    /// closer.
    async fn set_position(&self, position: usize) -> Result<bool, Fault> {
        if let Some(stop) = self.stop() {
            let start = self.usable_stop(stop).await?.position;
            return Ok(self.move_to(position).await?.position == start);
        }
        let rows = self.in_menu(&self.page.profile.picker.effort_row);
        let row = rows.get(position).filter(|row| !row.is_on() && !row.is_disabled());
        Ok(row.map(ElementExt::click).is_none())
    }

    /// Reads the current choice from the open menu or the toggle.
    pub(super) fn choice(&self) -> Option<Choice> {
        let picker = &self.page.profile.picker;
        let on = |selector| self.in_menu(selector).iter().position(ElementExt::is_on);
        let position = match self.trigger() {
            Some(_) => self.stop().map(|stop| stop.position).or_else(|| on(&picker.effort_row))?,
            None => self.think_toggle()?.is_on().into(),
        };
        let model = on(&picker.model_choice).map(|rank| self.models().swap_remove(rank));
        Some(Choice { model, position })
    }

    /// Runs `work`, and reports the choices before and after it to the host, even if it fails.
    pub(super) async fn noting<T>(&self, work: impl Future<Output = T>) -> T {
        FIRST_AND_LAST.take();
        let outcome = work.await;
        if let Some([found, left]) = FIRST_AND_LAST.take() {
            let before = LEFT.replace(Some(left.clone()));
            let found = Some(found).filter(|found| before.as_ref() != Some(found));
            (self.report)(Event::Picked { found, left });
        }
        outcome
    }

    pub(super) fn note_choice(&self) {
        let Some(choice) = self.choice() else { return };
        let first = FIRST_AND_LAST.take().map_or(choice.clone(), |[first, _]| first);
        FIRST_AND_LAST.set(Some([first, choice]));
    }
}
