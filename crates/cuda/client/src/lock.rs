//! Takes a lock.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No panic unwinds out of a C function, so nothing is ever poisoned.
pub fn hold<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
