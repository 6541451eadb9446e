//! Points an executable graph at new inputs.

use std::ops::Range;

use crate::driver::{DriverError, Gpu};
use crate::error::Error;
use crate::find::{Site, find};
use crate::node::{Graph, Node};

/// A node that points to inputs.
struct Target {
    node: Node,
    words: Vec<u64>,
    sites: Vec<Site>,
    /// Whether the executable has `words`.
    is_current: bool,
}

/// Changes what later launches of an executable read and write. Launches already queued keep their pointers.
pub struct Patcher {
    gpu: Gpu,
    executable: u64,
    inputs: usize,
    targets: Vec<Target>,
}

impl Patcher {
    /// `probe` is a capture of the same work with other inputs. [`find`] says what `memory` is.
    ///
    /// # Safety
    /// `executable` was made from `graph`, and both outlast every call of [`Self::point`].
    pub unsafe fn new(graph: &Graph, executable: u64, probe: &Graph, memory: &[Range<u64>]) -> Result<Self, Error> {
        let sites = find(&graph.capture, &probe.capture, memory)?;
        let target = |sites: &[Site]| {
            let (node, words) = (graph.nodes[sites[0].node].clone(), graph.capture.works[sites[0].node].words.clone());
            Target { node, words, sites: sites.into(), is_current: false }
        };
        let targets = sites.chunk_by(|a, b| a.node == b.node).map(target).collect();
        Ok(Self { gpu: graph.gpu.clone(), executable, inputs: graph.capture.inputs.len(), targets })
    }

    /// How many addresses [`Self::point`] takes.
    pub fn inputs(&self) -> usize {
        self.inputs
    }

    /// Takes each input's address. Nodes that point there already are skipped, unless `all`.
    pub fn point(&mut self, addresses: &[u64], all: bool) -> Result<(), DriverError> {
        self.gpu.enter()?;
        for target in &mut self.targets {
            for site in &target.sites {
                let pointer = addresses[site.input].wrapping_add(site.offset);
                target.is_current &= std::mem::replace(&mut target.words[site.word], pointer) == pointer && !all;
            }
            if !target.is_current {
                // SAFETY: the promise made to `new`.
                unsafe { target.node.write(&self.gpu, self.executable, &mut target.words) }?;
                target.is_current = true;
            }
        }
        Ok(())
    }
}
