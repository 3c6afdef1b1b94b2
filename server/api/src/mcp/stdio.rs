//! MCP on stdin and stdout, and passing calls on to the host.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::body::Body;
use axum::http::{Request, header};
use hyper_util::rt::TokioExecutor;
use rmcp::ServiceExt;
use serde_json::Value;
use solweb_system::home::Home;

use super::Server;
use crate::client::Client;
use crate::operations::ErrorInfo;
use crate::version;

const MAX_RETRIES: u32 = 10;
const RETRY_DELAY: Duration = Duration::from_secs(1);

pub async fn serve(server: Server) -> Result<()> {
    server.serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(())
}

/// A call that `is_repeatable` outlives the host's death: it starts another, and asks that.
pub async fn forward(
    home: Arc<Home>,
    name: &str,
    input: String,
    is_repeatable: bool,
) -> Result<Value, ErrorInfo> {
    let mut repeats = if is_repeatable { MAX_RETRIES } else { 0 };
    loop {
        match post(home.clone(), name, input.clone()).await {
            Ok(outcome) => return outcome,
            Err(_) if repeats > 0 => repeats -= 1,
            Err(error) => {
                return Err(ErrorInfo {
                    code: "host_unreachable".into(),
                    message: format!("{error:#}"),
                });
            }
        }
        tokio::time::sleep(RETRY_DELAY).await;
    }
}

/// Unlike the command line's client, this hangs up when it is dropped.
async fn post(home: Arc<Home>, name: &str, input: String) -> Result<Result<Value, ErrorInfo>> {
    let Client { url, token, .. } =
        tokio::task::spawn_blocking(move || Client::running(&home)).await??;
    let request = Request::post(format!("{url}/api/{name}"))
        .header(header::AUTHORIZATION, format!("Bearer {token}"))
        .header(version::HEADER, solweb_system::instance::STAMP)
        .body(Body::from(input))?;
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new()).build_http();
    let response = http
        .request(request)
        .await
        .context("The host did not answer; the call may or may not have taken effect")?;
    let is_success = response.status().is_success();
    let body = axum::body::to_bytes(Body::new(response.into_body()), usize::MAX).await?;
    let mut output: Value = serde_json::from_slice(&body)?;
    Ok(if is_success { Ok(output) } else { Err(serde_json::from_value(output["error"].take())?) })
}
