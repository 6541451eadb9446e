//! Takes the GIL at once.
//!
//! A thread that asks for it usually gets it after 5 ms, or when its holder next lets go. A profile made that way would
//! blame each stretch of Python on the call that follows it.

use std::ffi::{CStr, c_int, c_ulong, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use pyo3::ffi;
use pyo3::prelude::*;

/// In microseconds, and one that no script would choose.
const SHORT_INTERVAL: c_ulong = 23;
const LONGEST_YIELD: Duration = Duration::from_micros(500);

type Pending = extern "C" fn(*mut c_void) -> c_int;

/// How each version of CPython can be made to give the GIL up, by a thread that doesn't have it.
enum Way {
    /// Up to 3.11 a pending call from another thread goes unnoticed, but the switch interval is a plain global.
    Interval { get: unsafe extern "C" fn() -> c_ulong, set: unsafe extern "C" fn(c_ulong) },
    /// 3.12 notices a call that is pending for any thread of an interpreter.
    AnyThread {
        interpreter: unsafe extern "C" fn() -> *mut c_void,
        add: unsafe extern "C" fn(*mut c_void, Pending, *mut c_void, c_int) -> c_int,
    },
    /// From 3.13 the public function is enough.
    MainThread,
}

static WAY: LazyLock<Option<Way>> = LazyLock::new(|| {
    /// # Safety
    /// `F` must be the type of a pointer to that function.
    unsafe fn find<F>(name: &CStr) -> Option<F> {
        // SAFETY: the name is a C string, and the caller vouches for the type.
        unsafe {
            let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
            (!address.is_null()).then(|| std::mem::transmute_copy(&address))
        }
    }
    // SAFETY: the version is a static C string, and those are the functions' signatures in these versions.
    unsafe {
        Some(match CStr::from_ptr(ffi::Py_GetVersion()).to_bytes().get(..4)? {
            b"3.10" | b"3.11" => {
                Way::Interval { get: find(c"_PyEval_GetSwitchInterval")?, set: find(c"_PyEval_SetSwitchInterval")? }
            }
            b"3.12" => {
                Way::AnyThread { interpreter: find(c"PyInterpreterState_Main")?, add: find(c"_PyEval_AddPendingCall")? }
            }
            _ => Way::MainThread,
        })
    }
});

/// Chooses the way, under the GIL.
pub fn prepare(_: Python) {
    LazyLock::force(&WAY);
}

static USUAL_INTERVAL: AtomicU64 = AtomicU64::new(0);
static IS_WANTED: AtomicBool = AtomicBool::new(false);
static IS_PENDING: AtomicBool = AtomicBool::new(false);

/// The GIL's holder runs this between two instructions.
extern "C" fn yield_gil(_: *mut c_void) -> c_int {
    IS_PENDING.store(false, SeqCst);
    if IS_WANTED.load(SeqCst) {
        let start = Instant::now();
        // SAFETY: a pending call has the GIL, and takes it back with the state that it gave up.
        unsafe {
            let state = ffi::PyEval_SaveThread();
            while IS_WANTED.load(SeqCst) && start.elapsed() < LONGEST_YIELD {
                std::thread::sleep(Duration::from_micros(10));
            }
            ffi::PyEval_RestoreThread(state);
        }
    }
    0
}

fn hurry() {
    let ask = |add: &dyn Fn() -> c_int| {
        IS_WANTED.store(true, SeqCst);
        if !IS_PENDING.swap(true, SeqCst) && add() != 0 {
            IS_PENDING.store(false, SeqCst);
        }
    };
    // SAFETY: none of these needs the GIL, and the sampler ends before the interpreter does.
    unsafe {
        match *WAY {
            Some(Way::Interval { get, set }) if get() > SHORT_INTERVAL => {
                USUAL_INTERVAL.store(get(), SeqCst);
                set(SHORT_INTERVAL);
            }
            Some(Way::AnyThread { interpreter, add }) => ask(&|| add(interpreter(), yield_gil, null_mut(), 0)),
            Some(Way::MainThread) => ask(&|| ffi::Py_AddPendingCall(Some(yield_gil), null_mut())),
            Some(Way::Interval { .. }) | None => {}
        }
    }
}

/// Goes back to waiting as any thread does.
pub fn stop_hurrying() {
    IS_WANTED.store(false, SeqCst);
    if let (usual @ 1.., Some(Way::Interval { get, set })) = (USUAL_INTERVAL.swap(0, SeqCst), &*WAY) {
        // SAFETY: as in `hurry`.
        unsafe {
            if get() == SHORT_INTERVAL {
                set(usual);
            }
        }
    }
}

/// Calls `look` with the innermost frame of a thread, if it has one.
pub fn with_frame<T>(thread: u64, at_once: bool, look: impl FnOnce(Bound<PyAny>) -> PyResult<T>) -> Option<T> {
    if at_once {
        hurry();
    }
    let result = Python::try_attach(|py| {
        stop_hurrying();
        let current_frames = py.import("sys").ok()?.getattr("_current_frames").ok()?;
        // A collection inside `_current_frames` deadlocks some versions.
        // SAFETY: this thread has the GIL.
        let was_collecting = unsafe { ffi::PyGC_Disable() } != 0;
        let frames = current_frames.call0();
        if was_collecting {
            // SAFETY: as above.
            unsafe { ffi::PyGC_Enable() };
        }
        let frame = frames.ok()?.get_item(thread).ok()?;
        look(frame).ok()
    });
    stop_hurrying();
    result.flatten()
}
