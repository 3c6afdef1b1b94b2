//! Every error that the host gives over HTTP: its stable code, its status and its message.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use solweb_wire::{Cause, Fault, Millis};

/// Seconds, for a 429 whose end is not known.
const RETRY_AFTER_CAP: u64 = 15 * 60;
const RETRY_AFTER_FULL_QUEUE: u64 = 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    /// The cause, and what to do.
    pub message: String,
    /// When a limit ends, where that is known.
    pub resume_at: Option<Millis>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    Unauthorized,
    ForeignOrigin,
    NotFound,
    InvalidRequest,
    UnknownModel,
    Unsupported,
    RequestTooLarge,
    ContextLength,
    Conflict,
    StaleLease,
    SuperstepFailed,
    ConversationBusy,
    RestartRequired,
    Refused,
    LaneConflict,
    WorkspaceClosed,
    FileSystem,
    PreviousResponse,
    MalformedReply,
    ReplyRewritten,
    Turn(Cause),
}

impl Code {
    pub fn because(self, message: impl Into<String>) -> Error {
        Error { code: self, message: message.into(), resume_at: None }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Unauthorized => "unauthorized",
            Self::ForeignOrigin => "foreign_origin",
            Self::NotFound => "not_found",
            Self::InvalidRequest => "invalid_request",
            Self::UnknownModel => "model_not_found",
            Self::Unsupported => "unsupported",
            Self::RequestTooLarge => "request_too_large",
            Self::ContextLength => "context_length_exceeded",
            Self::Conflict => "conflict",
            Self::StaleLease => "stale_lease",
            Self::SuperstepFailed => "superstep_failed",
            Self::ConversationBusy => "conversation_busy",
            Self::RestartRequired => "restart_required",
            Self::Refused => "refused",
            Self::LaneConflict => "lane_conflict",
            Self::WorkspaceClosed => "workspace_closed",
            Self::FileSystem => "file_system",
            Self::PreviousResponse => "previous_response_not_found",
            Self::MalformedReply => "malformed_reply",
            Self::ReplyRewritten => "reply_rewritten",
            Self::Turn(cause) => cause.code(),
        }
    }

    pub fn status(self) -> StatusCode {
        match self {
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::ForeignOrigin | Self::Refused => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::InvalidRequest
            | Self::UnknownModel
            | Self::Unsupported
            | Self::PreviousResponse
            | Self::ContextLength => StatusCode::BAD_REQUEST,
            Self::Conflict
            | Self::StaleLease
            | Self::SuperstepFailed
            | Self::ConversationBusy
            | Self::RestartRequired
            | Self::LaneConflict
            | Self::WorkspaceClosed => StatusCode::CONFLICT,
            Self::FileSystem => StatusCode::INTERNAL_SERVER_ERROR,
            Self::RequestTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::MalformedReply | Self::ReplyRewritten => StatusCode::BAD_GATEWAY,
            Self::Turn(cause) => match cause {
                Cause::EffortUnavailable | Cause::MessageTooLong | Cause::UploadFailed => {
                    StatusCode::BAD_REQUEST
                }
                // Clients do not repeat a request that gets this.
                Cause::SendUnknown | Cause::Cancelled => StatusCode::FAILED_DEPENDENCY,
                Cause::RateLimited | Cause::UsageCap | Cause::QueueFull => {
                    StatusCode::TOO_MANY_REQUESTS
                }
                Cause::ForeignDraft | Cause::HeadChanged => StatusCode::CONFLICT,
                Cause::NoBrowser
                | Cause::VersionMismatch
                | Cause::PairingFailed
                | Cause::OtherBrowser
                | Cause::WasmRefused
                | Cause::BadProfile
                | Cause::WrongStart
                | Cause::SignedOut
                | Cause::Challenged
                | Cause::HostStopped
                | Cause::Storage => StatusCode::SERVICE_UNAVAILABLE,
                Cause::PageUnknown
                | Cause::PromptAltered
                | Cause::TabLost
                | Cause::SiteError
                | Cause::Interrupted
                | Cause::Unreadable
                | Cause::WrongSurface
                | Cause::NoAnswer
                | Cause::NeedsApproval
                | Cause::Stalled
                | Cause::ChatClosed
                | Cause::PromptLost
                | Cause::Abandoned => StatusCode::BAD_GATEWAY,
            },
        }
    }
}

impl Error {
    pub fn is_cap(&self) -> bool {
        self.code == Code::Turn(Cause::UsageCap)
    }

    /// In seconds, for the `Retry-After` of a 429.
    pub fn retry_after(&self) -> Option<u64> {
        let left = |at: Millis| at.saturating_sub(crate::wall_clock()).div_ceil(1000).max(1);
        match self.code {
            Code::Turn(Cause::QueueFull) => Some(RETRY_AFTER_FULL_QUEUE),
            code if code.status() == StatusCode::TOO_MANY_REQUESTS => {
                Some(self.resume_at.map_or(RETRY_AFTER_CAP, left))
            }
            _ => None,
        }
    }
}

/// As `/api/<name>` gives it. Each dialect of the gateway has a shape of its own.
impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let mut body = serde_json::json!({"code": self.code.name(), "message": self.message});
        if let Some(at) = self.resume_at {
            body["resume_at"] = iso_time(at).into();
        }
        let retry_after = self.retry_after().map(|seconds| [(header::RETRY_AFTER, seconds)]);
        (self.code.status(), retry_after, Json(serde_json::json!({"error": body}))).into_response()
    }
}

/// ISO 8601 in UTC, rounded up to the second.
pub fn iso_time(at: Millis) -> String {
    let seconds = i64::try_from(at.div_ceil(1000)).unwrap_or(i64::MAX);
    jiff::Timestamp::from_second(seconds).unwrap_or(jiff::Timestamp::MAX).to_string()
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        let resume_at = fault.limit.as_ref().and_then(|limit| limit.until);
        // Some clients show the message and nothing else.
        let when = resume_at.map(|at| format!(" It ends at {}.", iso_time(at))).unwrap_or_default();
        let message = format!("{}{when} {}", fault.detail, fault.cause.remedy());
        Self { code: Code::Turn(fault.cause), message, resume_at }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_cause_with_its_status() {
        let manual = include_str!("../../../docs/errors.md");
        for code in Cause::ALL.iter().copied().map(Code::Turn) {
            let row = format!("| `{}` | {} |", code.name(), code.status().as_u16());
            assert!(manual.contains(&row), "docs/errors.md lacks {row}");
        }
    }
}
