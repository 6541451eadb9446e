//! What the routes do differently for a job on a cluster.

use std::time::Duration;

use stoker_engines::cluster::follower::{Done, Request};
use stoker_model::Problem;
use stoker_model::posting::Ending;
use stoker_model::status::Kind;
use stoker_model::values::Cpus;
use tokio::time::{Instant, timeout, timeout_at};

use super::Daemon;
use crate::queue::Queue;

/// After this long, a question is answered from what was last seen.
const PATIENCE: Duration = Duration::from_secs(3);
const PATIENCE_WITH_SENDING: Duration = Duration::from_secs(600);

/// Waits a little for a job's follower, if it has one. Gives the job's id.
pub async fn consult(
    daemon: &Daemon,
    job: String,
    request: impl FnOnce(u64, Done) -> Request + Send + 'static,
) -> Result<u64, Problem> {
    let ask = move |queue: &mut Queue| {
        queue.resolve(&job).map(|id| (id, queue.consult_follower(id, |done| request(id, done))))
    };
    let (id, pending) = daemon.queue.ask(ask).await?;
    if let Some(pending) = pending {
        let _ = timeout(PATIENCE, pending).await;
    }
    Ok(id)
}

pub async fn look_at(daemon: &Daemon, job: String) -> Result<u64, Problem> {
    consult(daemon, job, |id, done| Request::Look(Some(id), done)).await
}

pub async fn freshen(daemon: &Daemon) -> Result<(), Problem> {
    let deadline = Instant::now() + PATIENCE;
    for pending in daemon.queue.ask(|queue| Ok(queue.freshen())).await? {
        let _ = timeout_at(deadline, pending).await;
    }
    Ok(())
}

/// Waits until the cluster has been sent a new job or sweep, and fails if it refused all of it.
pub async fn until_sent(daemon: &Daemon, id: u64) -> Result<(), Problem> {
    if let Some(pending) =
        daemon.queue.ask(move |queue| Ok(queue.ask_follower(id, |done| Request::Look(None, done)))).await?
    {
        let _ = timeout(PATIENCE_WITH_SENDING, pending).await;
    }
    let refusal = move |queue: &mut Queue| {
        let record = queue.record(id)?;
        let first = if record.summary.kind == Kind::Sweep { queue.record(id + 1)? } else { record.clone() };
        let has_ended = record.summary.kind != Kind::Sweep || record.summary.state.is_final();
        match first.posting.and_then(|posting| posting.ending) {
            Some(Ending::Refused(reason)) if has_ended => Err(Problem::new(reason)),
            _ => Ok(()),
        }
    };
    daemon.queue.ask(refusal).await
}

/// Gives whether the job is on a cluster.
pub async fn resize(daemon: &Daemon, id: u64, cpus: Option<Cpus>) -> Result<bool, Problem> {
    let spec = daemon.queue.ask(move |queue| queue.record(id)).await?.spec;
    if !spec.is_on_cluster() {
        return Ok(false);
    }
    stoker_engines::abilities::require(spec.engine(), "resize", "resize a job")?;
    let pending =
        daemon.queue.ask(move |queue| Ok(queue.ask_follower(id, |done| Request::Resize(id, cpus, done)))).await?;
    let pending = pending
        .filter(|_| spec.sweep.is_empty())
        .ok_or_else(|| Problem::new(format!("job {id} is not a running job")))?;
    pending.await.map_err(Problem::unavailable)?.map(|()| true)
}
