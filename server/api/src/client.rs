//! The HTTP client with which commands find the host, or start it, and call it.

use std::io::{BufReader, Read};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use axum::body::Body;
use axum::http::request::Builder;
use axum::http::{Request, header};
use futures_util::TryStreamExt;
use hyper_util::rt::TokioExecutor;
use serde_json::Value;
use solweb_core::{Error, Operation};
use solweb_system::home::{EXTENSION_FOLDER, Home};
use solweb_system::instance;
use tokio::runtime::Runtime;
use tokio_util::io::{StreamReader, SyncIoBridge};

use crate::operations::checks;
use crate::version;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// The timeout for an operation that loads pages or waits for a reply.
pub const LONG_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const START_TIMEOUT: Duration = Duration::from_secs(20);
/// The extension tries again every 10 s, or every 30 s once the browser has put it to sleep.
const BROWSER_TIMEOUT: Duration = Duration::from_secs(35);
const POLL_INTERVAL: Duration = Duration::from_millis(25);
const OTHER_VERSION: &str = "the host is of another version; restart it";

/// Runs the requests of the blocking methods, which therefore must not be called from async code.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    runtime.expect("a thread can be started")
});

#[derive(Clone)]
pub struct Client {
    pub url: String,
    pub token: String,
    pub timeout: Duration,
    /// The host's process, if this one started it.
    pub started: Option<u32>,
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

    /// Connects to the host, starting it if need be.
    pub fn running(home: &Home) -> Result<Self> {
        version::retire_older_host(home);
        let client = Self::connect(home).or_else(|_| Self::start(home));
        Ok(client.map_err(Unreachable)?)
    }

    /// Starts the host if need be, and returns when a browser is connected to it.
    pub fn ready(home: &Home) -> Result<Self> {
        let client = Self::running(home)?;
        client.wait_for_browser(home).map_err(Unreachable)?;
        Ok(client)
    }

    pub fn run<O: Operation>(&self, input: &O) -> Result<O::Output> {
        let output = self.post(&format!("/api/{}", O::NAME), &solweb_wire::encode(input))?;
        serde_json::from_value(output).context(OTHER_VERSION)
    }

    pub fn post(&self, path: &str, body: &str) -> Result<Value> {
        Ok(serde_json::from_reader(BufReader::new(self.stream(path, body)?))?)
    }

    /// Sends a request, and returns a reader of the response's body as it arrives.
    pub fn stream(&self, path: &str, body: &str) -> Result<impl Read + use<>> {
        self.stream_with(path, &[], body)
    }

    pub fn stream_with(
        &self,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Result<impl Read + use<>> {
        let request = headers
            .iter()
            .fold(self.request(path), |request, (name, value)| request.header(*name, *value));
        let response = RUNTIME.block_on(self.send(request, body.into()))?;
        let chunks = response.into_data_stream().map_err(std::io::Error::other);
        Ok(SyncIoBridge::new_with_handle(StreamReader::new(chunks), RUNTIME.handle().clone()))
    }

    pub(crate) fn request(&self, path: &str) -> Builder {
        Request::post(format!("{}{path}", self.url))
            .header(header::AUTHORIZATION, format!("Bearer {}", self.token))
    }

    /// Sends a request and returns the response's body. An error of the host's is an [`Error`].
    /// Dropping the future hangs up.
    pub(crate) async fn send(&self, request: Builder, body: String) -> Result<Body> {
        let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new()).build_http();
        let response =
            tokio::time::timeout(self.timeout, http.request(request.body(Body::from(body))?));
        let silent = || format!("the host at {} does not answer", self.url);
        let (head, body) = response.await.with_context(silent)?.with_context(silent)?.into_parts();
        if head.status.is_success() {
            return Ok(Body::new(body));
        }
        Err(host_error(&read_json(Body::new(body)).await?["error"]))
    }

    fn start(home: &Home) -> Result<Self> {
        eprintln!("Starting the host.");
        let mut host = instance::start(home)?;
        let deadline = Instant::now() + START_TIMEOUT;
        loop {
            if let Ok(client) = Self::connect(home) {
                return Ok(Self { started: Some(host.id()), ..client });
            }
            // A host that lost the race to another leaves no such file.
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

    /// Waits for a browser, unless one has already had time to connect since the link was last up.
    fn wait_for_browser(&self, home: &Home) -> Result<()> {
        anyhow::ensure!(
            !version::is_host_older(home),
            "an older host is still at work; try again when it is idle, or run `solweb stop`"
        );
        let mut has_told = false;
        loop {
            let status = self.run(&checks::Status {})?;
            let Some(trouble) = status.no_browser else { return Ok(()) };
            anyhow::ensure!(
                status.has_had_browser || home.path(EXTENSION_FOLDER).exists(),
                "it is not set up yet; run `solweb setup`, and load the extension as that says"
            );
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

/// Converts the `error` object of a response.
pub fn host_error(error: &Value) -> anyhow::Error {
    Error::from_json(error).map_or_else(|| anyhow::anyhow!("{OTHER_VERSION}: {error}"), Into::into)
}

pub(crate) async fn read_json(body: Body) -> Result<Value> {
    Ok(serde_json::from_slice(&axum::body::to_bytes(body, usize::MAX).await?)?)
}
