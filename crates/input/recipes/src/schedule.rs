//! The work for some recipes that are computed together: each node once, and only the region that is wanted of it.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use stoker_kernels::image::geometry::crop;
use stoker_kernels::image::{Image, Rect};

use crate::cache::Cache;
use crate::operator::{Call, Op, Reach};
use crate::recipe::{Definition, Node, Recipe};
use crate::rules::RULES;
use crate::shape::Shape;
use crate::source::{Read, Source};
use crate::task::{Task, Work};

/// Tasks, each after its inputs.
pub struct Schedule<'a> {
    tasks: Vec<Task<'a>>,
    /// The task of each recipe that was asked for.
    outputs: Vec<usize>,
}

impl<'a> Schedule<'a> {
    /// For all of each of `recipes`. The `cache` is asked only whether a source is cheap to read again.
    pub fn new(recipes: impl IntoIterator<Item = &'a Recipe, IntoIter: Clone>, cache: Option<&Cache>) -> Self {
        let recipes = recipes.into_iter();
        recipes.clone().for_each(Recipe::stop_waiting);
        let mut builder = Builder { tasks: Vec::new(), known: HashMap::new(), cache };
        let outputs = recipes.map(|recipe| builder.add_node(recipe)).collect();
        let mut schedule = Self { tasks: builder.tasks, outputs };
        schedule.find_regions();
        schedule
    }

    /// Goes back from the outputs, asking each operator what it needs.
    fn find_regions(&mut self) {
        for &output in &self.outputs {
            let task = &mut self.tasks[output];
            task.want(task.shape.bounds());
        }
        for index in (0..self.tasks.len()).rev() {
            let (earlier, [task, ..]) = self.tasks.split_at_mut(index) else { unreachable!() };
            let (Some(region), bounds) = (&mut task.region, task.shape.bounds()) else { continue };
            if task.keeper.is_some() || matches!(task.work, Work::Reuse(_)) {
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
            }
        }
    }

    /// Fills each recipe's destination, which has the [length](Shape::bytes) of its shape, and says whether any pixels
    /// came from the cache. `read` gives a region of a source, and an error from it abandons the rest.
    pub fn write<'out, E>(
        self,
        destinations: impl IntoIterator<Item = &'out mut [u8]>,
        read: impl FnMut(&Source, Rect) -> Result<Read, E>,
    ) -> Result<bool, E> {
        let mut run = Run { tasks: self.tasks, read, cached: false };
        self.outputs.into_iter().zip(destinations).try_for_each(|(output, out)| run.write(output, out))?;
        Ok(run.cached)
    }

    /// Like [`write`](Self::write), but gives the first recipe's result.
    pub fn compute<E>(self, read: impl FnMut(&Source, Rect) -> Result<Read, E>) -> Result<Image, E> {
        let (output, bounds) = (self.outputs[0], self.tasks[self.outputs[0]].shape.bounds());
        Run { tasks: self.tasks, read, cached: false }.take(output, bounds)
    }
}

/// Each task that will run, with the width, height, channels and position of what it makes.
impl fmt::Display for Schedule<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let describe = |task: &Task| {
            let Rect { x, y, width, height } = task.region?;
            let name = match &task.work {
                Work::Read(_) => "Source",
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
struct Builder<'a, 'cache> {
    tasks: Vec<Task<'a>>,
    known: HashMap<*const Node, usize>,
    cache: Option<&'cache Cache>,
}

impl<'a> Builder<'a, '_> {
    /// Gives the index of a task with the node's values.
    fn add_node(&mut self, recipe: &'a Recipe) -> usize {
        if let Some(&index) = self.known.get(&Arc::as_ptr(&recipe.0)) {
            return index;
        }
        let (shape, sharing) = (recipe.shape(), &recipe.0.sharing);
        let index = match (sharing.kept(), recipe.definition()) {
            (Some(kept), _) => self.push(Work::Reuse(kept), shape),
            (None, Definition::Source(source)) => self.push(Work::Read(source), shape),
            (None, Definition::Operator(op, inputs)) => {
                let inputs = inputs.iter().map(|input| self.add_node(input)).collect();
                self.add_op(op.clone(), inputs, shape)
            }
        };
        if sharing.is_wanted_later() && !self.is_cheap(recipe) {
            self.tasks[index].keeper.get_or_insert(sharing);
        }
        self.known.insert(Arc::as_ptr(&recipe.0), index);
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
        recipe.0.sharing.kept().is_some()
            || match recipe.definition() {
                Definition::Source(source) => source.is_decoded(self.cache),
                Definition::Operator(op, inputs) => op.properties().is_cheap && self.is_cheap(&inputs[0]),
            }
    }
}

/// Computes each task when its result is first wanted, and frees that after its last use.
struct Run<'a, F> {
    tasks: Vec<Task<'a>>,
    read: F,
    cached: bool,
}

impl<E, F: FnMut(&Source, Rect) -> Result<Read, E>> Run<'_, F> {
    /// Writes all of a task's result. If nothing else wants that, its operator writes it there in the first place.
    fn write(&mut self, index: usize, out: &mut [u8]) -> Result<(), E> {
        let task = &self.tasks[index];
        let (shape, is_exclusive) = (task.shape, task.uses == 1 && task.result.is_none() && task.keeper.is_none());
        match &task.work {
            Work::Compute(op, inputs) if is_exclusive && op.properties().edits => {
                let op = op.clone();
                self.write(inputs[0], out).map(|()| op.edit(shape, out))
            }
            Work::Compute(..) if is_exclusive => self.call(index, |op, image, call| op.write(image, call, out)),
            _ => self.take(index, shape.bounds()).map(|image| out.copy_from_slice(image.samples())),
        }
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
        let image = match task.work {
            _ if task.result.is_some() => return Ok(()),
            Work::Reuse(_) => return Ok(()),
            Work::Read(source) => {
                let read = (self.read)(source, task.region.expect("a task that is wanted has a region"))?;
                self.cached |= read.cached;
                read.image
            }
            Work::Compute(..) => self.call(index, |op, image, call| op.compute(image, call))?,
        };
        let task = &mut self.tasks[index];
        match task.keeper {
            Some(keeper) => task.work = Work::Reuse(keeper.keep(image, self.cached)),
            None => task.result = Some(image),
        }
        Ok(())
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
        Ok(run(&op, image, &Call { others: &others, inputs: &shapes, output, region }))
    }
}
