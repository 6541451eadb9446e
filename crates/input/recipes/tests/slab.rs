//! Batch memory between two pools, as between a worker and the training process.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};

use fastrand::Rng;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use stoker_recipes::slab::{LARGE, Lease, Pool};

fn send(lease: &Lease, to: &mut Pool) -> Lease {
    let whole = to.receive(lease.share().unwrap().try_clone_to_owned().unwrap()).unwrap();
    to.take_discarded();
    whole.part(lease.range()).unwrap()
}

fn end_batch(worker: &mut Pool) {
    worker.end_batch(2);
    worker.take_discarded();
}

fn filled(lease: Lease, value: u8) -> Lease {
    // SAFETY: the lease is held, and has this many bytes.
    unsafe { lease.address().write_bytes(value, lease.range().len()) };
    lease
}

fn holds(lease: &Lease, value: u8) -> bool {
    // SAFETY: as above.
    let bytes = unsafe { std::slice::from_raw_parts(lease.address(), lease.range().len()) };
    bytes.iter().step_by(1000).chain(bytes.last()).all(|&byte| byte == value)
}

fn file_of(lease: &Lease) -> File {
    lease.descriptor().unwrap().try_clone_to_owned().unwrap().into()
}

fn resident(file: &File) -> usize {
    file.metadata().unwrap().blocks() as usize * 512
}

#[test]
fn memory_is_reused_only_after_both_sides_let_go() {
    let (mut worker, mut trainer) = (Pool::default(), Pool::default());
    let sent = filled(worker.lease(LARGE).unwrap(), 42);
    let (address, received) = (sent.address(), send(&sent, &mut trainer));
    assert!(holds(&received, 42));
    drop(sent);
    let other = worker.lease(LARGE).unwrap();
    assert_ne!(other.address(), address);
    assert!(!received.is_slow_to_drop());
    drop(received);
    assert_eq!(worker.lease(LARGE + 1000).unwrap().address(), address);
    assert_ne!(worker.lease(2 * LARGE).unwrap().address(), address);
}

#[test]
fn nothing_that_is_held_changes() {
    let (mut worker, mut trainer, mut random) = (Pool::default(), Pool::default(), Rng::with_seed(0));
    let mut held = Vec::new();
    for batch in 0..150 {
        for _ in 0..random.usize(1..8) {
            let (length, value) = (1 + random.usize(..1 << 21) / (1 << random.usize(..12)), random.u8(1..));
            let sent = filled(worker.lease(length).unwrap(), value);
            held.push((send(&sent, &mut trainer), value));
            held.extend((random.usize(..10) == 0).then_some((sent, value)));
        }
        end_batch(&mut worker);
        assert!(held.iter().all(|(lease, value)| holds(lease, *value)), "in batch {batch}");
        // Most go at once, and a few stay for long.
        held.retain(|&(_, value)| random.usize(..if value < 20 { 80 } else { 2 }) > 0);
        if batch % 60 == 59 {
            trainer.end_pass();
        }
    }
}

#[test]
fn one_tensor_that_is_kept_does_not_keep_its_neighbours() {
    let (mut worker, mut trainer) = (Pool::default(), Pool::default());
    let sent: Vec<_> = (0..10).map(|index| filled(worker.lease(100_000).unwrap(), index)).collect();
    let mut received: Vec<_> = sent.iter().map(|lease| send(lease, &mut trainer)).collect();
    let (kept, file) = (received.swap_remove(5), file_of(&sent[5]));
    drop((sent, received));
    assert!(resident(&file) > 900_000);
    for _ in 0..40 {
        send(&worker.lease(8).unwrap(), &mut trainer);
        end_batch(&mut worker);
    }
    assert!(resident(&file) < 300_000 && holds(&kept, 5));
}

#[test]
fn a_cleared_pool_frees_what_others_still_map() {
    let (mut worker, mut trainer) = (Pool::default(), Pool::default());
    let file = file_of(&send(&filled(worker.lease(LARGE).unwrap(), 1), &mut trainer));
    trainer.end_pass();
    trainer.take_discarded();
    assert!(resident(&file) >= LARGE);
    trainer.clear();
    trainer.take_discarded();
    assert!(resident(&file) < LARGE / 8);
}

#[test]
fn kept_batches_hold_few_descriptors() {
    setrlimit(Resource::Nofile, Rlimit { current: Some(600), ..getrlimit(Resource::Nofile) }).unwrap();
    let (mut worker, mut trainer) = (Pool::default(), Pool::default());
    let mut next = || {
        end_batch(&mut worker);
        send(&worker.lease(LARGE).unwrap(), &mut trainer)
    };
    let kept: Vec<_> = (0..1000).map(|_| next()).collect();
    assert!(kept[0].descriptor().is_some() && kept.iter().any(|lease| lease.descriptor().is_none()));
}

#[test]
fn memory_that_was_exported_is_never_reused() {
    let (mut worker, mut trainer) = (Pool::default(), Pool::default());
    let sent = filled(worker.lease_unpacked(100).unwrap(), 1);
    let file = File::from(sent.export().unwrap().try_clone_to_owned().unwrap());
    drop((send(&sent, &mut trainer), sent));
    (0..10).for_each(|_| drop(filled(worker.lease_unpacked(100).unwrap(), 2)));
    worker.clear();
    drop((worker, trainer));
    let mut contents = [0; 100];
    file.read_exact_at(&mut contents, 0).unwrap();
    assert_eq!(contents, [1; 100]);
}
