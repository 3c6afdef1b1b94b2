//! Starts every part of the host, serves its routes, and stops it in order.

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::extract::State;
use axum::http::{Method, Uri};
use axum::response::Response;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router, middleware};
use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};
use serde_json::{Value, json};
use solweb_agents::codex;
use solweb_api::config::{self, Config, Mode};
use solweb_api::mcp;
use solweb_api::operations;
use solweb_api::operations::Host;
use solweb_api::version;
use solweb_board::Board;
use solweb_chat::Chat;
use solweb_core::Code;
use solweb_dashboard::Dashboard;
use solweb_gateway::Gateway;
use solweb_review::Review;
use solweb_swarm::Swarm;
use solweb_system::home::{Home, QUESTIONS_FOLDER, RUNS_FOLDER};
use solweb_system::instance::{self, Instance};
use solweb_system::processes;
use solweb_wire::LINK_PATH;
use solweb_workspace::Workspaces;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing_subscriber::fmt::writer::MakeWriterExt;

use crate::browser::Browser;
use crate::database;
use crate::guard;
use crate::link::{self, LinkState};
use crate::page_profile::PageProfile;
use crate::setup;

const LOG_BYTES: usize = 4 << 20;
const MAX_ROTATED_LOGS: usize = 4;
const PRUNE_INTERVAL: Duration = Duration::from_secs(10 * 60);
/// Lanes, transcripts and reviews are kept this long, however short `keep_days` is.
const MIN_WORK_AGE: Duration = Duration::from_secs(7 * 24 * 3600);
const STOP_TIMEOUT: Duration = Duration::from_secs(2);

/// Runs the host until it is told to stop. Calls `on_ready` with the port.
pub fn run(home: &Home, port: Option<u16>, mode: Option<Mode>, on_ready: fn(u16)) -> Result<()> {
    version::retire_older_host(home);
    let instance = Instance::claim(home)?;
    let files = Mutex::new(FileRotate::new(
        home.folder("logs")?.join("solweb.log"),
        AppendCount::new(MAX_ROTATED_LOGS),
        ContentLimit::BytesSurpassed(LOG_BYTES),
        Compression::None,
        None,
    ));
    // The file exists only after a failed start.
    let _ = std::fs::remove_file(home.path(instance::FAILED_START));
    let log = tracing_subscriber::fmt().with_target(false).log_internal_errors(false);
    log.with_writer(files.and(std::io::stderr)).init();
    // Log panics, because a host that the browser started has no stderr. Leave out the message,
    // which could quote a prompt.
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        tracing::error!(at = panic.location().map(ToString::to_string), "panicked");
        print(panic);
    }));

    solweb_system::memory::tune_allocator();
    let runtime = tokio::runtime::Runtime::new()?;
    let workspaces = OnceLock::new();
    let served = runtime.block_on(serve(home, &instance, &workspaces, port, mode, on_ready));
    runtime.shutdown_background();
    // No job runs any more, so none takes its stopped check for a failed one.
    workspaces.get().inspect(|it| it.close());
    if let Err(error) = &served {
        // Save the error, because a host that the browser started has no terminal.
        let _ = home.write(instance::FAILED_START, format!("{error:#}\n").as_bytes());
    }
    served
}

async fn serve(
    home: &Home,
    instance: &Instance<'_>,
    opened: &OnceLock<Arc<Workspaces>>,
    port: Option<u16>,
    mode: Option<Mode>,
    on_ready: fn(u16),
) -> Result<()> {
    let config = Arc::new(Config::load(home)?);
    let profile = config::page::load(home)?;
    let mode = Some(mode.unwrap_or(config.mode)).filter(|mode| *mode != Mode::Attach);
    let browser = mode.map(|mode| Browser::set_up(home, &config, mode)).transpose()?;
    let port = port.unwrap_or(config.port);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.with_context(|| {
        format!(
            "could not listen on 127.0.0.1:{port}; choose another with --port or in config.toml"
        )
    })?;
    let port = listener.local_addr()?.port();

    let store = database::open(home)?;
    let chat = Chat::start(store.clone(), home.folder("images")?, config.chat_settings(&profile)?)?;

    let stopping = CancellationToken::new();
    let board = Board::start(store.clone(), stopping.clone());
    let workspaces = Arc::new(Workspaces::new(config.workspace_settings(home))?);
    opened.get_or_init(|| workspaces.clone());
    let swarm = Swarm::open(
        chat.clone(),
        board.clone(),
        workspaces.clone(),
        store.clone(),
        config.swarm_settings()?,
    )
    .await?;
    let parts = (chat.clone(), workspaces.clone(), store.clone());
    let review = Review::open(
        parts,
        config.review.clone(),
        config.review_environment(home)?,
        stopping.clone(),
    )?;
    let host = Host {
        chat: chat.clone(),
        board,
        swarm,
        review: review.clone(),
        workspaces,
        config: config.clone(),
        home: home.clone(),
    };
    let dashboard = Dashboard::new(host.clone(), home.token()?, stopping.clone());
    let gateway =
        Gateway::new(chat.clone(), store.clone(), config.gateway_settings(), stopping.clone())?;
    tokio::spawn(keep_pruning(home.clone(), gateway.clone(), host.clone()));
    let links = TaskTracker::new();
    let link_state = LinkState {
        host: host.clone(),
        home: home.clone(),
        secret: home.pairing_secret()?,
        profile: PageProfile::new(home.clone(), config.clone(), chat.clone(), &profile),
        stopping: stopping.clone(),
        links: links.clone(),
    };
    let tokens = guard::Tokens { owner: home.token()?, model: home.model_token()? };
    let router = Router::new()
        .route("/healthz", get(health).with_state(chat.clone()))
        .route("/shutdown", post(shut_down).with_state(stopping.clone()))
        .route(version::RETIRE, post(retire).with_state((stopping.clone(), host.clone())))
        .route(LINK_PATH, get(link::accept).with_state(Arc::new(link_state)))
        .route(link::ACCEPT_PATH, post(link::move_to_browser).with_state(chat.clone()))
        .route(codex::models::PATH, get(Json(codex::models::list(&config.catalog()))))
        .merge(operations::routes(host.clone()))
        .merge(mcp::routes(host))
        .merge(dashboard.link_route())
        .merge(solweb_gateway::routes(gateway.clone()))
        .merge(solweb_gateway::run_routes(gateway.clone()))
        .fallback(not_found)
        .method_not_allowed_fallback(not_found)
        .layer(middleware::from_fn_with_state(Arc::new(tokens), guard::check))
        .merge(dashboard.pages());

    let listener = listener.tap_io(|stream| {
        // This fails only for a connection that has already closed.
        let _ = stream.set_nodelay(true);
    });
    let server =
        axum::serve(listener, router).with_graceful_shutdown(stopping.clone().cancelled_owned());
    let server = tokio::spawn(server.into_future());
    let signalled = processes::signalled()?;
    setup::refresh_pairing(home, &config, port)?;
    instance.write_port(port)?;
    let browser = browser.map(|it| tokio::spawn(it.keep_running(chat.clone(), stopping.clone())));
    on_ready(port);

    let has_failed = tokio::select! {
        () = stopping.cancelled() => false,
        () = signalled => false,
        () = chat.failed() => true,
    };
    instance.remove_port();
    stopping.cancel();
    review.close().await?;
    links.close();
    let closed = async { tokio::join!(server, links.wait()) };
    if tokio::time::timeout(STOP_TIMEOUT, closed).await.is_err() {
        tracing::info!("closing the connections that are still open");
    }
    if let Some(browser) = browser {
        browser.await?;
    }
    chat.flush();
    gateway.close()?;
    store.checkpoint()?;
    tracing::info!("stopped");
    ensure!(!has_failed, "solweb hit an internal error, and stopped. Its log has the details");
    Ok(())
}

async fn keep_pruning(home: Home, gateway: Gateway, host: Host) {
    loop {
        solweb_agents::launch::remove_unused_settings(&home);
        let (gateway, host) = (gateway.clone(), host.clone());
        // A panic has been logged, and the next round tries again.
        let _ = tokio::task::spawn_blocking(move || prune(&gateway, &host)).await;
        tokio::time::sleep(PRUNE_INTERVAL).await;
    }
}

fn prune(gateway: &Gateway, host: &Host) {
    let retention = host.config.retention();
    let age = Duration::from_millis(retention.age).max(MIN_WORK_AGE);
    for error in host.workspaces.tidy(age) {
        tracing::error!(%error, "could not tidy a workspace");
    }
    if let Err(error) = host.swarm.prune(age) {
        tracing::error!(%error, "could not remove old transcripts");
    }
    if let Err(error) = host.review.prune(age) {
        tracing::error!(%error, "could not empty old reviews");
    }
    for folder in [QUESTIONS_FOLDER, RUNS_FOLDER] {
        if let Err(error) = host.home.remove_older(folder, Duration::from_millis(retention.age)) {
            tracing::error!("could not remove old {folder}: {error:#}");
        }
    }
    match gateway.prune(retention) {
        Ok(0) => {}
        Ok(conversations) => tracing::info!(conversations, "removed old conversations"),
        Err(error) => tracing::error!(%error, "could not remove old conversations"),
    }
}

async fn health(State(chat): State<Chat>) -> Json<Value> {
    let status = chat.status();
    Json(json!({
        "ok": status.browser.is_ok(),
        "conversations": status.conversations,
        "queue": status.queue,
        "turn_p50_s": status.median_turn.map(|median| median as f64 / 1000.0),
    }))
}

async fn shut_down(State(stopping): State<CancellationToken>) -> Json<Value> {
    stopping.cancel();
    Json(json!({"ok": true}))
}

async fn retire(
    State((stopping, host)): State<(CancellationToken, Host)>,
) -> Result<Json<Value>, solweb_core::Error> {
    if host.is_idle() {
        Ok(shut_down(State(stopping)).await)
    } else {
        Err(Code::Conflict.because("The host has work under way."))
    }
}

async fn not_found(method: Method, uri: Uri) -> Response {
    let path = uri.path();
    let message = format!(
        "There is no {method} {path}. POST to /v1/chat/completions, /v1/messages or /v1/responses."
    );
    solweb_gateway::refusal(path, &Code::NotFound.because(message))
}
