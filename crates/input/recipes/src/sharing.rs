//! Keeps a node's pixels for the consumers that are computed later than its first.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use stoker_kernels::image::Image;

/// A node is kept while the process keeps less than this for each of the node's later consumers. So the more that
/// keeping it saves, the more memory that may take.
const BYTES_PER_CONSUMER: usize = 32 << 20;
/// Nothing more is kept once the process keeps this much.
const MOST_BYTES: usize = 1 << 30;

static KEPT_BYTES: AtomicUsize = AtomicUsize::new(0);

/// All of a node's pixels.
pub struct Kept {
    pub image: Image,
    /// Whether they were made from pixels in the cache.
    pub cached: bool,
}

impl Drop for Kept {
    fn drop(&mut self) {
        KEPT_BYTES.fetch_sub(self.image.samples().len(), Relaxed);
    }
}

/// What a node knows of its consumers. This decides only how fast a result comes, so races do no harm.
#[derive(Default)]
pub struct Sharing {
    /// Whether the node has been in a schedule.
    is_scheduled: AtomicBool,
    /// Its live consumers that have not.
    waiting: AtomicUsize,
    /// The consumers that were added after it had been. A script that adds one is likely to add another.
    late: AtomicUsize,
    kept: OnceLock<Kept>,
}

impl Sharing {
    pub fn add_consumer(&self) {
        self.waiting.fetch_add(1, Relaxed);
        if self.is_scheduled.load(Relaxed) {
            self.late.fetch_add(1, Relaxed);
        }
    }

    /// A consumer is scheduled, or dropped without having been.
    pub fn remove_consumer(&self) {
        self.waiting.fetch_sub(1, Relaxed);
    }

    /// Notes that the node waits no more, and says whether it did until now.
    pub fn stop_waiting(&self) -> bool {
        !self.is_scheduled.swap(true, Relaxed)
    }

    /// Whether more consumers are expected, and there is room to keep the node for them.
    pub fn is_wanted_later(&self) -> bool {
        let consumers = self.waiting.load(Relaxed) + self.late.load(Relaxed);
        KEPT_BYTES.load(Relaxed) < consumers.saturating_mul(BYTES_PER_CONSUMER).min(MOST_BYTES)
    }

    pub fn kept(&self) -> Option<&Kept> {
        self.kept.get()
    }

    /// Holds the pixels until the node is dropped.
    pub fn keep(&self, image: Image, cached: bool) -> &Kept {
        KEPT_BYTES.fetch_add(image.samples().len(), Relaxed);
        let kept = Kept { image: image.trimmed(), cached };
        self.kept.get_or_init(|| kept)
    }
}
