//! Tunes the allocator for a process that lives long and is mostly idle.

/// Keeps freed memory from piling up. Call it before any thread starts.
pub fn tune_allocator() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "the allocator has no safe interface")]
    // SAFETY: `mallopt` takes two integers, and holds the allocator's lock while it sets the option.
    unsafe {
        // glibc would raise this after the first large buffer, and keep an attachment's memory.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
        // Work moves between threads, and each arena would grow to the peak of all that it has met.
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}
