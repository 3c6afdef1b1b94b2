//! The Chat Completions dialect.

pub mod incoming;
mod outgoing;

use std::convert::Infallible;

use axum::body::{Body, Bytes};
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use solweb_wire::Effort;

use self::outgoing::Writer;
use crate::gateway::Update;
use crate::request::model_name;
use crate::{Code, Error, Gateway};

const LARGEST_REQUEST_MIB: usize = 32;

pub fn routes(gateway: Gateway) -> Router {
    Router::new()
        .route("/v1/models", get(models))
        .route("/v1/chat/completions", post(complete))
        .layer(DefaultBodyLimit::max(LARGEST_REQUEST_MIB << 20))
        .with_state(gateway)
}

async fn models() -> Json<Value> {
    let model = |effort| json!({"id": model_name(effort), "object": "model", "created": 0, "owned_by": "solweb"});
    Json(json!({"object": "list", "data": Effort::ALL.map(model)}))
}

async fn complete(
    State(gateway): State<Gateway>,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Result<Response, Error> {
    let body = body.map_err(|rejection| match rejection.status() {
        StatusCode::PAYLOAD_TOO_LARGE => Code::RequestTooLarge
            .because(format!("The request is larger than {LARGEST_REQUEST_MIB} MiB. Send less.")),
        _ => Code::InvalidRequest.because(rejection.body_text()),
    })?;
    let (request, streamed) = incoming::parse(&body, &headers)?;
    let model = model_name(request.effort);
    let from_claude_code = request.from_claude_code;
    let mut pending = gateway.submit(request).await?;
    let mut writer = Writer::new(pending.id, model, from_claude_code);
    if !streamed {
        loop {
            if let Update::Done(finished) = pending.next(false).await {
                return Ok(Json(writer.whole(&finished?)).into_response());
            }
        }
    }
    // The headers wait for the first text or ping, so that an early failure has a real status.
    let first = match pending.next(true).await {
        Update::Done(Err(error)) => return Err(error),
        update => update,
    };
    let go_on = |update: &Update, pending| (!matches!(update, Update::Done(_))).then_some(pending);
    let rest = stream::unfold(go_on(&first, pending), move |pending| async move {
        let mut pending: crate::gateway::Pending = pending?;
        let update = pending.next(true).await;
        let pending = go_on(&update, pending);
        Some((update, pending))
    });
    let events =
        stream::iter([first]).chain(rest).map(move |it| Ok::<_, Infallible>(writer.events(&it)));
    let headers =
        [(header::CONTENT_TYPE, "text/event-stream"), (header::CACHE_CONTROL, "no-cache")];
    Ok((headers, Body::from_stream(events)).into_response())
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let retry_after = self.retry_after().map(|seconds| [(header::RETRY_AFTER, seconds)]);
        (self.code.status(), retry_after, Json(outgoing::error(&self))).into_response()
    }
}
