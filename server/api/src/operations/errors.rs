//! The code that each crate's errors get.

use solweb_core::{Code, Error};
use solweb_wire::Cause;

pub trait Coded {
    fn coded(self) -> Error;
}

impl Coded for solweb_board::Error {
    fn coded(self) -> Error {
        let code = match self {
            Self::Invalid(_) => Code::InvalidRequest,
            Self::NotFound(_) => Code::NotFound,
            Self::Conflict(_) => Code::Conflict,
            Self::StaleLease(_) => Code::StaleLease,
            Self::SuperstepFailed(_) => Code::SuperstepFailed,
            Self::Storage(_) => return Cause::Storage.because(self.to_string()).into(),
        };
        code.because(self.to_string())
    }
}

impl Coded for solweb_workspace::Error {
    fn coded(self) -> Error {
        let code = match self {
            Self::Invalid(_) => Code::InvalidRequest,
            Self::NotFound(_) => Code::NotFound,
            Self::Refused(_) => Code::Refused,
            Self::Conflict(_) | Self::Protected { .. } => Code::Conflict,
            Self::LaneConflict(_) => Code::LaneConflict,
            Self::Closed(_) => Code::WorkspaceClosed,
            Self::Io(_) => Code::FileSystem,
        };
        code.because(self.to_string())
    }
}

impl Coded for solweb_swarm::Error {
    fn coded(self) -> Error {
        match self {
            Self::Invalid(why) => Code::InvalidRequest.because(why),
            Self::NotFound(why) => Code::NotFound.because(why),
            Self::Conflict(why) => Code::Conflict.because(why),
            Self::Board(error) => error.coded(),
            Self::Workspace(error) => error.coded(),
            Self::Store(error) => error.into(),
        }
    }
}

impl Coded for solweb_review::Error {
    fn coded(self) -> Error {
        match self {
            Self::Invalid(why) => Code::InvalidRequest.because(why),
            Self::NotFound(why) => Code::NotFound.because(why),
            Self::Conflict(why) => Code::Conflict.because(why),
            Self::Busy(why) => Code::ConversationBusy.because(why),
            Self::Fault(fault) => fault.into(),
            Self::Turn(refusal) => refusal.into(),
            Self::Workspace(error) => error.coded(),
            Self::Store(error) => error.into(),
        }
    }
}
