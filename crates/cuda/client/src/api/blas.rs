//! cuBLAS's settings, and its helpers for copying.

use stoker_cuda_wire::call::{Call, Library};
use stoker_cuda_wire::status::{self, Code, Status};

use super::Out;
use crate::session::copies::{Rows, TO_DEVICE, TO_HOST, copy};
use crate::session::session_for;

fn translate(code: Code) -> Code {
    Library::Blas.translate(code)
}

macro_rules! settings {
    ($($field:ident: $type:ty = $set:ident $get:ident;)*) => {$(
        export! {
            fn $set(handle: u64, value: $type) {
                let mut session = session_for(Call::$set)?;
                session.invoke(Call::$set, &[handle, value.into()]).map(|()| session.blas.modes(handle).$field = value)
            }
            fn $get(handle: u64, value: Out<$type>) {
                value.put(session_for(Call::$set)?.blas.modes(handle).$field).map_err(translate)
            }
        }
    )*};
}

settings! {
    stream: u64 = cublasSetStream_v2 cublasGetStream_v2;
    pointer: u32 = cublasSetPointerMode_v2 cublasGetPointerMode_v2;
    math: u32 = cublasSetMathMode cublasGetMathMode;
}

/// # Safety
/// The matrix on the host is as large as the numbers say.
unsafe fn copy_matrix(numbers: [i32; 5], from: u64, to: u64, kind: u32, stream: Option<u64>) -> Status {
    if numbers.iter().any(|&number| number < 0) {
        return Err(translate(status::INVALID_VALUE));
    }
    let [rows, count, size, from_step, to_step] = numbers.map(|number| number as u64);
    let columns = Rows { to: (to, to_step * size), from: (from, from_step * size), width: rows * size, count };
    // SAFETY: the caller's promise.
    unsafe { copy(columns, kind, stream) }.map_err(translate)
}

macro_rules! copies {
    ($($kind:ident: $matrix:ident $matrix_async:ident $vector:ident $vector_async:ident;)*) => {$(
        export! {
            fn $matrix(rows: i32, columns: i32, size: i32, from: u64, lda: i32, to: u64, ldb: i32) {
                copy_matrix([rows, columns, size, lda, ldb], from, to, $kind, None)
            }
            fn $matrix_async(rows: i32, columns: i32, size: i32, from: u64, lda: i32, to: u64, ldb: i32, stream: u64) {
                copy_matrix([rows, columns, size, lda, ldb], from, to, $kind, Some(stream))
            }
            fn $vector(count: i32, size: i32, from: u64, incx: i32, to: u64, incy: i32) {
                copy_matrix([1, count, size, incx, incy], from, to, $kind, None)
            }
            fn $vector_async(count: i32, size: i32, from: u64, incx: i32, to: u64, incy: i32, stream: u64) {
                copy_matrix([1, count, size, incx, incy], from, to, $kind, Some(stream))
            }
        }
    )*};
}

copies! {
    TO_DEVICE: cublasSetMatrix cublasSetMatrixAsync cublasSetVector cublasSetVectorAsync;
    TO_HOST: cublasGetMatrix cublasGetMatrixAsync cublasGetVector cublasGetVectorAsync;
}
