//! The cache: reading, admitting, damage and eviction.

mod support;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use stoker_kernels::image::Image;
use stoker_kernels::image::geometry::crop;
use stoker_recipes::cache::{Cache, Key};
use stoker_recipes::shape::Shape;
use stoker_recipes::source::{Format, Source};
use support::*;

fn open(root: &Path, limit: u64) -> Cache {
    Cache::open(root, limit, "a decoder", SystemTime::now()).unwrap()
}

fn store(cache: &Cache, name: usize, image: &Image) -> Option<Key> {
    let key = cache.key(&name.to_le_bytes(), Shape::of(image)).unwrap();
    cache.admit(key, true).ok()?.fill(image);
    Some(key)
}

fn entries(root: &Path) -> Vec<PathBuf> {
    fs::read_dir(root.join("pixels-1/entries")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn gives_back_any_region() {
    let (root, mut random) = (tempfile::tempdir().unwrap(), Rng::with_seed(0));
    let cache = open(root.path(), 1 << 30);
    for name in 0..30 {
        let (width, height) = (random.usize(64..900), random.usize(64..300));
        let image = noise(&mut random, width, height, [1, 3, 4][name % 3]);
        let key = store(&cache, name, &image).unwrap();
        for region in [image.bounds(), random_rect(&mut random, image.bounds())] {
            assert_eq!(cache.read(key, region), Some(crop(&image, region)));
        }
    }
}

#[test]
fn admits_a_file_on_its_second_use_in_any_process() {
    let root = tempfile::tempdir().unwrap();
    let (first, second) = (open(root.path(), 1 << 30), open(root.path(), 1 << 30));
    let key = first.key(b"file", Shape::pixels(99, 99, 3)).unwrap();
    assert!(first.admit(key, false).is_err());
    assert!(second.admit(key, false).is_ok());
}

#[test]
fn a_damaged_entry_is_a_miss_and_is_removed() {
    let (root, mut random) = (tempfile::tempdir().unwrap(), Rng::with_seed(1));
    // Room for one, so that a damaged entry's bytes must be given back.
    let (cache, image) = (open(root.path(), 40_000), noise(&mut random, 80, 80, 3));
    for round in 0..100 {
        let key = store(&cache, 0, &image).unwrap();
        let path = entries(root.path()).remove(0);
        let mut bytes = fs::read(&path).unwrap();
        let at = random.usize(..bytes.len());
        match round % 3 {
            0 => bytes[at] ^= 1 << random.u8(..8),
            1 => bytes.truncate(at),
            _ => bytes.rotate_left(8 * 80 * 3 + 8),
        }
        fs::write(&path, bytes).unwrap();
        assert_eq!((cache.read(key, image.bounds()), cache.contains(key)), (None, false));
    }
}

#[test]
fn a_full_cache_keeps_what_is_in_use_and_evicts_the_rest() {
    let (root, image) = (tempfile::tempdir().unwrap(), noise(&mut Rng::with_seed(2), 100, 100, 3));
    let limit = 8192 + 4 * 32768 + 8192;
    let cache = open(root.path(), limit);
    let kept: Vec<_> = (0..9).filter_map(|name| store(&cache, name, &image)).collect();
    assert_eq!((kept.len(), entries(root.path()).len()), (4, 4));

    for path in entries(root.path()) {
        File::open(path).unwrap().set_modified(SystemTime::now() - Duration::from_secs(3600)).unwrap();
    }
    let next_run = Cache::open(root.path(), limit, "a decoder", SystemTime::now() + Duration::from_secs(1)).unwrap();
    assert!(next_run.read(kept[0], image.bounds()).is_some());
    assert_eq!((10..19).filter_map(|name| store(&next_run, name, &image)).count(), 3);
    assert_eq!(kept.iter().map(|&key| next_run.contains(key)).collect::<Vec<_>>(), [true, false, false, false]);
}

fn age(path: &Path, by: Duration) {
    File::open(path).unwrap().set_modified(SystemTime::now() - by).unwrap();
}

#[test]
fn a_run_with_a_small_limit_adds_that_much_and_evicts_nothing() {
    let (root, image) = (tempfile::tempdir().unwrap(), noise(&mut Rng::with_seed(5), 100, 100, 3));
    let run = |number: u64, room: u64| {
        let started = SystemTime::now() + Duration::from_secs(number);
        Cache::open(root.path(), 8192 + room * 34_000, "a decoder", started).unwrap()
    };
    let fill =
        |cache: &Cache, names: std::ops::Range<usize>| Vec::from_iter(names.filter_map(|it| store(cache, it, &image)));
    let large = run(0, 10);
    let first = fill(&large, 0..7);
    entries(root.path()).iter().for_each(|path| age(path, Duration::from_secs(3600)));
    assert_eq!([1, 2, 3].map(|number| fill(&run(number, 2), 100 * number as usize..500).len()), [2, 1, 0]);
    assert!(first.len() == 7 && first.iter().all(|&key| large.contains(key)));
    assert_eq!(fill(&run(4, 9), 1000..1020).len(), 7, "a run of about the same size does evict");
}

#[test]
fn unused_entries_expire_and_no_link_is_followed() {
    let (root, image) = (tempfile::tempdir().unwrap(), noise(&mut Rng::with_seed(6), 100, 100, 3));
    let cache = open(root.path(), 1 << 30);
    let keys = [0, 1].map(|name| store(&cache, name, &image).unwrap());
    let (contained, mine) = (root.path().join("containers-1/a/pixels-1/entries"), root.path().join("mine"));
    for folder in [&contained, &mine] {
        fs::create_dir_all(folder).unwrap();
        fs::write(folder.join("old"), "").unwrap();
    }
    std::os::unix::fs::symlink(&mine, root.path().join("containers-1/a/link")).unwrap();
    for path in entries(root.path()).into_iter().chain([contained.join("old"), mine.join("old")]) {
        age(&path, Duration::from_secs(8 * 24 * 3600));
    }
    cache.read(keys[0], image.bounds()).unwrap();
    open(root.path(), 1 << 20);
    assert_eq!(keys.map(|key| cache.contains(key)), [true, false]);
    assert_eq!([contained, mine].map(|folder| folder.join("old").exists()), [false, true]);
}

#[test]
fn transient_entries_have_no_name_and_are_shared_within_a_run() {
    let (root, mut random) = (tempfile::tempdir().unwrap(), Rng::with_seed(7));
    let (image, started) = (noise(&mut random, 100, 100, 3), SystemTime::now());
    let join = |note: &str| Cache::join(root.path(), 400_000, "", started, root.path().join(note)).unwrap();
    let (first, second, stranger) = (join("run"), join("run"), join("another run"));
    let (ours, theirs) = (first.transient().unwrap(), second.transient().unwrap());
    let mut bytes = Vec::new();
    ours.write_blob(7, b"a result");
    assert!(theirs.read_blob(7, &mut bytes) && bytes == b"a result");
    let keys = Vec::from_iter((0..20).filter_map(|name| store([ours, theirs][name % 2], name, &image)));
    assert_eq!((keys.len(), store(&first, 99, &image)), (11, None), "one limit is for both kinds");
    for &key in &keys {
        let region = random_rect(&mut random, image.bounds());
        assert_eq!([ours, theirs].map(|it| it.read(key, region)), [(); 2].map(|()| Some(crop(&image, region))));
        assert!(!first.contains(key) && !stranger.transient().unwrap().contains(key));
    }
    assert_eq!(entries(root.path()), Vec::<PathBuf>::new());

    // The note's descriptor comes to stand for another file.
    drop((first, second, stranger));
    let others = Vec::from_iter((0..20).map(|_| tempfile::tempfile().unwrap()));
    let late = join("run");
    late.transient().unwrap().write_blob(8, b"another");
    assert!(!late.transient().unwrap().contains(keys[0]));
    assert!(others.iter().all(|file| file.metadata().unwrap().len() == 0));
}

#[test]
fn files_whose_pixels_do_not_fit_get_an_index_for_which_pixels_make_way() {
    let (root, mut random) = (tempfile::tempdir().unwrap(), Rng::with_seed(3));
    let (limit, shape) = (540_000, Shape::pixels(200, 200, 3));
    let cache = open(root.path(), limit);
    let files = Vec::from_iter((0..30).map(|_| {
        let (mut file, image) = (Vec::new(), noise(&mut random, 200, 200, 3));
        jpeg_encoder::Encoder::new(&mut file, 100)
            .encode(image.samples(), 200, 200, jpeg_encoder::ColorType::Rgb)
            .unwrap();
        file
    }));
    let sizes = || Vec::from_iter(entries(root.path()).iter().map(|path| path.metadata().unwrap().len()));
    for epoch in 0..6 {
        for file in &files {
            let source = Source::from_file(Format::Jpeg, Box::new(file.clone()), shape, Some(&cache)).unwrap();
            let region = random_rect(&mut random, shape.bounds());
            let [found, expected] = [Some(&cache), None].map(|it| source.read(region, it, false).unwrap().image);
            assert_eq!(found, expected);
        }
        assert_eq!(sizes().is_empty(), epoch == 0);
        assert!(sizes().iter().map(|size| size.next_multiple_of(4096)).sum::<u64>() <= limit);
        if epoch == 3 {
            let index = entries(root.path()).into_iter().find(|it| it.metadata().unwrap().len() < 9000).unwrap();
            fs::write(index, [7; 4008]).unwrap();
        }
    }
    let (indexes, pixels): (Vec<_>, Vec<_>) = sizes().into_iter().partition(|&size| size < files[0].len() as u64 / 20);
    assert!(indexes.len() + pixels.len() == files.len() && (1..4).contains(&pixels.len()), "{indexes:?} {pixels:?}");
}

#[test]
fn small_files_share_what_indexes_may_take() {
    let (root, mut random) = (tempfile::tempdir().unwrap(), Rng::with_seed(4));
    let shape = Shape::pixels(110, 110, 3);
    let mut files = Vec::from_iter((0..200).map(|_| {
        let (mut file, image) = (Vec::new(), noise(&mut random, 110, 110, 3));
        let encoder = jpeg_encoder::Encoder::new(&mut file, 100);
        encoder.encode(image.samples(), 110, 110, jpeg_encoder::ColorType::Rgb).unwrap();
        file
    }));
    for _ in 0..8 {
        let cache = open(root.path(), 800_000);
        random.shuffle(&mut files);
        for file in &files {
            let source = Source::from_file(Format::Jpeg, Box::new(file.clone()), shape, Some(&cache)).unwrap();
            source.read(random_rect(&mut random, shape.bounds()), Some(&cache), false).unwrap();
        }
    }
    let indexes = entries(root.path()).iter().filter(|path| path.metadata().unwrap().len() <= 4096).count();
    let share = (indexes * 4096) as f64 / files.iter().map(Vec::len).sum::<usize>() as f64;
    assert!((0.03..0.05).contains(&share), "{share} with files of {}", files[0].len());
}
