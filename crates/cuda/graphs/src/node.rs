//! Reads a graph's nodes from the driver, and writes them to its executable.

use std::collections::HashSet;
use std::ops::Range;

use stoker_cuda_wire::kernel::{Layout, NodeParameters};
use stoker_cuda_wire::message::words_of;

use crate::driver::{DriverError, Gpu, at};
use crate::error::Error;
use crate::find::{Capture, Work};

/// `CUDA_MEMCPY3D`, as words: 11 for the source, 11 for the target, and the extent.
type Memcpy = [u64; 25];
const MEMORY_TYPES: [usize; 2] = [4, 15];
const DEVICE_POINTERS: [usize; 2] = [6, 17];
/// Each end's position, pitch and height, and the extent.
const GEOMETRY: [usize; 13] = [0, 1, 2, 9, 10, 11, 12, 13, 20, 21, 22, 23, 24];
const DEVICE_MEMORY: u32 = 2;
const UNIFIED_MEMORY: u32 = 4;
/// `CUDA_MEMSET_NODE_PARAMS`, as words. The first is the target.
type Memset = [u64; 5];

#[derive(Clone)]
enum Parameters {
    Kernel(NodeParameters, Layout),
    Copy(Memcpy),
    Fill(Memset),
    Empty,
}

#[derive(Clone)]
pub(crate) struct Node {
    handle: u64,
    parameters: Parameters,
}

/// A captured graph, as it was when it was read.
pub struct Graph {
    pub(crate) gpu: Gpu,
    pub(crate) nodes: Vec<Node>,
    pub(crate) capture: Capture,
}

impl Graph {
    /// The `unaware` nodes come from calls that were given none of the `inputs`.
    ///
    /// # Safety
    /// `graph` is a `CUgraph` of this GPU.
    pub unsafe fn read(gpu: &Gpu, graph: u64, inputs: Vec<Range<u64>>, unaware: &HashSet<u64>) -> Result<Self, Error> {
        gpu.enter()?;
        // SAFETY: the caller's promise, and the handles are the driver's.
        let (nodes, mut works): (Vec<Node>, Vec<Work>) =
            unsafe { gpu.nodes(graph)?.into_iter().map(|handle| Node::read(gpu, handle)).collect::<Result<_, _>>()? };
        works.iter_mut().zip(&nodes).for_each(|(work, node)| work.is_unaware = unaware.contains(&node.handle));
        Ok(Self { gpu: gpu.clone(), nodes, capture: Capture { works, inputs } })
    }
}

/// # Safety
/// `kernel` is from the driver.
unsafe fn layout(gpu: &Gpu, kernel: &NodeParameters) -> Result<Layout, Error> {
    const NO_SUCH_ARGUMENT: i32 = 1;
    let (name, handle) = if kernel.function == 0 {
        ("cuKernelGetParamInfo", kernel.kernel)
    } else {
        ("cuFuncGetParamInfo", kernel.function)
    };
    let mut places = Vec::new();
    loop {
        let (mut offset, mut size) = (0_usize, 0_usize);
        // SAFETY: the caller's promise.
        match unsafe { gpu.call(name, &[handle, places.len() as u64, at(&mut offset), at(&mut size)]) } {
            Ok(()) => places.push(offset..offset + size),
            Err(DriverError::Failed(_, NO_SUCH_ARGUMENT)) => {
                // With no arguments at all, it is likelier that the driver would not say.
                let layout = Layout::new(places).filter(|layout| layout.size() > 0);
                return layout.ok_or(Error::Opaque("a kernel whose arguments are unknown"));
            }
            Err(error) => return Err(error.into()),
        }
    }
}

impl Node {
    /// # Safety
    /// `handle` is a `CUgraphNode`.
    unsafe fn read(gpu: &Gpu, handle: u64) -> Result<(Self, Work), Error> {
        let mut kind = 0_u32;
        // SAFETY: the caller's promise. Each call gets a place of the size that its node's parameters have.
        let (parameters, identity, words) = unsafe {
            gpu.call("cuGraphNodeGetType", &[handle, at(&mut kind)])?;
            match kind {
                0 => {
                    let (mut kernel, mut bytes) = (NodeParameters::default(), Vec::new());
                    gpu.call("cuGraphKernelNodeGetParams_v2", &[handle, at(&mut kernel)])?;
                    let layout = layout(gpu, &kernel)?;
                    if !layout.gather(kernel.arguments, kernel.extra, &mut bytes) {
                        return Err(Error::Opaque("a kernel whose arguments can't be read"));
                    }
                    bytes.resize(bytes.len().next_multiple_of(8), 0);
                    let words = words_of(&bytes).collect();
                    let identity = [kernel.function, kernel.kernel].into_iter().chain(kernel.shape.map(u64::from));
                    (Parameters::Kernel(kernel, layout), identity.collect(), words)
                }
                1 => {
                    let mut copy: Memcpy = [0; 25];
                    gpu.call("cuGraphMemcpyNodeGetParams", &[handle, at(&mut copy)])?;
                    // What comes from the host may be a table of pointers.
                    if !MEMORY_TYPES.iter().all(|&index| matches!(copy[index] as u32, DEVICE_MEMORY | UNIFIED_MEMORY)) {
                        return Err(Error::Opaque("a copy to or from the host"));
                    }
                    let pick = |indices: &[usize]| Vec::from_iter(indices.iter().map(|&index| copy[index]));
                    (Parameters::Copy(copy), pick(&GEOMETRY), pick(&DEVICE_POINTERS))
                }
                2 => {
                    let mut fill: Memset = [0; 5];
                    gpu.call("cuGraphMemsetNodeGetParams", &[handle, at(&mut fill)])?;
                    (Parameters::Fill(fill), fill[1..].into(), vec![fill[0]])
                }
                5 => (Parameters::Empty, Vec::new(), Vec::new()),
                _ => return Err(Error::Opaque("a node that is no kernel, copy or fill")),
            }
        };
        Ok((Self { handle, parameters }, Work { identity, words, is_unaware: false }))
    }

    /// # Safety
    /// `executable` was made from this node's graph, which still exists, and `words` has the length that was read.
    pub(crate) unsafe fn write(&self, gpu: &Gpu, executable: u64, words: &mut [u64]) -> Result<(), DriverError> {
        // SAFETY: the caller's promise. The driver copies the parameters before it returns.
        let set = |name, parameters| unsafe { gpu.call(name, &[executable, self.handle, parameters, gpu.context]) };
        match self.parameters {
            Parameters::Kernel(kernel, ref layout) => {
                let start = at(words);
                let mut pointers = Vec::from_iter(layout.places().iter().map(|place| start + place.start as u64));
                let mut kernel = NodeParameters { arguments: at(&mut pointers[..]), extra: 0, ..kernel };
                set("cuGraphExecKernelNodeSetParams_v2", at(&mut kernel))
            }
            Parameters::Copy(mut copy) => {
                DEVICE_POINTERS.into_iter().zip(words).for_each(|(index, word)| copy[index] = *word);
                set("cuGraphExecMemcpyNodeSetParams", at(&mut copy))
            }
            Parameters::Fill(mut fill) => {
                fill[0] = words[0];
                set("cuGraphExecMemsetNodeSetParams", at(&mut fill))
            }
            Parameters::Empty => Ok(()),
        }
    }
}
