//! Allocating memory, and saying what a pointer is.

use std::ops::Range;

use stoker_cuda_wire::call::Call;
use stoker_cuda_wire::message::Argument::{Room, Word};
use stoker_cuda_wire::message::word_of;
use stoker_cuda_wire::status::{self, Status};

use super::contexts::context;
use super::{Out, required};
use crate::logs::not_carried;
use crate::session::pinned::{self, Origin};
use crate::session::session;
use crate::thread::DEVICE;

const ON_HOST: u32 = 1;
const ON_DEVICE: u32 = 2;

fn allocate(bytes: u64, stream: Option<u64>) -> Status<u64> {
    let mut session = session()?;
    let [address] = match stream {
        _ if bytes == 0 => return Ok(0),
        None => session.ask(Call::cuMemAlloc_v2, &[Room(8), Word(bytes)]),
        Some(stream) => session.ask(Call::cuMemAllocAsync, &[Room(8), Word(bytes), Word(stream)]),
    }?;
    session.memory.insert(word_of(&address), bytes, DEVICE.get());
    Ok(word_of(&address))
}

fn free(call: Call, words: &[u64]) -> Status {
    let mut session = session()?;
    if words[0] == 0 {
        return Ok(());
    }
    required(session.memory.find(words[0]).filter(|(range, _)| range.start == words[0]))?;
    session.memory.remove(words[0]);
    // SAFETY: neither call has a pointer to this machine's memory.
    unsafe { session.invoke(call, words) }
}

/// Its `CUmemorytype`, its device and its allocation.
fn locate(address: u64) -> Status<Option<(u32, usize, Range<u64>)>> {
    if let Some(range) = pinned::find(address) {
        return Ok(Some((ON_HOST, DEVICE.get(), range)));
    }
    Ok(session()?.memory.find(address).map(|(range, &device)| (ON_DEVICE, device, range)))
}

/// # Safety
/// `place` has room for the attribute.
unsafe fn put_attribute(place: *mut u8, attribute: u32, address: u64) -> Status {
    let (kind, device, range) = locate(address)?.unwrap_or((0, 0, 0..0));
    let address_if = |wanted| if kind == wanted { address } else { 0 };
    let (value, bytes) = match attribute {
        1 => (if kind == 0 { 0 } else { context(device) }, 8),
        2 => (kind.into(), 4),
        3 => (address_if(ON_DEVICE), 8),
        4 => (address_if(ON_HOST), 8),
        // Whether it is managed.
        8 => (0, 1),
        9 => (device as u64, 4),
        11 => (range.start, 8),
        12 => (range.end - range.start, 8),
        _ => return Err(not_carried("this attribute of a pointer")),
    };
    // SAFETY: the caller's promise.
    required((!place.is_null()).then(|| unsafe { place.copy_from(value.to_le_bytes().as_ptr(), bytes) }))
}

#[repr(C)]
struct PointerAttributes {
    kind: u32,
    device: i32,
    on_device: u64,
    on_host: u64,
}

export! {
    fn cuMemAlloc_v2 | cudaMalloc(address: Out<u64>, bytes: u64) {
        address.put(allocate(bytes, None)?)
    }
    fn cuMemAllocAsync | cudaMallocAsync(address: Out<u64>, bytes: u64, stream: u64) {
        address.put(allocate(bytes, Some(stream))?)
    }
    fn cuMemAllocPitch_v2 | cudaMallocPitch(address: Out<u64>, pitch: Out<u64>, width: u64, rows: u64) {
        let width = required(width.checked_next_multiple_of(512))?;
        pitch.put(width)?;
        address.put(allocate(width.saturating_mul(rows), None)?)
    }
    fn cuMemFree_v2 | cudaFree(address: u64) {
        free(Call::cuMemFree_v2, &[address])
    }
    fn cuMemFreeAsync | cudaFreeAsync(address: u64, stream: u64) {
        free(Call::cuMemFreeAsync, &[address, stream])
    }
    // A third argument, where there is one, has flags that change nothing here.
    fn cuMemAllocHost_v2 | cuMemHostAlloc | cudaMallocHost | cudaHostAlloc(address: Out<u64>, bytes: u64) {
        address.put(pinned::allocate(bytes)?)
    }
    fn cuMemFreeHost | cudaFreeHost(address: u64) {
        if address == 0 { Ok(()) } else { pinned::release(address, Origin::Allocated) }
    }
    fn cuMemHostRegister_v2 | cudaHostRegister(address: u64, bytes: u64, _flags: u32) {
        pinned::register(address, bytes)
    }
    fn cuMemHostUnregister | cudaHostUnregister(address: u64) {
        pinned::release(address, Origin::Registered)
    }
    fn cuMemGetAddressRange_v2(start: Out<u64>, bytes: Out<u64>, address: u64) {
        let (_, _, range) = locate(address)?.ok_or(status::NOT_FOUND)?;
        start.put_if_wanted(range.start);
        bytes.put_if_wanted(range.end - range.start);
        Ok(())
    }
    fn cuPointerGetAttribute(place: *mut u8, attribute: u32, address: u64) {
        // No kernel can reach the host's memory.
        required(locate(address)?.filter(|&(kind, ..)| kind == ON_DEVICE || attribute != 3))?;
        put_attribute(place, attribute, address)
    }
    fn cuPointerGetAttributes(count: u32, attributes: *const u32, places: *const *mut u8, address: u64) {
        (0..count as usize).try_for_each(|index| put_attribute(*places.add(index), *attributes.add(index), address))
    }
    fn cudaPointerGetAttributes(place: Out<PointerAttributes>, address: u64) {
        crate::session::server::connected()?;
        let (kind, device) = locate(address)?.map_or((0, -2), |(kind, device, _)| (kind, device as i32));
        let (on_device, on_host) = if kind == ON_DEVICE { (address, 0) } else { (0, address) };
        place.put(PointerAttributes { kind, device, on_device, on_host })
    }
    // A pool's first three attributes are `int`s, and the others have 64 bits.
    fn cuMemPoolGetAttribute | cudaMemPoolGetAttribute(pool: u64, attribute: u32, place: *mut u8) {
        let mut value = [0_u8; 8];
        invoke!(cuMemPoolGetAttribute(pool, attribute, value.as_mut_ptr() as u64))?;
        required((!place.is_null()).then(|| place.copy_from(value.as_ptr(), if attribute <= 3 { 4 } else { 8 })))
    }
    fn cuMemPoolSetAttribute | cudaMemPoolSetAttribute(pool: u64, attribute: u32, given: *const u8) {
        let mut value = [0_u8; 8];
        required((!given.is_null()).then(|| given.copy_to(value.as_mut_ptr(), if attribute <= 3 { 4 } else { 8 })))?;
        invoke!(cuMemPoolSetAttribute(pool, attribute, value.as_ptr() as u64))
    }
    fn cuTensorMapEncodeTiled(
        map: u64, data_type: u32, rank: u32, address: u64, sizes: u64, strides: *const u64, tile: u64, steps: u64,
        interleave: u32, swizzle: u32, promotion: u32, fill: u32
    ) {
        // The program gives one stride fewer than the table sends.
        let mut padded = [0_u64; 5];
        let given = required(padded.get_mut(..(rank as usize).wrapping_sub(1)).filter(|_| rank <= 5))?;
        if !strides.is_null() {
            strides.copy_to(given.as_mut_ptr(), given.len());
        }
        let strides = padded.as_ptr() as u64;
        invoke!(cuTensorMapEncodeTiled(
            map, data_type, rank, address, sizes, strides, tile, steps, interleave, swizzle, promotion, fill))
    }
}
