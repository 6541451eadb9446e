//! Batch memory between two pools, as between a worker and the training process.

use stoker_executor::slab::{Lease, Pool};

fn send(lease: &Lease, to: &mut Pool) -> Lease {
    to.receive(lease.share().unwrap().try_clone_to_owned().unwrap()).unwrap()
}

#[test]
fn memory_is_reused_only_after_both_sides_let_go() {
    let (mut worker, mut trainer) = (Pool::default(), Pool::default());
    let filled = worker.lease(10_000).unwrap();
    let address = filled.address();
    let received = send(&filled, &mut trainer);
    // SAFETY: both leases are held, and have this many bytes.
    unsafe {
        address.add(9_999).write_volatile(42);
        assert_eq!(received.address().add(9_999).read_volatile(), 42);
    }
    drop(filled);
    let other = worker.lease(10_000).unwrap();
    assert_ne!(other.address(), address);
    drop(received);
    assert_eq!(worker.lease(10_000).unwrap().address(), address);
    assert_ne!(worker.lease(20_000).unwrap().address(), address);
}

#[test]
fn kept_batches_hold_few_descriptors() {
    let (mut worker, mut trainer) = (Pool::default(), Pool::default());
    let kept: Vec<_> = (0..500).map(|_| send(&worker.lease(100).unwrap(), &mut trainer)).collect();
    assert!(std::fs::read_dir("/proc/self/fd").unwrap().count() < kept.len() / 2);
}
