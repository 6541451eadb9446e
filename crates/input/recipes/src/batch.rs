//! Computes a batch on the calling thread, with help from as many more as the budget allows.
//!
//! The helpers end with the batch. Starting one costs about as much as a twentieth of an image, and with no threads
//! left between batches, forking is always safe.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use stoker_kernels::codec::Unusual;
use stoker_kernels::image::Rect;
use stoker_kernels::image::geometry::crop;

use crate::budget::{Budget, MEMORY_PER_THREAD};
use crate::cache::Cache;
use crate::plan::{Output, Plan};
use crate::recipe::Recipe;
use crate::rules::simplify;
use crate::source::Source;

/// The bytes of pixels that are worth starting a thread for.
const WORK_PER_THREAD: usize = 256 << 10;
/// How often the caller looks for cores that have come free.
const RECRUIT_EVERY: Duration = Duration::from_millis(5);

/// One result to write.
pub struct Job<'a> {
    /// What to compute.
    pub recipe: &'a Recipe,
    /// In what form.
    pub output: Output,
    /// Where; it has the [length](Output::length) of the output.
    pub destination: &'a mut [u8],
}

/// What a batch may use.
#[derive(Clone, Copy, Default)]
pub struct Resources<'a> {
    /// Without one, only the calling thread computes.
    pub budget: Option<&'a Budget>,
    /// Decoded pixels.
    pub cache: Option<&'a Cache>,
    /// Nobody is waiting for this batch: fill the cache, and leave the other cores alone.
    pub spare_time: bool,
}

/// How a job went: whether its pixels came from the cache, or why its file must be decoded by the caller.
pub type Outcome = Result<bool, Unusual>;

/// The jobs that read one source, which is decoded once for all of them.
struct Group<'a> {
    source: &'a Source,
    views: Vec<(usize, Plan, &'a mut [u8])>,
}

impl Group<'_> {
    fn region(&self) -> Rect {
        self.views.iter().map(|(_, plan, _)| plan.region).reduce(Rect::union).expect("a group has a job")
    }

    /// Roughly the most memory that it uses at once: the source, and one step's result.
    fn working_bytes(&self) -> usize {
        2 * self.source.shape().bytes()
    }

    fn run(mut self, resources: Resources, outcomes: &Mutex<Vec<Outcome>>) {
        let indices: Vec<usize> = self.views.iter().map(|(index, ..)| *index).collect();
        let region = self.region();
        let outcome = self.source.read(region, resources.cache, resources.spare_time).map(|read| {
            if let [(_, plan, destination)] = &mut self.views[..] {
                plan.run(read.image, destination);
            } else {
                for (_, plan, destination) in &mut self.views {
                    plan.run(crop(&read.image, region.locate(plan.region)), destination);
                }
            }
            read.cached
        });
        let mut outcomes = outcomes.lock().unwrap();
        indices.into_iter().for_each(|index| outcomes[index] = outcome);
    }
}

fn group(jobs: Vec<Job<'_>>) -> Vec<Group<'_>> {
    let mut groups = Vec::new();
    let mut places = HashMap::new();
    for (index, Job { recipe, output, destination }) in jobs.into_iter().enumerate() {
        let place = *places.entry(Arc::as_ptr(recipe.source())).or_insert_with(|| {
            groups.push(Group { source: recipe.source(), views: Vec::new() });
            groups.len() - 1
        });
        groups[place].views.push((index, simplify(Plan::new(recipe, output)), destination));
    }
    groups
}

/// Computes `jobs` and gives each one's outcome. The calling thread runs `check` between images, and an error from
/// it abandons the rest.
pub fn compute<E>(
    jobs: Vec<Job>,
    resources: Resources,
    mut check: impl FnMut() -> Result<(), E>,
) -> Result<Vec<Outcome>, E> {
    let outcomes = Mutex::new(vec![Ok(false); jobs.len()]);
    let queue = Mutex::new(group(jobs));
    let next = || queue.lock().unwrap().pop();
    let help = |budget: &Budget| {
        while let Some(group) = next() {
            let bytes = group.working_bytes();
            match (bytes > MEMORY_PER_THREAD).then(|| budget.claim_memory(bytes)) {
                Some(None) => return queue.lock().unwrap().push(group),
                _memory => group.run(resources, &outcomes),
            }
        }
    };
    std::thread::scope(|scope| {
        let mut helpers = Vec::<std::thread::ScopedJoinHandle<()>>::new();
        let mut recruited: Option<Instant> = None;
        // A helper that is refused memory puts its group back, so the queue is only done once they have all ended.
        loop {
            while let Some(group) = next() {
                if let Some(budget) = resources.budget.filter(|_| !resources.spare_time)
                    && recruited.is_none_or(|time| time.elapsed() > RECRUIT_EVERY)
                {
                    let wanted = helpers_wanted(&queue.lock().unwrap()).min(budget.cores() - 1);
                    let working = helpers.iter().filter(|helper| !helper.is_finished()).count();
                    helpers.extend((working..wanted).map_while(|_| {
                        let core = budget.claim_core()?;
                        let work = move || {
                            help(budget);
                            drop(core);
                        };
                        std::thread::Builder::new().name("stoker".into()).spawn_scoped(scope, work).ok()
                    }));
                    recruited = Some(Instant::now());
                }
                group.run(resources, &outcomes);
                check().inspect_err(|_| queue.lock().unwrap().clear())?;
            }
            if helpers.is_empty() {
                return Ok(());
            }
            for helper in helpers.drain(..) {
                helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            }
        }
    })?;
    Ok(outcomes.into_inner().unwrap())
}

fn helpers_wanted(waiting: &[Group]) -> usize {
    let work: usize = waiting.iter().map(|group| group.source.shape().bytes()).sum();
    waiting.len().min(work / WORK_PER_THREAD)
}
