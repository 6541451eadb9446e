use std::path::PathBuf;

use stoker_daemon::abilities;
use stoker_daemon::client::{Client, Method};
use stoker_diagnostic::Diagnostic;
use stoker_model::file::JobFile;
use stoker_model::spec::{Engine, JobSpec};
use stoker_model::submarine::{Flags, flag_of_key, key_of_flag};
use stoker_model::values::JobName;

use super::{show, wait};
use crate::exit::{Exit, tell};
use crate::submission;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Queue a job, as Submarine's `job run` does
    Run {
        /// A job in Submarine's YAML, whose keys the flags override
        #[arg(short, value_name = "FILE")]
        file: Option<PathBuf>,
        /// Print the job as Stoker's own JSON, or what its cluster would be sent, without submitting it
        #[arg(long)]
        dry_run: bool,
        /// What runs the job; by default, this machine
        #[arg(long)]
        engine: Option<Engine>,
        #[command(flatten)]
        flags: Box<Flags>,
    },
    /// Describe a job, as Submarine's `job show` does
    Show {
        /// The job's name
        #[arg(long)]
        name: JobName,
        /// Print it as JSON
        #[arg(long)]
        json: bool,
    },
}

fn run(file: Option<PathBuf>, is_dry: bool, engine: Option<Engine>, mut flags: Flags) -> Result<(), Exit> {
    let file = file.as_deref().map(JobFile::read).transpose()?;
    if let Some(file) = &file {
        flags = flags.or(file.parse()?);
    }
    let locate = |diagnostic: Diagnostic| {
        let Some(flag) = diagnostic.key.as_deref().map(flag_of_key) else { return diagnostic };
        match &file {
            Some(file) if !submission::is_typed(&flag) => file.locate(diagnostic.key(key_of_flag(&flag))),
            _ => diagnostic.context(format!("--{flag}")),
        }
    };
    let spec = JobSpec { engine, ..flags.translate().map_err(locate)? };
    abilities::check(&spec).map_err(locate)?;
    if is_dry {
        return submission::preview(&spec, locate);
    }
    if flags.verbose {
        tell(&format!("{:#}", serde_json::Value::from(spec.given())));
    }
    let client = Client::new()?;
    let job = submission::send(&client, Method::POST, "/v1/jobs", spec).map_err(locate)?;
    submission::announce(&job)?;
    if flags.wait_job_finish { wait::for_success(&client, &[job.summary.id]) } else { Ok(()) }
}

pub fn submarine(command: Command) -> Result<(), Exit> {
    match command {
        Command::Run { file, dry_run, engine, flags } => run(file, dry_run, engine, *flags),
        Command::Show { name, json } => show::show(&show::Arguments { job: name, json, diff: false }),
    }
}
