//! Batch memory between two pools, as between a worker and the training process.

use std::fs::File;
use std::os::unix::fs::FileExt;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use stoker_recipes::slab::{Lease, Pool};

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
    setrlimit(Resource::Nofile, Rlimit { current: Some(300), ..getrlimit(Resource::Nofile) }).unwrap();
    let (mut worker, mut trainer) = (Pool::default(), Pool::default());
    let kept: Vec<_> = (0..500).map(|_| send(&worker.lease(100).unwrap(), &mut trainer)).collect();
    assert!(std::fs::read_dir("/proc/self/fd").unwrap().count() < 300);
    assert!(kept[0].can_be_shared() && !kept.iter().all(Lease::can_be_shared));
}

#[test]
fn memory_that_was_exported_is_never_reused() {
    let (mut worker, mut trainer) = (Pool::default(), Pool::default());
    let filled = worker.lease(100).unwrap();
    // SAFETY: the lease is held, and has this many bytes.
    let fill = |lease: &Lease, value| unsafe { lease.address().write_bytes(value, 100) };
    fill(&filled, 1);
    let file = File::from(filled.export().unwrap().try_clone_to_owned().unwrap());
    drop((send(&filled, &mut trainer), filled));
    (0..10).for_each(|_| fill(&worker.lease(100).unwrap(), 2));
    let mut contents = [0; 100];
    file.read_exact_at(&mut contents, 0).unwrap();
    assert_eq!(contents, [1; 100]);
}
