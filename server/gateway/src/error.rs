//! Every error that the host gives over HTTP: its stable code, its status and its message.

use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use solweb_wire::{Cause, Fault};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    /// The cause, and what to do.
    pub message: String,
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
    MalformedReply,
    ReplyRewritten,
    Turn(Cause),
}

impl Code {
    pub fn because(self, message: impl Into<String>) -> Error {
        Error { code: self, message: message.into() }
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
            Self::MalformedReply => "malformed_reply",
            Self::ReplyRewritten => "reply_rewritten",
            Self::Turn(cause) => cause.code(),
        }
    }

    pub fn status(self) -> StatusCode {
        match self {
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::ForeignOrigin => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::InvalidRequest | Self::UnknownModel | Self::Unsupported => {
                StatusCode::BAD_REQUEST
            }
            Self::RequestTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::MalformedReply | Self::ReplyRewritten => StatusCode::BAD_GATEWAY,
            Self::Turn(cause) => match cause {
                Cause::EffortUnavailable | Cause::MessageTooLong => StatusCode::BAD_REQUEST,
                Cause::RateLimited => StatusCode::TOO_MANY_REQUESTS,
                Cause::ForeignDraft | Cause::HeadChanged => StatusCode::CONFLICT,
                Cause::NoBrowser
                | Cause::VersionMismatch
                | Cause::PairingFailed
                | Cause::OtherBrowser
                | Cause::WasmRefused
                | Cause::BadProfile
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
                | Cause::Stalled
                | Cause::SendUnknown => StatusCode::BAD_GATEWAY,
            },
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Code::Turn(fault.cause).because(fault.to_string())
    }
}

impl From<solweb_store::Error> for Error {
    fn from(error: solweb_store::Error) -> Self {
        Cause::Storage.because(format!("The database failed: {error}.")).into()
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
