//! Modules, launches and kernel nodes. Binaries go to the driver unopened, and it says how arguments are laid out.

use std::ffi::{CStr, CString, c_char};

use stoker_cuda_wire::call::Call;
use stoker_cuda_wire::kernel::{self, LaunchConfiguration, Layout, NodeParameters, Shape};
use stoker_cuda_wire::message::{Argument, Outputs, words_of};
use stoker_cuda_wire::status::{self, Status};

use super::Execution;
use super::table::Buffer;
use crate::images;
use crate::libraries::driver;
use crate::log::log;

pub struct Function {
    pub name: String,
    layout: Layout,
}

/// What the driver needs to run a kernel.
struct Prepared {
    function: u64,
    shape: Shape,
    /// Into the request.
    pointers: Vec<u64>,
}

impl Execution {
    pub(super) fn load_module(&mut self, hash: &[u8], sent: &[u8]) -> Status<Outputs> {
        let cached = || images::find(self.cache.as_ref()?, hash).map(|image| Buffer::holding(&image));
        let mut image = if sent.is_empty() { cached().ok_or(status::FILE_NOT_FOUND)? } else { Buffer::holding(sent) };
        let mut module = 0_u64;
        driver!(self.cuda, cuModuleLoadData(&raw mut module, image.address()))?;
        if let Some(folder) = self.cache.as_ref().filter(|_| !sent.is_empty()) {
            images::keep(folder, sent).unwrap_or_else(|error| log(format!("{}: {error}", folder.display())));
        }
        Ok(vec![self.handles.number(module, self.device).to_le_bytes().into()])
    }

    /// Gives its number and its layout.
    fn adopt(&mut self, function: u64, name: String) -> Status<(u64, Layout)> {
        let mut places = Vec::new();
        loop {
            let (mut offset, mut size) = (0_usize, 0_usize);
            match driver!(self.cuda, cuFuncGetParamInfo(function, places.len(), &raw mut offset, &raw mut size)) {
                Ok(()) => places.push(offset..offset + size),
                Err(status::INVALID_VALUE) => break,
                Err(code) => return Err(code),
            }
        }
        let layout = Layout::new(places).ok_or(status::NOT_SUPPORTED)?;
        let number = self.handles.number(function, self.device);
        self.functions.insert(number, Function { name, layout: layout.clone() });
        Ok((number, layout))
    }

    pub(super) fn get_function(&mut self, module: u64, name: &[u8]) -> Status<Outputs> {
        let (mut function, name) = (0_u64, CString::new(name).map_err(|_| status::INVALID_VALUE)?);
        driver!(self.cuda, cuModuleGetFunction(&raw mut function, self.handles.real(module)?, name.as_ptr()))?;
        let (number, layout) = self.adopt(function, name.to_string_lossy().into())?;
        Ok(vec![number.to_le_bytes().into(), layout.to_bytes()])
    }

    fn prepare(&self, arguments: &[Argument]) -> Status<Prepared> {
        let (number, packed) = (arguments[0].word(), arguments[2].bytes());
        let layout = &self.functions.get(&number).ok_or(status::INVALID_HANDLE)?.layout;
        let shape = kernel::shape_of(arguments[1].bytes()).filter(|_| packed.len() == layout.size());
        let (function, pointers) = (self.handles.real(number)?, layout.pointers(packed).collect());
        Ok(Prepared { function, shape: shape.ok_or(status::INVALID_VALUE)?, pointers })
    }

    pub(super) fn launch(&mut self, arguments: &[Argument]) -> Status {
        let (Prepared { function, shape, pointers }, given) = (self.prepare(arguments)?, arguments[4].bytes());
        let (count, aligned) = (given.len() / kernel::ATTRIBUTE_BYTES, Vec::from_iter(words_of(given)));
        let configuration = LaunchConfiguration {
            shape,
            stream: self.handles.real(arguments[3].word())?,
            attributes: if count == 0 { 0 } else { aligned.as_ptr() as u64 },
            count: count as u32,
        };
        driver!(self.cuda, cuLaunchKernelEx(&raw const configuration, function, list(&pointers), 0))
    }

    pub(super) fn write_node(&mut self, call: Call, arguments: &[Argument]) -> Status<Outputs> {
        let Prepared { function, shape, pointers } = self.prepare(arguments)?;
        let parameters = NodeParameters { function, shape, arguments: list(&pointers), ..Default::default() };
        let (owner, mut node) = (self.handles.real(arguments[3].word())?, self.handles.real(arguments[4].word())?);
        if call == Call::AddKernelNode {
            let after = words_of(arguments[4].bytes()).map(|it| self.handles.real(it)).collect::<Status<Vec<_>>>()?;
            let (after, count) = (list(&after), after.len());
            driver!(self.cuda, cuGraphAddKernelNode_v2(&raw mut node, owner, after, count, &raw const parameters))?;
        } else if owner == 0 {
            driver!(self.cuda, cuGraphKernelNodeSetParams_v2(node, &raw const parameters))?;
        } else {
            driver!(self.cuda, cuGraphExecKernelNodeSetParams_v2(owner, node, &raw const parameters))?;
        }
        Ok(vec![self.handles.number(node, self.device).to_le_bytes().into()])
    }

    /// The function may be one of a library's, which the client has never seen.
    pub(super) fn read_node(&mut self, node: u64) -> Status<Outputs> {
        let (mut parameters, mut name) = (NodeParameters::default(), c"a kernel".as_ptr());
        driver!(self.cuda, cuGraphKernelNodeGetParams_v2(self.handles.real(node)?, &raw mut parameters))?;
        if parameters.function == 0 {
            driver!(self.cuda, cuKernelGetFunction(&raw mut parameters.function, parameters.kernel))?;
        }
        let _ = driver!(self.cuda, cuFuncGetName(&raw mut name, parameters.function));
        // SAFETY: it is the driver's string, or still the one above.
        let name = unsafe { CStr::from_ptr(name.cast::<c_char>()) }.to_string_lossy().into();
        let ((number, layout), mut packed) = (self.adopt(parameters.function, name)?, Vec::new());
        // SAFETY: the driver keeps a node's arguments for as long as the node.
        if !unsafe { layout.gather(parameters.arguments, parameters.extra, &mut packed) } {
            return Err(status::NOT_SUPPORTED);
        }
        Ok(vec![number.to_le_bytes().into(), layout.to_bytes(), kernel::shape_bytes(parameters.shape).into(), packed])
    }
}

/// Null if it is empty.
fn list(words: &[u64]) -> u64 {
    if words.is_empty() { 0 } else { words.as_ptr() as u64 }
}
