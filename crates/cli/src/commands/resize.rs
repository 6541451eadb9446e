use std::time::{Duration, Instant};

use stoker_cores::view::{Share, Sharing};
use stoker_daemon::client::{Client, Method, job_path};
use stoker_model::api::Resize;
use stoker_model::counted;
use stoker_model::values::{Cpus, JobName};

use crate::exit::{Exit, tell};
use crate::output::plain;

/// How long a job has to take up its new size before the command returns without it.
const TIMEOUT: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
#[command(override_usage = "stoker resize <JOB> <[--cpus] N|MIN..MAX | --reset>")]
#[command(group = clap::ArgGroup::new("size").required(true))]
pub struct Arguments {
    /// A running job that was started with a range, by id or name; `stoker top` shows a terminal's as run-PID
    job: JobName,
    /// Short for --cpus
    #[arg(value_name = "CPUS", group = "size")]
    count: Option<Cpus>,
    /// The cores for each task, or a new range, up to the maximum that it started with
    #[arg(long, value_name = "N|MIN..MAX", group = "size")]
    cpus: Option<Cpus>,
    /// Go back to the range that it started with
    #[arg(long, group = "size")]
    reset: bool,
}

pub fn resize(arguments: &Arguments) -> Result<(), Exit> {
    let (client, deadline) = (Client::new()?, Instant::now() + TIMEOUT);
    let (path, body) = (job_path(&arguments.job.0) + "/resize", Resize { cpus: arguments.cpus.or(arguments.count) });
    let mut tasks = client.send::<Sharing>(Method::POST, &path, &body)?.tasks;
    if tasks.is_empty() {
        tell("stoker: the cluster has taken the request; `stoker show` says so if it can't be met");
    }
    let job = tasks.first().map(|task| task.job.clone());
    let least = body.cpus.map(|cpus| cpus.least);
    let is_done = |task: &Share| task.cores == task.granted && (task.cores.is_none() || task.cores >= least);
    while !tasks.iter().all(is_done) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(5));
        tasks = client.get::<Sharing>("/v1/cores")?.tasks;
        tasks.retain(|task| Some(&task.job) == job.as_ref());
    }
    for task in &tasks {
        let Some((cores, granted)) = task.cores.zip(task.granted) else { continue };
        let name =
            if tasks.len() > 1 { format!("{} of job {}", task.task, task.job) } else { format!("job {}", task.job) };
        let state = match cores {
            0 => "is paused".into(),
            _ if cores > granted => format!("keeps {} until it answers", counted(cores, "core")),
            _ => format!("has {}", counted(cores, "core")),
        };
        tell(&plain(&format!("stoker: {name} {state}")));
    }
    Ok(())
}
