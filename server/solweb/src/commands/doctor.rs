//! `solweb doctor` checks each link from here to the site, in order, and names the broken one.

mod mending;
mod page;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::json;
use solweb_api::client::{Client, LONG_TIMEOUT};
use solweb_api::config::{self, Config};
use solweb_api::operations::checks;
use solweb_api::words::warnings;
use solweb_core::text::plain;
use solweb_host::database;
use solweb_host::setup;
use solweb_system::home::Home;
use solweb_system::instance;
use solweb_wire::pairing::Transport;
use solweb_workspace::{Permit, Sandbox};

#[derive(clap::Args)]
pub struct Options {
    /// Also spend one message on a round trip, compare the two readers, and try a long prompt
    #[arg(long)]
    live: bool,
    /// Write the page's structure, with no conversation text, for a bug report
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "solweb-report.txt")]
    report: Option<PathBuf>,
    /// Write selectors for the parts that run on a fallback to page.toml, once they pass a check
    #[arg(long)]
    mend: bool,
    /// Spend one message, and write each step of that turn, with nothing of yours, for a bug report
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "solweb-recording.json", conflicts_with = "live")]
    record: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Ok,
    Warning,
    Broken,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    verdict: Verdict,
    detail: String,
}

struct Doctor<'a> {
    home: &'a Home,
    options: &'a Options,
    checks: Vec<Check>,
}

pub fn run(home: &Home, options: &Options) -> Result<()> {
    let mut doctor = Doctor { home, options, checks: Vec::new() };
    doctor.check_files()?;
    let client = doctor.check_host();
    let page = client.as_ref().and_then(|client| doctor.check_site(client));
    match (&options.record, &client) {
        (Some(path), Some(client)) => doctor.write_recording(client, path)?,
        (Some(_), None) => doctor.note(
            "recording",
            Verdict::Broken,
            "Nothing was recorded, because no browser is connected.",
        ),
        (None, _) => {}
    }
    match (&options.report, page) {
        (Some(path), Some(page)) => doctor.write_report(path, &page)?,
        (Some(_), None) => doctor.note(
            "report",
            Verdict::Broken,
            "The report was not written, because the page could not be checked.",
        ),
        (None, _) => {}
    }
    let mut broken: Vec<_> =
        doctor.checks.iter().filter(|it| it.verdict == Verdict::Broken).map(|it| it.name).collect();
    broken.dedup();
    if options.json {
        println!("{}", json!({"ok": broken.is_empty(), "checks": doctor.checks}));
    }
    ensure!(broken.is_empty(), "broken: {}", broken.join(", "));
    Ok(())
}

impl Doctor<'_> {
    fn check_files(&mut self) -> Result<()> {
        let home = self.home;
        let config = config::page::load(home).and_then(|_| Config::load(home));
        let transport = config.as_ref().map(|it| it.transport).unwrap_or_default();
        let permit = config.as_ref().map(Config::permit).unwrap_or_default();
        self.judge("settings", config.map(|_| home.root().display().to_string()), "Correct it.");
        self.judge("database", database::check(home), "");
        self.check_sandbox(&permit);
        let extension =
            setup::check_extension(home).map(|()| home.path(setup::FOLDER).display().to_string());
        self.judge("setup", extension, "Run `solweb setup`, then reload the extension.");
        for checked in crate::commands::connect::mcp::check(home) {
            match checked {
                Ok(detail) => self.note("mcp", Verdict::Ok, detail),
                Err(detail) => self.note("mcp", Verdict::Warning, detail),
            }
        }
        for advice in setup::confined_browser_advice(home)? {
            self.note("browser", Verdict::Warning, advice);
        }
        if transport != Transport::Websocket {
            self.check_registration(transport)?;
        }
        Ok(())
    }

    fn check_registration(&mut self, transport: Transport) -> Result<()> {
        let home = self.home;
        let relay = instance::relay_path(home);
        if !relay.exists() {
            let detail = format!(
                "{} is missing, or its binary has moved. Run `solweb setup`.",
                relay.display()
            );
            self.note("relay", Verdict::Broken, detail);
        }
        let targets = setup::expected_targets(home)?;
        if targets.is_empty() {
            let detail = "No browser was found here, so only the WebSocket can be used.";
            self.note("manifest", Verdict::Warning, detail);
        }
        for (target, profile) in targets {
            let flag =
                profile.map(|it| format!(" --profile \"{}\"", it.display())).unwrap_or_default();
            let (browser, remedy) = (target.browser, format!("Run `solweb setup{flag}`."));
            match target.check(&relay).map_err(|error| error.context(browser)) {
                // The browser may be one that was installed later, and has no extension.
                Err(error) if transport == Transport::Auto => {
                    let detail = format!("{error:#}. That browser cannot start the host. {remedy}");
                    self.note("manifest", Verdict::Warning, detail);
                }
                checked => {
                    let found = checked.map(|()| format!("{browser}: {}", target.place));
                    self.judge("manifest", found, &remedy);
                }
            }
        }
        Ok(())
    }

    fn check_sandbox(&mut self, permit: &Permit) {
        let (verdict, detail) = match (Sandbox::found(), permit.check_sandbox()) {
            (Sandbox::Bubblewrap, _) => (Verdict::Ok, "bubblewrap".into()),
            (Sandbox::SandboxExec, _) => (Verdict::Ok, "sandbox-exec".into()),
            (_, Err(refusal)) => (Verdict::Broken, refusal.to_string()),
            _ if permit.unsandboxed => (
                Verdict::Warning,
                "No sandbox is available, so commands run with your full permissions.".into(),
            ),
            _ => (
                Verdict::Warning,
                "None works, so a swarm can run no command. On Linux, install bubblewrap.".into(),
            ),
        };
        self.note("sandbox", verdict, detail);
    }

    /// Checks the host and the extension. Returns a client if a browser is connected.
    fn check_host(&mut self) -> Option<Client> {
        let Ok(mut client) = Client::connect(self.home) else {
            let failure = self.home.read(instance::FAILED_START).ok().flatten();
            let why = failure
                .map(|why| format!(" Its last start failed: {}.", why.trim()))
                .unwrap_or_default();
            self.note(
                "host",
                Verdict::Broken,
                format!("It is not running.{why} Start it with `solweb serve`."),
            );
            return None;
        };
        let version = env!("CARGO_PKG_VERSION");
        let status = client.run(&checks::Status {}).and_then(|status| {
            ensure!(
                status.version == version,
                "it is version {}, and this program is {version}",
                status.version
            );
            Ok(status)
        });
        let status = self.require("host", status, "Run `solweb stop`, then `solweb serve`.")?;
        self.note("host", Verdict::Ok, format!("{}, version {version}", client.url));
        match (&status.no_browser, status.extension.as_deref().unwrap_or_default()) {
            (Some(trouble), _) => {
                self.note("extension", Verdict::Broken, &trouble.message);
                return None;
            }
            (None, solweb_bundle::BUILD) => {
                self.note(
                    "extension",
                    Verdict::Ok,
                    format!("connected, version {}", solweb_bundle::BUILD),
                );
            }
            (None, loaded) => {
                let detail = format!(
                    "The browser runs version {loaded}, and this program has {}. {}",
                    solweb_bundle::BUILD,
                    solweb_wire::Cause::VersionMismatch.remedy(),
                );
                self.note("extension", Verdict::Broken, detail);
            }
        }
        // The checks of the settings and of the page say more about the page.
        for (_, concern) in warnings(&status).into_iter().filter(|(topic, _)| *topic != "Page") {
            self.note("turns", Verdict::Warning, concern);
        }
        client.timeout = LONG_TIMEOUT;
        Some(client)
    }

    fn judge(&mut self, name: &'static str, found: Result<String>, remedy: &str) {
        if let Some(detail) = self.require(name, found, remedy) {
            self.note(name, Verdict::Ok, detail);
        }
    }

    fn require<T>(&mut self, name: &'static str, found: Result<T>, remedy: &str) -> Option<T> {
        let broken = |error: anyhow::Error| {
            let cause = format!("{error:#}");
            let detail = format!("{}. {remedy}", cause.trim_end().trim_end_matches('.'));
            self.note(name, Verdict::Broken, detail.trim_end());
        };
        found.map_err(broken).ok()
    }

    fn note(&mut self, name: &'static str, verdict: Verdict, detail: impl Into<String>) {
        let check = Check { name, verdict, detail: detail.into() };
        if !self.options.json {
            let word = match verdict {
                Verdict::Ok => "ok",
                Verdict::Warning => "warning",
                Verdict::Broken => "BROKEN",
            };
            println!(
                "{word:<8} {name:<10} {}",
                plain(&solweb_api::words::with_local_times(&check.detail))
                    .replace('\n', &format!("\n{:20}", ""))
            );
        }
        self.checks.push(check);
    }
}
