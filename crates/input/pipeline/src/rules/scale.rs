//! How much may be under way at once: workers, and results that wait for the training loop.

/// A group of workers or threads, over the last half second or so.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Load {
    /// The share of the time that the training loop waited for input.
    pub waiting: f64,
    /// How many were busy, on average.
    pub busy: f64,
    /// How many were allowed.
    pub allowed: usize,
    /// How many there may ever be.
    pub most: usize,
}

/// Doubles a busy group while input is the bottleneck. Otherwise keeps enough to be about two thirds busy.
pub fn scale_workers(load: Load) -> usize {
    let (usage, is_waiting) = (load.busy / load.allowed as f64, load.waiting > 0.02);
    let wanted = match usage {
        0.9.. => 2 * load.allowed,
        0.5.. if is_waiting => 2 * load.allowed,
        ..0.5 if !is_waiting => (1.5 * load.busy).ceil() as usize,
        _ => load.allowed,
    };
    wanted.clamp(1, load.most.max(1))
}

/// How many jobs of `job_bytes` may be ahead of the consumer: as many as fit the `bound`, and always one. More than two
/// for each of the `workers` would only hold memory.
pub fn prefetch_depth(bound: u64, job_bytes: Option<u64>, workers: usize) -> usize {
    job_bytes.map_or(2, |bytes| bound / bytes.max(1)).clamp(1, 2 * workers as u64 + 2) as usize
}
