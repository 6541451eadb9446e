use stoker_daemon::client::{Client, job_path};
use stoker_model::status::{Job, State, Summary};
use stoker_model::values::JobName;

use crate::exit::{Exit, tell};
use crate::output::plain;

/// Of a sweep's failed jobs.
const MOST_MEMBERS_TOLD: usize = 5;

#[derive(clap::Args)]
pub struct Arguments {
    /// Jobs or sweeps, by id or name. The code is that of the first one that did not succeed
    #[arg(value_name = "JOB", required = true)]
    jobs: Vec<JobName>,
}

/// Finds them all, before anything is done to one.
pub fn find(client: &Client, jobs: &[JobName]) -> Result<Vec<Summary>, Exit> {
    jobs.iter().map(|name| Ok(client.get::<Job>(&job_path(&name.0))?.summary)).collect()
}

/// `troubled` hears of each new reason why the job's cluster can't be followed.
pub fn until_ended(client: &Client, id: u64, troubled: impl Fn(&str) -> Result<(), Exit>) -> Result<Job, Exit> {
    let (mut told, mut query) = (None, "?timeout=2");
    loop {
        let job: Job = client.get(&format!("{}/wait{query}", job_path(id)))?;
        if job.summary.state.is_final() {
            return Ok(job);
        }
        let member = job.jobs.iter().find(|it| job.spec.is_on_cluster() && !it.state.is_final());
        let member = member.map(|member| client.get::<Job>(&job_path(member.id))).transpose()?;
        let trouble = member.as_ref().unwrap_or(&job).on_cluster.as_ref().and_then(|it| it.trouble.clone());
        trouble.iter().filter(|_| trouble != told).try_for_each(|trouble| troubled(&plain(trouble)))?;
        (told, query) = (trouble, if job.spec.is_on_cluster() { "?timeout=10" } else { "" });
    }
}

fn tell_of_trouble(job: &Summary) {
    let state = match job.state {
        State::Succeeded if job.reason.is_none() => return,
        State::Cancelled => "was cancelled",
        state => state.name(),
    };
    let reason = job.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    tell(&plain(&format!("stoker: job {} {state}{reason}", job.id)));
}

/// Fails with the code of the first that did not succeed.
pub fn for_success(client: &Client, ids: &[u64]) -> Result<(), Exit> {
    let mut code = None;
    for &id in ids {
        let job = until_ended(client, id, |trouble| {
            tell(&format!("stoker: still waiting for job {id}: {trouble}"));
            Ok(())
        })?;
        let failed = job.jobs.iter().filter(|member| member.state == State::Failed);
        failed.take(MOST_MEMBERS_TOLD).chain([&job.summary]).for_each(tell_of_trouble);
        code = code.or(job.summary.exit_code.filter(|_| job.summary.state != State::Succeeded));
    }
    code.map_or(Ok(()), |code| Err(Exit::silent(code)))
}

pub fn wait(arguments: &Arguments) -> Result<(), Exit> {
    let client = Client::new()?;
    for_success(&client, &Vec::from_iter(find(&client, &arguments.jobs)?.iter().map(|job| job.id)))
}
