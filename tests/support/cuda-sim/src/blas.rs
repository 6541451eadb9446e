//! cuBLAS: its products of real matrices, and one call that gives a result.

use crate::gemm::{self, F16, F32, F64, Gemm, INVALID, Matrix, Scalar};
use crate::{Gpu, Out, Status, require};

const NOT_INITIALIZED: i32 = 1;

#[derive(Default, Clone, Copy)]
pub struct Handle {
    stream: u64,
    is_on_device: bool,
}

/// The type of the scalars that go with a `cublasComputeType_t`, or with a `cudaDataType` in its place.
fn scale_kind(compute: u32) -> u32 {
    match compute {
        ..64 => compute,
        64 | 65 => F16,
        70 | 71 => F64,
        _ => F32,
    }
}

impl Gpu {
    fn handle(&mut self, handle: u64) -> Status<&mut Handle> {
        self.blas.get(handle).map_err(|_| NOT_INITIALIZED)
    }

    /// # Safety
    /// The scalars are where the handle's mode says.
    unsafe fn gemm(
        &mut self,
        handle: u64,
        numbers: [u32; 6],
        scale: u32,
        scalars: [u64; 2],
        [a, b, c]: [Matrix; 3],
    ) -> Status {
        let (Handle { stream, is_on_device }, [transa, transb, m, n, k, batch]) = (*self.handle(handle)?, numbers);
        require(transa.max(transb) < 3, INVALID)?;
        // SAFETY: the caller's promise.
        let [alpha, beta] = scalars.map(|start| unsafe { Scalar::new(scale, start, is_on_device) });
        let (transposes, sizes, matrices) = ([transa != 0, transb != 0], [m, n, k].map(|it| it as usize), [a, b, c, c]);
        self.multiply(
            stream,
            Gemm { transposes, sizes, scalars: [alpha?, beta?], matrices, batch: batch.into(), bias: None },
        )
    }
}

macro_rules! typed {
    ($($kind:ident $single:ident $batched:ident)*) => {$(
        export! {
            fn $single(
                gpu, handle: u64, transa: u32, transb: u32, m: u32, n: u32, k: u32, alpha: u64, a: u64, lda: u32, b: u64,
                ldb: u32, beta: u64, c: u64, ldc: u32
            ) {
                let matrices = [(a, lda), (b, ldb), (c, ldc)].map(|(start, ld)| Matrix::new(start, $kind, ld, 0));
                gpu.gemm(handle, [transa, transb, m, n, k, 1], $kind, [alpha, beta], matrices)
            }
            fn $batched(
                gpu, handle: u64, transa: u32, transb: u32, m: u32, n: u32, k: u32, alpha: u64, a: u64, lda: u32,
                a_stride: u64, b: u64, ldb: u32, b_stride: u64, beta: u64, c: u64, ldc: u32, c_stride: u64, batch: u32
            ) {
                let given = [(a, lda, a_stride), (b, ldb, b_stride), (c, ldc, c_stride)];
                let matrices = given.map(|(start, ld, stride)| Matrix::new(start, $kind, ld, stride));
                gpu.gemm(handle, [transa, transb, m, n, k, batch], $kind, [alpha, beta], matrices)
            }
        }
    )*};
}

typed!(F32 cublasSgemm_v2 cublasSgemmStridedBatched F64 cublasDgemm_v2 cublasDgemmStridedBatched);

export! {
    fn cublasCreate_v2(gpu, handle: Out<u64>) {
        for (name, value) in std::env::vars().filter(|(name, _)| name.starts_with("CUBLAS_") || name.contains("TF32")) {
            gpu.schedule.trace(format_args!("cuBLAS reads {name}={value}"));
        }
        gpu.device().map_err(|_| NOT_INITIALIZED).and_then(|_| handle.put(gpu.blas.add(Handle::default())))
    }
    fn cublasDestroy_v2(gpu, handle: u64) {
        gpu.blas.remove(handle).map(drop).map_err(|_| NOT_INITIALIZED)
    }
    fn cublasSetStream_v2(gpu, handle: u64, stream: u64) {
        gpu.stream(stream).map_err(|_| INVALID)?;
        gpu.handle(handle).map(|handle| handle.stream = stream)
    }
    fn cublasSetPointerMode_v2(gpu, handle: u64, mode: u32) {
        require(mode < 2, INVALID).and(gpu.handle(handle)).map(|handle| handle.is_on_device = mode == 1)
    }
    fn cublasSetMathMode(gpu, handle: u64, mode: u32) {
        gpu.handle(handle).and(require(mode < 32, INVALID))
    }
    fn cublasSetWorkspace_v2(gpu, handle: u64, start: u64, bytes: u64) {
        require(bytes == 0 || gpu.memory.holds(start, bytes), INVALID).and(gpu.handle(handle).map(drop))
    }
    fn cublasGemmEx(
        gpu, handle: u64, transa: u32, transb: u32, m: u32, n: u32, k: u32, alpha: u64, a: u64, a_kind: u32, lda: u32,
        b: u64, b_kind: u32, ldb: u32, beta: u64, c: u64, c_kind: u32, ldc: u32, compute: u32
    ) {
        let matrices = [Matrix::new(a, a_kind, lda, 0), Matrix::new(b, b_kind, ldb, 0), Matrix::new(c, c_kind, ldc, 0)];
        gpu.gemm(handle, [transa, transb, m, n, k, 1], scale_kind(compute), [alpha, beta], matrices)
    }
    fn cublasGemmStridedBatchedEx(
        gpu, handle: u64, transa: u32, transb: u32, m: u32, n: u32, k: u32, alpha: u64, a: u64, a_kind: u32, lda: u32,
        a_stride: u64, b: u64, b_kind: u32, ldb: u32, b_stride: u64, beta: u64, c: u64, c_kind: u32, ldc: u32,
        c_stride: u64, batch: u32, compute: u32
    ) {
        let given = [(a, a_kind, lda, a_stride), (b, b_kind, ldb, b_stride), (c, c_kind, ldc, c_stride)];
        let matrices = given.map(|(start, kind, ld, stride)| Matrix::new(start, kind, ld, stride));
        gpu.gemm(handle, [transa, transb, m, n, k, batch], scale_kind(compute), [alpha, beta], matrices)
    }
    fn cublasSdot_v2(gpu, handle: u64, n: u32, x: u64, incx: u32, y: u64, incy: u32, result: u64) {
        let Handle { stream, is_on_device } = *gpu.handle(handle)?;
        require([incx, incy] == [1, 1], gemm::UNSUPPORTED)?;
        let dot = move |memory: &crate::memory::Memory| {
            let (x, y) = (gemm::read(memory, F32, x, n as usize)?, gemm::read(memory, F32, y, n as usize)?);
            Status::Ok(x.iter().zip(y).map(|(x, y)| x * y).sum::<f64>() as f32)
        };
        if is_on_device {
            return gpu.call(stream, "dot", move |memory| memory.write(result, &[dot(memory)?])).map_err(|_| INVALID);
        }
        let sum = gpu.finish_stream(stream).and_then(|()| dot(&gpu.memory)).map_err(|_| INVALID)?;
        (result as *mut f32).as_mut().map(|result| *result = sum).ok_or(INVALID)
    }
}
