use stoker_daemon::client::{Client, Method};
use stoker_diagnostic::Diagnostic;
use stoker_model::api::{CancelMany, Listing};
use stoker_model::status::{State, Summary};
use stoker_model::values::{JobName, Signal};

use super::wait;
use crate::exit::{Exit, tell};
use crate::output::plain;

#[derive(clap::Args)]
pub struct Arguments {
    /// Jobs, sweeps or services, by id or name
    #[arg(value_name = "JOB", required_unless_present = "all")]
    jobs: Vec<JobName>,
    /// Every unfinished job and service
    #[arg(long, conflicts_with = "jobs")]
    all: bool,
    /// What to send in place of the job's own signal; KILL allows no grace
    #[arg(long)]
    signal: Option<Signal>,
    /// Return at once, and not when they have ended
    #[arg(long)]
    no_wait: bool,
}

fn unfinished(client: &Client) -> Result<Vec<Summary>, Exit> {
    Ok(client.get::<Listing>("/v1/jobs?limit=0")?.jobs)
}

/// A name means only the latest job that has it, and scripts give many jobs the same one.
fn tell_of_namesakes(client: &Client, names: &[JobName], ids: &[u64]) -> Result<(), Exit> {
    for name in names.iter().map(|name| &name.0).filter(|name| name.parse::<u64>().is_err()) {
        let is_left =
            |job: &&Summary| job.name == *name && !ids.iter().any(|&id| id == job.id || Some(id) == job.sweep);
        let left: Vec<_> = unfinished(client)?.iter().filter(is_left).map(|job| job.id.to_string()).collect();
        if !left.is_empty() {
            tell(&plain(&format!("stoker: earlier jobs named {name} go on: {}", left.join(" "))));
        }
    }
    Ok(())
}

pub fn cancel(arguments: &Arguments) -> Result<(), Exit> {
    let client = Client::new()?;
    let jobs = if arguments.all { unfinished(&client)? } else { wait::find(&client, &arguments.jobs)? };
    let ids = Vec::from_iter(jobs.iter().map(|job| job.id));
    let request = CancelMany { jobs: ids.clone(), signal: arguments.signal };
    let cancelled: Vec<Summary> = client.send(Method::POST, "/v1/cancel", &request)?;
    for (job, cancelled) in jobs.iter().zip(cancelled).filter(|(job, _)| job.state.is_final() || !arguments.no_wait) {
        let give_up = |trouble: &str| {
            Err(Diagnostic::unavailable(format!("job {} is not cancelled yet: {trouble}", job.id))
                .hint("the daemon keeps trying; with --signal KILL it stops following the job instead")
                .into())
        };
        let is_killed = arguments.signal == Some(Signal::KILL);
        let troubled = |trouble: &str| if is_killed { Ok(()) } else { give_up(trouble) };
        let ended =
            if cancelled.state.is_final() { cancelled } else { wait::until_ended(&client, job.id, troubled)?.summary };
        match ended.state {
            State::Cancelled if job.state.is_final() => tell(&format!("stoker: job {} was cancelled already", job.id)),
            State::Cancelled => {}
            state => tell(&format!("stoker: job {} had already {}", job.id, state.name())),
        }
    }
    tell_of_namesakes(&client, &arguments.jobs, &ids)
}
