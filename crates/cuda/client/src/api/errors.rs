//! Errors and their names.

use stoker_cuda_wire::status::{self, Names, Status};

use super::{Out, required};
use crate::logs::{self, Callback};
use crate::thread::LAST_ERROR;

/// Each of these ends with a NUL.
fn name(number: i32, pick: fn(Names) -> &'static str) -> *const u8 {
    status::names(number).map_or("an error that the GPU server's driver gave\0", pick).as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetLastError() -> Status {
    LAST_ERROR.replace(Ok(()))
}

#[unsafe(no_mangle)]
extern "C" fn cudaPeekAtLastError() -> Status {
    LAST_ERROR.get()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorName(number: i32) -> *const u8 {
    name(number, |names| names.runtime)
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorString(number: i32) -> *const u8 {
    name(number, |names| names.meaning)
}

export! {
    fn cuLogsRegisterCallback | cudaLogsRegisterCallback(callback: Option<Callback>, data: u64, handle: Out<u64>) {
        handle.put_if_wanted(logs::register(required(callback)?, data));
        Ok(())
    }
    fn cuLogsUnregisterCallback | cudaLogsUnregisterCallback(handle: u64) {
        required(logs::unregister(handle))
    }
    fn cuGetErrorName(number: i32, text: Out<*const u8>) {
        text.put(name(number, |names| names.driver))
    }
    fn cuGetErrorString(number: i32, text: Out<*const u8>) {
        text.put(name(number, |names| names.meaning))
    }
}

macro_rules! blas_names {
    ($($function:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $function(number: i32) -> *const std::ffi::c_char {
            let name = match number {
                0 => c"CUBLAS_STATUS_SUCCESS",
                1 => c"CUBLAS_STATUS_NOT_INITIALIZED",
                3 => c"CUBLAS_STATUS_ALLOC_FAILED",
                7 => c"CUBLAS_STATUS_INVALID_VALUE",
                8 => c"CUBLAS_STATUS_ARCH_MISMATCH",
                11 => c"CUBLAS_STATUS_MAPPING_ERROR",
                13 => c"CUBLAS_STATUS_EXECUTION_FAILED",
                15 => c"CUBLAS_STATUS_NOT_SUPPORTED",
                _ => c"CUBLAS_STATUS_INTERNAL_ERROR",
            };
            name.as_ptr()
        }
    )*};
}

blas_names!(cublasGetStatusName cublasGetStatusString cublasLtGetStatusName cublasLtGetStatusString);
