use stoker_daemon::client::{Client, Method, job_path, new_key};
use stoker_model::api::Rerun;
use stoker_model::values::JobName;

use crate::exit::Exit;
use crate::submission;

#[derive(clap::Args)]
pub struct Arguments {
    /// A job's or a sweep's id or name
    job: JobName,
    /// Only the jobs that failed
    #[arg(long)]
    failed: bool,
    /// Only the jobs that were cancelled; with --failed, both
    #[arg(long)]
    cancelled: bool,
}

pub fn rerun(arguments: &Arguments) -> Result<(), Exit> {
    let path = format!("{}/rerun", job_path(&arguments.job.0));
    let rerun = Rerun { failed: arguments.failed, cancelled: arguments.cancelled, key: new_key() };
    submission::announce(&Client::new()?.send(Method::POST, &path, &rerun)?)
}
