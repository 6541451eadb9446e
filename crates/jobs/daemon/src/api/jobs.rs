//! The routes that read and cancel jobs.

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use serde::Deserialize;
use stoker_model::api::{Cancel, CancelMany, Listing};
use stoker_model::status::{Job, State, Summary};
use stoker_model::values::Seconds;
use utoipa::IntoParams;

use super::{Answer, Body, Shared, clusters};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// Only jobs in this state.
    state: Option<State>,
    /// The most finished jobs to give; 1000 by default.
    limit: Option<u32>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WaitQuery {
    /// Answer after this long, even if the job has not ended.
    timeout: Option<Seconds>,
}

/// Lists every unfinished job, and the latest finished ones.
#[utoipa::path(get, path = "/v1/jobs", params(Filter), responses((status = 200, description = "The jobs", body = Listing)))]
pub async fn list(daemon: Shared, Query(filter): Query<Filter>) -> Answer<Json<Listing>> {
    clusters::freshen(&daemon).await?;
    Ok(Json(daemon.queue.ask(move |queue| queue.list(filter.state, filter.limit.unwrap_or(1000))).await?))
}

/// Gives a job or a sweep.
#[utoipa::path(get, path = "/v1/jobs/{job}", responses((status = 200, description = "The job", body = Job)))]
pub async fn show(daemon: Shared, Path(job): Path<String>) -> Answer<Json<Job>> {
    daemon.job(clusters::look_at(&daemon, job).await?).await
}

/// Answers when the job has ended.
#[utoipa::path(get, path = "/v1/jobs/{job}/wait", params(WaitQuery), responses((status = 200, description = "The job", body = Job)))]
pub async fn wait(daemon: Shared, Path(job): Path<String>, Query(time_allowed): Query<WaitQuery>) -> Answer<Json<Job>> {
    let (id, ended) = daemon.queue.ask(move |queue| queue.watch(&job)).await?;
    match time_allowed.timeout {
        Some(timeout) => drop(tokio::join!(
            tokio::time::timeout(timeout.duration(), ended),
            clusters::look_at(&daemon, id.to_string())
        )),
        None => drop(ended.await),
    }
    daemon.job(id).await
}

/// Asks a job, or all of a sweep, to stop. One that has ended is left as it is.
#[utoipa::path(post, path = "/v1/jobs/{job}/cancel", request_body = Cancel, responses((status = 200, description = "The job", body = Job)))]
pub async fn cancel(daemon: Shared, Path(job): Path<String>, Body(cancel): Body<Cancel>) -> Answer<Json<Job>> {
    let cancelled = daemon.queue.change(move |queue| {
        let id = queue.resolve(&job)?;
        queue.cancel(&[id], cancel.signal)?;
        queue.job(id)
    });
    Ok(Json(cancelled.await?))
}

/// Asks many jobs to stop, with one write to the disk, and before the room that one frees can start another.
#[utoipa::path(post, path = "/v1/cancel", request_body = CancelMany, responses((status = 200, description = "The jobs", body = Vec<Summary>)))]
pub async fn cancel_many(daemon: Shared, Body(cancel): Body<CancelMany>) -> Answer<Json<Vec<Summary>>> {
    let cancelled = daemon.queue.change(move |queue| {
        cancel.jobs.iter().try_for_each(|id| queue.resolve(&id.to_string()).map(drop))?;
        queue.cancel(&cancel.jobs, cancel.signal)?;
        queue.summaries(&cancel.jobs)
    });
    Ok(Json(cancelled.await?))
}

/// Gives how the files differed from the job's commit.
#[utoipa::path(get, path = "/v1/jobs/{job}/diff", responses((status = 200, description = "As git prints it", body = String)))]
pub async fn diff(daemon: Shared, Path(job): Path<String>) -> Answer<impl IntoResponse> {
    daemon.recorder.flush().await;
    let code =
        daemon.queue.ask(move |queue| Ok(queue.database.code(&queue.record(queue.resolve(&job)?)?.summary)?)).await?;
    Ok(([(CONTENT_TYPE, "text/plain; charset=utf-8")], code.map(|code| code.diff).unwrap_or_default()))
}
