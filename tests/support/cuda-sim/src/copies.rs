//! Copies and fills. The host's end of a copy must be pinned, which the server's always is.

use crate::work::{Fill, Work};
use crate::{Gpu, INVALID_VALUE, Status, require};

impl Gpu {
    fn copy(&mut self, to: u64, from: u64, bytes: u64, stream: u64, is_valid: [bool; 2]) -> Status {
        require(is_valid == [true; 2], INVALID_VALUE).and_then(|()| self.submit(stream, Work::Copy { to, from, bytes }))
    }

    fn fill(&mut self, fill: Fill, stream: u64) -> Status {
        if fill.width == 0 {
            return Ok(());
        }
        require(fill.fits(&self.memory), INVALID_VALUE).and_then(|()| self.submit(stream, Work::Fill(fill)))
    }
}

macro_rules! fills {
    ($($size:literal $synchronous:ident $asynchronous:ident)*) => {$(
        export! {
            fn $synchronous(gpu, to: u64, value: u32, width: u64) {
                gpu.fill(Fill { to, pitch: 0, value, size: $size, width, rows: 1 }, 0)
            }
            fn $asynchronous(gpu, to: u64, value: u32, width: u64, stream: u64) {
                gpu.fill(Fill { to, pitch: 0, value, size: $size, width, rows: 1 }, stream)
            }
        }
    )*};
}

fills!(1 cuMemsetD8_v2 cuMemsetD8Async 2 cuMemsetD16_v2 cuMemsetD16Async 4 cuMemsetD32_v2 cuMemsetD32Async);

export! {
    fn cuMemsetD2D8_v2(gpu, to: u64, pitch: u64, value: u32, width: u64, rows: u64) {
        gpu.fill(Fill { to, pitch, value, size: 1, width, rows }, 0)
    }
    fn cuMemcpyHtoDAsync_v2(gpu, to: u64, from: u64, bytes: u64, stream: u64) {
        gpu.copy(to, from, bytes, stream, [gpu.memory.holds(to, bytes), gpu.memory.is_pinned(from, bytes)])
    }
    fn cuMemcpyDtoHAsync_v2(gpu, to: u64, from: u64, bytes: u64, stream: u64) {
        gpu.copy(to, from, bytes, stream, [gpu.memory.is_pinned(to, bytes), gpu.memory.holds(from, bytes)])
    }
    fn cuMemcpyDtoDAsync_v2(gpu, to: u64, from: u64, bytes: u64, stream: u64) {
        gpu.copy(to, from, bytes, stream, [to, from].map(|start| gpu.memory.holds(start, bytes)))
    }
}
