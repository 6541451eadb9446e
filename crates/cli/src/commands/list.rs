use stoker_daemon::client::Client;
use stoker_model::api::Listing;
use stoker_model::status::{State, Summary};

use crate::exit::{Exit, tell};
use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only jobs in this state
    #[arg(long)]
    state: Option<State>,
    /// The most finished jobs to list [default: 20 on a terminal, otherwise 1000]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<u32>,
    /// List every finished job
    #[arg(short, long, conflicts_with = "limit")]
    all: bool,
    /// Print a JSON list
    #[arg(long)]
    json: bool,
}

pub fn table(jobs: &[Summary]) -> String {
    let row = |job: &Summary| {
        let time = job.started_at.map(|start| output::span(start, job.ended_at).to_string()).unwrap_or_default();
        let values = job.parameters.iter().map(|(name, value)| format!(" {name}={value}"));
        let name = values.fold(job.name.clone(), |name, value| name + &value);
        let name = if name.chars().count() > 48 { name.chars().take(47).chain(['…']).collect() } else { name };
        let note = job.reason.as_ref().unwrap_or(&job.command).clone();
        [job.id.to_string(), name, job.state.name().into(), output::date(job.submitted_at), time, note]
    };
    let heading = ["ID", "NAME", "STATE", "SUBMITTED", "TIME", "COMMAND OR REASON"].map(String::from);
    output::table(&Vec::from_iter([heading].into_iter().chain(jobs.iter().map(row))), output::width())
}

pub fn list(arguments: &Arguments) -> Result<(), Exit> {
    let usual = if output::width().is_some() && !arguments.json { 20 } else { 1000 };
    let limit = if arguments.all { u32::MAX } else { arguments.limit.unwrap_or(usual) };
    let state = arguments.state.map(|state| format!("&state={}", state.name())).unwrap_or_default();
    let listing: Listing = Client::new()?.get(&format!("/v1/jobs?limit={limit}{state}"))?;
    if arguments.json { output::json(&listing.jobs) } else { output::write(table(&listing.jobs).as_bytes()) }?;
    if listing.more && arguments.limit.is_none() {
        tell(&format!("stoker: these are the latest {limit} finished jobs; --all lists the rest"));
    }
    Ok(())
}
