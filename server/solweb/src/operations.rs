//! Operations. Each is defined once, and that gives `POST /api/<name>` and `solweb call <name>`.

pub mod checks;
pub mod turns;

use std::pin::Pin;

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::routing::post;
use axum::{Json, Router};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use solweb_chat::Chat;
use solweb_gateway::{Code, Error};

/// Its fields are its input.
pub trait Operation: Serialize + DeserializeOwned + Send + 'static {
    const NAME: &str;
    type Output: Serialize + DeserializeOwned;

    fn run(self, chat: Chat) -> impl Future<Output = Result<Self::Output, Error>> + Send;
}

/// An error as part of an operation's output.
#[derive(Debug, Serialize, Deserialize)]
pub struct Trouble {
    pub code: String,
    pub message: String,
}

type Running = Pin<Box<dyn Future<Output = Result<Value, Error>> + Send>>;
type Entry = (&'static str, fn(Chat, Bytes) -> Running);

const ALL: [Entry; 9] = [
    entry::<checks::Status>(),
    entry::<checks::CheckAccess>(),
    entry::<checks::CheckPage>(),
    entry::<checks::CheckRoundTrip>(),
    entry::<turns::List>(),
    entry::<turns::Get>(),
    entry::<turns::Cancel>(),
    entry::<turns::Reconcile>(),
    entry::<turns::Abandon>(),
];

pub fn names() -> [&'static str; ALL.len()] {
    ALL.map(|(name, _)| name)
}

pub fn routes(chat: Chat) -> Router {
    Router::new().route("/api/{name}", post(call)).with_state(chat)
}

async fn call(
    State(chat): State<Chat>,
    Path(name): Path<String>,
    input: Bytes,
) -> Result<Json<Value>, Error> {
    let (_, run) = ALL.iter().find(|(known, _)| *known == name).ok_or_else(|| {
        Code::NotFound
            .because(format!("There is no operation {name:?}. Use one of: {}.", names().join(", ")))
    })?;
    run(chat, input).await.map(Json)
}

const fn entry<O: Operation>() -> Entry {
    (O::NAME, |chat, input| {
        Box::pin(async move { Ok(json!(parse::<O>(&input)?.run(chat).await?)) })
    })
}

fn parse<O: Operation>(input: &[u8]) -> Result<O, Error> {
    let input = if input.trim_ascii().is_empty() { b"{}" } else { input };
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(input)).map_err(
        |error| {
            Code::InvalidRequest.because(format!("The input of {} is wrong: {error}.", O::NAME))
        },
    )
}

impl From<solweb_wire::Fault> for Trouble {
    fn from(fault: solweb_wire::Fault) -> Self {
        let Error { code, message, .. } = fault.into();
        Self { code: code.name().into(), message }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_lists_every_operation() {
        let manual = include_str!("../../../docs/operations.md");
        for name in super::names() {
            assert!(manual.contains(&format!("| `{name}` |")), "docs/operations.md lacks {name}");
        }
    }
}
