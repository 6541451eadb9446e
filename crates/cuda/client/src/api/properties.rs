//! `cudaDeviceProp`, from a device's attributes.

use stoker_cuda_wire::greeting::Device;

pub const BYTES: usize = 1008;

/// The attribute of each field after `totalGlobalMem`, in order.
#[rustfmt::skip]
const FIELDS: &[u8] = &[
    8, 12, 10, 11, 1, 2, 3, 4, 5, 6, 7, 9, 75, 76, 14, 51, 16, 18, 19,
    // Textures and surfaces.
    21, 77, 22, 23, 73, 74, 70, 71, 72, 45, 46, 24, 25, 26, 47, 48, 49, 52, 42, 43, 27, 28, 29, 53, 54,
    55, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, 66, 67, 68, 30,
    31, 32, 33, 34, 50, 35, 40, 41, 37, 38, 108, 39, 78, 79, 80, 81, 82, 83, 84, 85, 86, 88, 89, 90, 91, 95, 97,
    100, 101, 106, 109, 111, 99, 112, 113, 114, 115, 116, 117, 118, 119, 121, 125, 120, 129, 130, 131, 133, 134,
    139, 140, 143,
];
/// Those whose field is a `size_t`. The others are `int`s.
const SIZES: [u8; 9] = [8, 9, 11, 14, 30, 51, 81, 97, 111];

pub fn of(device: &Device, memory: u64) -> [u8; BYTES] {
    let mut bytes = Vec::from_iter(device.name.bytes().take(255));
    bytes.resize(256, 0);
    bytes.extend(uuid(device));
    // What only Windows has.
    bytes.resize(288, 0);
    bytes.extend(memory.to_le_bytes());
    for number in FIELDS {
        let (value, size) = (attribute(device, usize::from(*number)), if SIZES.contains(number) { 8 } else { 4 });
        bytes.resize(bytes.len().next_multiple_of(size), 0);
        bytes.extend(&i64::from(value.unwrap_or(0)).to_le_bytes()[..size]);
    }
    std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0))
}

pub fn attribute(device: &Device, number: usize) -> Option<i32> {
    device.attributes.get(number).copied().flatten()
}

pub fn uuid(device: &Device) -> [u8; 16] {
    u128::from_str_radix(&device.uuid.replace("GPU", "").replace('-', ""), 16).unwrap_or(0).to_be_bytes()
}
