//! Says when the C library's allocator gives freed memory back to the system. Other libraries than glibc need no telling.

/// Blocks below this size are reused, and as much is kept free at the top of a heap. Larger ones go back at once.
pub fn keep_freed_memory(bytes: i32) {
    #[cfg(target_env = "gnu")]
    for setting in [libc::M_MMAP_THRESHOLD, libc::M_TRIM_THRESHOLD] {
        // SAFETY: it only changes a setting.
        unsafe { libc::mallopt(setting, bytes) };
    }
}

/// Gives back the free pages between blocks that are in use.
pub fn release_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it touches no memory that is in use.
    unsafe {
        libc::malloc_trim(0);
    }
}
