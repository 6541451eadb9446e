//! Pinned memory is ordinary memory here. A download into it may land after the call that asked for it.

use std::ops::Range;
use std::sync::Mutex;

use stoker_cuda_wire::status::{self, Status};

use super::{server, session};
use crate::lock::hold;
use crate::ranges::Ranges;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Allocated,
    Registered,
}

/// Apart from the session, so that a thread that pins batches never waits for one that synchronizes.
static PINNED: Mutex<Ranges<Origin>> = Mutex::new(Ranges::new());

pub fn find(address: u64) -> Option<Range<u64>> {
    hold(&PINNED).find(address).map(|(range, _)| range)
}

pub fn allocate(bytes: u64) -> Status<u64> {
    server::connected()?;
    let mut start = std::ptr::null_mut();
    // SAFETY: it writes one pointer.
    if bytes > 0 && unsafe { libc::posix_memalign(&raw mut start, 4096, bytes as usize) } != 0 {
        return Err(status::OUT_OF_MEMORY);
    }
    hold(&PINNED).insert(start as u64, bytes, Origin::Allocated);
    Ok(start as u64)
}

pub fn register(start: u64, bytes: u64) -> Status {
    server::connected()?;
    let last = start.checked_add(bytes).filter(|_| start != 0 && bytes != 0).ok_or(status::INVALID_VALUE)? - 1;
    let mut pinned = hold(&PINNED);
    if pinned.find(start).or(pinned.find(last)).is_some() {
        return Err(status::HOST_MEMORY_ALREADY_REGISTERED);
    }
    pinned.insert(start, bytes, Origin::Registered);
    Ok(())
}

pub fn release(start: u64, origin: Origin) -> Status {
    let mut session = session()?;
    let found = hold(&PINNED).find(start).filter(|(range, it)| range.start == start && **it == origin).map(|it| it.0);
    let unknown = if origin == Origin::Allocated { status::INVALID_VALUE } else { status::HOST_MEMORY_NOT_REGISTERED };
    session.land(&found.ok_or(unknown)?)?;
    hold(&PINNED).remove(start);
    if origin == Origin::Allocated {
        // SAFETY: `allocate` made it, and no download is on its way there.
        unsafe { libc::free(start as _) };
    }
    Ok(())
}
