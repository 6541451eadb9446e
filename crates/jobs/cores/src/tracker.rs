//! Follows one task over time, and sums that up as a claim.

use std::collections::VecDeque;

use crate::curve::{ASSUMED_PARALLEL, Curve, speed_up};
use crate::policy::{Claim, Grant, Kind, Reason};
use crate::view::{Moment, Share};
use crate::wire::{Hello, Order, Range, Report};

/// After this many seconds of pause, a job runs for [`TURN`] whatever else does.
pub const LONGEST_PAUSE: f64 = 30.0;
/// In seconds.
pub const TURN: f64 = 3.0;
/// A task that has sent nothing for this long has been suspended, as by Ctrl-Z.
const SILENCE: f64 = 3.0;
const SUSPENDED: &str = "it has been suspended, so others may use its cores";
/// A core that is less busy than this is idle.
const SLACK: f64 = 0.15;
/// How long cores are idle before they are lent. It doubles each time that they are soon wanted back.
const IDLE_SECONDS: (f64, f64) = (1.0, 32.0);
/// A job that is held to what it used can't show that it needs more, so the limit lapses after this many patiences.
const LOAN: f64 = 20.0;
const MOMENTS: usize = 60;

/// Finds the cores that a task leaves idle.
struct Idleness {
    uses: Option<u32>,
    since: f64,
    idle_seconds: f64,
    /// When the present stretch began, and the most cores used in it.
    stretch: (f64, u32),
}

impl Idleness {
    fn new(uses: Option<u32>, now: f64) -> Self {
        Self { uses, since: now, idle_seconds: IDLE_SECONDS.0, stretch: (now, 0) }
    }

    fn observe(&mut self, busy: f64, cores: u32, now: f64) {
        let (used, is_old) = ((busy - SLACK).ceil().max(0.0) as u32, now - self.since > LOAN * self.idle_seconds);
        if self.uses.is_some_and(|uses| used > uses || (is_old && uses >= cores)) {
            let factor = if is_old && used > self.uses.unwrap_or(0) { 0.5 } else { 2.0 };
            self.idle_seconds = (self.idle_seconds * factor).clamp(IDLE_SECONDS.0, IDLE_SECONDS.1);
            (self.uses, self.since, self.stretch) = ((used < cores).then_some(used), now, (now, 0));
        }
        self.stretch.1 = self.stretch.1.max(used);
        if now - self.stretch.0 >= self.idle_seconds {
            let (_, peak) = std::mem::replace(&mut self.stretch, (now, 0));
            if peak < self.uses.unwrap_or(cores).min(cores) {
                (self.uses, self.since) = (Some(peak), now);
            }
        }
    }
}

/// Sums for the next moment.
#[derive(Default)]
struct Sums {
    since: f64,
    cpu_seconds: f64,
    steps: u64,
    step_seconds: f64,
    input_wait: Option<f64>,
}

pub struct Tracker {
    pub hello: Hello,
    pub report: Report,
    /// Absent until the first decision.
    pub order: Option<Order>,
    /// The CPUs that are set aside for it.
    pub cpus: Vec<u32>,
    /// Whether it has to share cores, so that its rate says nothing of it.
    is_crowded: bool,
    is_silent: bool,
    changed_at: f64,
    heard_at: f64,
    measured_at: f64,
    counted_at: f64,
    phase_since: f64,
    owed_until: f64,
    idleness: Idleness,
    curve: Curve,
    has_stepped: bool,
    sums: Sums,
    history: VecDeque<Moment>,
}

impl Tracker {
    pub fn new(hello: Hello, now: f64) -> Self {
        Self {
            idleness: Idleness::new((hello.kind == Kind::Guest).then_some(0), now),
            hello,
            report: Report::default(),
            order: None,
            cpus: Vec::new(),
            is_crowded: false,
            is_silent: false,
            changed_at: now,
            heard_at: now,
            measured_at: now,
            counted_at: now,
            phase_since: now,
            owed_until: f64::MIN,
            curve: Curve::default(),
            has_stepped: false,
            sums: Sums { since: now, ..Sums::default() },
            history: VecDeque::new(),
        }
    }

    pub fn granted(&self) -> u32 {
        self.order.as_ref().map_or(0, |order| order.cores)
    }

    pub fn range(&self) -> Range {
        self.hello.by_hand.unwrap_or(self.hello.range)
    }

    pub fn kind(&self) -> Kind {
        match self.hello.kind {
            Kind::Pausable if self.report.refuses_pause => Kind::Steady,
            _ if self.hello.by_hand.is_some() => Kind::Steady,
            kind => kind,
        }
    }

    pub fn hear(&mut self, report: Report, capacity: u32, now: f64) {
        let cores = if self.hello.kind == Kind::Guest { capacity } else { report.cores };
        let has_set_to_work = (self.report.is_loading && !report.is_loading) || (!self.has_stepped && report.steps > 0);
        if has_set_to_work {
            self.idleness = Idleness::new(None, now);
        }
        if let Some(busy) = report.busy {
            self.sums.cpu_seconds += busy * (now - std::mem::replace(&mut self.measured_at, now));
            match cores == 0 || self.report.cores != report.cores {
                true => self.idleness.stretch = (now, 0),
                false => self.idleness.observe(busy, cores, now),
            }
        }
        match cores == 0 || self.is_crowded {
            true => self.curve.interrupt(),
            false => self.curve.observe(cores, report.steps, report.step_seconds, now),
        }
        self.has_stepped |= report.steps > 0;
        self.sums.steps += report.steps;
        self.sums.step_seconds += report.step_seconds;
        self.sums.input_wait = report.input_wait.or(self.sums.input_wait);
        (self.report, self.heard_at) = (report, now);
        if now - self.sums.since >= 0.95 {
            self.end_moment(now);
        }
    }

    fn end_moment(&mut self, time: f64) {
        let sums = std::mem::replace(&mut self.sums, Sums { since: time, ..Sums::default() });
        let rate = if sums.step_seconds > 0.0 { sums.steps as f64 / sums.step_seconds } else { 0.0 };
        // Loaders report about once a second, so a moment may just miss that.
        let earlier = self.history.back().and_then(|moment| moment.input_wait).filter(|_| sums.cpu_seconds > 0.1);
        self.history.push_back(Moment {
            time,
            cores: (self.hello.kind != Kind::Guest).then_some(self.report.cores),
            busy: sums.cpu_seconds / (time - sums.since),
            steps_per_second: self.has_stepped.then_some(rate),
            input_wait: sums.input_wait.or(earlier),
        });
        if self.history.len() > MOMENTS {
            self.history.pop_front();
        }
    }

    pub fn claim(&mut self, capacity: u32, now: f64) -> Claim {
        let (kind, cores, phase) = (self.kind(), self.granted(), now - self.phase_since);
        self.hello.served += f64::from(cores) * (now - std::mem::replace(&mut self.counted_at, now)).max(0.0);
        if cores == 0 && phase >= LONGEST_PAUSE {
            self.owed_until = now + TURN;
        }
        let (least, most) = if kind == Kind::Guest { (0, capacity) } else { self.range() };
        self.is_silent = now - self.heard_at > SILENCE;
        if self.is_silent && now - self.sums.since >= 1.0 {
            self.end_moment(now);
        }
        let uses = match self.idleness.uses {
            _ if self.is_silent => Some(0),
            // Nothing can be learnt from one that is paused, and it must not wake for having seemed idle.
            Some(0) if cores == 0 && kind != Kind::Guest => None,
            None if self.report.is_loading => Some(1),
            uses => uses,
        };
        let unmeasured = self.curve.measured_at().filter(|_| self.curve.parallel().is_none());
        Claim {
            kind,
            least,
            most,
            priority: self.hello.priority,
            cores,
            served: self.hello.served,
            phase,
            is_owed: kind == Kind::Pausable && now < self.owed_until,
            uses,
            held: self.report.held,
            parallel: self.curve.parallel().unwrap_or(ASSUMED_PARALLEL),
            trial: unmeasured.map(|size| (size / 2, size)).and_then(|(half, size)| {
                let trial = half.max(least);
                (5 * trial <= 4 * size).then_some(trial)
            }),
        }
    }

    /// Gives whether its order has changed.
    pub fn take(&mut self, grant: Grant, is_pinned: bool, is_crowded: bool, now: f64) -> bool {
        self.is_crowded = is_crowded || grant.own < grant.cores;
        if (self.granted() == 0) != (grant.cores == 0) {
            self.phase_since = now;
        }
        let by_hand = self.hello.by_hand;
        let reason = match by_hand {
            _ if self.hello.kind != Kind::Guest && !self.hello.is_elastic() => Reason::Fixed,
            Some((least, most)) if least == most && grant.reason != Reason::NoAnswer => Reason::ByHand,
            _ => grant.reason,
        };
        let is_news = |order: &Order| {
            let was_unanswered = order.reason == Reason::NoAnswer.text();
            order.cores != grant.cores || order.by_hand != by_hand || was_unanswered != (reason == Reason::NoAnswer)
        };
        let reason = match self.order.as_ref().filter(|order| !is_news(order)) {
            Some(order) => order.reason.clone(),
            None => {
                self.changed_at = now;
                reason.text().into()
            }
        };
        let cpus = if is_pinned { self.cpus.clone() } else { Vec::new() };
        let order = Some(Order { cores: grant.cores, cpus, reason, by_hand });
        std::mem::replace(&mut self.order, order) != self.order
    }

    pub fn view(&self, capacity: u32) -> Share {
        let (Hello { job, task, name, .. }, (least, most)) = (self.hello.clone(), self.range());
        let (order, has_cores) = (self.order.clone().unwrap_or_default(), self.hello.kind != Kind::Guest);
        Share {
            job,
            task,
            name,
            cpus: has_cores.then(|| if least < most { format!("{least}..{most}") } else { least.to_string() }),
            granted: has_cores.then_some(order.cores),
            cores: has_cores.then_some(self.report.cores),
            threads: Some(self.report.threads).filter(|&threads| threads > 0),
            placement: order.cpus,
            speed_up: self.curve.parallel().map(|it| speed_up(it, self.hello.range.1.min(capacity).max(1))),
            reason: if self.is_silent { SUSPENDED.into() } else { order.reason },
            changed_at: if self.is_silent { self.heard_at } else { self.changed_at },
            history: self.history.iter().cloned().collect(),
        }
    }
}
