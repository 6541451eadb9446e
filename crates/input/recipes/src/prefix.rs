//! Finds the longest prefix of a recipe that repeats from epoch to epoch, and the result in it that is best to cache.
//!
//! A *chain* starts at a source, and goes on for as long as a node has one consumer, which has no other input. Its
//! *candidates* are the source, the results of costly steps, and those of steps that make the image smaller. The last
//! one that has an entry is read in place of all before it. Of the later ones that have been seen before, the one that
//! saves most for its size is offered to the cache.
//!
//! Jobs with one seed draw the same random crops, so a step that another run has made may never come again. What a run
//! makes of a file after its first sight of it is therefore marked for that run alone.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use stoker_kernels::codec::jpeg::Index;
use stoker_kernels::image::Rect;

use crate::cache::{Cache, Entry, Key, Offer, Refusal, read_time, share_of_work};
use crate::recipe::{Definition, Node, Recipe};
use crate::shape::Shape;
use crate::source::Source;

/// A chain is followed until this many candidates are new. The next epoch goes on from there.
const MOST_NEW: usize = 3;
/// A later candidate may repeat only by chance, so it must be worth this many times as much as an earlier one.
const MARGIN: f64 = 1.25;
/// About what a costly step takes for each byte that it reads or writes. Only the choice rests on this: an entry's worth
/// is measured.
const NANOSECONDS_PER_BYTE: f64 = 0.4;

/// How a schedule may use the cache.
#[derive(Clone, Copy)]
pub struct Caching<'a> {
    /// The one that outlives the run. A source may be in its transient one.
    pub cache: &'a Cache,
    /// Nobody is waiting, so it may be filled at once.
    pub spare_time: bool,
}

impl Caching<'_> {
    /// The index of a JPEG. One that was refused room for its pixels may get one now.
    pub(crate) fn index(self, source: &Source, is_crowded_out: bool) -> Option<Index> {
        let (key, (file, header)) = (source.key()?, source.jpeg().filter(|(_, header)| !header.is_progressive())?);
        let cache = self.cache.holder_of(key)?;
        let make = || is_crowded_out.then(|| cache.make_index(key, file, header, self.spare_time))?;
        cache.index(key, file, header).or_else(make)
    }
}

/// A node that has an entry.
pub(crate) struct Hit<'a> {
    pub cache: &'a Cache,
    pub entry: Entry,
}

/// A node that may get one.
pub(crate) struct Fill<'a> {
    cache: &'a Cache,
    key: Key,
    offer: Offer,
    /// The time that went into it before this schedule.
    earlier: Duration,
    /// The part of the work that is only done for the cache.
    extra_share: f64,
    /// The entry that it will serve in place of, and the proof that will let its file go undecoded.
    supersedes: Option<u128>,
    proof: Option<u128>,
}

impl Fill<'_> {
    /// Asks the policy, given that only `wanted` of the node is needed.
    pub fn admit(&mut self, shape: Shape, wanted: Rect) -> Result<(), Refusal> {
        self.extra_share = (1.0 - share_of_work(shape, wanted)).max(0.0);
        self.offer.extra = self.offer.saves.saturating_sub(self.earlier).mul_f64(self.extra_share);
        self.cache.admit(&self.offer)
    }

    pub fn repeats(&self) -> bool {
        self.offer.repeats
    }

    /// Writes all of the node's `bytes`, which `took` this long.
    pub fn write(&self, bytes: &[u8], took: Duration) {
        let offer = Offer { saves: self.earlier + took, extra: took.mul_f64(self.extra_share), ..self.offer };
        if self.cache.write(self.key.hash, &[], &[bytes], &offer) {
            self.supersedes.inspect(|&hash| self.cache.supersede(hash));
            self.proof.inspect(|&hash| self.cache.write_empty(hash));
        }
    }
}

/// What the cache has, and might take, of some recipes' nodes.
#[derive(Default)]
pub(crate) struct Prefixes<'a> {
    pub hits: HashMap<*const Node, Hit<'a>>,
    pub fills: HashMap<*const Node, Fill<'a>>,
}

struct Candidate<'a> {
    recipe: &'a Recipe,
    key: Key,
    /// About what making it from the file takes.
    work: Duration,
    /// `None` if it is new, and false if it may have come only in another run.
    repeats: Option<bool>,
}

/// Each node's one consumer, or `None` if it has several or is an output.
type Consumers<'a> = HashMap<*const Node, Option<&'a Recipe>>;

fn visit<'a>(recipe: &'a Recipe, by: Option<&'a Recipe>, consumers: &mut Consumers<'a>, sources: &mut Vec<&'a Recipe>) {
    if let Some(known) = consumers.get_mut(&Arc::as_ptr(&recipe.0)) {
        *known = None;
        return;
    }
    consumers.insert(Arc::as_ptr(&recipe.0), by);
    match recipe.definition() {
        _ if recipe.0.sharing.kept().is_some() => {}
        Definition::Source(_) => sources.push(recipe),
        Definition::Operator(_, inputs) => {
            let by = (inputs.len() == 1).then_some(recipe);
            inputs.iter().for_each(|input| visit(input, by, consumers, sources));
        }
    }
}

impl<'a> Prefixes<'a> {
    pub fn find(recipes: impl Iterator<Item = &'a Recipe>, caching: Caching<'a>) -> Self {
        let (mut consumers, mut sources, mut prefixes) = (Consumers::new(), Vec::new(), Self::default());
        recipes.for_each(|recipe| visit(recipe, None, &mut consumers, &mut sources));
        for first in sources {
            let source = first.main_source();
            if let Some((key, cache)) = source.key().and_then(|key| Some((key, caching.cache.holder_of(key)?))) {
                let next = |&recipe: &&'a Recipe| {
                    consumers[&Arc::as_ptr(&recipe.0)].filter(|_| !recipe.0.sharing.is_wanted_later())
                };
                let chain = Vec::from_iter(std::iter::successors(Some(first), next));
                prefixes.choose(source, candidates(&chain, key, cache), Caching { cache, ..caching });
            }
        }
        prefixes
    }

    fn choose(&mut self, source: &Source, candidates: Vec<Candidate<'a>>, Caching { cache, spare_time }: Caching<'a>) {
        let decoded_in = source.decoded_in();
        let find = |(index, it): (usize, &Candidate)| Some((index, cache.find(it.key.hash)?));
        let hit = candidates.iter().enumerate().rev().find_map(find);
        let worth = |it: &Candidate| {
            let bytes = it.recipe.shape().bytes();
            it.work.saturating_sub(read_time(bytes)).as_secs_f64() / bytes as f64
        };
        let (mut best, mut repeats) = match &hit {
            Some((index, _)) => (*index, None),
            None => (0, Some(candidates[0].repeats.is_some())),
        };
        let done = hit.as_ref().map_or(Duration::ZERO, |(index, _)| candidates[*index].work);
        for (index, it) in candidates.iter().enumerate().skip(best + 1) {
            let saves_more = it.work - done > 2 * read_time(it.recipe.shape().bytes());
            if it.repeats.is_some() && saves_more && worth(it) > MARGIN * worth(&candidates[best]) {
                (best, repeats) = (index, it.repeats);
            }
        }
        // At a JPEG's first use, it is better to wait and see whether a later result repeats.
        let is_early =
            best == 0 && repeats == Some(false) && candidates.len() > 1 && decoded_in.is_none() && !spare_time;
        if let Some(repeats) = repeats.filter(|_| !is_early) {
            let Candidate { recipe, key, work, .. } = candidates[best];
            let earlier = hit.as_ref().map_or(decoded_in.unwrap_or_default(), |(_, entry)| entry.saves());
            let saves = if hit.is_some() { earlier + work - done } else { work };
            let length = recipe.shape().bytes() as u64;
            let offer = Offer { length, saves, extra: Duration::ZERO, repeats, is_free: spare_time };
            let supersedes = hit.as_ref().filter(|(index, _)| *index > 0 || !source.is_foreign());
            let supersedes = supersedes.map(|(index, _)| candidates[*index].key.hash);
            let proof = (best > 0 && source.needs_proof()).then(|| candidates[0].key.proof());
            let fill = Fill { cache, key, offer, earlier, extra_share: 0.0, supersedes, proof };
            self.fills.insert(Arc::as_ptr(&recipe.0), fill);
        }
        if let Some((index, entry)) = hit {
            if index > 0 && decoded_in.is_some() {
                cache.write_empty(candidates[0].key.proof());
            }
            self.hits.insert(Arc::as_ptr(&candidates[index].recipe.0), Hit { cache, entry });
        }
    }
}

/// Those of a `chain` whose source has this `key`. Each is marked as seen.
fn candidates<'a>(chain: &[&'a Recipe], mut key: Key, cache: &Cache) -> Vec<Candidate<'a>> {
    let mut marks = cache.marks(key.hash);
    let mut work = chain[0].main_source().decoding_time();
    let mut found = vec![Candidate { recipe: chain[0], key, work, repeats: marks.note(key.hash).then_some(true) }];
    let mut is_first_sight = None;
    // The steps since the last candidate are hashed only if another follows.
    let mut hashed = 0;
    for (index, &recipe) in chain.iter().enumerate().skip(1) {
        let Definition::Operator(op, _) = recipe.definition() else { break };
        let bytes = recipe.shape().bytes();
        if !op.properties().is_cheap {
            work +=
                Duration::from_nanos(((chain[index - 1].shape().bytes() + bytes) as f64 * NANOSECONDS_PER_BYTE) as u64);
        } else if bytes >= chain[hashed].shape().bytes() {
            continue;
        }
        let then = |key: Key, step: &&Recipe| match step.definition() {
            Definition::Operator(op, _) => key.then(op),
            Definition::Source(_) => None,
        };
        let Some(next) = chain[hashed + 1..=index].iter().try_fold(key, then) else { break };
        (key, hashed) = (next, index);
        let own = cache.in_this_run(key.hash);
        let repeats = match *is_first_sight.get_or_insert_with(|| !marks.note(cache.in_this_run(found[0].key.hash))) {
            true => marks.note(key.hash).then_some(false),
            false => (marks.has(key.hash) | marks.note(own)).then_some(true),
        };
        // A mark may be another's, but nothing repeats after a step that is new.
        let repeats = repeats.filter(|_| found.iter().all(|it| it.repeats.is_some()));
        found.push(Candidate { recipe, key, work, repeats });
        if found.iter().filter(|it| it.repeats.is_none()).count() >= MOST_NEW {
            break;
        }
    }
    found
}
