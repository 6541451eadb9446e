//! Registering and loading kernel binaries, and asking about their kernels.

use std::ffi::{OsStr, c_char};
use std::os::unix::ffi::OsStrExt;

use stoker_cuda_wire::status::{self, Status};

use super::contexts::on_device;
use super::{Out, text};
use crate::binaries::{self, Binary, measure};
use crate::session::session;

fn read(path: &[u8]) -> Status<Vec<u8>> {
    let path = OsStr::from_bytes(path);
    binaries::within_limit(std::fs::metadata(path).map_err(|_| status::FILE_NOT_FOUND)?.len())?;
    std::fs::read(path).ok().filter(|image| !image.is_empty()).ok_or(status::INVALID_IMAGE)
}

fn add_library(image: Vec<u8>) -> Status<u64> {
    binaries::add(Binary::Copied(image)).ok_or(status::NOT_INITIALIZED)
}

fn function(handle: u64) -> Status<u64> {
    session()?.function(handle)
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFatBinary(wrapper: u64) -> u64 {
    binaries::add(Binary::At(wrapper)).unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFatBinaryEnd(_binary: u64) {}

/// `cudaFuncAttributes`, up to what is reserved.
#[repr(C)]
struct Attributes {
    sizes: [u64; 3],
    others: [i32; 13],
}

export! {
    // More arguments follow in both.
    fn __cudaRegisterFunction | __cudaRegisterVar(binary: u64, address: u64, _on_device: u64, name: *const c_char) {
        binaries::add_symbol(binary, Some(address), text(name)?);
        Ok(())
    }
    fn __cudaUnregisterFatBinary | cuLibraryUnload | cudaLibraryUnload(binary: u64) {
        binaries::remove(binary);
        Ok(())
    }
    fn __cudaGetKernel | cudaGetKernel(kernel: Out<u64>, stub: u64) {
        kernel.put(stub)
    }
    // Options follow in these. They tune the compilation of PTX, and are left at their defaults.
    fn cuModuleLoadData | cuModuleLoadDataEx | cuModuleLoadFatBinary(module: Out<u64>, image: u64) {
        module.put(session()?.load_module(measure(image)?)?)
    }
    fn cuLibraryLoadData | cudaLibraryLoadData(library: Out<u64>, image: u64) {
        library.put(add_library(measure(image)?.into())?)
    }
    fn cuLibraryLoadFromFile | cudaLibraryLoadFromFile(library: Out<u64>, path: *const c_char) {
        library.put(add_library(read(text(path)?)?)?)
    }
    fn cuModuleLoad(module: Out<u64>, path: *const c_char) {
        module.put(session()?.load_module(&read(text(path)?)?)?)
    }
    fn cuModuleGetFunction(found: Out<u64>, module: u64, name: *const c_char) {
        found.put(session()?.get_function(module, text(name)?)?)
    }
    fn cuModuleGetGlobal_v2(address: Out<u64>, bytes: Out<u64>, module: u64, name: *const c_char) {
        let [start, size] = session()?.get_variable(module, text(name)?)?;
        address.put_if_wanted(start);
        bytes.put_if_wanted(size);
        Ok(())
    }
    fn cuLibraryGetKernel | cudaLibraryGetKernel(kernel: Out<u64>, library: u64, name: *const c_char) {
        let handle = binaries::add_symbol(library, None, text(name)?).ok_or(status::INVALID_HANDLE)?;
        function(handle).and_then(|_| kernel.put(handle))
    }
    fn cuLibraryGetGlobal | cudaLibraryGetGlobal(address: Out<u64>, bytes: Out<u64>, library: u64, name: *const c_char) {
        let handle = binaries::add_symbol(library, None, text(name)?).ok_or(status::INVALID_HANDLE)?;
        let [start, size] = session()?.variable(handle)?;
        address.put_if_wanted(start);
        bytes.put_if_wanted(size);
        Ok(())
    }
    fn cuKernelGetFunction | cudaGetFuncBySymbol(found: Out<u64>, kernel: u64) {
        found.put(function(kernel)?)
    }
    fn cudaFuncGetAttributes(place: Out<Attributes>, kernel: u64) {
        let (kernel, mut values) = (function(kernel)?, [0_i32; 16]);
        for (attribute, value) in (0_u32..).zip(&mut values) {
            invoke!(cuFuncGetAttribute(std::ptr::from_mut(value) as u64, attribute, kernel))?;
        }
        let others = [0, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 15, 14].map(|attribute| values[attribute]);
        place.put(Attributes { sizes: [1, 2, 3].map(|attribute| values[attribute] as u64), others })
    }
    fn cudaFuncSetAttribute(kernel: u64, attribute: u32, value: u32) {
        let kernel = function(kernel)?;
        invoke!(cuFuncSetAttribute(kernel, attribute, value))
    }
    fn cudaKernelSetAttributeForDevice(kernel: u64, attribute: u32, value: u32, device: i32) {
        on_device(device, || cudaFuncSetAttribute(kernel, attribute, value))
    }
    fn cuKernelSetAttribute(attribute: u32, value: u32, kernel: u64, device: i32) {
        on_device(device, || cudaFuncSetAttribute(kernel, attribute, value))
    }
    fn cudaFuncSetCacheConfig(kernel: u64, config: u32) {
        let kernel = function(kernel)?;
        invoke!(cuFuncSetCacheConfig(kernel, config))
    }
    fn cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks: u64, kernel: u64, threads: u32, shared: u64) {
        cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, kernel, threads, shared, 0)
    }
    fn cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
        blocks: u64, kernel: u64, threads: u32, shared: u64, flags: u32
    ) {
        let kernel = function(kernel)?;
        invoke!(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, kernel, threads, shared, flags))
    }
}
