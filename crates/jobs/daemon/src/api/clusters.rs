//! What the routes do differently for a job on a cluster.

use std::time::Duration;

use stoker_clusters::poller::{Done, Request};
use stoker_diagnostic::Diagnostic;
use stoker_model::cluster_state::Ending;
use stoker_model::status::Kind;
use stoker_model::values::Cpus;
use tokio::time::{Instant, timeout, timeout_at};

use super::Daemon;
use crate::queue::Queue;

/// After this long, a question is answered from what was last seen.
const TIMEOUT: Duration = Duration::from_secs(3);
const SEND_TIMEOUT: Duration = Duration::from_secs(600);

/// Waits a little for a job's poller, if it has one. Gives the job's id.
pub async fn consult(
    daemon: &Daemon,
    job: String,
    request: impl FnOnce(u64, Done) -> Request + Send + 'static,
) -> Result<u64, Diagnostic> {
    let ask = move |queue: &mut Queue| {
        queue.resolve(&job).map(|id| (id, queue.consult_follower(id, |done| request(id, done))))
    };
    let (id, pending) = daemon.queue.ask(ask).await?;
    if let Some(pending) = pending {
        let _ = timeout(TIMEOUT, pending).await;
    }
    Ok(id)
}

pub async fn look_at(daemon: &Daemon, job: String) -> Result<u64, Diagnostic> {
    consult(daemon, job, |id, done| Request::Look(Some(id), done)).await
}

pub async fn freshen(daemon: &Daemon) -> Result<(), Diagnostic> {
    let deadline = Instant::now() + TIMEOUT;
    for pending in daemon.queue.ask(|queue| Ok(queue.freshen())).await? {
        let _ = timeout_at(deadline, pending).await;
    }
    Ok(())
}

/// Waits until the cluster has been sent a new job or sweep, and fails if it refused all of it.
pub async fn until_sent(daemon: &Daemon, id: u64) -> Result<(), Diagnostic> {
    if let Some(pending) =
        daemon.queue.ask(move |queue| Ok(queue.ask_follower(id, |done| Request::Look(None, done)))).await?
    {
        let _ = timeout(SEND_TIMEOUT, pending).await;
    }
    let refusal = move |queue: &mut Queue| {
        let record = queue.record(id)?;
        let first = if record.summary.kind == Kind::Sweep { queue.record(id + 1)? } else { record.clone() };
        let has_ended = record.summary.kind != Kind::Sweep || record.summary.state.is_final();
        match first.cluster_state.and_then(|cluster_state| cluster_state.ending) {
            Some(Ending::Refused(reason)) if has_ended => Err(Diagnostic::new(reason)),
            _ => Ok(()),
        }
    };
    daemon.queue.ask(refusal).await
}

/// Gives whether the job is on a cluster.
pub async fn resize(daemon: &Daemon, id: u64, cpus: Option<Cpus>) -> Result<bool, Diagnostic> {
    let spec = daemon.queue.ask(move |queue| queue.record(id)).await?.spec;
    if !spec.is_on_cluster() {
        return Ok(false);
    }
    crate::abilities::require(spec.engine(), "resize", "resize a job")?;
    let pending =
        daemon.queue.ask(move |queue| Ok(queue.ask_follower(id, |done| Request::Resize(id, cpus, done)))).await?;
    let pending = pending
        .filter(|_| spec.sweep.is_empty())
        .ok_or_else(|| Diagnostic::new(format!("job {id} is not a running job")))?;
    pending.await.map_err(Diagnostic::unavailable)?.map(|()| true)
}
