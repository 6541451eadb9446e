//! The workers of one place. They start when they are needed, and end when fewer are allowed.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Condvar, Mutex};
use std::time::Instant;

use stoker_diagnostic::Diagnostic;

use super::meters::Usage;
use crate::host::{Host, Link};
use crate::step::Place;

struct State {
    idle: Vec<Box<dyn Link>>,
    busy: Usage,
    allowed: usize,
    lost: u64,
    closed: bool,
}

pub struct Workers {
    place: Place,
    pub most: usize,
    state: Mutex<State>,
    freed: Condvar,
}

impl Workers {
    pub fn new(place: Place, most: usize) -> Self {
        let state = State { idle: Vec::new(), busy: Usage::new(), allowed: most, lost: 0, closed: false };
        Self { place, most, state: Mutex::new(state), freed: Condvar::new() }
    }

    /// Waits for a worker, which must be [given back](Self::give_back). A `fresh` one has never run anything.
    pub fn take(&self, host: &dyn Host, abandoned: &AtomicBool, fresh: bool) -> Result<Box<dyn Link>, Diagnostic> {
        let state = self.state.lock().unwrap();
        let mut state =
            self.freed.wait_while(state, |state| state.busy.count() >= state.allowed.max(1) && !state.closed).unwrap();
        if state.closed {
            return Err("the loader was closed".into());
        }
        if abandoned.load(Relaxed) {
            drop(state);
            self.freed.notify_one();
            return Err("the pass was abandoned".into());
        }
        state.busy.change(1, Instant::now());
        let idle = state.idle.pop();
        drop(state);
        let start = || host.start_worker(self.place);
        idle.filter(|_| !fresh).map_or_else(start, Ok).inspect_err(|_| self.give_back(abandoned, None))
    }

    /// With no `link`, the worker was lost. One that an `abandoned` pass had may be from an earlier epoch, and ends.
    pub fn give_back(&self, abandoned: &AtomicBool, mut link: Option<Box<dyn Link>>) {
        let mut state = self.state.lock().unwrap();
        state.busy.change(-1, Instant::now());
        state.lost += u64::from(link.is_none() && !abandoned.load(Relaxed));
        if state.busy.count() + state.idle.len() < state.allowed && !state.closed && !abandoned.load(Relaxed) {
            state.idle.extend(link.take());
        }
        // Ending a worker may need the interpreter, whose holder may want this lock.
        drop(state);
        self.freed.notify_one();
    }

    /// How many are allowed, and the seconds that they have been busy in all.
    pub fn load(&self) -> (usize, f64) {
        let state = self.state.lock().unwrap();
        (state.allowed, state.busy.seconds())
    }

    /// How many there are, and how many have been lost.
    pub fn census(&self) -> (usize, u64) {
        let state = self.state.lock().unwrap();
        (state.busy.count() + state.idle.len(), state.lost)
    }

    pub fn allow(&self, count: usize) {
        let mut state = self.state.lock().unwrap();
        state.allowed = count;
        let kept = count.saturating_sub(state.busy.count()).min(state.idle.len());
        let _surplus = state.idle.split_off(kept);
        drop(state);
        self.freed.notify_all();
    }

    /// Ends the idle ones, so that later samples go to new ones.
    pub fn retire(&self) {
        let _idle = std::mem::take(&mut self.state.lock().unwrap().idle);
    }

    pub fn close(&self) {
        self.state.lock().unwrap().closed = true;
        self.allow(0);
    }
}
