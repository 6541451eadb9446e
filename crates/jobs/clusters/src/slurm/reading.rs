//! What a job's line of `squeue` and its files say of it.
//!
//! For each attempt the batch script writes `ATTEMPT.started`, with TensorBoard's address, and then `ATTEMPT.code` or
//! `ATTEMPT.error`. Each task has `ATTEMPT.STEP-NUMBER.log`, and its launcher writes `ATTEMPT.TASK.outcome`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::{fs, io};

use stoker_model::cluster_state::Ending;
use stoker_model::observation::{Observation, ObservedTask, Stage};
use stoker_model::roles::TENSORBOARD;
use stoker_model::status::{End, Outcome};

use super::commands::Row;
use super::{batch_folder, folder, store};
use crate::launcher::STOPPED_BY_CLUSTER;
use crate::{Job, abridged};

struct Files {
    folder: PathBuf,
    /// Only these are opened: NFS would remember for a while that another was missing.
    names: BTreeSet<String>,
}

impl Files {
    fn list(job: &Job) -> io::Result<Self> {
        let names = match fs::read_dir(folder(job)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => BTreeSet::new(),
            entries => entries?.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect(),
        };
        Ok(Self { folder: folder(job), names })
    }

    fn path(&self, attempt: u32, kind: &str) -> Option<PathBuf> {
        self.names.get(&format!("{attempt}.{kind}")).map(|name| self.folder.join(name))
    }

    fn text(&self, attempt: u32, kind: &str) -> Option<String> {
        Some(fs::read_to_string(self.path(attempt, kind)?).ok()?.trim().into())
    }

    fn time(&self, attempt: u32, kind: &str) -> Option<f64> {
        Some(
            self.path(attempt, kind)?
                .metadata()
                .ok()?
                .modified()
                .ok()?
                .duration_since(std::time::UNIX_EPOCH)
                .ok()?
                .as_secs_f64(),
        )
    }

    /// The batch script's own.
    fn outcome(&self, attempt: u32) -> Option<Outcome> {
        let error = self.text(attempt, "error").map(|why| not_started(&abridged(&why)));
        let exit = || {
            Some(Outcome {
                ended_at: self.time(attempt, "code")?,
                ..Outcome::exited(self.text(attempt, "code")?.parse().ok()?)
            })
        };
        error.or_else(exit)
    }
}

fn not_started(why: &str) -> Outcome {
    Outcome::new(End::NotStarted, Outcome::FAULT, format!("could not start: {why}"))
}

fn ending(job: &Job, row: Option<&Row>, files: &Files, attempt: u32) -> Ending {
    let unshared = format!("its node may not see the store, {}", store(job).display());
    let own = files.outcome(attempt);
    Ending::Finished(match row.map(|row| (row.state.as_str(), row)) {
        Some(("CANCELLED", _)) => return Ending::Removed("someone else cancelled it in Slurm".into()),
        Some(("TIMEOUT" | "DEADLINE", _)) => Outcome::timed_out(job.spec().time_limit),
        Some(("NODE_FAIL" | "BOOT_FAIL", _)) => Outcome::lost("its node failed"),
        Some(("PREEMPTED", _)) => Outcome::lost("Slurm preempted it"),
        Some(("OUT_OF_MEMORY", _)) if !own.as_ref().is_some_and(Outcome::is_success) => {
            Outcome::new(End::OutOfMemory, 137, "ran out of memory")
        }
        _ if own.is_some() => own.expect("it was just checked"),
        Some(("FAILED", row)) if attempt == 0 && !batch_folder(job).join(format!("slurm-{}.out", row.id)).exists() => {
            not_started(&format!("Slurm says {}; {unshared}", row.reason))
        }
        Some(("COMPLETED", Row { exit_code: Some(0) | None, .. })) => Outcome::exited(0),
        Some((_, Row { exit_code: Some(code @ 1..), .. })) => Outcome::exited(*code),
        Some((state, _)) => Outcome::lost(format!("Slurm says {state}, and it left no exit code")),
        None if attempt == 0 => {
            return Ending::Removed(format!(
                "Slurm no longer has it, and it never started: it was cancelled there, or {unshared}"
            ));
        }
        None if files.path(attempt, "code").is_some() => {
            return Ending::Removed(
                "Slurm stopped it, and no longer says why: it was cancelled there, or ran out of time".into(),
            );
        }
        None => Outcome::lost("Slurm no longer has it, and it left no exit code"),
    })
}

pub fn observation(job: &Job, row: Option<&Row>) -> io::Result<Observation> {
    let files = Files::list(job)?;
    let attempts = files
        .names
        .iter()
        .filter_map(|name| name.strip_suffix(".started").or(name.strip_suffix(".error"))?.parse().ok());
    let (attempts, mut tasks) = (BTreeSet::<u32>::from_iter(attempts), Vec::new());
    let latest = attempts.last().copied().unwrap_or(0);
    for &attempt in &attempts {
        let is_requeued = attempt < latest || row.is_some_and(|row| attempt <= row.restarts);
        let own = |task: &str| serde_json::from_str::<Outcome>(&files.text(attempt, &format!("{task}.outcome"))?).ok();
        let (started_at, first) = (files.time(attempt, "started"), tasks.len());
        tasks.extend(job.spec().tasks().into_iter().map(|task| ObservedTask {
            attempt,
            outcome: own(&task.name),
            task: task.name,
            started_at,
        }));
        if is_requeued {
            let is_plain = tasks[first..].iter().all(|seen| seen.outcome.is_none());
            let lost = Outcome::lost("Slurm requeued the job, as it does when a node fails or is needed");
            let outcome = files
                .outcome(attempt)
                .filter(|_| is_plain)
                .unwrap_or(Outcome { ended_at: started_at.unwrap_or(0.0), ..lost });
            tasks[first..].iter_mut().for_each(|seen| _ = seen.outcome.get_or_insert_with(|| outcome.clone()));
        }
    }
    if row.is_some_and(|row| row.state == "PREEMPTED") {
        for outcome in tasks.iter_mut().filter(|seen| seen.attempt == latest).filter_map(|seen| seen.outcome.as_mut()) {
            outcome.cause = outcome.cause.replacen(STOPPED_BY_CLUSTER, "was preempted by Slurm", 1);
        }
    }
    let (stage, is_unsettled) = match row.filter(|row| !row.has_ended()) {
        None => (Stage::Over(ending(job, row, &files, latest)), false),
        Some(row) if row.state == "RUNNING" && latest <= row.restarts => {
            (Stage::Waiting("starting on its nodes".into()), true)
        }
        Some(row) if latest > row.restarts => {
            let is_usual = ["RUNNING", "PENDING", "COMPLETING"].contains(&row.state.as_str());
            (Stage::Running((!is_usual).then(|| format!("Slurm says {}", row.state))), false)
        }
        Some(row) if row.reason == "None" => (Stage::Waiting(format!("{} in Slurm", row.state.to_lowercase())), false),
        Some(row) => (Stage::Waiting(format!("{} in Slurm: {}", row.state.to_lowercase(), row.reason)), false),
    };
    let board = files.text(latest, "started").filter(|address| job.spec().tensorboard && !address.is_empty());
    let link = board.map(|address| job.tensorboard_link(&format!("http://{address}/")));
    let links = link.map(|link| (TENSORBOARD.into(), link)).into_iter().collect();
    Ok(Observation { is_unsettled, links, ..Observation::new(stage, tasks) })
}
