//! Starts and stops the sampler and the watchdog.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use pyo3::prelude::*;

use super::{Role, Watched, locked, now, sampler, watchdog};

/// In nanoseconds.
const IDLE_AFTER: u64 = 2_000_000_000;

/// Those of the process with this id. It is locked only under the GIL, so never during a fork.
static CURRENT: Mutex<Option<(u32, Arc<Mutex<Watches>>)>> = Mutex::new(None);

#[derive(Default)]
struct Watches {
    listed: Vec<Arc<Watched>>,
    threads: Vec<JoinHandle<()>>,
    /// While the threads are to run.
    stop: Option<Arc<AtomicBool>>,
}

/// What each of the two threads is given.
pub struct Context {
    watches: Arc<Mutex<Watches>>,
    stop: Arc<AtomicBool>,
}

impl Context {
    /// Gives the watches after that time, or nothing if the thread is to end.
    pub fn sleep(&self, time: Duration) -> Option<Vec<Arc<Watched>>> {
        if !self.stop.load(Ordering::Acquire) {
            thread::park_timeout(time);
        }
        (!self.stop.load(Ordering::Acquire)).then(|| locked(&self.watches).listed.clone())
    }

    /// As `sleep`, but nothing else cuts it short.
    pub fn sleep_fully(&self, time: Duration) -> Option<Vec<Arc<Watched>>> {
        let end = Instant::now() + time;
        loop {
            let watches = self.sleep(end.saturating_duration_since(Instant::now()))?;
            if Instant::now() >= end {
                return Some(watches);
            }
        }
    }

    /// Lets go of idle watches, and ends the threads if none is left.
    pub fn drop_idle(&self) {
        let mut watches = locked(&self.watches);
        watches.keep_busy(IDLE_AFTER);
        if watches.listed.is_empty() && !self.stop.load(Ordering::Acquire) {
            watches.stop();
        }
    }
}

impl Watches {
    fn keep_busy(&mut self, idle_after: u64) {
        self.listed.retain(|watched| {
            // In this order, either a span that begins now is seen here, or it sees that it must list its watch.
            watched.is_listed.store(false, SeqCst);
            let is_recent = now().saturating_sub(watched.ended.load(SeqCst)) < idle_after;
            let stays = watched.began.load(SeqCst) != 0 || watched.role == Role::Worker || is_recent;
            watched.is_listed.fetch_or(stays, SeqCst);
            stays
        });
    }

    fn stop(&mut self) {
        if let Some(stop) = self.stop.take() {
            stop.store(true, Ordering::Release);
        }
        self.threads.iter().for_each(|it| it.thread().unpark());
    }
}

/// Starts a thread that takes no signal. Without one, as at a limit of processes, nothing is watched.
pub fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> Option<JoinHandle<()>> {
    // SAFETY: zeroed sets are valid, and the calls only read and write these two. A thread inherits its starter's mask.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&raw mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const all, &raw mut before);
        let thread = thread::Builder::new().name(name.into()).spawn(run);
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, std::ptr::null_mut());
        thread.ok()
    }
}

fn current() -> Arc<Mutex<Watches>> {
    let (mut current, process) = (locked(&CURRENT), std::process::id());
    // A parent's threads don't exist here.
    std::mem::forget(current.take_if(|it| it.0 != process));
    current.get_or_insert_with(|| (process, Arc::default())).1.clone()
}

fn start(shared: &Arc<Mutex<Watches>>, watches: &mut Watches) {
    if watches.stop.is_none() && !watches.listed.is_empty() {
        let stop = watches.stop.insert(Arc::default()).clone();
        watches.threads.retain(|it| !it.is_finished());
        for (name, run) in [("stoker-watchdog", watchdog::run as fn(&Context)), ("stoker-sampler", sampler::run)] {
            let context = Context { watches: shared.clone(), stop: stop.clone() };
            watches.threads.extend(spawn(name, move || run(&context)));
        }
    } else if let Some(sampler) = watches.threads.last() {
        sampler.thread().unpark();
    }
}

pub(super) fn list(watched: &Arc<Watched>) {
    let shared = current();
    let mut watches = locked(&shared);
    if !watched.is_listed.swap(true, SeqCst) {
        watches.listed.push(watched.clone());
    }
    start(&shared, &mut watches);
}

/// Ends the threads, before a fork or the interpreter's end. The next span starts them again.
#[pyfunction]
pub fn pause_watches(py: Python) {
    let shared = current();
    let threads = {
        let mut watches = locked(&shared);
        watches.stop();
        watches.keep_busy(0);
        std::mem::take(&mut watches.threads)
    };
    let others = threads.into_iter().filter(|it| it.thread().id() != thread::current().id());
    py.detach(|| others.for_each(|it| drop(it.join())));
}

/// Starts the threads again if a span is in progress.
#[pyfunction]
pub fn resume_watches() {
    let shared = current();
    start(&shared, &mut locked(&shared));
}
