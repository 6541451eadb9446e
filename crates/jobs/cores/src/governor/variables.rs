//! The variables from which libraries size their pools as they load.

/// What sizes the pools that the agent can resize.
const THREAD_VARIABLES: [&str; 4] = ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "BLIS_NUM_THREADS"];
/// What sizes those that it can't: TensorFlow's, JAX's and NumExpr's.
const POOL_VARIABLES: [&str; 3] = ["TF_NUM_INTRAOP_THREADS", "PJRT_NPROC", "NUMEXPR_NUM_THREADS"];
/// Is set in an elastic task, for the agent and for `stoker.data`.
pub const MOST_VARIABLE: &str = "STOKER_MOST_CORES";

fn set(names: &[&'static str], count: u32) -> Vec<(&'static str, String)> {
    names.iter().filter(|_| count > 0).map(|&name| (name, count.to_string())).collect()
}

/// What gives a command a number of threads; nothing for 0.
pub fn fixed_variables(threads: u32) -> Vec<(&'static str, String)> {
    [set(&THREAD_VARIABLES, threads), set(&POOL_VARIABLES, threads)].concat()
}

pub fn elastic_variables(threads: u32, most: u32) -> Vec<(&'static str, String)> {
    // SAFETY: no memory is involved.
    let most = most.min(unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as u32);
    [set(&THREAD_VARIABLES, threads), set(&POOL_VARIABLES, most), set(&[MOST_VARIABLE], most)].concat()
}
