//! The host's status and its turns, for a person at a terminal.

use comfy_table::{ContentArrangement, Table, presets};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::operations::checks::{HostStatus, WaitingBrowser};
use crate::operations::turns::{Turn, Turns, WholeTurn};

pub fn status(url: &str, status: &HostStatus) {
    let HostStatus { tabs, in_flight, queue, .. } = status;
    field("Host", &format!("{url}, version {}", status.version));
    match &status.no_browser {
        Some(trouble) => field("Browser", &trouble.message),
        None => field(
            "Browser",
            &format!("connected, with {tabs} tab{}", if *tabs == 1 { "" } else { "s" }),
        ),
    }
    let median =
        status.turn_p50_s.map(|seconds| format!("; the median turn took {}", span(seconds)));
    field("Turns", &format!("{in_flight} in flight, {queue} queued{}", median.unwrap_or_default()));
    for (name, text) in concerns(status) {
        field(name, &text);
    }
}

/// What holds work up, or spoils it.
pub fn concerns(status: &HostStatus) -> Vec<(&'static str, String)> {
    let mut concerns = Vec::new();
    if status.paused_by_owner {
        concerns.push(("Paused", "Pause is on in the extension's popup.".into()));
    }
    concerns.extend(status.pauses.iter().map(|pause| ("Paused", pause.trouble.message.clone())));
    for WaitingBrowser { id, name } in &status.waiting_browsers {
        let advice =
            format!("To move there, with every history, run `solweb accept-browser {id}`.");
        concerns
            .push(("Waiting", format!("{name} (profile {id}) has the extension too. {advice}")));
    }
    for (effort, model) in &status.lesser_models {
        concerns.push(("Model", format!("The effort {effort} is being answered by {model}.")));
    }
    for id in &status.unknown_turns {
        concerns.push((
            "Unknown",
            format!("Turn {id} may have been sent. See `solweb turns show {id}`."),
        ));
    }
    concerns
}

pub fn turns(Turns { turns }: &Turns) {
    if turns.is_empty() {
        return println!("No turns yet.");
    }
    let row = |Turn { id, state, effort, created_at, seconds, model, error, .. }: &Turn| {
        let detail = error.as_ref().map(|error| &error.code).or(model.as_ref());
        [
            id.to_string(),
            local(created_at),
            state.clone(),
            effort.to_string(),
            span(*seconds),
            detail.cloned().unwrap_or_default(),
        ]
    };
    table(["TURN", "STARTED", "STATE", "EFFORT", "TIME", "MODEL OR ERROR"], turns.iter().map(row));
    if turns.iter().any(|turn| turn.state == "unknown") {
        println!("\nAn unknown turn needs you. See `solweb turns show TURN`.");
    }
}

pub fn turn(turn: &Turn) {
    let Turn { id, state, .. } = turn;
    field("Turn", &format!("{id}, {state} after {}", span(turn.seconds)));
    field("Started", &local(&turn.created_at));
    field("Effort", turn.effort.name());
    let error = turn.error.as_ref().map(|error| format!("{}: {}", error.code, error.message));
    let held = turn.waiting_for.as_ref().map(|it| it.message.clone());
    for (name, value) in
        [("Held up", &held), ("Model", &turn.model), ("Chat", &turn.url), ("Error", &error)]
    {
        value.iter().for_each(|value| field(name, value));
    }
    if state == "unknown" {
        let url = if turn.url.is_some() { "" } else { " --url ADDRESS" };
        println!(
            "\nIf the prompt is on chatgpt.com, read its reply:  solweb turns reconcile {id}{url}\n\
             If not, let its request be sent again:            solweb turns abandon {id}"
        );
    }
}

pub fn whole_turn(whole: &WholeTurn) {
    turn(&whole.turn);
    println!("\n--- Prompt ---\n{}", plain(&whole.prompt));
    whole.reply.iter().for_each(|reply| println!("\n--- Reply ---\n{}", plain(reply)));
}

/// A reply must not be able to drive the terminal.
pub fn plain(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() && !matches!(letter, '\n' | '\t'), "\u{fffd}")
}

pub fn field(name: &str, value: &str) {
    println!("{name:<8} {}", plain(value));
}

pub fn local(time: &str) -> String {
    let local = |time: Timestamp| time.to_zoned(TimeZone::system()).strftime("%F %T").to_string();
    time.parse().map_or_else(|_| time.into(), local)
}

pub fn span(seconds: f64) -> String {
    if seconds < 120.0 { format!("{seconds:.1} s") } else { format!("{:.0} min", seconds / 60.0) }
}

pub fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    table.set_header(header).add_rows(rows.map(|row| row.map(|cell| plain(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    println!("{}", table.trim_fmt());
}
