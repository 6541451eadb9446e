//! The many names for a copy.

use stoker_cuda_wire::status::Status;

use super::{Out, required};
use crate::session::copies::{INFERRED, ON_DEVICE, Rows, TO_DEVICE, TO_HOST, copy};
use crate::session::session;

/// The address of a part of a `__device__` or `__constant__` variable.
fn within(symbol: u64, offset: u64, bytes: u64) -> Status<u64> {
    let [address, size] = session()?.variable(symbol)?;
    required(offset.checked_add(bytes).filter(|&end| end <= size).map(|_| address + offset))
}

macro_rules! directed {
    ($($kind:ident: $synchronous:ident $($asynchronous:ident)?;)*) => {$(
        export! {
            fn $synchronous(to: u64, from: u64, bytes: u64) {
                copy(Rows::one(to, from, bytes), $kind, None)
            }
            $(fn $asynchronous(to: u64, from: u64, bytes: u64, stream: u64) {
                copy(Rows::one(to, from, bytes), $kind, Some(stream))
            })?
        }
    )*};
}

directed! {
    INFERRED: cuMemcpy cuMemcpyAsync;
    TO_DEVICE: cuMemcpyHtoD_v2 cuMemcpyHtoDAsync_v2;
    TO_HOST: cuMemcpyDtoH_v2 cuMemcpyDtoHAsync_v2;
    ON_DEVICE: cuMemcpyDtoD_v2;
}

export! {
    fn cudaMemcpy(to: u64, from: u64, bytes: u64, kind: u32) {
        copy(Rows::one(to, from, bytes), kind, None)
    }
    fn cudaMemcpyAsync(to: u64, from: u64, bytes: u64, kind: u32, stream: u64) {
        copy(Rows::one(to, from, bytes), kind, Some(stream))
    }
    fn cudaMemcpy2D(to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, count: u64, kind: u32) {
        copy(Rows { to: (to, to_pitch), from: (from, from_pitch), width, count }, kind, None)
    }
    fn cudaMemcpy2DAsync(
        to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, count: u64, kind: u32, stream: u64
    ) {
        copy(Rows { to: (to, to_pitch), from: (from, from_pitch), width, count }, kind, Some(stream))
    }
    // It comes after all earlier work on both devices, and before all later work.
    fn cudaMemcpyPeer(to: u64, to_device: i32, from: u64, from_device: i32, bytes: u64) {
        let devices = [from_device, to_device, crate::thread::DEVICE.get() as i32];
        devices.into_iter().try_for_each(|device| super::contexts::on_device(device, || invoke!(cuCtxSynchronize())))?;
        copy(Rows::one(to, from, bytes), ON_DEVICE, None)?;
        invoke!(cuCtxSynchronize())
    }
    fn cudaMemcpyPeerAsync(to: u64, _to_device: i32, from: u64, _from_device: i32, bytes: u64, stream: u64) {
        copy(Rows::one(to, from, bytes), ON_DEVICE, Some(stream))
    }
    fn cudaMemcpyToSymbol(symbol: u64, from: u64, bytes: u64, offset: u64, kind: u32) {
        copy(Rows::one(within(symbol, offset, bytes)?, from, bytes), kind, None)
    }
    fn cudaMemcpyToSymbolAsync(symbol: u64, from: u64, bytes: u64, offset: u64, kind: u32, stream: u64) {
        copy(Rows::one(within(symbol, offset, bytes)?, from, bytes), kind, Some(stream))
    }
    fn cudaMemcpyFromSymbol(to: u64, symbol: u64, bytes: u64, offset: u64, kind: u32) {
        copy(Rows::one(to, within(symbol, offset, bytes)?, bytes), kind, None)
    }
    fn cudaMemcpyFromSymbolAsync(to: u64, symbol: u64, bytes: u64, offset: u64, kind: u32, stream: u64) {
        copy(Rows::one(to, within(symbol, offset, bytes)?, bytes), kind, Some(stream))
    }
    fn cudaGetSymbolAddress(address: Out<u64>, symbol: u64) {
        address.put(within(symbol, 0, 0)?)
    }
    fn cudaGetSymbolSize(bytes: Out<u64>, symbol: u64) {
        bytes.put(session()?.variable(symbol)?[1])
    }
}
