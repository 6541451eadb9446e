//! Streams and events, which say what comes after what.

use std::sync::Arc;

use crate::memory::Memory;
use crate::table::Table;
use crate::work::Work;
use crate::{Gpu, INVALID_HANDLE, INVALID_VALUE, Out, Status, require};

const NON_BLOCKING: u32 = 1;
const WITHOUT_TIMING: u32 = 2;
pub const WHILE_CAPTURING: i32 = 900;
const CAPTURE_ISOLATION: i32 = 905;
const CAPTURE_IMPLICIT: i32 = 906;
const CAPTURED_EVENT: i32 = 907;

#[derive(Default)]
pub struct Stream {
    pub device: usize,
    flags: u32,
    priority: i32,
    /// What its next work comes after.
    last: Vec<u64>,
    /// The graph that it is capturing into, and the nodes that its next one comes after.
    pub capture: Option<(u64, Vec<u64>)>,
}

#[derive(Default)]
pub struct Streams {
    /// Of each device.
    defaults: [Stream; 2],
    pub created: Table<Stream, 1>,
    /// What those that were destroyed had yet to do.
    orphaned: Vec<u64>,
}

#[derive(Default)]
pub struct Event {
    device: usize,
    flags: u32,
    last: Vec<u64>,
    capture: Option<(u64, Vec<u64>)>,
    /// How much work there had been when it was recorded.
    time: Option<u64>,
}

impl Gpu {
    pub fn stream(&mut self, handle: u64) -> Status<&mut Stream> {
        if handle > 2 {
            return self.streams.created.get(handle);
        }
        let device = self.device()?;
        self.streams.defaults[device].device = device;
        Ok(&mut self.streams.defaults[device])
    }

    /// The default stream and the blocking ones wait for each other.
    fn prerequisites(&mut self, handle: u64) -> Status<Vec<u64>> {
        if let Some((graph, _)) = self.stream(handle)?.capture {
            self.graphs.get(graph)?.is_invalidated = true;
            return Err(WHILE_CAPTURING);
        }
        let stream = self.stream(handle)?;
        let (mut after, device, flags) = (stream.last.clone(), stream.device, stream.flags);
        if handle <= 2 {
            for other in self.streams.created.items.values().filter(|it| it.device == device && it.flags == 0) {
                require(other.capture.is_none(), CAPTURE_IMPLICIT)?;
                after.extend(&other.last);
            }
        } else if flags != NON_BLOCKING {
            after.extend(&self.streams.defaults[device].last);
        }
        Ok(after)
    }

    pub fn submit(&mut self, handle: u64, work: Work) -> Status {
        if let Some((graph, after)) = self.stream(handle)?.capture.clone() {
            let node = self.add_node(graph, after, work)?;
            self.stream(handle)?.capture = Some((graph, vec![node]));
            return Ok(());
        }
        let (after, device) = (self.prerequisites(handle)?, self.stream(handle)?.device);
        self.schedule.trace(format_args!("stream {handle:x} of {device}: {work}"));
        self.stream(handle)?.last = vec![self.schedule.add(work, after)];
        Ok(())
    }

    pub fn call(
        &mut self,
        stream: u64,
        name: &str,
        routine: impl Fn(&mut Memory) -> Status + Send + Sync + 'static,
    ) -> Status {
        self.submit(stream, Work::Routine(name.into(), Arc::new(routine)))
    }

    pub fn finish_stream(&mut self, handle: u64) -> Status {
        self.prerequisites(handle).and_then(|wanted| self.finish(wanted))
    }

    pub fn finish_device(&mut self) -> Status {
        let (device, mut wanted) = (self.device()?, std::mem::take(&mut self.streams.orphaned));
        let created = self.streams.created.items.values().filter(|stream| stream.device == device);
        for stream in created.chain([&self.streams.defaults[device]]) {
            require(stream.capture.is_none(), WHILE_CAPTURING)?;
            wanted.extend(&stream.last);
        }
        self.finish(wanted)
    }

    fn awaited(&mut self, event: u64) -> Status<Vec<u64>> {
        let event = self.events.get(event)?;
        require(event.capture.is_none(), CAPTURED_EVENT).map(|()| event.last.clone())
    }
}

export! {
    fn cuCtxSynchronize(gpu) {
        gpu.finish_device()
    }
    fn cuStreamCreateWithPriority(gpu, stream: Out<u64>, flags: u32, priority: i32) {
        require(flags <= NON_BLOCKING, INVALID_VALUE)?;
        let made = Stream { device: gpu.device()?, flags, priority: priority.clamp(-5, 0), ..Default::default() };
        stream.put(gpu.streams.created.add(made))
    }
    fn cuStreamCreate(gpu, stream: Out<u64>, flags: u32) {
        require(flags <= NON_BLOCKING, INVALID_VALUE)?;
        stream.put(gpu.streams.created.add(Stream { device: gpu.device()?, flags, ..Default::default() }))
    }
    fn cuStreamDestroy_v2(gpu, stream: u64) {
        gpu.streams.created.remove(stream).map(|stream| gpu.streams.orphaned.extend(stream.last))
    }
    fn cuStreamGetPriority(gpu, stream: u64, priority: Out<i32>) {
        priority.put(gpu.stream(stream)?.priority)
    }
    fn cuStreamGetFlags(gpu, stream: u64, flags: Out<u32>) {
        flags.put(gpu.stream(stream)?.flags)
    }
    fn cuStreamQuery(gpu, stream: u64) {
        gpu.prerequisites(stream).and_then(|wanted| gpu.query(wanted))
    }
    fn cuStreamSynchronize(gpu, stream: u64) {
        gpu.finish_stream(stream)
    }
    fn cuStreamWaitEvent(gpu, handle: u64, event: u64, _flags: u32) {
        let Event { last, capture, .. } = gpu.events.get(event)?;
        let (last, capture) = (last.clone(), capture.clone());
        gpu.schedule.trace(format_args!("stream {handle:x} waits for {last:?}"));
        let stream = gpu.stream(handle)?;
        match (&mut stream.capture, capture) {
            (None, None) => {
                stream.last.extend(last);
                // Streams that wait for each other would double their lists each time.
                stream.last.sort_unstable();
                stream.last.dedup();
            }
            (None, joined) => stream.capture = joined,
            (Some((graph, after)), Some((other, nodes))) if *graph == other => {
                let added = Vec::from_iter(nodes.into_iter().filter(|node| !after.contains(node)));
                after.extend(added);
            }
            _ => return Err(CAPTURE_ISOLATION),
        }
        Ok(())
    }
    fn cuEventCreate(gpu, event: Out<u64>, flags: u32) {
        require(flags < 8, INVALID_VALUE)?;
        event.put(gpu.events.add(Event { device: gpu.device()?, flags, ..Default::default() }))
    }
    fn cuEventDestroy_v2(gpu, event: u64) {
        gpu.events.remove(event).map(drop)
    }
    fn cuEventRecordWithFlags(gpu, event: u64, stream: u64, _flags: u32) {
        let (device, capture) = gpu.stream(stream).map(|stream| (stream.device, stream.capture.clone()))?;
        let last = if capture.is_some() { Vec::new() } else { gpu.prerequisites(stream)? };
        let event = gpu.events.get(event)?;
        require(event.device == device, INVALID_HANDLE)?;
        (event.last, event.capture, event.time) = (last, capture, Some(gpu.schedule.count));
        Ok(())
    }
    fn cuEventQuery(gpu, event: u64) {
        gpu.awaited(event).and_then(|wanted| gpu.query(wanted))
    }
    fn cuEventSynchronize(gpu, event: u64) {
        gpu.awaited(event).and_then(|wanted| gpu.finish(wanted))
    }
    // Each piece of work counts as a millisecond.
    fn cuEventElapsedTime_v2(gpu, milliseconds: Out<f32>, start: u64, end: u64) {
        let [start, end] = [start, end].map(|handle| {
            gpu.awaited(handle).and_then(|wanted| gpu.schedule.has_ended(&wanted))?;
            let event = gpu.events.get(handle)?;
            event.time.filter(|_| event.flags & WITHOUT_TIMING == 0).ok_or(INVALID_HANDLE)
        });
        milliseconds.put(end? as f32 - start? as f32)
    }
}
