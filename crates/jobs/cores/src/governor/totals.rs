//! What became of a task's cores, for its report and its samples.

use std::time::Instant;

use serde_json::{Value, json};
use stoker_attach::report::Section;

use crate::wire::{Hello, Range};

/// Of one task.
#[derive(Debug, Clone)]
pub struct Totals {
    range: Range,
    started: Instant,
    /// Its cores, and since when.
    present: (u32, Instant),
    core_seconds: f64,
    paused_seconds: f64,
    changes: u64,
    reason: String,
    steps: (u64, f64),
    /// The share of their time that its threads lost to other programs, if that mattered.
    pub(super) fight: Option<f64>,
    /// Its container could not be narrowed.
    pub(super) is_unbounded: bool,
}

impl Totals {
    pub(super) fn new(hello: &Hello) -> Self {
        let now = Instant::now();
        Self {
            range: hello.range,
            started: now,
            present: (hello.range.0, now),
            core_seconds: 0.0,
            paused_seconds: 0.0,
            changes: 0,
            reason: String::new(),
            steps: (0, 0.0),
            fight: None,
            is_unbounded: false,
        }
    }

    fn is_elastic(&self) -> bool {
        self.range.0 < self.range.1
    }

    pub(super) fn change(&mut self, cores: u32, reason: &str) {
        if self.reason.is_empty() {
            self.present.0 = cores;
        }
        if cores != self.present.0 || self.reason.is_empty() {
            (self.core_seconds, self.paused_seconds) = (self.core_seconds(), self.paused_seconds());
            self.changes += u64::from(!self.reason.is_empty());
            (self.present, self.reason) = ((cores, Instant::now()), reason.into());
        }
    }

    pub(super) fn add_steps(&mut self, steps: u64, seconds: f64) {
        self.steps = (self.steps.0 + steps, self.steps.1 + seconds);
    }

    pub(super) fn has_stepped(&self) -> bool {
        self.steps.0 > 0
    }

    pub(super) fn core_seconds(&self) -> f64 {
        self.core_seconds + f64::from(self.present.0) * self.present.1.elapsed().as_secs_f64()
    }

    fn paused_seconds(&self) -> f64 {
        self.paused_seconds + if self.present.0 == 0 { self.present.1.elapsed().as_secs_f64() } else { 0.0 }
    }

    fn mean_cores(&self) -> f64 {
        self.core_seconds() / (self.started.elapsed().as_secs_f64() - self.paused_seconds()).max(1e-9)
    }

    /// An elastic task's cores, and why they last changed.
    pub fn grant(&self) -> Option<(u32, &str)> {
        self.is_elastic().then_some((self.present.0, &self.reason))
    }

    /// Its steps, and the seconds that they took.
    pub fn steps(&self) -> (u64, f64) {
        self.steps
    }

    /// For the report.
    pub fn section(&self) -> Section {
        Section { json: self.json(), lines: self.lines() }
    }

    fn json(&self) -> Value {
        let mut json = json!({"elastic": self.is_elastic(), "lost_to_others": self.fight});
        if self.is_elastic() {
            json["mean"] = self.mean_cores().into();
            json["changes"] = self.changes.into();
            json["paused_seconds"] = self.paused_seconds().into();
            json["steps"] = self.steps.0.into();
        }
        json
    }

    fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if self.is_elastic() {
            let ((least, most), mean, paused) = (self.range, self.mean_cores(), self.paused_seconds());
            let changes = stoker_host::counted(self.changes, "change");
            let paused = if paused > 0.05 { format!(", paused for {paused:.1}s") } else { String::new() };
            lines.push(format!(
                "elastic on {least}..{most} cores: {mean:.1} on average, {changes}{paused}; thread counts can change \
                 the last bits of results"
            ));
        }
        if self.is_unbounded {
            lines.push("Docker refused to change the container's cpuset, so only its threads were resized".into());
        }
        lines.extend(self.fight.map(|share| {
            let most = if self.range.1 > 1 { self.range.1 } else { stoker_host::usable_cores().len() as u32 };
            format!(
                "its threads spent {:.0}% of their time waiting for cores that other programs held; with --cpus 1..{} on \
                 each, they would share them",
                share * 100.0,
                most.max(2)
            )
        }));
        lines
    }
}
