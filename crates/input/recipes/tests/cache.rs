//! The cache: reading, admitting, damage and eviction.

mod support;

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use stoker_host::segment::Record;
use stoker_kernels::image::geometry::crop;
use stoker_kernels::image::tensor::Layout;
use stoker_recipes::cache::{Cache, Offer, Refusal};
use stoker_recipes::shape::{Element, Shape};
use support::*;
use twox_hash::XxHash3_128;

const MILLISECOND: Duration = Duration::from_millis(1);
const HOUR: u32 = 3600;

fn open(root: &Path, limit: u64) -> Cache {
    run(root, 0, limit)
}

/// Runs are told apart by their starts.
fn run(root: &Path, number: u64, limit: u64) -> Cache {
    Cache::open(root, limit, "a decoder", SystemTime::now() + Duration::from_secs(number)).unwrap()
}

fn hash(name: usize) -> u128 {
    XxHash3_128::oneshot(&name.to_le_bytes())
}

fn offer(length: usize, saves: Duration) -> Offer {
    Offer { length: length as u64, saves, extra: Duration::ZERO, repeats: true, is_free: true }
}

fn store(cache: &Cache, name: usize, bytes: &[u8], saves: Duration) -> bool {
    let offer = offer(bytes.len(), saves);
    cache.admit(&offer).is_ok() && cache.write(hash(name), &[], &[bytes], &offer)
}

/// Reads each of the `names`, and offers those that miss. Gives the hits and the writes.
fn epoch(cache: &Cache, names: Range<usize>, length: usize, saves: Duration) -> (usize, usize) {
    let (mut counts, mut bytes) = ((0, 0), Vec::new());
    for name in names {
        let contents = vec![name as u8; length];
        match cache.read_whole(hash(name), &mut bytes) {
            true => counts.0 += usize::from(bytes == contents),
            false => counts.1 += usize::from(store(cache, name, &contents, saves)),
        }
    }
    counts
}

fn usage(root: &Path) -> u64 {
    fs::read_dir(root.join("pixels-2")).unwrap().map(|entry| entry.unwrap().metadata().unwrap().blocks() * 512).sum()
}

fn age(root: &Path, seconds: u32) {
    for segment in segments(root) {
        segment.all().for_each(|it| assert!(segment.update(&it, &Record { used: it.used - seconds, ..it })));
    }
}

#[test]
fn gives_back_any_region_of_any_type() {
    let (root, mut random) = (tempfile::tempdir().unwrap(), Rng::with_seed(0));
    let cache = open(root.path(), 1 << 30);
    for name in 0..36 {
        let (width, height) = if name < 6 { (9000, 9) } else { (random.usize(1..900), random.usize(1..200)) };
        let (element, layout) =
            ([Element::U8, Element::F32][name % 2], [Layout::Planar, Layout::Interleaved][name / 2 % 2]);
        let shape = Shape { width, height, channels: [1, 3, 4][name % 3], element, layout };
        let mut image = shape.allocate(shape.bounds());
        random.fill(image.samples_mut());
        assert!(store(&cache, name, image.samples(), MILLISECOND));
        for region in [shape.bounds(), random_rect(&mut random, shape.bounds())] {
            let found = cache.read_pixels(&cache.find(hash(name)).unwrap(), shape, region);
            assert_eq!(found, Some(crop(&image, shape.in_planes(region))));
        }
    }
}

#[test]
fn a_value_is_written_and_read_in_any_parts() {
    let (root, mut random) = (tempfile::tempdir().unwrap(), Rng::with_seed(8));
    let cache = open(root.path(), 1 << 30);
    let lengths = |random: &mut Rng| {
        Vec::from_iter((0..random.usize(..8)).map(|_| [0, 1, 4096, random.usize(..9000), 200_000][random.usize(..5)]))
    };
    for name in 0..60 {
        let bytes = |length| Vec::from_iter(std::iter::repeat_with(|| fastrand::u8(..)).take(length));
        let (head, parts) = (bytes(random.usize(..6000)), Vec::from_iter(lengths(&mut random).into_iter().map(bytes)));
        assert!(cache.write(
            hash(name),
            &head,
            &Vec::from_iter(parts.iter().map(Vec::as_slice)),
            &offer(0, MILLISECOND)
        ));
        let (entry, body) = (cache.find(hash(name)).unwrap(), parts.concat());
        assert_eq!((entry.head(), entry.length(), entry.saves()), (&head[..], body.len(), MILLISECOND));
        for _ in 0..5 {
            let mut outs = Vec::from_iter(lengths(&mut random).into_iter().map(|length| vec![0; length]));
            let start = random.usize(..=body.len() / 2);
            let is_read = cache.read(&entry, start, &mut Vec::from_iter(outs.iter_mut().map(Vec::as_mut_slice)));
            let found = outs.concat();
            assert!(is_read.then_some(&found[..]) == body.get(start..start + found.len()));
        }
    }
}

#[test]
fn threads_and_handles_share_tables_that_grow() {
    let (root, started) = (tempfile::tempdir().unwrap(), SystemTime::now());
    let open = || Cache::open(root.path(), 1 << 30, "", started).unwrap();
    let caches = [open(), open()];
    std::thread::scope(|scope| {
        for cache in caches.iter().cycle().take(4) {
            scope.spawn(|| epoch(cache, 0..1500, 10, MILLISECOND));
        }
    });
    // A race may lose an entry.
    epoch(&caches[0], 0..1500, 10, MILLISECOND);
    assert_eq!(epoch(&caches[1], 0..1500, 10, MILLISECOND), (1500, 0));
    assert!(usage(root.path()) < 1800 * 4096);
}

#[test]
fn what_is_admitted_depends_on_what_it_saves_and_on_whether_it_repeats() {
    let root = tempfile::tempdir().unwrap();
    let (first, second) = (open(root.path(), 1 << 20), open(root.path(), 1 << 20));
    assert_eq!([&first, &second].map(|cache| cache.was_wanted(hash(0))), [false, true]);
    let paid = Offer { is_free: false, ..offer(100_000, MILLISECOND) };
    assert_eq!(first.admit(&paid), Ok(()));
    assert_eq!(first.admit(&Offer { saves: MILLISECOND / 100, ..paid }), Err(Refusal::Worthless));
    assert_eq!(first.admit(&Offer { repeats: false, extra: MILLISECOND, ..paid }), Err(Refusal::Worthless));
    assert_eq!(first.admit(&Offer { repeats: false, length: 600_000, is_free: true, ..paid }), Err(Refusal::NoRoom));

    let hour = Duration::from_secs(HOUR.into());
    assert!(first.write(hash(0), &[], &[b"dear"], &Offer { saves: hour, extra: hour / 2, ..paid }));
    assert_eq!((first.admit(&paid), first.admit(&Offer { is_free: true, ..paid })), (Err(Refusal::NoTime), Ok(())));
    assert!(first.read_whole(hash(0), &mut Vec::new()));
    assert_eq!(first.admit(&paid), Ok(()), "a hit pays for more");
}

#[test]
fn damage_anywhere_is_a_miss_and_heals() {
    let (root, mut random) = (tempfile::tempdir().unwrap(), Rng::with_seed(1));
    let mut missed = 0;
    for round in 0..300 {
        let cache = run(root.path(), round, 1 << 30);
        epoch(&cache, 0..12, 9000, MILLISECOND);
        assert_eq!(epoch(&cache, 0..12, 9000, MILLISECOND), (12, 0));
        let segment = segments(root.path()).swap_remove(random.usize(..8));
        let Some(record) = segment.all().next() else { continue };
        let at = if round % 2 == 0 {
            random.u64(..24) + 2048 * random.u64(..2)
        } else {
            record.start + random.u64(..record.length)
        };
        let mut bytes = [0; 4096];
        segment.file().read_at(&mut bytes, at).unwrap();
        match round / 2 % 3 {
            0 => segment.file().write_all_at(&[bytes[0] ^ 1 << random.u8(..8)], at).unwrap(),
            1 => segment.file().set_len(at).unwrap(),
            _ => segment.file().write_all_at(&bytes[..4095], at + 1).unwrap(),
        }
        for name in 0..12 {
            let mut found = Vec::new();
            let is_hit = cache.read_whole(hash(name), &mut found);
            assert!(if is_hit { found == [name as u8; 9000] } else { !cache.contains(hash(name)) });
            missed += usize::from(!is_hit);
        }
    }
    assert!(missed > 100);
}

#[test]
fn a_data_set_ten_times_the_cache_keeps_its_hits_and_after_a_restart_too() {
    let (root, limit) = (tempfile::tempdir().unwrap(), 2 << 20);
    let (cache, mut random) = (open(root.path(), limit), Rng::with_seed(2));
    let mut shuffled = |cache: &Cache| {
        let mut names = Vec::from_iter(0..1000);
        random.shuffle(&mut names);
        // Measured times vary.
        let each = |name| epoch(cache, name..name + 1, 20_000, MILLISECOND.mul_f64(1.0 + random.f64()));
        names.into_iter().map(each).fold((0, 0), |sum, (hits, writes)| (sum.0 + hits, sum.1 + writes))
    };
    let (_, kept) = shuffled(&cache);
    assert!((90..100).contains(&kept) && usage(root.path()) <= limit, "{kept}");
    assert_eq!([shuffled(&cache), shuffled(&cache)], [(kept, 0); 2]);

    age(root.path(), HOUR);
    let (hits, writes) = shuffled(&run(root.path(), 1, limit));
    assert!(hits > kept / 2 && writes < kept / 2, "{hits} {writes}");
}

#[test]
fn a_full_cache_evicts_what_is_idle_or_worth_much_less_a_little_at_a_time() {
    let (root, limit) = (tempfile::tempdir().unwrap(), 2 << 20);
    let first = open(root.path(), limit);
    let (_, kept) = epoch(&first, 0..200, 20_000, MILLISECOND);
    assert_eq!(epoch(&first, 1000..1020, 20_000, 2 * MILLISECOND).1, 0);
    assert_eq!(epoch(&first, 1000..1020, 20_000, 10 * MILLISECOND).1, 20);
    assert_eq!(epoch(&first, 2000..2050, 3000, MILLISECOND).1, 50);
    assert_eq!(epoch(&first, 1000..1020, 20_000, 10 * MILLISECOND).0, 20);
    let left = records(root.path()).len();
    assert!(left < kept + 50 && usage(root.path()) <= limit);

    age(root.path(), HOUR);
    let second = run(root.path(), 1, limit);
    assert_eq!(epoch(&second, 3000..3001, 20_000, MILLISECOND).1, 1);
    assert!(records(root.path()).len() > left - 10);
    assert_eq!(epoch(&second, 3000..3080, 20_000, MILLISECOND), (1, 79));
    assert!(usage(root.path()) <= limit);
}

#[test]
fn a_run_with_a_small_limit_adds_that_much_and_evicts_nothing() {
    let root = tempfile::tempdir().unwrap();
    let fill = |number: u64, room: u64| {
        let (cache, first) = (run(root.path(), number, 50_000 + room * 415_000), 100 * number as usize);
        epoch(&cache, first..first + 7, 400_000, MILLISECOND).1
    };
    assert_eq!(fill(0, 10), 7);
    age(root.path(), HOUR);
    assert_eq!([1, 2, 3].map(|number| fill(number, 2)), [2, 1, 0]);
    assert_eq!(records(root.path()).len(), 10);
    assert_eq!(fill(4, 9), 7, "a run of about the same size does evict");
}

#[test]
fn unused_entries_expire_and_no_link_is_followed() {
    let (root, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let contained = root.path().join("containers-1/a");
    let caches = [root.path(), &contained, other.path()].map(|root| (root, open(root, 1 << 30)));
    std::os::unix::fs::symlink(other.path(), contained.join("link")).unwrap();
    for (root, cache) in &caches {
        epoch(cache, 0..20, 20_000, MILLISECOND);
        age(root, 8 * 24 * HOUR);
        epoch(cache, 0..5, 20_000, MILLISECOND);
    }
    open(root.path(), 1 << 20);
    assert_eq!(caches.map(|(root, _)| records(root).len()), [5, 5, 20]);
    assert!(usage(root.path()) < 200_000);
}

#[test]
fn transient_entries_have_no_name_and_are_shared_within_a_run() {
    let (root, started) = (tempfile::tempdir().unwrap(), SystemTime::now());
    let join = |note: &str| Cache::join(root.path(), 400_000, "", started, root.path().join(note)).unwrap();
    let (first, second, stranger) = (join("run"), join("run"), join("another run"));
    let (ours, theirs) = (first.transient().unwrap(), second.transient().unwrap());
    assert_eq!(epoch(ours, 0..5, 30_000, MILLISECOND), (0, 5));
    assert_eq!(epoch(theirs, 0..20, 30_000, MILLISECOND), (5, 6));
    assert_eq!(epoch(&first, 0..20, 30_000, MILLISECOND), (0, 0), "one limit is for both kinds");
    assert!(!stranger.transient().unwrap().contains(hash(0)) && records(root.path()).is_empty());

    // The note's descriptor comes to stand for another file.
    drop((first, second, stranger));
    let others: Vec<File> = Vec::from_iter((0..60).map(|_| tempfile::tempfile().unwrap()));
    let late = join("run");
    assert_eq!(epoch(late.transient().unwrap(), 0..1, 10, MILLISECOND), (0, 1));
    assert!(others.iter().all(|file| file.metadata().unwrap().len() == 0));
}
