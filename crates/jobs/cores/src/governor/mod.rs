//! Carries out a task's grants: tells its agents, narrows and pauses its processes, and reports its progress.
//!
//! It runs beside the task, in `stoker run` or the supervisor, so it can set the task free if the daemon dies.

mod agents;
mod contention;
mod link;
mod pausing;
mod process_tree;
mod totals;
mod variables;

use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use libc::pid_t;
use stoker_attach::channel::{Channel, Message};
use stoker_host::{allowed_cpus, usable_cores, usable_cores_of};

use self::agents::Agents;
use self::contention::Contention;
use self::link::Link;
use self::pausing::Pause;
use self::process_tree::ProcessTree;
pub use self::totals::Totals;
use self::variables::elastic_variables;
pub use self::variables::{MOST_VARIABLE, fixed_variables};
use crate::policy::Kind;
use crate::split::Split;
use crate::wire::{Hello, Order, Report};

/// Between reports.
const ELASTIC_PERIOD: Duration = Duration::from_millis(200);
const FIXED_PERIOD: Duration = Duration::from_millis(500);
/// A cut that takes longer than this is reported as unanswered.
const ANSWER_TIME: Duration = Duration::from_millis(400);
const LIMIT_PERIOD: Duration = Duration::from_millis(500);
/// A task that the daemon has no order for by then starts as if there were no daemon.
const FIRST_ORDER: Duration = Duration::from_secs(1);
const NO_DAEMON: &str = "no daemon shares out the cores, so it has all that it may use";
const LIMITED: &str = "its cgroup or affinity mask allows no more";

/// Where a task may run.
#[derive(Debug, Clone, PartialEq)]
pub struct Bounds {
    /// In order.
    pub cpus: Vec<u32>,
    /// The cores' worth of time that it may use.
    pub quota: u32,
}

/// Holds a task within bounds by other means than its threads' masks. Gives whether it could.
pub type Limiter<'a> = Box<dyn FnMut(&Bounds) -> bool + Send + 'a>;

/// One task's.
pub struct Governor<'a> {
    hello: Hello,
    link: Option<Link>,
    limiter: Option<Limiter<'a>>,
    process_tree: ProcessTree,
    agents: Agents,
    split: Split,
    pause: Pause,
    contention: Contention,
    /// As it was started.
    open: Bounds,
    bounds: Bounds,
    /// What its cgroups and its inherited mask allow, and when that was read.
    limit: (u32, Instant),
    launch_threads: u32,
    /// Since when it has been asked to give up cores.
    asked_at: Option<Instant>,
    report: Report,
    /// Seconds spent waiting for input, and iterating, since the last report.
    input: (f64, f64),
    due: Instant,
    /// What has become of it so far.
    pub totals: Totals,
}

impl<'a> Governor<'a> {
    /// Joins the daemon that listens at `socket`, if there is one. An elastic task waits for its first order.
    pub fn new(hello: Hello, socket: Option<PathBuf>, limiter: Option<Limiter<'a>>) -> Self {
        let (now, cpus, limit) = (Instant::now(), allowed_cpus(None), usable_cores().len() as u32);
        let open = Bounds { quota: hello.range.1.min(cpus.len() as u32).max(1), cpus };
        // Most jobs that name no cores are over too soon to matter.
        let delay = if hello.kind == Kind::Guest { 2 * FIXED_PERIOD } else { FIXED_PERIOD };
        let mut link = socket.map(Link::new);
        if let Some(link) = link.as_mut().filter(|_| hello.kind != Kind::Guest) {
            link.keep_up(&hello);
            hello.is_elastic().then(|| link.wait_for_order(FIRST_ORDER));
        }
        let mut governor = Self {
            link,
            limiter,
            process_tree: ProcessTree::new(),
            agents: Agents::default(),
            split: Split::default(),
            pause: Pause::default(),
            contention: Contention::new(),
            bounds: open.clone(),
            open,
            limit: (limit, now),
            launch_threads: hello.range.1,
            asked_at: None,
            report: Report::default(),
            input: (0.0, 0.0),
            due: now + if hello.is_elastic() { Duration::ZERO } else { delay },
            totals: Totals::new(&hello),
            hello,
        };
        if governor.hello.is_elastic() {
            let cores = Some(governor.order().cores).filter(|&cores| cores > 0).unwrap_or(governor.hello.range.0);
            governor.launch_threads = cores.min(limit);
        }
        governor.report.cores = governor.launch_threads;
        governor
    }

    /// Whether the task has a range.
    pub fn is_elastic(&self) -> bool {
        self.hello.is_elastic()
    }

    /// What the command has to be started with.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        match self.hello.is_elastic() {
            true => elastic_variables(self.launch_threads, self.hello.range.1),
            false => fixed_variables(self.hello.range.1),
        }
    }

    /// The quota that a container has to be started with.
    pub fn quota(&self) -> u32 {
        self.open.quota
    }

    /// Names the process that the task's are below.
    pub fn adopt(&mut self, root: pid_t) {
        self.process_tree.root = Some(root);
    }

    /// [`Self::turn`] is called for when this is readable, and at [`Self::due`].
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.link.as_ref()?.descriptor()
    }

    /// See [`Self::descriptor`].
    pub fn due(&self) -> Instant {
        self.due
    }

    /// Takes a message from the agent. Call [`Self::turn`] afterwards.
    pub fn hear(&mut self, message: &Message) {
        if let Some((waited, elapsed)) = message.input_wait() {
            self.input = (self.input.0 + waited, self.input.1 + elapsed);
        }
        if let Message::Progress(progress) = message
            && self.hello.is_elastic()
        {
            self.agents.hear(progress);
            self.split.observe(progress.steps, progress.seconds, progress.waited);
            self.report.steps += progress.steps;
            self.report.step_seconds += progress.seconds;
            self.totals.add_steps(progress.steps, progress.seconds);
        }
    }

    fn order(&self) -> Order {
        let free = || Order { cores: self.hello.range.1, reason: NO_DAEMON.into(), ..Order::default() };
        self.link.as_ref().and_then(Link::order).cloned().unwrap_or_else(free)
    }

    /// Does what is due.
    pub fn turn(&mut self, channel: Option<&Channel>) {
        let (now, before) = (Instant::now(), (self.report.cores, self.report.held, self.report.refuses_pause));
        let is_due = self.due <= now;
        if let Some(link) = &mut self.link {
            link.receive();
            self.hello.by_hand = link.order().map_or(self.hello.by_hand, |order| order.by_hand);
            self.hello.served = self.totals.core_seconds();
            is_due.then(|| link.keep_up(&self.hello));
        }
        if is_due {
            self.measure(channel, now);
        }
        if self.hello.is_elastic() {
            self.steer(channel, now);
        }
        if is_due || before != (self.report.cores, self.report.held, self.report.refuses_pause) {
            let (waited, elapsed) = std::mem::take(&mut self.input);
            self.report.input_wait = (elapsed > 0.0).then(|| (waited / elapsed).clamp(0.0, 1.0));
            self.link.iter_mut().for_each(|link| link.send(&self.report));
            (self.report.busy, self.report.steps, self.report.step_seconds) = (None, 0, 0.0);
        }
    }

    fn measure(&mut self, channel: Option<&Channel>, now: Instant) {
        self.due = match self.link {
            _ if self.hello.is_elastic() => now + ELASTIC_PERIOD,
            Some(_) => now + FIXED_PERIOD,
            None => self.contention.due().max(now + FIXED_PERIOD),
        };
        self.report.busy = self.process_tree.measure();
        if self.hello.is_elastic() {
            channel.inspect(|channel| self.agents.note_work(&self.process_tree, channel));
        } else if self.contention.due() <= now {
            self.totals.fight = self.contention.sample(&self.process_tree, self.limit.0);
        }
    }

    fn steer(&mut self, channel: Option<&Channel>, now: Instant) {
        let order = self.order();
        if order.cores == 0 && self.pause.hold(&self.process_tree) {
            self.report.cores = 0;
            self.totals.change(0, &order.reason);
            return;
        }
        self.report.refuses_pause = self.pause.is_refused;
        let granted = if order.cores == 0 { self.report.cores.max(1) } else { order.cores };
        // Cores come before threads on the way up. On the way down, spinning threads on too few cores would run up to
        // 45 times slower, so the bounds follow the acknowledgements.
        self.confine(&order, granted);
        self.pause.release();
        if now - self.limit.1 >= LIMIT_PERIOD {
            self.read_limit();
        }
        let cores = granted.min(self.limit.0);
        let compute = self.split.compute(cores);
        self.report.threads = channel.map_or(0, |channel| self.agents.order(channel, cores, compute));

        let need = self.need();
        self.report.cores = need.max(cores);
        self.report.is_loading = self.is_loading();
        self.asked_at = (need > granted).then(|| self.asked_at.unwrap_or(now));
        self.report.held = self.asked_at.filter(|&since| now - since >= ANSWER_TIME).map(|_| need);
        if need <= cores {
            self.totals.change(cores, if cores < granted { LIMITED } else { &order.reason });
        } else {
            self.totals.change(need, &order.reason);
        }
    }

    fn read_limit(&mut self) {
        let root = self.process_tree.root.filter(|_| self.limiter.is_some());
        self.limit = (usable_cores_of(root).map_or(self.limit.0, |cores| cores.len() as u32), Instant::now());
    }

    fn is_loading(&self) -> bool {
        self.agents.is_loading() && !self.totals.has_stepped()
    }

    /// The fewest cores that it can be held to.
    fn need(&self) -> u32 {
        let Some(known) = self.agents.need() else { return self.launch_threads };
        // A program that has no agent took its threads from the variables, whenever it started.
        let strangers = self.process_tree.busy().filter(|member| !self.agents.contains(member.id));
        let most_ever = self.agents.most_ever().max(self.launch_threads);
        strangers.map(|member| member.threads.min(most_ever)).fold(known, u32::max)
    }

    fn confine(&mut self, order: &Order, granted: u32) {
        if self.process_tree.root.is_none() {
            return;
        }
        let quota = granted.max(self.need()).min(self.open.quota);
        let cpus = Vec::from_iter(self.open.cpus.iter().copied().filter(|cpu| order.cpus.contains(cpu)));
        let bounds = match cpus.len() as u32 >= quota {
            // GNU OpenMP counts its CPUs as it loads, and for ever after is slower with more threads than that.
            _ if self.is_loading() || self.agents.need().is_none() => self.open.clone(),
            true => Bounds { cpus, quota },
            // Until it has come down to its grant, it stays where it is.
            false if self.bounds.quota == quota && !order.cpus.is_empty() && quota > granted => return,
            false => Bounds { cpus: self.open.cpus.clone(), quota },
        };
        self.bind(bounds);
    }

    fn bind(&mut self, bounds: Bounds) {
        let before = std::mem::replace(&mut self.bounds, bounds);
        match &mut self.limiter {
            Some(limiter) if self.bounds != before => {
                self.totals.is_unbounded |= !limiter(&self.bounds);
                self.read_limit();
            }
            None if self.bounds.cpus != before.cpus => self.process_tree.pin(&self.bounds.cpus),
            _ => {}
        }
    }

    /// Leaves the daemon, and leaves whatever still runs neither paused nor narrowed.
    pub fn release(&mut self) {
        self.pause.release();
        self.link = None;
        if self.limiter.is_none() {
            self.bind(self.open.clone());
        }
    }

    /// Keeps it running from now on, for a task that has been told to stop.
    pub fn never_pause(&mut self) {
        self.pause.release();
        self.pause.is_refused = true;
    }
}
