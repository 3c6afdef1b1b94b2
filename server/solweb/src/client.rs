//! How the command line talks to the running host.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::home::Home;
use crate::instance;
use crate::operations::Operation;

const USUAL_PATIENCE: Duration = Duration::from_secs(30);
/// For an operation that loads pages or waits for a reply.
pub const LONG_PATIENCE: Duration = Duration::from_secs(15 * 60);

pub struct Client {
    pub url: String,
    pub patience: Duration,
    token: String,
}

impl Client {
    pub fn connect(home: &Home) -> Result<Self> {
        let port = instance::running_port(home)
            .context("no host is running; start one with `solweb serve`")?;
        Ok(Self {
            url: format!("http://127.0.0.1:{port}"),
            patience: USUAL_PATIENCE,
            token: home.token()?,
        })
    }

    pub fn run<O: Operation>(&self, input: &O) -> Result<O::Output> {
        let output = self.post(&format!("/api/{}", O::NAME), &solweb_wire::encode(input))?;
        serde_json::from_value(output).context("the host is of another version; restart it")
    }

    pub fn post(&self, path: &str, body: &str) -> Result<Value> {
        let config = ureq::Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .timeout_global(Some(self.patience));
        let response = ureq::Agent::from(config.build())
            .post(format!("{}{path}", self.url))
            .header("Authorization", format!("Bearer {}", self.token))
            .send(body)
            .with_context(|| format!("the host at {} does not answer", self.url))?;
        let is_success = response.status().is_success();
        let output: Value = serde_json::from_reader(response.into_body().into_reader())?;
        if !is_success {
            bail!("{}", output["error"]["message"].as_str().unwrap_or("the host refused"));
        }
        Ok(output)
    }
}
