//! Renders the first page: the inbox, the host's state, the messages spent and the latest turns.

use jiff::tz::TimeZone;
use maud::{Markup, html};
use solweb_api::operations::checks::HostStatus;
use solweb_api::operations::turns::{List, Turn, median_seconds};
use solweb_api::operations::usage::{CountMessages, GetUsage, MessageCounts};
use solweb_api::words::span;
use solweb_board::tasks::Status;
use solweb_board::tasks::reading::{Count, Counts};
use solweb_core::{Code, Result};
use solweb_wire::Cause;

use super::reading::message;
use super::{chart, inbox, section, setup, turns};
use crate::Dashboard;
use crate::location::Location;

const TURNS: u32 = 8;
const DAYS: u16 = 14;

pub async fn page(
    dashboard: &Dashboard,
    location: &Location,
    status: &HostStatus,
) -> Result<Markup> {
    let host = &dashboard.host;
    let time_zone = location.zone.clone().filter(|name| TimeZone::get(name).is_ok());
    let (inbox, counts) = tokio::try_join!(inbox::inbox(host), host.run(Count::default()))?;
    let usage = host.run(GetUsage { days: Some(DAYS), time_zone }).await?;
    let latest = host.run(List { limit: Some(TURNS), ..List::default() }).await?.turns;
    let is_new =
        usage.rows.iter().all(|row| row.model.is_none()) && median_seconds(&latest).is_none();
    Ok(html! {
        (inbox)
        (summary(status, &host.run(CountMessages {}).await?, &counts, &latest))
        @if is_new { (setup::steps(dashboard, status)) } @else { (chart::messages(&usage)) }
        @if !latest.is_empty() {
            (section("turns", "Latest turns", html! { a href="conversations" { "All conversations" } }, turns::list(&latest)))
        }
    })
}

fn summary(
    status: &HostStatus,
    messages: &MessageCounts,
    counts: &Counts,
    latest: &[Turn],
) -> Markup {
    let has_pause =
        |cause| status.pauses.iter().any(|pause| pause.trouble.code == Code::Turn(cause));
    let (colour, state) = if status.no_browser.is_some() {
        ("failed", "Not connected")
    } else if has_pause(Cause::SignedOut) {
        ("failed", "Signed out")
    } else if has_pause(Cause::Challenged) {
        ("failed", "Challenged")
    } else if status.paused_by_owner || !status.pauses.is_empty() {
        ("blocked", "Paused")
    } else {
        ("done", "Connected")
    };
    let by_effort: Vec<_> =
        messages.day.iter().map(|(effort, count)| format!("{count} {effort}")).collect();
    let (day, week): (u32, u32) = (messages.day.values().sum(), messages.week.values().sum());
    let done = counts.counts.get(&Status::Done).copied().unwrap_or(0);
    html! {
        dl #summary {
            div.panel {
                dt { "Browser" }
                dd.big.dotted.(colour) { (state) }
                @match &status.no_browser {
                    Some(trouble) => dd { (message(&trouble.message)) },
                    None => dd { (status.tabs) @if status.tabs == 1 { " tab" } @else { " tabs" } " open" },
                }
            }
            div.panel {
                dt { "Turns" }
                dd.big { (status.in_flight) " running" }
                dd { (status.queue) " queued" @if let Some(median) = median_seconds(latest) { " · median of those below: " (span(median)) } }
            }
            div.panel {
                dt { "Messages spent" }
                dd.big { (day) " in 24 hours" }
                dd { @if day > 0 { (by_effort.join(", ")) " · " } (week) " in 7 days" }
            }
            div.panel {
                dt { a href="board" { "Tasks" } }
                dd.big { (done) " of " (counts.total) " done" }
                dd { progress max=(counts.total.max(1)) value=(done) aria-label="Tasks done" {} }
            }
        }
    }
}
