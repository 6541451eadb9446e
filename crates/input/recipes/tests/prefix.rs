//! Which of a recipe's results is cached, and that none is ever stale.

mod support;

use std::collections::HashSet;
use std::path::Path;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use stoker_kernels::image::resize::Filter;
use stoker_kernels::image::tensor::Layout;
use stoker_kernels::image::{Image, Rect};
use stoker_recipes::cache::{Cache, Offer};
use stoker_recipes::operator::Op;
use stoker_recipes::operators::affine::{Affine, Interpolation};
use stoker_recipes::operators::{crop::Crop, table::LookUp, transpose::Transpose};
use stoker_recipes::prefix::Caching;
use stoker_recipes::recipe::Recipe;
use stoker_recipes::schedule::Schedule;
use stoker_recipes::shape::Shape;
use stoker_recipes::source::{Format, Source};
use support::*;

const SIDE: usize = 200;

fn jpeg(random: &mut Rng) -> Vec<u8> {
    let (mut file, image) = (Vec::new(), noise(random, SIDE, SIDE, 3));
    let encoder = jpeg_encoder::Encoder::new(&mut file, 100);
    encoder.encode(image.samples(), SIDE as u16, SIDE as u16, jpeg_encoder::ColorType::Rgb).unwrap();
    file
}

fn opened(file: &[u8], cache: Option<&Cache>) -> Recipe {
    Recipe::new(Source::from_file(Format::Jpeg, Box::new(file.to_vec()), Shape::pixels(SIDE, SIDE, 3), cache).unwrap())
}

fn resized(recipe: &Recipe, side: usize) -> Recipe {
    recipe.then(resize(recipe.shape(), Some(Filter::Lanczos), (side, side), false)).unwrap()
}

fn cropped(recipe: &Recipe, corner: usize, side: usize) -> Recipe {
    recipe.then(Crop::to(Rect { x: corner, y: corner, width: side, height: side })).unwrap()
}

struct Run<'a> {
    root: &'a Path,
    limit: u64,
    started: SystemTime,
}

impl<'a> Run<'a> {
    fn new(root: &'a Path, number: u64) -> Self {
        Self { root, limit: 1 << 30, started: SystemTime::now() + Duration::from_secs(number) }
    }

    /// Computes and checks a sample, in a new process, which always has time to fill. Gives its schedule's first task.
    fn sample(&self, file: &[u8], steps: impl Fn(&Recipe) -> Vec<Recipe>) -> String {
        let cache = Cache::open(self.root, self.limit, "", self.started).unwrap();
        let recipes = steps(&opened(file, Some(&cache)));
        let mut results = Vec::from_iter(recipes.iter().map(|recipe| vec![0; recipe.shape().bytes()]));
        let schedule = Schedule::new(&recipes, Some(Caching { cache: &cache, spare_time: false }));
        let text = schedule.to_string();
        schedule.write(results.iter_mut().map(Vec::as_mut_slice), Source::read).unwrap();
        assert!(recipes.iter().zip(results).all(|(recipe, result)| literally(recipe).samples() == result), "{text}");
        text.split(';').next().unwrap().into()
    }

    /// The bytes of the entries' bodies, to the nearest thousand below.
    fn kilobytes(&self) -> Vec<u64> {
        let mut lengths = Vec::from_iter(records(self.root).iter().map(|record| record.length / 1000));
        lengths.sort();
        lengths
    }
}

#[test]
fn the_smallest_result_that_repeats_is_kept() {
    let file = jpeg(&mut Rng::with_seed(0));
    let third_epoch = |steps: &dyn Fn(&Recipe, usize) -> Vec<Recipe>| {
        let root = tempfile::tempdir().unwrap();
        let run = Run::new(root.path(), 0);
        let firsts = [0, 1, 2, 3].map(|epoch| run.sample(&file, |source| steps(source, epoch)));
        assert!(firsts[..2].iter().all(|first| first.starts_with("Source")), "{firsts:?}");
        (firsts[2].clone(), run.kilobytes())
    };
    let normalized = |recipe: Recipe| vec![recipe.then(normalize(3, Layout::Planar)).unwrap()];
    let validation = third_epoch(&|source, _| normalized(cropped(&resized(source, 100), 10, 80)));
    assert_eq!(validation, ("Cached 80x80x3 at 0,0".into(), vec![19]));
    let diffusion = third_epoch(&|source, epoch| normalized(cropped(&resized(source, 100), epoch, 80)));
    assert_eq!(diffusion, ("Cached 80x80x3 at 2,2".into(), vec![30]));
    let imagenet = third_epoch(&|source, epoch| normalized(resized(&cropped(source, epoch, 150), 64)));
    assert_eq!(imagenet, ("Cached 150x150x3 at 2,2".into(), vec![120]));
    let enlarged = third_epoch(&|source, _| normalized(resized(source, 400)));
    assert_eq!(enlarged, ("Cached 200x200x3 at 0,0".into(), vec![120]));
    let views = third_epoch(&|source, _| {
        let small = resized(source, 100);
        vec![cropped(&small, 0, 70), cropped(&small, 30, 70)]
    });
    assert_eq!(views, ("Cached 100x100x3 at 0,0".into(), vec![30]));
}

#[test]
fn jobs_with_one_seed_share_the_source_and_keep_no_random_crop() {
    let (root, file) = (tempfile::tempdir().unwrap(), jpeg(&mut Rng::with_seed(1)));
    let jobs = [0, 1, 2].map(|number| Run::new(root.path(), number));
    for epoch in 0..6 {
        let firsts = jobs.each_ref().map(|job| job.sample(&file, |it| vec![resized(&cropped(it, epoch, 150), 64)]));
        assert!(epoch == 0 || firsts[1..].iter().all(|first| first.starts_with("Cached 150x150")), "{firsts:?}");
    }
    // The first epoch can't be told from a script that is run again.
    assert!(matches!(jobs[0].kilobytes()[..], [120] | [12, 120]));
}

#[test]
fn another_file_or_argument_is_never_served_stale() {
    let (root, mut random) = (tempfile::tempdir().unwrap(), Rng::with_seed(2));
    let (run, mut file) = (Run::new(root.path(), 0), jpeg(&mut random));
    let shift = |by: f64| {
        let matrix = [2.0, 0.0, by, 0.0, 2.0, 0.0];
        Op::from(Affine { size: (70, 70), matrix, interpolation: Interpolation::Bilinear, fill: [0; 3] })
    };
    let table = |last: u8| {
        let mut table = [[0; 256]; 3];
        table[2][128..].fill(last);
        Op::from(LookUp::new(table))
    };
    let chains = [
        vec![shift(0.5)],
        vec![shift(0.51)],
        vec![Transpose::MIRROR.into(), shift(0.5)],
        vec![table(1), shift(0.5)],
        vec![table(2), shift(0.5)],
    ];
    for _ in 0..2 {
        for chain in &chains {
            let firsts = [(); 3].map(|()| run.sample(&file, |source| vec![source.finish(chain.clone()).unwrap()]));
            assert_eq!(firsts[2], "Cached 70x70x3 at 0,0");
        }
        let quantizer = file.windows(2).position(|marker| marker == [0xff, 0xdb]).unwrap();
        file[quantizer + 6] += 1;
    }
    assert_eq!(shift(f64::NAN).digest(), None);
    assert_eq!(HashSet::from([0.0, -0.0, 1.0, 1.0 + f64::EPSILON].map(|by| shift(by).digest().unwrap())).len(), 4);
}

#[test]
fn random_graphs_give_the_same_from_the_cache_and_from_a_damaged_one() {
    let (root, file) = (tempfile::tempdir().unwrap(), jpeg(&mut Rng::with_seed(3)));
    let (run, mut hits) = (Run::new(root.path(), 0), HashSet::new());
    for seed in 0..40 {
        let steps = |source: &Recipe| {
            let (mut random, mut nodes) = (Rng::with_seed(seed), vec![source.clone()]);
            Vec::from_iter((0..1 + seed % 2).map(|_| random_view(&mut random, &mut nodes)))
        };
        hits.extend([(); 3].map(|()| run.sample(&file, steps)).into_iter().filter(|it| it.starts_with("Cached")));
        for segment in segments(root.path()).iter().filter(|_| seed % 4 == 0) {
            for record in segment.all() {
                std::os::unix::fs::FileExt::write_all_at(segment.file(), b"damage", record.start + record.length / 2)
                    .unwrap();
            }
        }
        run.sample(&file, steps);
    }
    assert!(hits.len() > 10, "{hits:?}");
}

/// Keys rest on that text being whole. An image's is not, and is refused.
#[test]
fn no_other_debug_text_is_written_by_hand() {
    let (mut paths, mut found) = (vec![Path::new("src").to_owned(), "../kernels/src".into()], Vec::new());
    while let Some(path) = paths.pop() {
        match std::fs::read_to_string(&path) {
            Ok(text) => found.extend(text.lines().filter_map(|line| Some(line.split_once("Debug for ")?.1.to_owned()))),
            Err(_) => paths.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path())),
        }
    }
    found.sort();
    assert_eq!(found, ["Image {", "Op {"]);
    assert!(format!("{:?}", Image::new(9, 9, 1)).contains(" starting ["));
}

#[test]
fn files_whose_pixels_do_not_fit_get_an_index_for_which_pixels_make_way() {
    let (root, mut random) = (tempfile::tempdir().unwrap(), Rng::with_seed(4));
    let run = Run { limit: 560_000, ..Run::new(root.path(), 0) };
    let files = Vec::from_iter((0..30).map(|_| jpeg(&mut random)));
    // An entry's worth is measured, so the cache is filled with entries of a known one: that of such files' pixels.
    let (cache, saves) = (Cache::open(run.root, run.limit, "", run.started).unwrap(), Duration::from_micros(500));
    let offer = Offer { length: 0, saves, extra: Duration::ZERO, repeats: true, is_free: true };
    assert!((1..=4).all(|hash| cache.write(hash, &[], &[&vec![1; 3 * SIDE * SIDE]], &offer)));
    for epoch in 0..4 {
        files.iter().for_each(|file| _ = run.sample(file, |source| vec![cropped(source, 9 * epoch, 99)]));
        assert!(epoch > 0 || run.kilobytes() == [120; 4]);
        assert!(records(root.path()).iter().map(|record| record.size()).sum::<u64>() <= run.limit);
    }
    let (indexes, pixels): (Vec<_>, Vec<_>) = run.kilobytes().into_iter().partition(|&size| size < 9);
    assert!(indexes.len() == files.len() && (1..4).contains(&pixels.len()), "{indexes:?} {pixels:?}");
}
