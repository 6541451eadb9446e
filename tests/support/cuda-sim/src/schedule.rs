//! The work that has been submitted and has not run.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;

use crate::work::Work;
use crate::{Gpu, Status};

const NOT_READY: i32 = 600;

struct Pending {
    work: Work,
    after: Vec<u64>,
    was_queried: bool,
}

pub struct Schedule {
    pub count: u64,
    pending: BTreeMap<u64, Pending>,
    /// Gets a line for each piece of work, as it is submitted.
    trace: Option<File>,
}

impl Default for Schedule {
    fn default() -> Self {
        let open = |path| File::options().create(true).append(true).open(path).expect("SIMULATED_GPU_TRACE opens");
        Self { count: 0, pending: BTreeMap::new(), trace: std::env::var_os("SIMULATED_GPU_TRACE").map(open) }
    }
}

impl Schedule {
    pub fn trace(&mut self, line: std::fmt::Arguments) {
        if let Some(file) = &mut self.trace {
            file.write_all(format!("{line}\n").as_bytes()).expect("the trace can be written");
        }
    }

    pub fn add(&mut self, work: Work, mut after: Vec<u64>) -> u64 {
        after.retain(|earlier| self.pending.contains_key(earlier));
        self.count += 1;
        self.pending.insert(self.count, Pending { work, after, was_queried: false });
        self.count
    }

    pub fn has_ended(&self, wanted: &[u64]) -> Status {
        crate::require(!wanted.iter().any(|it| self.pending.contains_key(it)), NOT_READY)
    }
}

impl Gpu {
    /// Runs these and what they come after, and nothing else.
    pub fn finish(&mut self, mut wanted: Vec<u64>) -> Status {
        let mut due = BTreeMap::new();
        while let Some(number) = wanted.pop() {
            if let Some(pending) = self.schedule.pending.remove(&number) {
                wanted.extend(pending.after);
                due.insert(number, pending.work);
            }
        }
        self.fault = due.values().try_for_each(|work| work.run(&mut self.memory));
        self.fault
    }

    /// Work is not ready the first time that it is asked about.
    pub fn query(&mut self, wanted: Vec<u64>) -> Status {
        let mut is_new = false;
        for number in &wanted {
            let pending = self.schedule.pending.get_mut(number);
            is_new |= pending.is_some_and(|pending| !std::mem::replace(&mut pending.was_queried, true));
        }
        if is_new { Err(NOT_READY) } else { self.finish(wanted) }
    }
}
