//! Memory for arrays. Large buffers are used again, since faulting in fresh pages costs more than filling them.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::ptr::NonNull;
use std::sync::Mutex;

use stoker_diagnostic::Diagnostic;

/// The largest buffer.
pub const MAX_BYTES: usize = 16 << 30;
/// What TensorFlow and JAX require before they take memory without a copy.
const ALIGNMENT: usize = 64;
const LARGE: usize = 128 << 10;
const HUGE_PAGE: usize = 2 << 20;
const MOST_SPARES: usize = 512;
const MOST_SPARE_BYTES: usize = 512 << 20;

/// Oldest first. Nobody waits for this lock, so a fork that copies it while it is held does no harm.
static SPARES: Mutex<Vec<Block>> = Mutex::new(Vec::new());

struct Block {
    start: NonNull<u8>,
    capacity: usize,
}

// SAFETY: a block owns its memory, and hands it out only as a raw pointer.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    fn layout(capacity: usize) -> Layout {
        Layout::from_size_align(capacity, ALIGNMENT).expect("a small size")
    }

    fn new(capacity: usize) -> Option<Self> {
        if capacity < LARGE {
            // SAFETY: no capacity is zero.
            return Some(Self { start: NonNull::new(unsafe { alloc_zeroed(Self::layout(capacity)) })?, capacity });
        }
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new mapping, at an address of the kernel's choice.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), capacity, access, kind, -1, 0) };
        if start == libc::MAP_FAILED {
            return None;
        }
        if capacity >= 2 * HUGE_PAGE {
            // SAFETY: this advice never changes the contents of memory.
            unsafe { libc::madvise(start, capacity, libc::MADV_HUGEPAGE) };
        }
        Some(Self { start: NonNull::new(start.cast())?, capacity })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: `new` chose between the two by the same capacity, and nothing points into the block any more.
        unsafe {
            if self.capacity < LARGE {
                dealloc(self.start.as_ptr(), Self::layout(self.capacity));
            } else {
                libc::munmap(self.start.as_ptr().cast(), self.capacity);
            }
        }
    }
}

/// Aligned bytes, whose contents are arbitrary at first.
pub(crate) struct Buffer(Option<Block>);

impl Buffer {
    pub fn new(length: usize) -> Result<Self, Diagnostic> {
        if length > MAX_BYTES {
            return Err(format!("an array would take {length} bytes, and the limit is {} GiB", MAX_BYTES >> 30).into());
        }
        let block = if length < LARGE {
            Block::new(length.max(1))
        } else {
            // Sizes that differ a little share a capacity, so that arrays of varying shapes find spares.
            let capacity = length.next_multiple_of(length.next_power_of_two() / 16);
            let spare = SPARES.try_lock().ok().and_then(|mut spares| {
                let fits =
                    spares.iter().enumerate().rev().filter(|(_, it)| (length..2 * length).contains(&it.capacity));
                let (index, _) = fits.min_by_key(|(_, block)| block.capacity)?;
                Some(spares.remove(index))
            });
            spare.or_else(|| Block::new(capacity))
        };
        block
            .map(|block| Self(Some(block)))
            .ok_or_else(|| format!("there is no memory for an array of {length} bytes").into())
    }

    pub fn start(&self) -> *mut u8 {
        self.0.as_ref().expect("taken only when dropped").start.as_ptr()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let Some(block) = self.0.take().filter(|block| block.capacity >= LARGE) else { return };
        let Ok(mut spares) = SPARES.try_lock() else { return };
        spares.push(block);
        let mut bytes: usize = spares.iter().map(|block| block.capacity).sum();
        while spares.len() > MOST_SPARES || (bytes > MOST_SPARE_BYTES && spares.len() > 1) {
            bytes -= spares.remove(0).capacity;
        }
    }
}

/// Gives the buffers that wait to be used again back to the system.
pub fn release_spares() {
    if let Ok(mut spares) = SPARES.try_lock() {
        spares.clear();
    }
}
