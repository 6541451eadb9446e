//! The current device. A device has one context, its primary one, and that is always current.

use std::sync::atomic::Ordering;

use stoker_cuda_wire::status::{self, Status};

use super::Out;
use crate::logs::not_carried;
use crate::session::server::{connected, device};
use crate::session::session;
use crate::thread::{DEVICE, PUSHED};

const FIRST_CONTEXT: u64 = 1 << 57;

pub fn context(ordinal: usize) -> u64 {
    FIRST_CONTEXT + 16 * ordinal as u64
}

fn ordinal(handle: u64) -> Status<i32> {
    let found = (0..connected()?.greeting.devices.len()).find(|&ordinal| context(ordinal) == handle);
    found.map(|ordinal| ordinal as i32).ok_or(status::INVALID_CONTEXT)
}

fn activate(ordinal: i32) -> Status<usize> {
    connected()?.is_active.get(ordinal as usize).ok_or(status::INVALID_DEVICE)?.store(true, Ordering::Relaxed);
    Ok(ordinal as usize)
}

fn push(ordinal: i32) -> Status {
    let under = DEVICE.replace(activate(ordinal)?);
    PUSHED.try_with(|pushed| pushed.borrow_mut().push(under)).map_err(|_| status::ILLEGAL_STATE)
}

/// Does something with another device as the current one.
pub fn on_device(ordinal: i32, action: impl FnOnce() -> Status) -> Status {
    let current = DEVICE.replace(activate(ordinal)?);
    let result = action();
    DEVICE.set(current);
    result
}

export! {
    fn cudaSetDevice(ordinal: i32) {
        activate(ordinal).map(|ordinal| DEVICE.set(ordinal))
    }
    fn cuCtxGetDevice | cudaGetDevice(current: Out<i32>) {
        connected().and_then(|_| current.put(DEVICE.get() as i32))
    }
    fn cuCtxGetDevice_v2(found: Out<i32>, handle: u64) {
        found.put(if handle == 0 { DEVICE.get() as i32 } else { ordinal(handle)? })
    }
    fn cuCtxGetCurrent(current: Out<u64>) {
        connected().and_then(|_| current.put(context(DEVICE.get())))
    }
    fn cuCtxSetCurrent(handle: u64) {
        if handle == 0 { Ok(()) } else { cudaSetDevice(ordinal(handle)?) }
    }
    fn cuCtxPushCurrent_v2(handle: u64) {
        push(ordinal(handle)?)
    }
    fn cuCtxPopCurrent_v2(popped: Out<u64>) {
        popped.put_if_wanted(context(DEVICE.get()));
        PUSHED.try_with(|pushed| pushed.borrow_mut().pop().map(|under| DEVICE.set(under))).unwrap_or_default();
        Ok(())
    }
    fn cuCtxCreate_v2(handle: Out<u64>, _flags: u32, ordinal: i32) {
        push(ordinal).and_then(|()| handle.put(context(ordinal as usize)))
    }
    fn cuCtxCreate_v4(handle: Out<u64>, parameters: Option<&u64>, flags: u32, ordinal: i32) {
        if parameters.is_some_and(|&affinities| affinities != 0) {
            return Err(not_carried("a context with an affinity"));
        }
        cuCtxCreate_v2(handle, flags, ordinal)
    }
    fn cuCtxDestroy_v2(handle: u64) {
        cuCtxSynchronize_v2(handle)
    }
    fn cuDevicePrimaryCtxRetain(handle: Out<u64>, ordinal: i32) {
        handle.put(context(activate(ordinal)?))
    }
    fn cuDevicePrimaryCtxRelease | cuDevicePrimaryCtxRelease_v2(ordinal: i32) {
        device(ordinal).map(drop)
    }
    fn cuDevicePrimaryCtxGetState(ordinal: i32, flags: Out<u32>, is_active: Out<i32>) {
        let state = connected()?.is_active.get(ordinal as usize).ok_or(status::INVALID_DEVICE)?;
        flags.put(0).and(is_active.put(state.load(Ordering::Relaxed).into()))
    }
    fn cuCtxSynchronize | cudaDeviceSynchronize() {
        invoke!(cuCtxSynchronize())
    }
    // Most programs reset as they end. What they hold is freed when they disconnect.
    fn cudaDeviceReset() {
        session()?.reset_modules();
        cuCtxSynchronize()
    }
    fn cuCtxSynchronize_v2(handle: u64) {
        if handle == 0 { cuCtxSynchronize() } else { on_device(ordinal(handle)?, || cuCtxSynchronize()) }
    }
}
