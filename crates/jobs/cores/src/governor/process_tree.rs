//! A task's processes: how busy each is, and which CPUs they run on.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use libc::pid_t;
use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_setaffinity};
use stoker_attach::processes::{Process, descendants, own_cpu_time};
use stoker_host::proc::threads_of;

const SCAN_PERIOD: Duration = Duration::from_secs(1);
/// Looking for processes takes at most one part in this many of a core.
const THRIFT: u32 = 500;
/// The share of a core above which a process is working.
const BUSY: f64 = 0.25;
/// Threads that are started meanwhile copy an old mask, so they are looked for again, up to this many times.
const MOST_PASSES: usize = 5;

pub struct Member {
    pub id: pid_t,
    pub threads: u32,
    cpu_seconds: Option<f64>,
    busy: f64,
}

pub struct ProcessTree {
    pub root: Option<pid_t>,
    members: Vec<Member>,
    measured_at: Instant,
    next_scan: Instant,
    /// The time of the last scan, and the CPU seconds that it found, with those of children that had ended.
    scanned: (Instant, f64),
    /// Cores used since the scan before, by processes too brief to be members.
    brief_work: f64,
    /// CPU seconds of the members since the last scan.
    known_work: f64,
}

fn cpu_seconds(id: pid_t) -> Option<f64> {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: both pointers are valid to write.
    let is_read =
        unsafe { libc::clock_getcpuclockid(id, &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0 };
    is_read.then_some(time.tv_sec as f64 + time.tv_nsec as f64 / 1e9)
}

fn set_mask(thread: pid_t, mask: &CpuSet) {
    let _ = Pid::from_raw(thread).map(|thread| sched_setaffinity(Some(thread), mask));
}

impl ProcessTree {
    pub fn new() -> Self {
        let now = Instant::now();
        Self {
            root: None,
            members: Vec::new(),
            measured_at: now,
            next_scan: now,
            scanned: (now, 0.0),
            brief_work: 0.0,
            known_work: 0.0,
        }
    }

    pub fn is_alive(id: pid_t) -> bool {
        cpu_seconds(id).is_some() && Process::read(id).is_some_and(|process| !process.is_dead)
    }

    /// Parents first.
    pub fn find(&self) -> Vec<Process> {
        self.root.map(descendants).unwrap_or_default()
    }

    fn scan(&mut self, now: Instant) {
        let before = own_cpu_time();
        let (found, known) = (self.find(), HashMap::<_, _>::from_iter(self.members.drain(..).map(|it| (it.id, it))));
        let total =
            found.iter().map(|it| it.ticks).sum::<u64>() as f64 / rustix::param::clock_ticks_per_second() as f64;
        let (since, earlier) = std::mem::replace(&mut self.scanned, (now, total));
        let unknown_work = (total - earlier - std::mem::take(&mut self.known_work)).max(0.0);
        self.brief_work = unknown_work / (now - since).as_secs_f64().max(SCAN_PERIOD.as_secs_f64());
        let member = |process: &Process| {
            let (cpu_seconds, busy) = known.get(&process.id).map_or((None, 0.0), |it| (it.cpu_seconds, it.busy));
            let cpu_seconds = cpu_seconds.or_else(|| self::cpu_seconds(process.id));
            Member { id: process.id, threads: process.threads, cpu_seconds, busy }
        };
        self.members = found.iter().filter(|process| !process.is_dead).map(member).collect();
        let period = if self.members.is_empty() { Duration::ZERO } else { SCAN_PERIOD };
        self.next_scan = now + period.max((own_cpu_time() - before) * THRIFT).min(10 * SCAN_PERIOD);
    }

    /// The cores that it has kept busy since the last call, once its processes are known.
    pub fn measure(&mut self) -> Option<f64> {
        let now = Instant::now();
        let seconds = (now - std::mem::replace(&mut self.measured_at, now)).as_secs_f64().max(1e-3);
        for member in &mut self.members {
            let before = std::mem::replace(&mut member.cpu_seconds, cpu_seconds(member.id));
            member.busy = member.cpu_seconds.zip(before).map_or(0.0, |(after, before)| (after - before) / seconds);
        }
        let (busy, was_known) = (self.members.iter().map(|it| it.busy).sum::<f64>(), !self.members.is_empty());
        self.known_work += busy * seconds;
        if self.next_scan <= now && self.root.is_some() {
            self.scan(now);
        }
        was_known.then_some(busy.max(self.brief_work))
    }

    /// The processes that were working when it was last measured.
    pub fn busy(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.busy > BUSY)
    }

    /// Holds every thread to `cpus`.
    pub fn pin(&self, cpus: &[u32]) {
        let mut mask = CpuSet::new();
        cpus.iter().for_each(|&cpu| mask.set(cpu as usize));
        let mut done = HashSet::new();
        for _ in 0..MOST_PASSES {
            let threads = self.find().into_iter().flat_map(|process| threads_of(process.id));
            if threads.filter(|&thread| done.insert(thread)).map(|thread| set_mask(thread, &mask)).count() == 0 {
                break;
            }
        }
    }
}
