//! How the command line finds the host, or starts it, and talks to it.

use std::io::{BufReader, Read};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;
use solweb_system::home::Home;
use solweb_system::instance;

use crate::operations::{Operation, checks};
use crate::version;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// For an operation that loads pages or waits for a reply.
pub const LONG_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const START_TIMEOUT: Duration = Duration::from_secs(20);
/// The extension tries again every 10 s, or every 30 s once the browser has put it to sleep.
const BROWSER_TIMEOUT: Duration = Duration::from_secs(35);
const POLL_INTERVAL: Duration = Duration::from_millis(25);

pub struct Client {
    pub url: String,
    pub token: String,
    pub timeout: Duration,
    /// The host's process, if this one started it.
    pub started: Option<u32>,
}

/// An error of the host's.
#[derive(Debug, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Refused {
    pub code: String,
    pub message: String,
    pub resume_at: Option<String>,
}

/// The host could not be started, or no browser is connected to it.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub struct Unreachable(anyhow::Error);

impl Client {
    pub fn connect(home: &Home) -> Result<Self> {
        let port = instance::running_port(home)
            .context("no host is running; start one with `solweb serve`")?;
        Ok(Self {
            url: format!("http://127.0.0.1:{port}"),
            token: home.token()?,
            timeout: DEFAULT_TIMEOUT,
            started: None,
        })
    }

    /// Starts the host if need be.
    pub fn running(home: &Home) -> Result<Self> {
        version::retire_older_host(home);
        let client = Self::connect(home).or_else(|_| Self::start(home));
        Ok(client.map_err(Unreachable)?)
    }

    /// Starts the host if need be, and returns when a browser is connected to it.
    pub fn ready(home: &Home) -> Result<Self> {
        let client = Self::running(home)?;
        client.wait_for_browser().map_err(Unreachable)?;
        Ok(client)
    }

    pub fn run<O: Operation>(&self, input: &O) -> Result<O::Output> {
        let output = self.post(&format!("/api/{}", O::NAME), &solweb_wire::encode(input))?;
        serde_json::from_value(output).context("the host is of another version; restart it")
    }

    pub fn post(&self, path: &str, body: &str) -> Result<Value> {
        Ok(serde_json::from_reader(BufReader::new(self.stream(path, body)?))?)
    }

    pub fn stream(&self, path: &str, body: &str) -> Result<impl Read + use<>> {
        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        let response = ureq::Agent::from(config.timeout_recv_response(Some(self.timeout)).build())
            .post(format!("{}{path}", self.url))
            .header("Authorization", format!("Bearer {}", self.token))
            .send(body)
            .with_context(|| format!("the host at {} does not answer", self.url))?;
        let (status, body) = (response.status(), response.into_body().into_reader());
        if status.is_success() {
            return Ok(body);
        }
        let refused = Refused::deserialize(&serde_json::from_reader::<_, Value>(body)?["error"])?;
        Err(refused.into())
    }

    fn start(home: &Home) -> Result<Self> {
        eprintln!("Starting the host.");
        let mut host = instance::start(home)?;
        let deadline = Instant::now() + START_TIMEOUT;
        loop {
            if let Ok(client) = Self::connect(home) {
                return Ok(Self { started: Some(host.id()), ..client });
            }
            // One that lost the race to another host leaves no such file.
            let failure = host.try_wait()?.and_then(|_| home.read(instance::FAILED_START).ok()?);
            if let Some(why) = failure {
                anyhow::bail!("the host did not start: {}", why.trim());
            }
            anyhow::ensure!(
                Instant::now() < deadline,
                "the host did not start; try `solweb serve`"
            );
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    /// A browser that has had its time since the link was last up is not waited for.
    fn wait_for_browser(&self) -> Result<()> {
        let mut has_told = false;
        loop {
            let status = self.run(&checks::Status {})?;
            let Some(trouble) = status.no_browser else { return Ok(()) };
            anyhow::ensure!(
                status.no_browser_for_s < BROWSER_TIMEOUT.as_secs_f64(),
                "{}",
                trouble.message
            );
            if status.no_browser_for_s > 2.0 && !std::mem::replace(&mut has_told, true) {
                eprintln!("Waiting for the browser.");
            }
            std::thread::sleep(POLL_INTERVAL * 4);
        }
    }
}
