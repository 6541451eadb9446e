//! Batches on several threads, and the budget that they come from.

mod support;

use std::path::Path;

use fastrand::Rng;
use stoker_kernels::image::{Image, Rect};
use stoker_recipes::batch::{Job, MOST_HELPERS, Resources, compute};
use stoker_recipes::budget::{Budget, MEMORY};
use stoker_recipes::operators::crop::Crop;
use stoker_recipes::recipe::Recipe;
use stoker_recipes::source::Source;
use support::*;

fn budget(folder: &Path, cores: &[usize]) -> Budget {
    Budget::new(folder.join("budget"), cores.to_vec())
}

fn run(views: &[Recipe], budget: &Budget, check: impl FnMut() -> Result<(), ()>) -> Result<Vec<Vec<u8>>, ()> {
    let mut results: Vec<_> = views.iter().map(|recipe| vec![0; recipe.shape().bytes()]).collect();
    let jobs = views.iter().zip(&mut results).map(|(recipe, destination)| Job { recipe, destination });
    compute(jobs.collect(), Resources { budget: Some(budget), ..Resources::default() }, check)?;
    Ok(results)
}

#[test]
fn threads_and_shared_sources_change_nothing() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), Rng::with_seed(0));
    let mut nodes: Vec<_> = (0..40).map(|_| random_source(&mut random, 400)).collect();
    let views: Vec<_> = (0..100).map(|_| random_view(&mut random, &mut nodes)).collect();
    let expected: Vec<_> = views.iter().map(|recipe| literally(recipe).samples().to_vec()).collect();
    let budget = budget(folder.path(), &[0, 1, 2, 3]);
    assert!(run(&views, &budget, || Ok(())) == Ok(expected));
    assert_eq!(run(&views, &budget, || Err(())), Err(()));
    assert_eq!(std::iter::from_fn(|| budget.claim_core()).collect::<Vec<_>>().len(), 4);
}

#[test]
fn with_no_memory_to_spare_the_caller_does_every_large_image() {
    let folder = tempfile::tempdir().unwrap();
    let large = || Recipe::new(Source::from_pixels(Image::new(3000, 3000, 1))).then(Crop::to(Rect::of_size(9, 9)));
    let views: Vec<_> = (0..6).map(|_| large().unwrap()).collect();
    let budget = budget(folder.path(), &[0, 1, 2, 3]);
    let (_all, mut done_here) = (budget.claim_memory(MEMORY).unwrap(), 0);
    let count = || {
        done_here += 1;
        Ok(())
    };
    run(&views, &budget, count).unwrap();
    assert_eq!(done_here, 6);
}

#[test]
fn eight_ranks_share_one_budget() {
    let folder = tempfile::tempdir().unwrap();
    let ranks: Vec<_> = (0..8).map(|_| budget(folder.path(), &[0, 1, 2])).collect();
    let mut cores: Vec<_> = ranks.iter().filter_map(Budget::claim_core).collect();
    assert_eq!(cores.len(), 3);
    assert!(budget(folder.path(), &[2, 7]).claim_core().is_some(), "a rank with a core of its own");
    cores.pop();
    assert!(ranks[7].claim_core().is_some());

    let memory: Vec<_> = ranks.iter().filter_map(|rank| rank.claim_memory(MEMORY / 3)).collect();
    assert_eq!(memory.len(), 2);
    assert!(ranks[0].claim_memory(MEMORY / 4).is_some(), "a refused claim keeps nothing");
}

#[test]
fn many_workers_find_every_core_of_a_large_machine() {
    let (folder, cores) = (tempfile::tempdir().unwrap(), Vec::from_iter(0..224));
    let workers: Vec<_> = (0..96).map(|_| budget(folder.path(), &cores)).collect();
    let mut claims = Vec::new();
    for _ in 0..12 {
        claims.extend(workers.iter().filter_map(Budget::claim_core));
    }
    assert_eq!(claims.len(), cores.len());
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 14, "a file for each 16 cores");

    // A claim searches only some groups, and the next goes on from there.
    claims.swap_remove(100);
    let tries = (1..=7).find_map(|tries| Some((tries, workers[0].claim_core()?)));
    assert!(tries.is_some());
}

#[test]
fn a_batch_on_a_large_machine_takes_few_helpers() {
    let (folder, cores) = (tempfile::tempdir().unwrap(), Vec::from_iter(0..128));
    let pixels = || Recipe::new(Source::from_pixels(Image::new(600, 600, 1)));
    let views: Vec<_> = (0..256).map(|_| pixels()).collect();
    // Each claim holds a file open.
    let claimed = || {
        let files = std::fs::read_dir("/proc/self/fd").unwrap().filter_map(|it| it.unwrap().path().read_link().ok());
        files.filter(|file| file.starts_with(folder.path())).count()
    };
    let check = || (claimed() <= MOST_HELPERS).then_some(()).ok_or(());
    assert!(run(&views, &budget(folder.path(), &cores), check).is_ok());
    let one = budget(folder.path(), &cores).claim_core();
    assert!(one.is_some() && claimed() == 1);
}
