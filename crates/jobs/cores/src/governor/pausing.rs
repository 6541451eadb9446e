//! Stops and continues all of a task's processes, unless something in them would be harmed.

use std::collections::HashSet;
use std::fs;
use std::time::{Duration, Instant};

use libc::{SIGCONT, SIGSTOP, pid_t};

use super::family::Family;
use crate::processes::Process;
use crate::signals;

const GPU_DEVICES: [&str; 4] = ["/dev/nvidia", "/dev/kfd", "/dev/dri/", "/dev/dxg"];
/// A process that was being forked may turn up late, and others may continue one, so a pause is renewed.
const RENEWAL: Duration = Duration::from_secs(1);
const MOST_PASSES: usize = 5;

#[derive(Default)]
pub struct Pause {
    /// Parents first.
    stopped: Vec<pid_t>,
    renewed_at: Option<Instant>,
    pub is_refused: bool,
}

/// The sockets that listen for TCP, by the names that their descriptors have.
fn listeners(id: pid_t) -> HashSet<String> {
    let tables = ["tcp", "tcp6"].map(|table| fs::read_to_string(format!("/proc/{id}/net/{table}")).unwrap_or_default());
    let listener = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().take(10).collect();
        (fields.len() == 10 && fields[3] == "0A").then(|| format!("socket:[{}]", fields[9]))
    };
    tables.iter().flat_map(|table| table.lines()).filter_map(listener).collect()
}

/// Whether it has a GPU, serves others (as the ranks of a group also do), or has a use of its own for SIGCONT.
fn must_run(process: &Process) -> bool {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id)).unwrap_or_default();
    let caught = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigCgt:")?.trim(), 16).ok());
    let files = fs::read_dir(format!("/proc/{}/fd", process.id)).into_iter().flatten().flatten();
    let files: Vec<_> = files.filter_map(|file| Some(fs::read_link(file.path()).ok()?.to_str()?.to_owned())).collect();
    let has_socket = files.iter().any(|file| file.starts_with("socket:"));
    caught.is_some_and(|mask| mask >> (SIGCONT - 1) & 1 == 1)
        || files.iter().any(|file| GPU_DEVICES.iter().any(|device| file.starts_with(device)))
        || (has_socket && listeners(process.id).iter().any(|listener| files.contains(listener)))
        // One that has just ended can't be signalled either.
        || (!process.can_be_signalled() && Family::is_alive(process.id))
}

impl Pause {
    /// Gives whether the task is paused.
    pub fn hold(&mut self, family: &Family) -> bool {
        if self.is_refused || self.renewed_at.is_some_and(|time| time.elapsed() < RENEWAL) {
            return !self.is_refused;
        }
        let mut found = family.find();
        if self.stopped.is_empty() && found.iter().any(must_run) {
            self.is_refused = true;
            return false;
        }
        // Ids of processes that were killed meanwhile may be used again.
        self.stopped.clear();
        for _ in 0..MOST_PASSES {
            let before = self.stopped.len();
            // Parents go first, so that none sees a child stop, or ends and leaves a stopped group to be hung up on.
            for process in found.iter().filter(|process| !process.is_dead) {
                if !self.stopped.contains(&process.id) {
                    signals::send(process.id, SIGSTOP);
                    self.stopped.push(process.id);
                }
            }
            if self.stopped.len() == before || self.renewed_at.is_some() {
                break;
            }
            found = family.find();
        }
        self.renewed_at = (!self.stopped.is_empty()).then(Instant::now);
        !self.stopped.is_empty()
    }

    pub fn release(&mut self) {
        self.renewed_at = None;
        self.stopped.drain(..).rev().for_each(|id| signals::send(id, SIGCONT));
    }
}
