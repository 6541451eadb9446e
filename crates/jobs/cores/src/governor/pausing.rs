//! Stops and continues all of a task's processes, unless something in them would be harmed.

use std::time::{Duration, Instant};

use libc::{SIGCONT, SIGSTOP, pid_t};
use stoker_attach::processes::Process;
use stoker_attach::signals;
use stoker_host::proc;

use super::process_tree::ProcessTree;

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

/// Whether it has a GPU, serves others (as the ranks of a group also do), or has a use of its own for SIGCONT.
fn must_run(process: &Process) -> bool {
    let files =
        Vec::from_iter(proc::open_files(process.id).filter_map(|file| file.into_os_string().into_string().ok()));
    let has_socket = files.iter().any(|file| file.starts_with("socket:"));
    let is_own = |(_, inode): (_, u64)| files.contains(&format!("socket:[{inode}]"));
    proc::catches(process.id, SIGCONT)
        || files.iter().any(|file| GPU_DEVICES.iter().any(|device| file.starts_with(device)))
        || (has_socket && proc::tcp_listeners(Some(process.id)).into_iter().flatten().any(is_own))
        // One that has just ended can't be signalled either.
        || (!process.can_be_signalled() && ProcessTree::is_alive(process.id))
}

impl Pause {
    /// Gives whether the task is paused.
    pub fn hold(&mut self, process_tree: &ProcessTree) -> bool {
        if self.is_refused || self.renewed_at.is_some_and(|time| time.elapsed() < RENEWAL) {
            return !self.is_refused;
        }
        let mut found = process_tree.find();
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
            found = process_tree.find();
        }
        self.renewed_at = (!self.stopped.is_empty()).then(Instant::now);
        !self.stopped.is_empty()
    }

    pub fn release(&mut self) {
        self.renewed_at = None;
        self.stopped.drain(..).rev().for_each(|id| signals::send(id, SIGCONT));
    }
}
