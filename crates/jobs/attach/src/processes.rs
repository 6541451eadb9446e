//! Finds and kills the processes of a task.

use std::collections::{HashMap, HashSet};
use std::ffi::CString;
use std::fs;
use std::time::{Duration, Instant};

use libc::pid_t;
use stoker_host::proc;

use crate::signals;

/// The daemon's process.
pub const DAEMON_NAME: &str = "stoker-daemon";
/// A supervisor's, which `pkill stoker` doesn't reach.
pub const SUPERVISOR_NAME: &str = "job-supervisor";
/// The process that forks them.
pub const SPAWNER_NAME: &str = "job-spawner";
/// That of a supervisor within a service.
pub const REPLICA_NAME: &str = "job-replica";
/// Marks a task's processes.
pub const MARK_VARIABLE: &str = "STOKER_TASK_MARK";
/// Makes a supervisor kill its task at once.
pub const KILL_REQUEST: i32 = libc::SIGQUIT;
const SHELLS: [&[u8]; 6] = [b"sh", b"bash", b"dash", b"zsh", b"ksh", b"fish"];
const FILTERS: [&str; 13] =
    ["tee", "cat", "grep", "sed", "awk", "gawk", "mawk", "cut", "tr", "ts", "tail", "gzip", "zstd"];

/// Sets what `ps` and `top` call it, which would otherwise be "exe".
pub fn name_this_process(name: &str) {
    let _ = CString::new(name).map(|name| rustix::thread::set_name(&name));
}

/// As it was when it was read.
#[allow(missing_docs)]
pub struct Process {
    pub id: pid_t,
    pub parent: pid_t,
    name: String,
    pub is_dead: bool,
    pub threads: u32,
    /// Of CPU time, with that of the children that it has waited for.
    pub ticks: u64,
}

/// That of the calling thread.
pub fn own_cpu_time() -> Duration {
    Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime)).unwrap_or_default()
}

impl Process {
    /// Unless it has gone.
    pub fn read(id: pid_t) -> Option<Self> {
        let stat = proc::stat(id)?;
        let (threads, ticks) = (stat.num_threads as u32, stat.utime + stat.stime + (stat.cutime + stat.cstime) as u64);
        // A process whose first thread has ended looks like a zombie, and its other threads run on.
        let is_dead = stat.state == 'Z' && threads == 1;
        Some(Self { id, parent: stat.ppid, name: stat.comm, is_dead, threads, ticks })
    }

    /// A shell doesn't pass signals on to what it runs.
    pub fn is_shell(&self) -> bool {
        let program = fs::read_link(format!("/proc/{}/exe", self.id)).unwrap_or_default();
        SHELLS.contains(&program.file_name().unwrap_or_default().as_encoded_bytes())
    }

    /// Whether it only passes on what a pipe brings. It ends with that, and its writer may have last words to say.
    pub fn is_filter(&self) -> bool {
        let input = || fs::read_link(format!("/proc/{}/fd/0", self.id)).unwrap_or_default();
        FILTERS.contains(&self.name.as_str()) && input().as_os_str().as_encoded_bytes().starts_with(b"pipe:")
    }

    /// Not if it has become another user's.
    pub fn can_be_signalled(&self) -> bool {
        rustix::process::Pid::from_raw(self.id).is_some_and(|id| rustix::process::test_kill_process(id).is_ok())
    }
}

/// All that is below `root`, parents first. A daemon that a task happened to start is not the task's, nor are its jobs.
pub fn descendants(root: pid_t) -> Vec<Process> {
    let mut children = HashMap::<_, Vec<_>>::new();
    for process in
        proc::processes().filter_map(Process::read).filter(|it| it.name != DAEMON_NAME && it.name != SUPERVISOR_NAME)
    {
        children.entry(process.parent).or_default().push(process);
    }
    let (mut found, mut next) = (children.remove(&root).unwrap_or_default(), 0);
    while let Some(id) = found.get(next).map(|process| process.id) {
        found.extend(children.remove(&id).unwrap_or_default());
        next += 1;
    }
    found
}

/// Kills what [`descendants`] gave. A replica's supervisor may have a container to remove, so it is left to kill its own.
pub fn kill_all(processes: &[Process]) {
    let mut spared = HashSet::new();
    for process in processes {
        if spared.contains(&process.parent) {
            spared.insert(process.id);
        } else if process.name == REPLICA_NAME {
            spared.insert(process.id);
            [KILL_REQUEST, libc::SIGCONT].into_iter().for_each(|signal| signals::send(process.id, signal));
        } else {
            signals::send(process.id, libc::SIGKILL);
        }
    }
}

/// Kills what a lost supervisor left behind, and gives it some seconds to go.
pub fn kill_marked(mark: &str) {
    let (entry, deadline) = (format!("{MARK_VARIABLE}={mark}"), Instant::now() + Duration::from_secs(10));
    let is_marked = |id: &pid_t| {
        fs::read(format!("/proc/{id}/environ"))
            .is_ok_and(|all| all.split(|&byte| byte == 0).any(|it| it == entry.as_bytes()))
    };
    while proc::processes().filter(is_marked).map(|id| signals::send(id, libc::SIGKILL)).count() > 0
        && Instant::now() < deadline
    {
        std::thread::sleep(Duration::from_millis(10));
    }
}
