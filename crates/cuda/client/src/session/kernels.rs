//! Modules, kernels and their arguments.

use std::collections::HashMap;
use std::sync::atomic::Ordering;

use ring::digest::{SHA256, digest};
use stoker_cuda_wire::call::Call;
use stoker_cuda_wire::kernel::{Layout, NodeParameters, shape_bytes, shape_of};
use stoker_cuda_wire::message::Argument::{Bytes, Room, Word};
use stoker_cuda_wire::message::{Argument, word_of};
use stoker_cuda_wire::status::{self, Status};

use super::Session;
use crate::binaries::{self, Symbol, UNLOADS};

#[derive(Default)]
pub struct Kernels {
    /// Of each registered binary, on each device.
    modules: HashMap<(u64, usize), u64>,
    /// Of each registered kernel, on each device.
    functions: HashMap<(u64, usize), u64>,
    /// What `UNLOADS` was when those were found.
    unloads: u64,
    layouts: HashMap<u64, Layout>,
    /// The arguments that a node was last read with, and the pointers to them that the program has.
    nodes: HashMap<u64, (Vec<u8>, Vec<u64>)>,
    packed: Vec<u8>,
}

impl Session {
    pub fn load_module(&mut self, image: &[u8]) -> Status<u64> {
        let hash = digest(&SHA256, image);
        let mut load = |image| self.ask(Call::LoadModule, &[Bytes(hash.as_ref()), Bytes(image)]);
        let [module] =
            load(&[]).or_else(|code| if code == status::FILE_NOT_FOUND { load(image) } else { Err(code) })?;
        Ok(word_of(&module))
    }

    fn adopt(&mut self, function: &[u8], layout: &[u8]) -> Status<u64> {
        // The driver may give it the address of one that was unloaded.
        self.forget(word_of(function));
        self.kernels.layouts.insert(word_of(function), Layout::from_bytes(layout).ok_or(status::UNKNOWN)?);
        Ok(word_of(function))
    }

    pub fn get_function(&mut self, module: u64, name: &[u8]) -> Status<u64> {
        let [function, layout] = self.ask(Call::GetFunction, &[Word(module), Bytes(name)])?;
        self.adopt(&function, &layout)
    }

    /// Its address and size.
    pub fn get_variable(&mut self, module: u64, name: &[u8]) -> Status<[u64; 2]> {
        let arguments = [Room(8), Room(8), Word(module), Bytes(&[name, b"\0"].concat())];
        let [address, bytes] = self.ask(Call::cuModuleGetGlobal_v2, &arguments)?.map(|bytes| word_of(&bytes));
        self.memory.insert(address, bytes, self.device);
        Ok([address, bytes])
    }

    fn module_of(&mut self, symbol: &Symbol) -> Status<u64> {
        if let Some(&module) = self.kernels.modules.get(&(symbol.owner, self.device)) {
            return Ok(module);
        }
        let module = self.load_module(symbol.binary.bytes()?)?;
        self.kernels.modules.insert((symbol.owner, self.device), module);
        Ok(module)
    }

    /// Binaries are loaded anew on the current device, so that their variables have their first values again.
    pub fn reset_modules(&mut self) {
        for loaded in [&mut self.kernels.modules, &mut self.kernels.functions] {
            loaded.retain(|&(_, device), _| device != self.device);
        }
    }

    pub fn variable(&mut self, handle: u64) -> Status<[u64; 2]> {
        let symbol = binaries::symbol(handle).ok_or(status::NOT_FOUND)?;
        self.module_of(&symbol).and_then(|module| self.get_variable(module, &symbol.name))
    }

    /// The server's number for a kernel's stub, a `CUkernel` or a `CUfunction`.
    pub fn function(&mut self, handle: u64) -> Status<u64> {
        let unloads = UNLOADS.load(Ordering::Relaxed);
        if std::mem::replace(&mut self.kernels.unloads, unloads) != unloads {
            self.kernels.functions.clear();
        }
        if let Some(&function) = self.kernels.functions.get(&(handle, self.device)) {
            return Ok(function);
        }
        if self.kernels.layouts.contains_key(&handle) {
            return Ok(handle);
        }
        let symbol = binaries::symbol(handle).ok_or(status::INVALID_HANDLE)?;
        let function = self.module_of(&symbol).and_then(|module| self.get_function(module, &symbol.name))?;
        self.kernels.functions.insert((handle, self.device), function);
        Ok(function)
    }

    /// What the runtime knows a function by.
    pub fn stub(&self, function: u64) -> u64 {
        self.kernels.functions.iter().find(|&(_, &it)| it == function).map_or(function, |(&(stub, _), _)| stub)
    }

    /// Launches a kernel, or writes a node, whose number it gives if it is new.
    ///
    /// # Safety
    /// The kernel's `arguments` and `extra` are as `cuLaunchKernel` requires.
    pub unsafe fn send_kernel(&mut self, call: Call, kernel: &NodeParameters, rest: [Argument; 2]) -> Status<u64> {
        let function = self.function(if kernel.function == 0 { kernel.kernel } else { kernel.function })?;
        let mut packed = std::mem::take(&mut self.kernels.packed);
        // SAFETY: the caller's promise.
        if !unsafe { self.kernels.layouts[&function].gather(kernel.arguments, kernel.extra, &mut packed) } {
            return Err(status::INVALID_VALUE);
        }
        let arguments = [Word(function), Bytes(&shape_bytes(kernel.shape)), Bytes(&packed), rest[0], rest[1]];
        let outputs = self.send(call, &arguments, &[], call == Call::AddKernelNode);
        self.kernels.packed = packed;
        Ok(outputs?.first().map_or(0, |node| word_of(node)))
    }

    /// Its arguments stay where they are for as long as it has the same kernel.
    pub fn read_node(&mut self, node: u64) -> Status<NodeParameters> {
        let [function, layout, shape, packed] = self.ask(Call::GetKernelNode, &[Word(node)])?;
        let (function, shape) = (self.adopt(&function, &layout)?, shape_of(&shape).ok_or(status::UNKNOWN)?);
        let (buffer, pointers) = self.kernels.nodes.entry(node).or_default();
        packed.clone_into(buffer);
        buffer.resize(self.kernels.layouts[&function].size(), 0);
        pointers.clear();
        pointers.extend(self.kernels.layouts[&function].pointers(buffer));
        Ok(NodeParameters { function, shape, arguments: pointers.as_ptr() as u64, ..Default::default() })
    }
}
