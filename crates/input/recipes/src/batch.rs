//! Computes a batch on the calling thread, with help from as many more as the budget allows.
//!
//! The helpers end with the batch. Starting one costs about as much as a twentieth of an image, and with no threads
//! left between batches, forking is always safe.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use stoker_kernels::codec::Unusual;

use crate::budget::{Budget, MEMORY_PER_THREAD};
use crate::cache::Cache;
use crate::prefix::Caching;
use crate::recipe::Recipe;
use crate::schedule::Schedule;
use crate::source::Source;

/// The bytes of pixels that are worth starting a thread for.
const WORK_PER_THREAD: usize = 256 << 10;
/// More would take the cores that the training process's own threads and the other workers are about to need.
pub const MOST_HELPERS: usize = 8;
/// How often the caller looks for cores that have come free. Each look that finds too few doubles the wait.
const RECRUIT_EVERY: Duration = Duration::from_millis(5);
const LONGEST_WAIT: Duration = Duration::from_millis(80);

/// One result to write.
pub struct Job<'a> {
    /// What to compute.
    pub recipe: &'a Recipe,
    /// Where; it has the [length](crate::shape::Shape::bytes) of the recipe's shape.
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

/// The jobs that have one main source, and so may share nodes. They make one schedule.
struct Group<'a> {
    source: &'a Source,
    indices: Vec<usize>,
    jobs: Vec<Job<'a>>,
}

impl Group<'_> {
    /// Roughly the most memory that it uses at once: the source, and one step's result.
    fn working_bytes(&self) -> usize {
        2 * self.source.shape().bytes()
    }

    fn run(self, resources: Resources, outcomes: &Mutex<Vec<Outcome>>) {
        let caching = resources.cache.map(|cache| Caching { cache, spare_time: resources.spare_time });
        let schedule = Schedule::new(self.jobs.iter().map(|job| job.recipe), caching);
        let outcome = schedule.write(self.jobs.into_iter().map(|job| job.destination), Source::read);
        let mut outcomes = outcomes.lock().unwrap();
        self.indices.into_iter().for_each(|index| outcomes[index] = outcome);
    }
}

fn group(jobs: Vec<Job<'_>>) -> Vec<Group<'_>> {
    let mut groups = Vec::new();
    let mut positions = HashMap::new();
    for (index, job) in jobs.into_iter().enumerate() {
        let source = job.recipe.main_source();
        let position = *positions.entry(std::ptr::from_ref(source)).or_insert_with(|| {
            groups.push(Group { source, indices: Vec::new(), jobs: Vec::new() });
            groups.len() - 1
        });
        groups[position].indices.push(index);
        groups[position].jobs.push(job);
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
        let (mut next_look, mut wait) = (Instant::now(), RECRUIT_EVERY);
        // A helper that is refused memory puts its group back, so the queue is only done once they have all ended.
        loop {
            while let Some(group) = next() {
                if let Some(budget) = resources.budget.filter(|_| !resources.spare_time)
                    && Instant::now() >= next_look
                {
                    let wanted = helpers_wanted(&queue.lock().unwrap()).min(budget.cores() - 1).min(MOST_HELPERS);
                    let working = helpers.iter().filter(|helper| !helper.is_finished()).count();
                    let hoped = helpers.len() + wanted.saturating_sub(working);
                    helpers.extend((working..wanted).map_while(|_| {
                        let core = budget.claim_core()?;
                        let work = move || {
                            help(budget);
                            drop(core);
                        };
                        std::thread::Builder::new().name("stoker".into()).spawn_scoped(scope, work).ok()
                    }));
                    next_look = Instant::now() + wait;
                    wait = if helpers.len() < hoped { (wait * 2).min(LONGEST_WAIT) } else { RECRUIT_EVERY };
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
