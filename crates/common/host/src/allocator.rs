//! Says when the C library's allocator gives freed memory back to the system. Other libraries than glibc need no telling.

/// glibc raises its threshold for mapping a block by itself, as far as this. Before 2.35 it refuses a higher one.
pub(crate) const LARGEST_ADAPTIVE_BLOCK: usize = 32 << 20;

/// Blocks below this size are reused, and as much is kept free at the top of a heap. Larger ones go back at once.
pub fn keep_freed_memory(bytes: usize) {
    map_blocks_from(bytes);
    keep_at_top(bytes);
}

/// A block of this size gets a mapping of its own, if the heap has no room for it.
pub(crate) fn map_blocks_from(bytes: usize) {
    #[cfg(target_env = "gnu")]
    set(libc::M_MMAP_THRESHOLD, bytes);
}

/// A heap shrinks once this much is free at its top.
pub(crate) fn keep_at_top(bytes: usize) {
    #[cfg(target_env = "gnu")]
    set(libc::M_TRIM_THRESHOLD, bytes);
}

#[cfg(target_env = "gnu")]
fn set(setting: libc::c_int, bytes: usize) {
    // SAFETY: it only changes a setting.
    unsafe { libc::mallopt(setting, bytes.try_into().unwrap_or(libc::c_int::MAX)) };
}

/// The size of all blocks that have not been freed, and of the free top of the main heap. glibc says so from 2.33 on.
pub(crate) fn bytes_in_use_and_at_top() -> Option<(usize, usize)> {
    #[cfg(target_env = "gnu")]
    // SAFETY: a symbol of that name is glibc's function, which has this type and takes the heaps' locks itself.
    unsafe {
        let symbol = libc::dlsym(libc::RTLD_DEFAULT, c"mallinfo2".as_ptr());
        let read = std::mem::transmute::<*mut libc::c_void, Option<extern "C" fn() -> libc::mallinfo2>>(symbol);
        read.map(|read| read()).map(|info| (info.uordblks + info.hblkhd, info.keepcost))
    }
    #[cfg(not(target_env = "gnu"))]
    None
}

/// Gives back the free pages between blocks that are in use.
pub fn release_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it touches no memory that is in use.
    unsafe {
        libc::malloc_trim(0);
    }
}
