//! Renders a swarm job's changes, prompts and replies.

use maud::{Markup, html};
use solweb_api::operations::Host;
use solweb_api::words::job_task;
use solweb_core::text::short;
use solweb_core::{JobKey, Result, TaskId};
use solweb_swarm::{Entry, EntryKind, Transcript};

use super::reading::{diff, markdown};
use super::time;
use crate::location::item_link;

const ENTRIES: usize = 50;
const DIFF_BYTES: usize = 100_000;
const CALL_CHARS: usize = 200;

pub async fn of_job(host: &Host, job: &JobKey, is_whole: bool) -> Result<Markup> {
    let (limit, max_bytes) =
        if is_whole { (u32::MAX, usize::MAX) } else { (ENTRIES as u32 + 1, DIFF_BYTES) };
    let Transcript { diff: kept, entries, .. } =
        host.swarm.transcript(job.clone(), None, limit).await?;
    let shown =
        if is_whole { &entries[..] } else { &entries[entries.len().saturating_sub(ENTRIES)..] };
    let changes = match job_task(job).map(TaskId::from) {
        Some(task) => host.swarm.diff(None, Some(&task), max_bytes).await.ok(),
        None => None,
    };
    let (text, is_cut) = changes
        .filter(|it| !it.diff.is_empty())
        .map_or((kept, false), |it| (it.diff, !it.is_whole));
    let whole = format!("{}&whole=true", link(job));
    Ok(html! {
        @if !text.is_empty() {
            h3 { "Changes" }
            (diff(&text))
            @if is_cut && !is_whole { p { "This is only a part. " a #whole-diff href=(whole) { "Show all of the changes" } } }
        }
        h3 { "Transcript" }
        @if shown.len() < entries.len() { p { a #whole-transcript href=(whole) { "Show the earlier entries" } } }
        ol.history #transcript {
            @for Entry { id, at, kind, worker, text, .. } in shown {
                li id={ "entry-" (id) } {
                    (time(at, "clock"))
                    @match kind {
                        EntryKind::Prompt => details { summary { "To " (worker) } pre.text { (text) } },
                        EntryKind::Reply => details { summary { "From " (worker) } (markdown(text)) },
                        EntryKind::Call if text.len() > CALL_CHARS => details { summary { code { (short(text, CALL_CHARS)) } } pre.text { (text) } },
                        EntryKind::Call => span.text { code { (text) } },
                        EntryKind::Note => span.text { (text) },
                    }
                }
            }
        }
    })
}

pub fn link(job: &str) -> String {
    job_task(job).map_or_else(|| item_link("job", job), |id| item_link("task", id))
}
