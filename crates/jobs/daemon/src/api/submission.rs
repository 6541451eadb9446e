//! The routes that make jobs, and what is checked before the queue hears of one.

use std::path::Path as FilePath;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query};
use stoker_diagnostic::Diagnostic;
use stoker_local::files::StateFolder;
use stoker_local::planner::ServiceConfig;
use stoker_local::{gpus, remote_gpu, snapshot};
use stoker_model::admission::Demand;
use stoker_model::api::{Rerun, Submission};
use stoker_model::context::{Context, SERVE_TOKEN_VARIABLE};
use stoker_model::database::Code;
use stoker_model::lifecycle::Record;
use stoker_model::roles::TENSORBOARD;
use stoker_model::spec::JobSpec;
use stoker_model::status::{Job, Kind, State};

use super::{Answer, Body, Daemon, Shared, blocking, clusters};
use crate::abilities;
use crate::code;
use crate::queue::{Batch, Queue};

/// Finds now what would otherwise fail after hours in the queue.
fn check_surroundings(spec: &JobSpec, context: &Context) -> Result<(), Diagnostic> {
    for (name, role) in spec.full_roles() {
        if role.image.is_some() && context.find_program("docker").is_none() {
            return Err(Diagnostic::at("image", "an image needs Docker, and there is no `docker` on the PATH"));
        }
        let is_own = role.image.is_some() || role.command.is_some() || role.setup.is_some();
        if name == TENSORBOARD && !is_own && context.find_program(TENSORBOARD).is_none() {
            return Err(
                Diagnostic::at(TENSORBOARD, "there is no `tensorboard` on the PATH").hint("pip install tensorboard")
            );
        }
    }
    remote_gpu::require_token(spec, context)?;
    let address = spec.listen().filter(|address| !address.ip().is_loopback());
    match address.filter(|_| context.serve_token().is_none()) {
        Some(address) => Err(Diagnostic::at(
            "serve.listen",
            format!("other machines can reach {address}, so the service needs a token"),
        )
        .hint(format!("set {SERVE_TOKEN_VARIABLE}; clients then send `Authorization: Bearer TOKEN`"))),
        None => Ok(()),
    }
}

/// A request with no variables gets a few of the daemon's.
fn fill_bare(context: &mut Context) {
    if context.environment.is_empty() {
        let own = |name: &str| Some((name.to_owned(), std::env::var_os(name)?.into()));
        context.environment.extend(["PATH", "HOME"].into_iter().filter_map(own));
    }
}

async fn batch(daemon: &Daemon, Submission { mut spec, mut context, key }: Submission) -> Result<Batch, Diagnostic> {
    fill_bare(&mut context);
    context.check()?;
    context.leave_group(&spec.pass_env);
    spec.check_unmasked()?;
    spec.separate_outputs(&context)?;
    let (parameters, folder) = (spec.combinations(), context.folder.clone());
    if spec.is_on_cluster() {
        // A repeated request gives its job, even if the cluster has gone away meanwhile.
        let repeated = key.clone();
        if daemon.queue.ask(move |queue| queue.id_of_key(repeated.as_ref())).await?.is_none() {
            (spec, context) =
                blocking(move || stoker_clusters::prepare(&mut spec, &context).map(|()| (spec, context))).await?;
        }
        return Ok(Batch { parameters, folder, spec, context, key, gpus: None });
    }
    let survey =
        || gpus::survey().map_err(|reason| Diagnostic::at("gpus", format!("the job asks for a GPU, and {reason}")));
    let needs_gpus = !Demand::of(&spec).gpus.is_empty();
    let gpus = if needs_gpus { Some(blocking(survey).await?) } else { None };
    check_surroundings(&spec, &context)?;
    Ok(Batch { parameters, folder, spec, context, key, gpus })
}

async fn freeze(home: &StateFolder, batch: &Batch) -> Result<String, Diagnostic> {
    let (home, spec, context) = (home.clone(), batch.spec.clone(), batch.context.clone());
    Ok(blocking(move || snapshot::take(&home, &spec, &context)).await?.display().to_string())
}

/// `frozen` is the code of a snapshot. Any other job starts while git is being asked, and the answer waits for both.
async fn accept(daemon: &Daemon, batch: Batch, frozen: Option<Code>) -> Answer<Json<Job>> {
    let is_on_cluster = batch.spec.is_on_cluster();
    let id = daemon.queue.change(|queue| queue.submit(batch)).await?;
    if let Some(code) = frozen {
        // The job has been accepted, and must not seem to have been refused.
        let _ = daemon.queue.ask(move |queue| Ok(queue.database.save_code(&[(id, 0)], Some(&code))?)).await;
    }
    if is_on_cluster {
        clusters::until_sent(daemon, id).await?;
    }
    daemon.job(id).await
}

/// Queues a job, a sweep or a service. It is on disk when this answers.
#[utoipa::path(post, path = "/v1/jobs", request_body = Submission, responses((status = 200, description = "The job", body = Job)))]
pub async fn submit(daemon: Shared, Body(submission): Body<Submission>) -> Answer<Json<Job>> {
    abilities::check(&submission.spec)?;
    let mut batch = batch(&daemon, submission).await?;
    let mut code = None;
    if batch.spec.snapshot {
        let is_repeat;
        (is_repeat, batch) = daemon.queue.ask(|queue| Ok((queue.is_repeat(&mut batch)?, batch))).await?;
        if !is_repeat {
            let folder;
            (folder, code) = tokio::join!(freeze(&daemon.home, &batch), code::examine(&batch.context));
            batch.folder = folder?;
        }
    }
    accept(&daemon, batch, code).await
}

/// Queues a job or a sweep again as a new one, with the same surroundings and snapshot, and without its `after`.
#[utoipa::path(post, path = "/v1/jobs/{job}/rerun", request_body = Rerun, responses((status = 200, description = "The new job", body = Job)))]
pub async fn rerun(
    daemon: Shared,
    Path(job): Path<String>,
    Body(Rerun { failed, cancelled, key }): Body<Rerun>,
) -> Answer<Json<Job>> {
    let earlier = daemon.queue.ask(move |queue| {
        let record = queue.record(queue.resolve(&job)?)?;
        let jobs = if record.summary.kind == Kind::Sweep {
            queue.jobs_of(record.summary.id)?
        } else {
            vec![record.summary.clone()]
        };
        Ok((queue.database.context(&record.context)?, queue.database.code(&record.summary)?, jobs, record))
    });
    let (context, code, mut jobs, Record { spec, folder, summary, .. }) = earlier.await?;
    let mut spec = Arc::unwrap_or_clone(spec);
    jobs.retain(|job| match job.state {
        State::Failed => failed || !cancelled,
        State::Cancelled => cancelled || !failed,
        _ => !failed && !cancelled,
    });
    if jobs.is_empty() {
        let what = if cancelled && failed {
            "has failed or was cancelled"
        } else if failed {
            "has failed"
        } else {
            "was cancelled"
        };
        let diagnostic = Diagnostic::new(format!("nothing in job {} {what}", summary.id));
        return Err(diagnostic
            .hint("--failed and --cancelled pick jobs by how they ended; with neither, all run again")
            .into());
    }
    if spec.snapshot && !FilePath::new(&folder).is_dir() {
        return Err(Diagnostic::new(format!("the snapshot of job {}, {folder}, has been deleted", summary.id)).into());
    }
    spec.after.clear();
    spec.max_parallel = spec.max_parallel.filter(|_| summary.kind == Kind::Sweep);
    let (is_frozen, parameters) = (spec.snapshot, jobs.into_iter().map(|job| job.parameters).collect());
    let batch = Batch { folder, parameters, ..batch(&daemon, Submission { spec, context, key }).await? };
    accept(&daemon, batch, code.filter(|_| is_frozen)).await
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Forcing {
    /// Update even though the new model would refuse requests that the old one takes.
    force: Option<bool>,
}

/// Replaces a service's replicas one at a time, and answers when all are healthy. On a failure the old ones serve on.
#[utoipa::path(put, path = "/v1/jobs/{job}/service", params(Forcing), request_body = Submission, responses((status = 200, description = "The service", body = Job)))]
pub async fn update(
    daemon: Shared,
    Path(job): Path<String>,
    Query(Forcing { force }): Query<Forcing>,
    Body(mut submission): Body<Submission>,
) -> Answer<Json<Job>> {
    abilities::check(&submission.spec)?;
    let earlier = daemon.queue.ask(move |queue| {
        let record = queue.record(queue.resolve(&job)?)?;
        Ok((queue.database.context(&record.context)?, record))
    });
    let (context, mut record) = earlier.await?;
    for spec in [&*record.spec, &submission.spec] {
        abilities::require(spec.engine(), "update", "update a service")
            .map_err(|it| it.hint("start another service, and cancel this one"))?;
    }
    submission.spec = submission.spec.with_secrets_of(&record.spec);
    fill_bare(&mut submission.context);
    // An update from another shell must not leave the service open.
    if let Some(token) = context.serve_token() {
        submission.context.environment.entry(SERVE_TOKEN_VARIABLE.into()).or_insert(token.into());
    }
    let mut batch = batch(&daemon, submission).await?;
    let id = record.summary.id;
    if record.summary.kind != Kind::Service || record.summary.state != State::Running || record.cancel.is_some() {
        return Err(Diagnostic::new(format!("job {id} is not a running service")).into());
    }
    let shape = |spec: &JobSpec| {
        (Demand::of(spec), spec.members().len(), spec.title(), spec.serve.as_ref().map(|service| service.listen))
    };
    if shape(&record.spec) != shape(&batch.spec) {
        let diagnostic =
            Diagnostic::new("an update can't change a service's name, address, replicas, cores, memory or GPUs");
        return Err(diagnostic.hint("start another service, and cancel this one").into());
    }
    if batch.spec.snapshot {
        batch.folder = freeze(&daemon.home, &batch).await?;
    }
    record.revise(batch.spec.clone(), batch.folder.clone(), String::new());
    let (service, queue) =
        (ServiceConfig { home: daemon.home.clone(), record, context: batch.context.clone() }, daemon.queue.clone());
    // A task of its own, so that the record is changed even if the client goes away.
    let update = tokio::spawn(async move {
        stoker_serving::revise(&service, force == Some(true)).await?;
        let record = move |queue: &mut Queue| {
            queue.update(id, batch);
            queue.job(id)
        };
        queue.change(record).await
    });
    Ok(Json(update.await.map_err(Diagnostic::unavailable)??))
}
