//! Who may talk to the host: programs on this machine that have the token, and our extension.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, header};
use axum::middleware::Next;
use axum::response::Response;
use solweb_gateway::{Code, Error};
use solweb_wire::{EXTENSION_ID, LINK_PATH};
use subtle::ConstantTimeEq;

pub async fn check(
    State(token): State<Arc<str>>,
    request: Request,
    next: Next,
) -> Result<Response, Error> {
    admit(&request, &token)?;
    Ok(next.run(request).await)
}

fn admit(request: &Request, token: &str) -> Result<(), Error> {
    let header =
        |name: HeaderName| request.headers().get(name).map(|it| it.to_str().unwrap_or_default());
    let origin = header(header::ORIGIN);
    // A browser cannot put a token on a WebSocket. The link proves the pairing secret instead.
    let is_link = request.uri().path() == LINK_PATH
        && header(header::UPGRADE).is_some()
        && origin.and_then(|origin| origin.strip_prefix("chrome-extension://"))
            == Some(EXTENSION_ID);
    let has_token = header(header::AUTHORIZATION)
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .is_some_and(|(_, given)| given.trim().as_bytes().ct_eq(token.as_bytes()).into());
    if !is_link && !has_token {
        return Err(Code::Unauthorized.because(
            "The token is missing or wrong. Send `Authorization: Bearer <token>` with what \
             `solweb token` prints.",
        ));
    }
    let host = header(header::HOST).and_then(|host| host.parse::<Authority>().ok());
    let is_loopback = host.is_some_and(|host| ["127.0.0.1", "localhost"].contains(&host.host()));
    if !is_loopback || (origin.is_some() && !is_link) {
        return Err(Code::ForeignOrigin.because(
            "solweb serves only programs that call 127.0.0.1 or localhost, and no web page.",
        ));
    }
    Ok(())
}
