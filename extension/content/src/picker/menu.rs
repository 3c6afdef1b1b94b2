//! Opens and closes the picker's menu.

use solweb_wire::{Cause, Fault};
use web_sys::Element;

use super::{Picker, RESPONSE_TIMEOUT_MS};
use crate::dom::{self, ElementExt};

/// A press that has had no effect after this long was ignored.
const PRESS_TIMEOUT_MS: f64 = 200.0;

impl Picker<'_> {
    /// Opens the menu. A fresh page ignores presses for a while, so this presses until one works.
    pub async fn open(&self) -> Result<(), Fault> {
        let deadline = dom::now_ms() + f64::from(self.page.profile.site.load_limit_ms);
        while !self.is_open() && dom::now_ms() < deadline {
            // These menus ignore a bare click.
            self.trigger().iter().for_each(ElementExt::press_pointer);
            self.change_watcher
                .until(PRESS_TIMEOUT_MS, || Ok(self.is_open().then_some(())))
                .await?;
        }
        let has_rows = || !self.in_menu(&self.page.profile.picker.effort_row).is_empty();
        let is_filled = || Ok((self.stop().is_some() || has_rows()).then_some(()));
        let timeout = if self.is_open() { RESPONSE_TIMEOUT_MS } else { 0.0 };
        if self.change_watcher.until(timeout, is_filled).await?.is_none() {
            return Err(Cause::PageUnknown.because("The effort picker did not open."));
        }
        self.note_choice();
        Ok(())
    }

    /// Closes the menu, at which point the site stores the choice for the whole account.
    pub async fn close(&self) -> Result<(), Fault> {
        self.note_choice();
        if let Some(menu) = self.menu() {
            menu.press_key("Escape");
        }
        self.wait("The effort picker did not close.", || (!self.is_open()).then_some(())).await
    }

    pub(super) fn in_menu(&self, selector: &str) -> Vec<Element> {
        self.menu().map(|menu| menu.all(selector)).unwrap_or_default()
    }

    /// Returns whether the menu is open. The trigger may report that before the menu is rendered,
    /// and another press would close it.
    fn is_open(&self) -> bool {
        self.menu().is_some() || self.trigger().is_some_and(|it| it.has_flag("aria-expanded"))
    }

    fn menu(&self) -> Option<Element> {
        self.page.all(&self.page.profile.picker.menu).pop()
    }
}
