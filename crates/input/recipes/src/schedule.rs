//! The work for some recipes that are computed together: each node once, and only the region that is wanted of it.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use stoker_kernels::codec::Unusual;
use stoker_kernels::codec::jpeg::{self, Canvas, Index};
use stoker_kernels::image::geometry::crop;
use stoker_kernels::image::{Image, Rect};

use crate::cache::{Refusal, Stopwatch};
use crate::operator::{Call, Op, Reach};
use crate::operators::interleave::Interleave;
use crate::prefix::{Caching, Prefixes};
use crate::recipe::{Definition, Node, Recipe};
use crate::rules::RULES;
use crate::shape::Shape;
use crate::source::Source;
use crate::task::{Task, Work};

/// Work on fewer bytes than this takes about as long as timing it.
const LEAST_TIMED_BYTES: usize = 12 << 10;

/// Tasks, each after its inputs.
pub struct Schedule<'a> {
    tasks: Vec<Task<'a>>,
    /// The task of each recipe that was asked for.
    outputs: Vec<usize>,
    caching: Option<Caching<'a>>,
}

impl<'a> Schedule<'a> {
    /// For all of each of `recipes`.
    pub fn new(recipes: impl IntoIterator<Item = &'a Recipe, IntoIter: Clone>, caching: Option<Caching<'a>>) -> Self {
        let recipes = recipes.into_iter();
        recipes.clone().for_each(Recipe::stop_waiting);
        let prefixes = caching.map(|caching| Prefixes::find(recipes.clone(), caching)).unwrap_or_default();
        let mut builder = Builder { tasks: Vec::new(), known: HashMap::new(), prefixes };
        let outputs = recipes.map(|recipe| builder.add_node(recipe)).collect();
        let mut schedule = Self { tasks: builder.tasks, outputs, caching };
        schedule.find_regions();
        schedule
    }

    /// Goes back from the outputs, asking each operator what it needs, and the cache what it wants.
    fn find_regions(&mut self) {
        for &output in &self.outputs {
            let task = &mut self.tasks[output];
            task.want(task.shape.bounds());
        }
        for index in (0..self.tasks.len()).rev() {
            let (earlier, [task, ..]) = self.tasks.split_at_mut(index) else { unreachable!() };
            let (Some(region), bounds) = (&mut task.region, task.shape.bounds()) else { continue };
            if let Some(fill) = &mut task.fill
                && let Err(refusal) = fill.admit(task.shape, if task.keeper.is_some() { bounds } else { *region })
            {
                task.is_crowded_out = refusal == Refusal::NoRoom && fill.repeats();
                task.fill = None;
            }
            if task.keeper.is_some() || task.fill.is_some() || matches!(task.work, Work::Reuse(_)) {
                *region = bounds;
            }
            let Work::Compute(op, inputs) = &task.work else { continue };
            *region = match op.properties().reach {
                Reach::Exact => *region,
                Reach::Margin(margin) => region.grown(margin, bounds),
                Reach::Whole => bounds,
            };
            let shapes = shapes(earlier, inputs);
            for (position, &input) in inputs.iter().enumerate() {
                earlier[input].want(needs(op, *region, &shapes, position));
                earlier[input].is_crowded_out |= task.is_crowded_out;
            }
        }
    }

    /// Runs `work`, and tells the cache how long that took if stock would have taken much longer.
    fn run<T, E>(self, read: Read<E>, work: impl FnOnce(&mut Run<E>, Vec<usize>) -> T) -> T {
        let gains = |task: &Task| match (&task.work, task.region) {
            (_, None) => false,
            _ if task.shape.bytes() < LEAST_TIMED_BYTES => false,
            (Work::Compute(op, _), _) => !op.properties().is_cheap || task.shape.element.size() > 1,
            (Work::Read(source), Some(region)) => source.jpeg().is_some() && region != task.shape.bounds(),
            _ => false,
        };
        let timed = self.caching.filter(|_| self.tasks.iter().any(gains)).map(|it| (it.cache, Stopwatch::start()));
        let result = work(&mut Run { tasks: self.tasks, read, caching: self.caching, cached: false }, self.outputs);
        timed.inspect(|(cache, stopwatch)| cache.count_native_work(stopwatch.elapsed()));
        result
    }

    /// Fills each recipe's destination, which has the [length](Shape::bytes) of its shape, and says whether any pixels
    /// came from the cache. `read` does what [`Source::read`] does, and an error from it abandons the rest.
    pub fn write<'out, E: From<Unusual>>(
        self,
        destinations: impl IntoIterator<Item = &'out mut [u8]>,
        mut read: impl FnMut(&Source, Rect, Option<&Index>) -> Result<Image, E>,
    ) -> Result<bool, E> {
        self.run(&mut read, |run, outputs| {
            outputs.into_iter().zip(destinations).try_for_each(|(output, out)| run.write(output, out))?;
            Ok(run.cached)
        })
    }

    /// Like [`write`](Self::write), but gives the first recipe's result.
    pub fn compute<E: From<Unusual>>(
        self,
        mut read: impl FnMut(&Source, Rect, Option<&Index>) -> Result<Image, E>,
    ) -> Result<Image, E> {
        self.run(&mut read, |run, outputs| run.take_whole(outputs[0]))
    }
}

type Read<'a, E> = &'a mut dyn FnMut(&Source, Rect, Option<&Index>) -> Result<Image, E>;

/// Each task that will run, with the width, height, channels and position of what it makes.
impl fmt::Display for Schedule<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let describe = |task: &Task| {
            let Rect { x, y, width, height } = task.region?;
            let name = match &task.work {
                Work::Read(_) => "Source",
                Work::Cached(..) => "Cached",
                Work::Reuse(_) => "Kept",
                Work::Compute(op, _) => op.name(),
            };
            Some(format!("{name} {width}x{height}x{} at {x},{y}", task.shape.channels))
        };
        formatter.write_str(&self.tasks.iter().filter_map(describe).collect::<Vec<_>>().join("; "))
    }
}

fn shapes(tasks: &[Task], inputs: &[usize]) -> Vec<Shape> {
    inputs.iter().map(|&input| tasks[input].shape).collect()
}

fn needs(op: &Op, region: Rect, inputs: &[Shape], index: usize) -> Rect {
    if op.properties().reach == Reach::Whole { inputs[index].bounds() } else { op.needs(region, inputs, index) }
}

/// Turns nodes into tasks.
struct Builder<'a> {
    tasks: Vec<Task<'a>>,
    known: HashMap<*const Node, usize>,
    prefixes: Prefixes<'a>,
}

impl<'a> Builder<'a> {
    /// Gives the index of a task with the node's values.
    fn add_node(&mut self, recipe: &'a Recipe) -> usize {
        let (node, shape, sharing) = (Arc::as_ptr(&recipe.0), recipe.shape(), &recipe.0.sharing);
        if let Some(&index) = self.known.get(&node) {
            return index;
        }
        let is_kept = sharing.is_wanted_later() && !self.is_cheap(recipe);
        let index = match (sharing.kept(), self.prefixes.hits.remove(&node), recipe.definition()) {
            (Some(kept), ..) => self.push(Work::Reuse(kept), shape),
            (_, Some(hit), _) => self.push(Work::Cached(hit, recipe), shape),
            (.., Definition::Source(source)) => self.push(Work::Read(source), shape),
            (.., Definition::Operator(op, inputs)) => {
                let inputs = inputs.iter().map(|input| self.add_node(input)).collect();
                self.add_op(op.clone(), inputs, shape)
            }
        };
        if is_kept {
            self.tasks[index].keeper.get_or_insert(sharing);
        }
        if let Some(fill) = self.prefixes.fills.remove(&node) {
            self.tasks[index].fill = Some(fill);
        }
        self.known.insert(node, index);
        index
    }

    fn add_op(&mut self, op: Op, inputs: Vec<usize>, shape: Shape) -> usize {
        if let [input] = inputs[..]
            && let Some(rewrite) = RULES.iter().find_map(|rule| rule(&self.tasks, &op, input, shape))
        {
            return rewrite
                .ops
                .into_iter()
                .fold(rewrite.from, |input, (op, shape)| self.add_op(op, vec![input], shape));
        }
        self.push(Work::Compute(op, inputs), shape)
    }

    fn push(&mut self, work: Work<'a>, shape: Shape) -> usize {
        self.tasks.push(Task::new(work, shape));
        self.tasks.len() - 1
    }

    /// Whether making it again would only copy pixels that are at hand.
    fn is_cheap(&self, recipe: &Recipe) -> bool {
        let node = Arc::as_ptr(&recipe.0);
        recipe.0.sharing.kept().is_some()
            || self.prefixes.hits.contains_key(&node)
            || self.known.get(&node).is_some_and(|&index| matches!(self.tasks[index].work, Work::Cached(..)))
            || match recipe.definition() {
                Definition::Source(source) => source.is_decoded(),
                Definition::Operator(op, inputs) => op.properties().is_cheap && self.is_cheap(&inputs[0]),
            }
    }
}

/// Computes each task when its result is first wanted, and frees that after its last use.
struct Run<'a, 'read, E> {
    tasks: Vec<Task<'a>>,
    read: Read<'read, E>,
    caching: Option<Caching<'a>>,
    cached: bool,
}

impl<E: From<Unusual>> Run<'_, '_, E> {
    /// Writes all of a task's result. If nothing else wants that, its operator writes it there in the first place.
    fn write(&mut self, index: usize, out: &mut [u8]) -> Result<(), E> {
        let task = &self.tasks[index];
        let (shape, is_exclusive) = (task.shape, task.uses == 1 && task.result.is_none() && !task.is_kept());
        match &task.work {
            Work::Compute(op, inputs) if is_exclusive && op.properties().edits => {
                let op = op.clone();
                self.write(inputs[0], out).map(|()| op.edit(shape, out))
            }
            Work::Compute(op, inputs) if is_exclusive && self.decodes_into(op, inputs[0], out) => Ok(()),
            Work::Compute(..) if is_exclusive => self.call(index, |op, image, call| op.write(image, call, out)),
            _ => self.take_whole(index).map(|image| out.copy_from_slice(image.samples())),
        }
    }

    /// If `op` only interleaves a JPEG that nothing else wants, has the decoder write that, so that no planes are made.
    /// A file that fails is read again in the usual way.
    fn decodes_into(&self, op: &Op, input: usize, out: &mut [u8]) -> bool {
        let task = &self.tasks[input];
        let (Some(Interleave(order)), Work::Read(source)) = (op.downcast(), &task.work) else { return false };
        let is_unshared = task.uses == 1 && task.result.is_none() && !task.is_kept() && order.len() <= 4;
        source.jpeg().filter(|_| is_unshared).is_some_and(|(file, header)| {
            jpeg::decode_onto(file, header, task.shape.bounds(), None, Canvas::Interleaved { out, order }).is_ok()
        })
    }

    fn take_whole(&mut self, index: usize) -> Result<Image, E> {
        self.take(index, self.tasks[index].shape.bounds())
    }

    /// Uses a region of a task's result. The last use takes the memory itself, if it wants all that was made.
    fn take(&mut self, index: usize, wanted: Rect) -> Result<Image, E> {
        self.prepare(index)?;
        let task = &mut self.tasks[index];
        let made = task.region.expect("a task that is wanted has a region");
        let part = task.shape.in_planes(made.locate(wanted));
        if let Work::Reuse(kept) = task.work {
            self.cached |= kept.cached;
            return Ok(crop(&kept.image, part));
        }
        task.uses -= 1;
        let result = task.result.take().expect("a task keeps its result until its last use");
        if task.uses == 0 && wanted == made {
            return Ok(result);
        }
        let copy = crop(&result, part);
        task.result = (task.uses > 0).then_some(result);
        Ok(copy)
    }

    fn prepare(&mut self, index: usize) -> Result<(), E> {
        let task = &self.tasks[index];
        if task.result.is_some() || matches!(task.work, Work::Reuse(_)) {
            return Ok(());
        }
        let region = task.region.expect("a task that is wanted has a region");
        let stopwatch = task.fill.as_ref().map(|_| Stopwatch::start());
        let image = match &task.work {
            Work::Read(source) => {
                let index = self.caching.and_then(|caching| caching.index(source, task.is_crowded_out));
                (self.read)(source, region, index.as_ref())?
            }
            Work::Cached(hit, recipe) => match hit.cache.read_pixels(&hit.entry, task.shape, region) {
                Some(image) => {
                    self.cached = true;
                    image
                }
                None => crop(&Self::without_cache(recipe, self.read)?, task.shape.in_planes(region)),
            },
            _ => self.call(index, |op, image, call| op.compute(image, call))?,
        };
        let task = &mut self.tasks[index];
        task.fill.take().zip(stopwatch).inspect(|(fill, stopwatch)| fill.write(image.samples(), stopwatch.elapsed()));
        match task.keeper {
            Some(keeper) => task.work = Work::Reuse(keeper.keep(image, self.cached)),
            None => task.result = Some(image),
        }
        Ok(())
    }

    fn without_cache(recipe: &Recipe, read: Read<E>) -> Result<Image, E> {
        Schedule::new([recipe], None).run(read, |run, outputs| run.take_whole(outputs[0]))
    }

    /// Takes what a task's operator needs of its inputs, and gives that to `run`.
    fn call<T>(&mut self, index: usize, run: impl FnOnce(&Op, Image, &Call) -> T) -> Result<T, E> {
        let Task { work: Work::Compute(op, inputs), shape: output, region: Some(region), .. } = &mut self.tasks[index]
        else {
            unreachable!("only operators that are wanted are called");
        };
        let (op, inputs, output, region) = (op.clone(), std::mem::take(inputs), *output, *region);
        let shapes = shapes(&self.tasks, &inputs);
        let mut take = |position| self.take(inputs[position], needs(&op, region, &shapes, position));
        let (image, others) = (take(0)?, (1..inputs.len()).map(take).collect::<Result<Vec<_>, _>>()?);
        let call = Call { others: &others, inputs: &shapes, output, region };
        op.check(&image, &call)?;
        Ok(run(&op, image, &call))
    }
}
