//! The routes that show and change how the cores are shared.

use axum::Json;
use axum::extract::Path;
use stoker_cores::view::Sharing;
use stoker_model::api::Resize;

use super::{Answer, Body, Shared, clusters};
use crate::cores::not_elastic;

/// Gives each running task's cores, its last minute, and why its cores last changed.
#[utoipa::path(get, path = "/v1/cores", responses((status = 200, description = "The running tasks", body = Sharing)))]
pub async fn sharing(daemon: Shared) -> Json<Sharing> {
    Json(daemon.cores.view())
}

/// Sets the cores of a running elastic job, or of a `stoker run` given as `run-PID`.
#[utoipa::path(post, path = "/v1/jobs/{job}/resize", request_body = Resize, responses((status = 200, description = "The job's tasks", body = Sharing)))]
pub async fn resize(daemon: Shared, Path(job): Path<String>, Body(resize): Body<Resize>) -> Answer<Json<Sharing>> {
    let is_terminals = daemon.cores.view().tasks.iter().any(|task| task.job == job);
    let job = if is_terminals { job } else { daemon.queue.ask(move |queue| queue.resolve(&job)).await?.to_string() };
    let is_on_cluster = match job.parse() {
        Ok(id) => clusters::resize(&daemon, id, resize.cpus).await?,
        Err(_) => false,
    };
    if !is_on_cluster {
        // A task with no `cpus` makes itself known only after a second, so its job's record answers for it.
        if let Ok(id) = job.parse()
            && !daemon.queue.ask(move |queue| Ok(queue.record(id)?.spec.is_elastic())).await?
        {
            return Err(not_elastic(&job).into());
        }
        daemon.cores.resize(&job, resize.cpus.map(|cpus| (cpus.least, cpus.most)))?;
    }
    let mut sharing = daemon.cores.view();
    sharing.tasks.retain(|task| task.job == job);
    Ok(Json(sharing))
}
