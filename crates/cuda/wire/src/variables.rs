//! The environment variables that change what NVIDIA's driver and libraries compute.
//!
//! Those run on the server, so its worker takes the client's values. The server's own never apply.

use std::env;

/// None names a file or a device, so a client gains no reach by them.
pub const NAMES: [&str; 12] = [
    "CUBLAS_EMULATE_DOUBLE_PRECISION",
    "CUBLAS_EMULATE_SINGLE_PRECISION",
    "CUBLAS_EMULATION_SPECIAL_VALUES_SUPPORT_MASK",
    "CUBLAS_EMULATION_STRATEGY",
    "CUBLAS_FIXEDPOINT_EMULATION_MANTISSA_BIT_COUNT",
    "CUBLAS_WORKSPACE_CONFIG",
    "CUDA_DISABLE_JIT",
    "CUDA_DISABLE_PTX_JIT",
    "CUDA_FORCE_JIT",
    "CUDA_FORCE_PTX_JIT",
    "CUDA_LAUNCH_BLOCKING",
    "NVIDIA_TF32_OVERRIDE",
];

/// Those that this process has, as `NAME=VALUE` with a NUL after each.
pub fn current() -> String {
    NAMES.into_iter().filter_map(|name| Some(format!("{name}={}\0", env::var(name).ok()?))).collect()
}

/// Makes what [`current`] gave elsewhere this process's. It changes only those that differ.
///
/// # Safety
/// No other thread is using the environment.
pub unsafe fn adopt(variables: &str) {
    for name in NAMES {
        match variables.split('\0').find_map(|it| it.strip_prefix(name)?.strip_prefix('=')) {
            wanted if wanted == env::var(name).ok().as_deref() => {}
            // SAFETY: the caller's promise.
            Some(value) => unsafe { env::set_var(name, value) },
            // SAFETY: likewise.
            None => unsafe { env::remove_var(name) },
        }
    }
}
