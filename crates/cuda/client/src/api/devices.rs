//! Questions about devices, answered from the server's greeting.

use stoker_cuda_wire::status::{self, Status};

use super::properties::{self, attribute, uuid};
use super::{Out, put_text, required};
use crate::session::server::{connected, device};

fn memory(ordinal: i32) -> Status<u64> {
    Ok(connected()?.greeting.limit(device(ordinal)?))
}

export! {
    fn cuInit(flags: u32) {
        connected().and(if flags == 0 { Ok(()) } else { Err(status::INVALID_VALUE) })
    }
    fn cuDeviceGetCount | cudaGetDeviceCount(count: Out<i32>) {
        count.put(connected().map_or(0, |server| server.greeting.devices.len() as i32)).and(connected().map(drop))
    }
    fn cuDeviceGet(handle: Out<i32>, ordinal: i32) {
        device(ordinal).and_then(|_| handle.put(ordinal))
    }
    fn cuDeviceGetAttribute | cudaDeviceGetAttribute(value: Out<i32>, number: u32, ordinal: i32) {
        value.put(required(attribute(device(ordinal)?, number as usize))?)
    }
    fn cuDeviceGetName(name: *mut u8, room: i32, ordinal: i32) {
        put_text(name, room, &device(ordinal)?.name)
    }
    fn cuDeviceGetUuid | cuDeviceGetUuid_v2(bytes: Out<[u8; 16]>, ordinal: i32) {
        bytes.put(uuid(device(ordinal)?))
    }
    fn cuDeviceTotalMem_v2(bytes: Out<u64>, ordinal: i32) {
        bytes.put(memory(ordinal)?)
    }
    fn cuDeviceGetPCIBusId | cudaDeviceGetPCIBusId(text: *mut u8, room: i32, ordinal: i32) {
        let found = device(ordinal)?;
        let [domain, bus, slot] = [50, 33, 34].map(|number| attribute(found, number).unwrap_or(0));
        put_text(text, room, &format!("{domain:04X}:{bus:02X}:{slot:02X}.0"))
    }
    fn cudaGetDeviceProperties(place: Out<[u8; properties::BYTES]>, ordinal: i32) {
        place.put(properties::of(device(ordinal)?, memory(ordinal)?))
    }
    // Copies between devices work without it.
    fn cuDeviceCanAccessPeer | cudaDeviceCanAccessPeer(can: Out<i32>, ordinal: i32, peer: i32) {
        device(ordinal).and(device(peer)).and_then(|_| can.put(0))
    }
}
