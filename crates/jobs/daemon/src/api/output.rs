//! The routes for what a task has written and used.

use axum::Json;
use axum::extract::{Path, Query};
use axum::response::IntoResponse;
use serde::Deserialize;
use stoker_clusters::poller::Request;
use stoker_diagnostic::Diagnostic;
use stoker_local::files::TaskFiles;
use stoker_local::{logs, usage};
use stoker_model::status::Sample;
use utoipa::IntoParams;

use super::{Answer, Daemon, Shared, blocking, clusters};

/// The header that says where to go on reading a log.
pub const NEXT_OFFSET: &str = "stoker-next-offset";
const LARGEST_PIECE: u64 = 1 << 20;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Piece {
    /// The latest by default.
    attempt: Option<u32>,
    /// In bytes from the start, or from the end if it is negative; 0 by default.
    offset: Option<i64>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WhichAttempt {
    /// The latest by default.
    attempt: Option<u32>,
}

async fn files(
    daemon: &Daemon,
    job: String,
    attempt: Option<u32>,
    task: &str,
    is_for_log: bool,
) -> Result<TaskFiles, Diagnostic> {
    let job = daemon.queue.ask(move |queue| queue.job(queue.resolve(&job)?)).await?;
    let attempt = job.attempt(attempt)?;
    let names = job.log_names(attempt);
    if !names.iter().any(|name| name == task) {
        return Err(Diagnostic::missing(format!("job {} has no task {task:?}", job.summary.id))
            .hint(format!("it has {}", names.join(", "))));
    }
    if is_for_log && job.on_cluster.is_some() {
        let log = (job.summary.id, attempt.number, task.to_owned());
        clusters::consult(daemon, job.summary.id.to_string(), |_, done| Request::CopyLog(log, done)).await?;
    }
    Ok(daemon.home.task(job.summary.id, attempt.number, task))
}

/// Gives up to 1 MiB of a task's output, and nothing at its present end.
#[utoipa::path(get, path = "/v1/jobs/{job}/logs/{task}", params(Piece), responses((
    status = 200, description = "The bytes as they were written", content_type = "application/octet-stream", body = String,
    headers(("stoker-next-offset" = u64, description = "The offset to go on from"))
)))]
pub async fn log(
    daemon: Shared,
    Path((job, task)): Path<(String, String)>,
    Query(piece): Query<Piece>,
) -> Answer<impl IntoResponse> {
    let (files, offset) = (files(&daemon, job, piece.attempt, &task, true).await?, piece.offset.unwrap_or(0));
    let read = move || {
        let start = u64::try_from(offset).unwrap_or_else(|_| logs::length(&files).saturating_add_signed(offset));
        logs::read(&files, start, LARGEST_PIECE).map_err(Diagnostic::unavailable)
    };
    let (bytes, next) = blocking(read).await?;
    Ok(([(NEXT_OFFSET, next.to_string())], bytes))
}

/// Gives a task's cores, memory and input wait over time.
#[utoipa::path(get, path = "/v1/jobs/{job}/samples/{task}", params(WhichAttempt), responses((status = 200, description = "The oldest first", body = [Sample])))]
pub async fn samples(
    daemon: Shared,
    Path((job, task)): Path<(String, String)>,
    Query(which): Query<WhichAttempt>,
) -> Answer<Json<Vec<Sample>>> {
    let files = files(&daemon, job, which.attempt, &task, false).await?;
    Ok(Json(blocking(move || Ok(usage::samples(&files))).await?))
}
