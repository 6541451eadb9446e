//! Copies pods' logs, and says in the copy where some of one could not be had.
//!
//! The API gives only a log's latest file, from a time that is rounded to the second. So an answer follows on from the
//! copy only if it has the copy's last line, or else the line that every task starts with.

use std::time::SystemTime;

use stoker_diagnostic::{Diagnostic, Kind};
use stoker_model::cluster_state::Ending;
use stoker_model::status::{End, TaskKind};
use stoker_model::values::Signal;
use stoker_model::{Time, now};

use super::api::Api;
use super::objects::{CONTAINER, Object, Row, moment};
use crate::{Job, abridged};

/// Is left out of the copy.
pub const FIRST_LINE: &str = "stoker: the task has started\n";
/// Seconds for which the pods of a job that has ended are kept for a log that can't be read.
const RETRY_SECONDS: f64 = 300.0;

/// How far a log has been copied. It is stored as the stamp, and then any `end` or time of failure.
#[derive(Default)]
struct Mark {
    /// The kubelet's time of the last line.
    stamp: String,
    is_complete: bool,
    failing_since: Option<Time>,
}

impl Mark {
    fn parse(text: &str) -> Self {
        let (stamp, rest) = text.split_once(' ').unwrap_or((text, ""));
        Self { stamp: stamp.into(), is_complete: rest == "end", failing_since: rest.parse().ok() }
    }

    fn text(&self) -> String {
        let rest = if self.is_complete { Some("end".into()) } else { self.failing_since.map(|it| it.to_string()) };
        rest.map_or(self.stamp.clone(), |rest| format!("{} {rest}", self.stamp))
    }

    /// Gives what is new in an answer. A line with no end is left for later, unless the pod has stopped writing.
    fn advance(&mut self, answer: &[u8], expects_first_line: bool, is_running: bool) -> Result<Vec<u8>, Diagnostic> {
        let (taken, mut new) = (moment(&self.stamp), Vec::new());
        let mut lines = Vec::new();
        for line in answer.split_inclusive(|&byte| byte == b'\n') {
            match stamped(line) {
                Some(parts) if line.ends_with(b"\n") || !is_running => lines.push(parts),
                // Once it has begun an answer, the kubelet reports an error in the text.
                None if !is_running || line.ends_with(b"\n") => {
                    return Err(Diagnostic::unavailable(abridged(&String::from_utf8_lossy(line))));
                }
                _ => {}
            }
        }
        let follows_on = match (lines.first(), taken) {
            (None, _) if is_running => true,
            (first, Some(taken)) => first.is_some_and(|(_, time, _)| *time <= taken),
            (first, None) => !expects_first_line || first.is_some_and(|(.., line)| *line == FIRST_LINE.as_bytes()),
        };
        if !follows_on {
            new.extend(gap("its node rotated the log, or restarted its container"));
        }
        for (stamp, _, line) in lines.into_iter().filter(|(_, time, _)| Some(*time) > taken) {
            new.extend(if line == FIRST_LINE.as_bytes() { &[] } else { line });
            stamp.clone_into(&mut self.stamp);
        }
        Ok(new)
    }
}

/// Of a line that the kubelet has put a time before.
fn stamped(line: &[u8]) -> Option<(&str, SystemTime, &[u8])> {
    let space = line.iter().position(|&byte| byte == b' ')?;
    let stamp = str::from_utf8(&line[..space]).ok()?;
    Some((stamp, moment(stamp)?, &line[space + 1..]))
}

fn gap(why: &str) -> Vec<u8> {
    format!("\n[stoker: output may be missing here: {why}]\n").into()
}

/// Whether a task that has no pod had one that may have written, and will not have another.
fn has_gone(job: &Job, attempt: u32, task: &str, has_output: bool) -> bool {
    let attempt = job.record.attempts.get((attempt as usize).wrapping_sub(1));
    let Some(task) = attempt.and_then(|attempt| attempt.tasks.iter().find(|it| it.name == task)) else { return false };
    match (&task.outcome, job.record.cluster_state.as_ref().and_then(|cluster_state| cluster_state.ending.as_ref())) {
        (Some(outcome), _) => outcome.end != End::NotStarted,
        (None, Some(Ending::Finished(outcome))) if outcome.is_success() => has_output || task.kind == TaskKind::Chief,
        (None, Some(_)) => has_output || task.kind != TaskKind::Helper,
        (None, None) => false,
    }
}

fn has_started(pod: &Object) -> bool {
    let states = pod.container().into_iter().flat_map(|it| [&it.state, &it.last_state]);
    let mut runs = states.flat_map(|state| state.running.iter().chain(&state.terminated));
    runs.any(|run| run.reason == "ContainerStatusUnknown" || super::objects::seconds(run.started_at.as_ref()).is_some())
}

/// Fails while the rest of the log may yet be had.
pub fn copy(api: &Api, job: &Job, row: Option<&Row>, attempt: u32, task: &str) -> Result<(), Diagnostic> {
    let pod = row.and_then(|row| row.pods.iter().rfind(|pod| pod.task() == task && pod.attempt() == attempt));
    let Some(cluster_state) = job.record.cluster_state.as_ref().filter(|_| pod.is_none_or(has_started)) else {
        return Ok(());
    };
    job.extend_log((attempt, task), |stored, log| {
        let mut mark = Mark::parse(stored);
        let fetched = match pod {
            _ if mark.is_complete => return Ok(()),
            None if has_gone(job, attempt, task, !mark.stamp.is_empty()) => {
                Err(Diagnostic::missing("its pod has gone"))
            }
            None => return Ok(()),
            Some(pod) if pod.is_stranded() => Err(Diagnostic::missing("its node has stopped answering")),
            Some(pod) => {
                let since =
                    moment(&mark.stamp).map(|it| format!("&sinceTime={}", humantime::format_rfc3339_seconds(it)));
                let query = format!("container={CONTAINER}&timestamps=true{}", since.unwrap_or_default());
                let answer = api.log(&pod.metadata.name, &query);
                answer.and_then(|answer| mark.advance(&answer, cluster_state.version >= 1, pod.is_running()))
            }
        };
        let result = match fetched {
            Ok(new) => {
                log.write(&new);
                // A replica's container is started again.
                mark.is_complete = job.spec().serve.is_none() && pod.is_some_and(Object::has_ended);
                mark.failing_since = None;
                Ok(())
            }
            Err(diagnostic) if cluster_state.ending.is_none() && pod.is_some() => return Err(diagnostic),
            Err(diagnostic) => {
                let is_hopeless = diagnostic.kind == Kind::Missing
                    || pod.is_none_or(Object::is_deleted)
                    || job.record.cancel == Some(Signal::KILL)
                    || now() > *mark.failing_since.get_or_insert(now()) + RETRY_SECONDS;
                if is_hopeless {
                    log.write(&gap(&diagnostic.to_string()));
                    mark.is_complete = true;
                    Ok(())
                } else {
                    Err(Diagnostic::unavailable(format!("can't read the log of {task}: {diagnostic}")))
                }
            }
        };
        *stored = mark.text();
        result
    })
}
