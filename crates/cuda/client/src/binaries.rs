//! The kernel binaries that the program has registered. None is read until one of its kernels is used.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use stoker_cuda_wire::message::MOST_BYTES;
use stoker_cuda_wire::status::{self, Status};

use crate::fork;
use crate::lock::hold;
use crate::logs::not_carried;

pub enum Binary {
    /// In one of the program's libraries, which unregisters it before it is unloaded.
    At(u64),
    Copied(Vec<u8>),
}

/// A kernel or a variable.
#[derive(Clone)]
pub struct Symbol {
    /// Never used for another binary.
    pub owner: u64,
    pub binary: Arc<Binary>,
    pub name: Vec<u8>,
}

struct Registry {
    count: u64,
    /// Each with the handles of its symbols.
    binaries: BTreeMap<u64, (Arc<Binary>, Vec<u64>)>,
    symbols: BTreeMap<u64, Symbol>,
}

/// Above any address, and the session's numbers.
const FIRST_HANDLE: u64 = 1 << 56;
static REGISTRY: Mutex<Registry> =
    Mutex::new(Registry { count: 0, binaries: BTreeMap::new(), symbols: BTreeMap::new() });
/// Goes up when the address of a symbol may come to mean another.
pub static UNLOADS: AtomicU64 = AtomicU64::new(0);

/// A forked child leaves it alone, since it may have inherited the lock.
fn with<T>(action: impl FnOnce(&mut Registry) -> Option<T>) -> Option<T> {
    if fork::is_forked() { None } else { action(&mut hold(&REGISTRY)) }
}

impl Registry {
    fn new_handle(&mut self) -> u64 {
        self.count += 16;
        FIRST_HANDLE + self.count
    }
}

pub fn add(binary: Binary) -> Option<u64> {
    with(|registry| {
        let handle = registry.new_handle();
        registry.binaries.insert(handle, (Arc::new(binary), Vec::new()));
        Some(handle)
    })
}

pub fn remove(owner: u64) -> Option<()> {
    with(|registry| {
        registry.binaries.remove(&owner)?.1.iter().for_each(|handle| drop(registry.symbols.remove(handle)));
        UNLOADS.fetch_add(1, Ordering::Relaxed);
        Some(())
    })
}

/// Its handle is its address in the program, if it has one.
pub fn add_symbol(owner: u64, address: Option<u64>, name: &[u8]) -> Option<u64> {
    with(|registry| {
        let handle = address.unwrap_or_else(|| registry.new_handle());
        let (binary, handles) = registry.binaries.get_mut(&owner)?;
        handles.push(handle);
        registry.symbols.insert(handle, Symbol { owner, binary: binary.clone(), name: name.into() });
        Some(handle)
    })
}

pub fn symbol(handle: u64) -> Option<Symbol> {
    with(|registry| registry.symbols.get(&handle).cloned())
}

impl Binary {
    pub fn bytes(&self) -> Status<&[u8]> {
        match self {
            // SAFETY: see the variant.
            Self::At(start) => unsafe { measure(*start) },
            Self::Copied(bytes) => Ok(bytes),
        }
    }
}

/// CUDA is given a binary without its size.
///
/// # Safety
/// `start` is null, or a fat binary, nvcc's wrapper of one, a cubin or PTX.
pub unsafe fn measure<'a>(start: u64) -> Status<&'a [u8]> {
    const NO_BITS: u64 = 8;
    if start == 0 {
        return Err(status::INVALID_VALUE);
    }
    // SAFETY: the caller's promise. Each offset is within its format's header or table.
    unsafe {
        let bytes = |offset: u64, count: u64| std::slice::from_raw_parts((start + offset) as *const u8, count as usize);
        let field = |offset, count| stoker_cuda_wire::message::word_of(bytes(offset, count));
        let size = match field(0, 4) {
            0x4662_43b1 => return measure(field(8, 8)),
            0xba55_ed50 => field(6, 2).saturating_add(field(8, 8)),
            0x464c_457f => {
                let sections = (0..field(60, 2)).map(|index| field(40, 8) + index * field(58, 2));
                let stored = sections.filter(|section| field(section + 4, 4) != NO_BITS);
                let ends = stored.map(|section| field(section + 24, 8).saturating_add(field(section + 32, 8)));
                let tables = [field(32, 8) + field(54, 2) * field(56, 2), field(40, 8) + field(58, 2) * field(60, 2)];
                ends.chain(tables).fold(64, u64::max)
            }
            _ => CStr::from_ptr(start as _).count_bytes() as u64 + 1,
        };
        within_limit(size).map(|()| bytes(0, size))
    }
}

pub fn within_limit(size: u64) -> Status {
    let fits = size < MOST_BYTES as u64 - 1024;
    if fits { Ok(()) } else { Err(not_carried("a kernel binary of 512 MiB or more")) }
}
