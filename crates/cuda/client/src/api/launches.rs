//! The many ways to launch a kernel.

use stoker_cuda_wire::call::Call;
use stoker_cuda_wire::kernel::{ATTRIBUTE_BYTES, LaunchConfiguration, NodeParameters, Shape};
use stoker_cuda_wire::message::Argument::{Bytes, Word};
use stoker_cuda_wire::status::{self, Status};

use super::{Out, required};
use crate::logs::not_carried;
use crate::session::session;
use crate::thread::{CONFIGURATIONS, Configuration};

const MOST_ATTRIBUTES: u32 = 64;
/// The attributes that hold an event or a pointer to the host.
const WITH_HANDLES: [u8; 3] = [7, 12, 13];
const COOPERATIVE: [u8; ATTRIBUTE_BYTES] = {
    let mut attribute = [0; ATTRIBUTE_BYTES];
    (attribute[0], attribute[8]) = (2, 1);
    attribute
};

#[repr(C)]
#[derive(Clone, Copy)]
struct Dim3([u32; 3]);

/// `cudaLaunchConfig_t`
#[repr(C)]
struct RuntimeConfiguration {
    grid: Dim3,
    block: Dim3,
    shared: u64,
    stream: u64,
    attributes: u64,
    count: u32,
}

fn shape(Dim3([x, y, z]): Dim3, Dim3([width, height, depth]): Dim3, shared: u64) -> Status<Shape> {
    Ok([x, y, z, width, height, depth, required(shared.try_into().ok())?])
}

/// # Safety
/// `start` has `count` attributes.
unsafe fn attributes<'a>(start: u64, count: u32) -> Status<&'a [u8]> {
    let bytes = match (start, count) {
        (_, 0) => &[][..],
        // SAFETY: the caller's promise.
        (1.., ..=MOST_ATTRIBUTES) => unsafe {
            std::slice::from_raw_parts(start as _, count as usize * ATTRIBUTE_BYTES)
        },
        _ => return Err(status::INVALID_VALUE),
    };
    let has_handle = bytes.iter().step_by(ATTRIBUTE_BYTES).any(|id| WITH_HANDLES.contains(id));
    if has_handle { Err(not_carried("a launch attribute with an event or a device node")) } else { Ok(bytes) }
}

/// # Safety
/// `arguments` and `extra` are as `cuLaunchKernel` requires.
unsafe fn launch(function: u64, shape: Shape, [arguments, extra]: [u64; 2], stream: u64, attributes: &[u8]) -> Status {
    // Programs look for this error right after the launch.
    required((!shape[..6].contains(&0)).then_some(()))?;
    let kernel = NodeParameters { function, shape, arguments, extra, ..Default::default() };
    // SAFETY: the caller's promise.
    unsafe { session()?.send_kernel(Call::Launch, &kernel, [Word(stream), Bytes(attributes)]) }.map(drop)
}

export! {
    fn __cudaPushCallConfiguration(grid: Dim3, block: Dim3, shared: u64, stream: u64) {
        let configuration = Configuration { grid: grid.0, block: block.0, shared, stream };
        CONFIGURATIONS.try_with(|stack| stack.borrow_mut().push(configuration)).map_err(|_| status::ILLEGAL_STATE)
    }
    fn __cudaPopCallConfiguration(grid: Out<Dim3>, block: Out<Dim3>, shared: Out<u64>, stream: Out<u64>) {
        let top = required(CONFIGURATIONS.try_with(|stack| stack.borrow_mut().pop()).unwrap_or_default())?;
        grid.put(Dim3(top.grid)).and(block.put(Dim3(top.block))).and(shared.put(top.shared)).and(stream.put(top.stream))
    }
    fn cudaLaunchKernel | __cudaLaunchKernel(
        kernel: u64, grid: Dim3, block: Dim3, arguments: u64, shared: u64, stream: u64
    ) {
        launch(kernel, shape(grid, block, shared)?, [arguments, 0], stream, &[])
    }
    fn cudaLaunchCooperativeKernel(kernel: u64, grid: Dim3, block: Dim3, arguments: u64, shared: u64, stream: u64) {
        launch(kernel, shape(grid, block, shared)?, [arguments, 0], stream, &COOPERATIVE)
    }
    fn cudaLaunchKernelExC(given: Option<&RuntimeConfiguration>, kernel: u64, arguments: u64) {
        let it = required(given)?;
        let attributes = attributes(it.attributes, it.count)?;
        launch(kernel, shape(it.grid, it.block, it.shared)?, [arguments, 0], it.stream, attributes)
    }
    fn cuLaunchKernel(
        kernel: u64, x: u32, y: u32, z: u32, width: u32, height: u32, depth: u32, shared: u32, stream: u64,
        arguments: u64, extra: u64
    ) {
        launch(kernel, [x, y, z, width, height, depth, shared], [arguments, extra], stream, &[])
    }
    fn cuLaunchCooperativeKernel(
        kernel: u64, x: u32, y: u32, z: u32, width: u32, height: u32, depth: u32, shared: u32, stream: u64, arguments: u64
    ) {
        launch(kernel, [x, y, z, width, height, depth, shared], [arguments, 0], stream, &COOPERATIVE)
    }
    fn cuLaunchKernelEx(given: Option<&LaunchConfiguration>, kernel: u64, arguments: u64, extra: u64) {
        let it = required(given)?;
        launch(kernel, it.shape, [arguments, extra], it.stream, attributes(it.attributes, it.count)?)
    }
}
