//! The one task of a service. It keeps the replicas healthy and stands before them, with no need of the daemon.

mod bodies;
mod keeper;
mod model_inputs;
mod proxy;
mod roster;
mod web_pages;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, RawQuery, State};
use axum::routing::put;
use axum::serve::ListenerExt;
use axum::{Json, Router};
use bytes::Bytes;
use hyper::Method;
pub(crate) use roster::{replicas, shortfall};
use stoker_engines::local::files::Home;
use stoker_engines::local::planner::{Brief, DRAIN};
use stoker_engines::local::{model_copy, private_port};
use stoker_model::Problem;
use stoker_model::context::Context;
use stoker_model::roles::SERVER;
use tokio::signal::unix::{SignalKind, signal};

use self::keeper::Keeper;
use crate::api::Refusal;
use crate::client::{accepted, exchange};

/// If the submitter has this, every request needs it as a bearer token.
pub(crate) const TOKEN_VARIABLE: &str = "STOKER_SERVE_TOKEN";

pub(crate) fn token(context: &Context) -> Option<&str> {
    context.variable(TOKEN_VARIABLE).filter(|token| !token.is_empty())
}

fn control_socket(brief: &Brief) -> PathBuf {
    brief.home.task(brief.record.summary.id, brief.record.summary.attempt, SERVER).path("sock")
}

/// Deletes what a service that has ended kept for its restarts.
pub(crate) fn clean_up(home: &Home, id: u64) {
    let _ = [model_copy::folder, private_port::folder].map(|folder| std::fs::remove_dir_all(folder(&home.job(id))));
}

/// Asks a running server to change to `brief`, and waits until it has. Only `force` lets a model's inputs change.
pub(crate) async fn revise(brief: &Brief, force: bool) -> Result<(), Problem> {
    let body = serde_json::to_vec(&brief.planner()).map_err(Problem::unavailable)?;
    let answer = exchange(&control_socket(brief), Method::PUT, if force { "/?force" } else { "/" }, body.into()).await;
    accepted(answer.map_err(|error| Problem::unavailable(format!("the service is starting or stopping: {error}")))?)
        .map(drop)
}

async fn take_update(
    State(keeper): State<Arc<Keeper>>,
    RawQuery(force): RawQuery,
    body: Bytes,
) -> Result<Json<()>, Refusal> {
    let brief = serde_json::from_slice(&body).map_err(Problem::unavailable)?;
    // A task of its own, so that it is not left half done if the daemon goes away.
    let updated =
        tokio::spawn(async move { keeper.update(brief, force.is_some()).await }).await.map_err(Problem::unavailable)?;
    Ok(Json(updated.map_err(|reason| Problem::new(format!("the update was undone: {reason}")))?))
}

/// Serves the job that standard input describes, until it is stopped.
pub fn run() -> io::Result<()> {
    let brief: Brief = serde_json::from_reader(io::stdin().lock())?;
    let maximum = rustix::process::getrlimit(rustix::process::Resource::Nofile).maximum;
    let _ = rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: maximum, maximum },
    );
    stoker_attach::signals::ignore(libc::SIGPIPE);
    // Mapping new pages for each large body would take longer than passing it on.
    stoker_host::keep_freed_memory(16 << 20);
    let socket = control_socket(&brief);
    let result = crate::runtime()?.block_on(serve(brief));
    let _ = std::fs::remove_file(socket);
    result
}

async fn serve(brief: Brief) -> io::Result<()> {
    let host = brief.record.spec.listen().map_or(Ipv4Addr::LOCALHOST.into(), |it| it.ip());
    let address = SocketAddr::new(host, brief.record.port.unwrap_or(0));
    let listener = tokio::net::TcpListener::bind(address).await;
    let listener = listener.map_err(|error| io::Error::other(format!("can't listen on {address}: {error}")))?;
    let control = stoker_host::with_short_path(&control_socket(&brief), tokio::net::UnixListener::bind)?;
    let mut stop = signal(SignalKind::terminate())?;

    let keeper = Keeper::new(brief).map_err(io::Error::other)?;
    let updates =
        Router::new().route("/", put(take_update)).layer(DefaultBodyLimit::disable()).with_state(Arc::clone(&keeper));
    tokio::spawn(axum::serve(control, updates).into_future());
    let (close, closed) = tokio::sync::oneshot::channel::<()>();
    let proxy =
        axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), proxy::routes(Arc::clone(&keeper)));
    let proxy = tokio::spawn(proxy.with_graceful_shutdown(async { drop(closed.await) }).into_future());
    println!("listening on http://{address}");

    let failure = tokio::select! {
        Err(reason) = keeper.start() => Some(reason),
        _ = stop.recv() => None,
    };
    drop(close);
    if failure.is_none() {
        let _ = tokio::time::timeout(DRAIN.duration(), proxy).await;
    }
    keeper.roster.stop_all().await;
    failure.map_or(Ok(()), |reason| Err(io::Error::other(reason)))
}
