//! The thread that sends queued calls, so that the GPU works while the program does something else.

use std::sync::Mutex;
use std::thread::{self, Thread};
use std::time::Duration;

use super::Session;
use crate::lock::hold;

const DELAY: Duration = Duration::from_micros(100);
/// It looks this many more times before it parks. Waking it costs a caller more than a launch does.
const IDLE_ROUNDS: u32 = 10;

type Find = fn() -> Option<&'static Mutex<Session>>;

pub struct Sender {
    thread: Thread,
    is_parked: bool,
}

impl Sender {
    pub(super) fn wake(&mut self) {
        if std::mem::take(&mut self.is_parked) {
            self.thread.unpark();
        }
    }
}

/// The thread asks `find` for the session, which does not exist yet.
pub fn start(find: Find) -> Option<Sender> {
    let thread = thread::Builder::new().name("stoker-gpu".into()).spawn(move || run(find)).ok()?.thread().clone();
    Some(Sender { thread, is_parked: true })
}

fn run(find: Find) {
    // SAFETY: the set is filled before it is read. The program's signals are for its own threads.
    unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&raw mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const all, std::ptr::null_mut());
    }
    let Some(shared) = find() else { return };
    let mut idle = 0;
    loop {
        thread::sleep(DELAY);
        let mut session = hold(shared);
        idle = if session.unsent.is_empty() { idle + 1 } else { 0 };
        if idle == 0 && session.flush().is_err() {
            return;
        }
        if idle > IDLE_ROUNDS {
            session.sender.iter_mut().for_each(|sender| sender.is_parked = true);
            drop(session);
            thread::park();
        }
    }
}
