//! cuBLASLt. torch describes each product anew and asks for its algorithm, which is a round trip only the first time.

use stoker_cuda_wire::call::Call;
use stoker_cuda_wire::status::Status;

use crate::session::session_for;

/// # Safety
/// `words` are the call's arguments, of which the first receives a handle.
unsafe fn create(call: Call, words: &[u64]) -> Status {
    let mut session = session_for(call)?;
    // SAFETY: the caller's promise. The call fails if the first is null.
    unsafe { session.invoke(call, words).map(|()| session.blas.describe(*(words[0] as *const u64), &words[1..])) }
}

macro_rules! setters {
    ($($name:ident)*) => {$(
        export! {
            fn $name(handle: u64, attribute: u32, value: *const u8, bytes: usize) {
                let mut session = session_for(Call::$name)?;
                session.invoke(Call::$name, &[handle, attribute.into(), value as u64, bytes as u64])?;
                if !value.is_null() {
                    session.blas.set(Call::$name, handle, attribute, std::slice::from_raw_parts(value, bytes));
                }
                Ok(())
            }
        }
    )*};
}

setters!(cublasLtMatmulDescSetAttribute cublasLtMatrixLayoutSetAttribute cublasLtMatmulPreferenceSetAttribute);

export! {
    fn cublasLtMatmulDescCreate(operation: u64, compute: u32, scale: u32) {
        create(Call::cublasLtMatmulDescCreate, &[operation, compute.into(), scale.into()])
    }
    fn cublasLtMatrixLayoutCreate(layout: u64, data_type: u32, rows: u64, columns: u64, ld: u64) {
        create(Call::cublasLtMatrixLayoutCreate, &[layout, data_type.into(), rows, columns, ld])
    }
    fn cublasLtMatmulAlgoGetHeuristic(
        handle: u64, operation: u64, a: u64, b: u64, c: u64, d: u64, preference: u64, wanted: u32, results: u64, count: u64
    ) {
        let call = Call::cublasLtMatmulAlgoGetHeuristic;
        let mut session = session_for(call)?;
        let words = [handle, operation, a, b, c, d, preference, wanted.into(), results, count];
        let mut question = [crate::thread::DEVICE.get() as u32, wanted].map(u32::to_le_bytes).concat();
        words[1..7].iter().for_each(|&described| session.blas.summarize(described, &mut question));
        session.invoke_as(call, &words, Some(question))
    }
}

/// The server's, or 0 if it has none.
#[unsafe(no_mangle)]
extern "C" fn cublasLtGetVersion() -> usize {
    let part = |property: u32| {
        let mut value = 0_u32;
        // SAFETY: the call writes one `int`.
        unsafe { invoke!(cublasLtGetProperty(property, &raw mut value as u64)) }.map_or(0, |()| value as usize)
    };
    10_000 * part(0) + 100 * part(1) + part(2)
}
