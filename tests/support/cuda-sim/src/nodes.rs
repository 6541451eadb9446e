//! Reading and setting the parameters of a graph's nodes.

use std::mem::discriminant;
use std::sync::Mutex;

use crate::graphs::handles;
use crate::work::{Fill, Work};
use crate::{Gpu, INVALID_VALUE, NOT_SUPPORTED, Out, Status, require};

/// `CUDA_KERNEL_NODE_PARAMS_v2`
#[repr(C)]
struct Kernel {
    function: u64,
    shape: [u32; 7],
    arguments: *const *const u8,
    others: [u64; 3],
}

/// One end of a `CUDA_MEMCPY3D`.
#[repr(C)]
#[derive(Default)]
struct End {
    position: [u64; 4],
    kind: u32,
    host: u64,
    device: u64,
    others: [u64; 4],
}

#[repr(C)]
struct Memcpy {
    from: End,
    to: End,
    extent: [u64; 3],
}

/// To the arguments of the node that was read last.
static POINTERS: Mutex<Vec<u64>> = Mutex::new(Vec::new());

impl Gpu {
    /// Without an executable, the graph's own node is set.
    fn set(&mut self, executable: Option<u64>, node: u64, work: Work) -> Status {
        let place = match executable {
            Some(handle) => {
                &mut self.executables.get(handle)?.iter_mut().find(|it| it.0 == node).ok_or(INVALID_VALUE)?.1
            }
            None => &mut self.nodes.get(node)?.work,
        };
        require(discriminant(place) == discriminant(&work), INVALID_VALUE).map(|()| *place = work)
    }

    fn set_fill(&mut self, executable: Option<u64>, node: u64, fill: Fill) -> Status {
        require(fill.fits(&self.memory), INVALID_VALUE).and_then(|()| self.set(executable, node, Work::Fill(fill)))
    }

    fn set_copy(&mut self, executable: Option<u64>, node: u64, copy: &Memcpy) -> Status {
        let (to, from, [bytes, 1, 1]) = (copy.to.device, copy.from.device, copy.extent) else {
            return Err(NOT_SUPPORTED);
        };
        require(self.memory.holds(to, bytes) && self.memory.holds(from, bytes), INVALID_VALUE)?;
        self.set(executable, node, Work::Copy { to, from, bytes })
    }
}

export! {
    fn cuGraphNodeGetType(gpu, node: u64, kind: Out<u32>) {
        kind.put(match gpu.nodes.get(node)?.work {
            Work::Kernel(_) | Work::Routine(..) => 0,
            Work::Copy { .. } => 1,
            Work::Fill(_) => 2,
            Work::Graph(_) => 4,
            Work::Nothing => 5,
        })
    }
    fn cuGraphAddKernelNode_v2(gpu, node: Out<u64>, graph: u64, after: *const u64, count: usize, kernel: &Kernel) {
        let work = gpu.prepare(kernel.function, kernel.shape, kernel.arguments)?;
        node.put(gpu.add_node(graph, handles(after, count), work)?)
    }
    fn cuGraphKernelNodeGetParams_v2(gpu, node: u64, kernel: Out<Kernel>) {
        let Work::Kernel(launch) = &gpu.nodes.get(node)?.work else { return Err(INVALID_VALUE) };
        let mut pointers = POINTERS.lock().unwrap();
        *pointers = launch.arguments.iter().map(|argument| argument.as_ptr() as u64).collect();
        kernel.put(Kernel { function: launch.handle, shape: launch.shape, arguments: pointers.as_ptr().cast(), others: [0; 3] })
    }
    fn cuGraphKernelNodeSetParams_v2(gpu, node: u64, kernel: &Kernel) {
        gpu.prepare(kernel.function, kernel.shape, kernel.arguments).and_then(|work| gpu.set(None, node, work))
    }
    fn cuGraphExecKernelNodeSetParams_v2(gpu, executable: u64, node: u64, kernel: &Kernel) {
        gpu.prepare(kernel.function, kernel.shape, kernel.arguments).and_then(|work| gpu.set(Some(executable), node, work))
    }
    fn cuGraphMemsetNodeGetParams(gpu, node: u64, fill: Out<Fill>) {
        if let Work::Fill(found) = gpu.nodes.get(node)?.work { fill.put(found) } else { Err(INVALID_VALUE) }
    }
    fn cuGraphMemsetNodeSetParams(gpu, node: u64, fill: &Fill) {
        gpu.set_fill(None, node, *fill)
    }
    fn cuGraphExecMemsetNodeSetParams(gpu, executable: u64, node: u64, fill: &Fill, context: u64) {
        gpu.check_context(context).and_then(|()| gpu.set_fill(Some(executable), node, *fill))
    }
    fn cuGraphMemcpyNodeGetParams(gpu, node: u64, copy: Out<Memcpy>) {
        let Work::Copy { to, from, bytes } = gpu.nodes.get(node)?.work else { return Err(INVALID_VALUE) };
        let [to, from] = [to, from].map(|device| End { kind: 2, device, ..Default::default() });
        copy.put(Memcpy { from, to, extent: [bytes, 1, 1] })
    }
    fn cuGraphMemcpyNodeSetParams(gpu, node: u64, copy: &Memcpy) {
        gpu.set_copy(None, node, copy)
    }
    fn cuGraphExecMemcpyNodeSetParams(gpu, executable: u64, node: u64, copy: &Memcpy, context: u64) {
        gpu.check_context(context).and_then(|()| gpu.set_copy(Some(executable), node, copy))
    }
}
