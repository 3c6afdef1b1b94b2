//! Setting the Chat surface and the effort, and reading both back.

mod models;

use solweb_wire::{Cause, Effort, Fault};
use web_sys::Element;

use crate::dom::{self, ElementExt};
use crate::efforts::{identify, not_offered};
use crate::likeness::has_label;
use crate::page::Page;
use crate::sides;
use crate::wake::Wake;

const RESPONSE_LIMIT_MS: f64 = 5_000.0;

pub struct Picker<'a> {
    pub page: Page<'a>,
    pub wake: &'a Wake,
}

/// Where the slider stands.
struct Stop {
    handle: Element,
    position: usize,
    count: usize,
    effort: Option<Effort>,
}

impl Picker<'_> {
    /// True when it had to switch.
    pub async fn choose_chat(&self) -> Result<bool, Fault> {
        let site = &self.page.profile.site;
        let chat = || {
            let buttons = self.page.all(&site.surface_buttons);
            buttons.into_iter().find(|button| !is_labelled(button, &site.work_labels))
        };
        let Some(button) = chat().filter(|button| !is_on(button)) else { return Ok(false) };
        button.click();
        self.wait("The page did not switch from Work to Chat.", || chat().filter(is_on)).await?;
        Ok(true)
    }

    async fn choose_effort(&self, wanted: Effort) -> Result<(), Fault> {
        self.wait_for_control().await?;
        if self.trigger().is_none() {
            return self.set_think(wanted).await;
        }
        // Only a menu that opens on the wanted effort proves that the page has taken it.
        for _ in 0..2 {
            self.open().await?;
            let was_set = self.select(wanted).await;
            self.close().await?;
            if was_set? {
                return Ok(());
            }
        }
        Err(Cause::PageUnknown.because(format!("The picker did not keep the effort {wanted}.")))
    }

    pub async fn wait_for_control(&self) -> Result<Element, Fault> {
        let missing = "The page has neither an effort picker nor a Think toggle.";
        self.wait(missing, || self.trigger().or_else(|| self.think_toggle())).await
    }

    /// Changes when the effort does, without opening the menu. It does not say which effort.
    pub fn signature(page: Page) -> Option<String> {
        page.in_form(&page.profile.picker.trigger).map(|trigger| trigger.text())
    }

    async fn set_think(&self, wanted: Effort) -> Result<(), Fault> {
        if wanted > Effort::Medium {
            return Err(not_offered(wanted, &[Some(Effort::Instant), Some(Effort::Medium)]));
        }
        let is_set = |toggle: &Element| is_on(toggle) == (wanted == Effort::Medium);
        if let Some(toggle) = self.think_toggle().filter(|toggle| !is_set(toggle)) {
            toggle.click();
        }
        self.wait("The Think toggle did not move.", || self.think_toggle().filter(is_set)).await?;
        Ok(())
    }

    /// True when the effort was set already.
    async fn select(&self, wanted: Effort) -> Result<bool, Fault> {
        if self.stop().is_some() { self.slide_to(wanted).await } else { self.pick_row(wanted) }
    }

    fn pick_row(&self, wanted: Effort) -> Result<bool, Fault> {
        let rows = self.in_menu(&self.page.profile.picker.effort_row);
        let effort = |(position, row): (usize, &Element)| {
            identify(&self.page.profile.picker, &row.words(), position, rows.len())
        };
        let offered: Vec<_> = rows.iter().enumerate().map(effort).collect();
        let Some(row) = offered.iter().position(|it| *it == Some(wanted)).map(|at| &rows[at])
        else {
            return Err(not_offered(wanted, &offered));
        };
        if row.is_disabled() {
            let disabled = rows.iter().zip(offered).filter(|(row, _)| row.is_disabled());
            return Err(self.cap(disabled.filter_map(|(_, effort)| effort).collect()));
        }
        let was_set = is_on(row);
        if !was_set {
            row.click();
        }
        Ok(was_set)
    }

    /// The site greys out what the plan has but a limit bars.
    fn cap(&self, efforts: Vec<Effort>) -> Fault {
        let profile = self.page.profile;
        sides::resets(&profile.stream).cap(&profile.families, efforts)
    }

    async fn slide_to(&self, wanted: Effort) -> Result<bool, Fault> {
        let mut start = self.wait("The effort slider vanished.", || self.stop()).await?;
        if start.effort == Some(wanted) {
            return Ok(true);
        }
        if start.handle.is_disabled() {
            return Err(
                self.cap(Effort::ALL.into_iter().filter(|it| Some(*it) != start.effort).collect())
            );
        }
        start = self.usable_stop(start).await?;
        let likely = (wanted as usize).min(start.count - 1);
        if self.move_to(likely).await? == Some(wanted) {
            return Ok(false);
        }
        let mut offered = Vec::new();
        for position in 0..start.count {
            let effort = self.move_to(position).await?;
            if effort == Some(wanted) {
                return Ok(false);
            }
            offered.push(effort);
        }
        self.move_to(start.position).await?;
        Err(not_offered(wanted, &offered))
    }

    /// The slider ignores keys while the list of models is shown.
    async fn usable_stop(&self, stop: Stop) -> Result<Stop, Fault> {
        if stop.handle.inside("[inert]").is_none() {
            return Ok(stop);
        }
        self.in_menu(&self.page.profile.picker.model_row).iter().for_each(ElementExt::click);
        let usable = || self.stop().filter(|stop| stop.handle.inside("[inert]").is_none());
        self.wait("The picker did not show its effort slider.", usable).await
    }

    async fn move_to(&self, position: usize) -> Result<Option<Effort>, Fault> {
        let stuck = "The effort slider did not move.";
        let mut stop = self.wait(stuck, || self.stop()).await?;
        while stop.position != position {
            let distance = stop.position.abs_diff(position);
            stop.handle.focus();
            stop.handle.press_key(if stop.position < position {
                "ArrowRight"
            } else {
                "ArrowLeft"
            });
            let nearer = || self.stop().filter(|next| next.position.abs_diff(position) < distance);
            stop = self.wait(stuck, nearer).await?;
        }
        Ok(stop.effort)
    }

    fn stop(&self) -> Option<Stop> {
        let picker = &self.page.profile.picker;
        let slider = self.in_menu(&picker.slider).into_iter().next()?;
        let handle = slider.inside(&picker.slider_handle).unwrap_or_else(|| slider.clone());
        let number = |name| slider.get_attribute(name)?.parse::<usize>().ok();
        let (position, count) = (number("aria-valuenow")?, number("aria-valuemax")? + 1);
        let described_by = handle.get_attribute("aria-describedby").unwrap_or_default();
        let label: String = described_by
            .split_whitespace()
            .filter_map(|id| dom::document().get_element_by_id(id))
            .map(|status| status.words() + " ")
            .chain(slider.get_attribute("aria-valuetext"))
            .collect();
        Some(Stop { handle, position, count, effort: identify(picker, &label, position, count) })
    }

    pub async fn open(&self) -> Result<(), Fault> {
        if let (None, Some(trigger)) = (self.menu(), self.trigger()) {
            // These menus ignore a bare click.
            trigger.press_pointer();
        }
        let row = || self.in_menu(&self.page.profile.picker.effort_row).pop();
        let filled = || self.stop().map(drop).or_else(|| row().map(drop));
        self.wait("The effort picker did not open.", filled).await
    }

    pub async fn close(&self) -> Result<(), Fault> {
        if let Some(menu) = self.menu() {
            menu.press_key("Escape");
        }
        self.wait("The effort picker did not close.", || self.menu().is_none().then_some(())).await
    }

    pub fn trigger(&self) -> Option<Element> {
        self.page.in_form(&self.page.profile.picker.trigger)
    }

    fn think_toggle(&self) -> Option<Element> {
        let picker = &self.page.profile.picker;
        let toggles = self.page.all_in_form(&picker.think_toggle);
        toggles.into_iter().find(|toggle| is_labelled(toggle, &picker.think_labels))
    }

    fn menu(&self) -> Option<Element> {
        self.page.all(&self.page.profile.picker.menu).pop()
    }

    fn in_menu(&self, selector: &str) -> Vec<Element> {
        self.menu().map(|menu| menu.all(selector)).unwrap_or_default()
    }

    async fn wait<T>(&self, otherwise: &str, find: impl Fn() -> Option<T>) -> Result<T, Fault> {
        let found = self.wake.until(RESPONSE_LIMIT_MS, || Ok(find())).await?;
        found.ok_or_else(|| Cause::PageUnknown.because(otherwise))
    }
}

fn is_on(control: &Element) -> bool {
    control.has_flag("aria-pressed") || control.has_flag("aria-checked")
}

fn is_labelled(control: &Element, labels: &[String]) -> bool {
    let text = control.words() + " " + &control.get_attribute("aria-label").unwrap_or_default();
    labels.iter().any(|label| has_label(&text, label))
}
