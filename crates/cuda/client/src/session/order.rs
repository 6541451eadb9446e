//! Synchronization, which asks the server only about work that is not known to have ended.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::time::Duration;

use stoker_cuda_wire::call::Call;
use stoker_cuda_wire::message::Argument::Word;
use stoker_cuda_wire::status::{self, Status};

use super::{Session, WAITING, session};

/// The default streams have the same handles on every device.
type Stream = (usize, u64);

#[derive(Default)]
pub struct Order {
    /// The count of calls when each stream was last found idle.
    idle: HashMap<Stream, u64>,
    /// Where and when each event was last recorded. Nothing for one that a graph may record unseen.
    events: HashMap<u64, Option<(Stream, u64)>>,
}

impl Order {
    pub fn forget(&mut self, handle: u64) {
        if self.events.remove(&handle).is_none() {
            self.idle.retain(|&(_, stream), _| stream != handle);
        }
    }

    fn has_happened(&self, event: u64) -> bool {
        let recorded = self.events.get(&event).copied().flatten();
        recorded.is_some_and(|(stream, count)| self.idle.get(&stream).is_some_and(|&idle| idle >= count))
    }
}

impl Session {
    pub fn record(&mut self, event: u64, stream: u64, flags: u32) -> Status {
        self.queue(Call::cuEventRecordWithFlags, &[Word(event), Word(stream), Word(flags.into())])?;
        let is_seen = !self.graphs.is_any_capturing() && self.order.events.get(&event) != Some(&None);
        self.order.events.insert(event, is_seen.then_some(((self.device, stream), self.count)));
        Ok(())
    }

    /// Queries a stream or an event, or waits for it for a slice of time.
    pub fn poll(&mut self, call: Call, handle: u64) -> Status {
        let (is_stream, stream) =
            (matches!(call, Call::cuStreamQuery | Call::cuStreamSynchronize), (self.device, handle));
        let has_ended =
            if is_stream { self.order.idle.get(&stream) == Some(&self.count) } else { self.order.has_happened(handle) };
        let answer = if has_ended { Ok(()) } else { self.ask(call, &[Word(handle)]).map(|[]| ()) };
        if is_stream && answer.is_ok() {
            self.order.idle.insert(stream, self.count);
        }
        self.surface().and(answer)
    }
}

/// Lets other threads have the session between slices.
pub fn wait(call: Call, handle: u64) -> Status {
    loop {
        let answer = session()?.poll(call, handle);
        if answer != Err(status::NOT_READY) {
            return answer;
        }
        if WAITING.load(Ordering::Relaxed) > 0 {
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}
