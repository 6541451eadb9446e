//! How a kernel's launch is described.

use std::ops::Range;

use crate::message::{bytes_of, words_of};

/// CUDA's limit on a kernel's arguments.
pub const MOST_ARGUMENT_BYTES: usize = 32764;
/// The size of a `CUlaunchAttribute`, which starts with its id.
pub const ATTRIBUTE_BYTES: usize = 72;

/// The grid, the block and the bytes of shared memory, in the order that the driver's structures have them.
pub type Shape = [u32; 7];

/// As it travels.
pub fn shape_bytes(shape: Shape) -> [u8; 28] {
    std::array::from_fn(|index| shape[index / 4].to_le_bytes()[index % 4])
}

/// Nothing if the length is wrong.
pub fn shape_of(bytes: &[u8]) -> Option<Shape> {
    let (numbers, []) = bytes.as_chunks() else { return None };
    <[[u8; 4]; 7]>::try_from(numbers).ok().map(|numbers| numbers.map(u32::from_le_bytes))
}

/// `CUDA_KERNEL_NODE_PARAMS_v2`
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct NodeParameters {
    /// A `CUfunction`.
    pub function: u64,
    /// See [`Shape`].
    pub shape: Shape,
    /// Points to a pointer to each argument.
    pub arguments: u64,
    /// In place of that, a list that names one buffer with them all.
    pub extra: u64,
    /// A `CUkernel`, in place of the function.
    pub kernel: u64,
    /// That kernel's context.
    pub context: u64,
}

/// `CUlaunchConfig`
#[repr(C)]
#[derive(Debug, Clone, Copy)]
pub struct LaunchConfiguration {
    /// See [`Shape`].
    pub shape: Shape,
    /// A `CUstream`.
    pub stream: u64,
    /// Points to the attributes.
    pub attributes: u64,
    /// How many there are.
    pub count: u32,
}

/// Where each of a kernel's arguments is in one buffer. They are in order.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Layout(Vec<Range<usize>>);

impl Layout {
    /// Nothing if the places overlap, or are past the limit.
    pub fn new(places: Vec<Range<usize>>) -> Option<Self> {
        let ends = places.iter().flat_map(|place| [place.start, place.end]);
        ends.chain([MOST_ARGUMENT_BYTES]).is_sorted().then_some(Self(places))
    }

    /// Of each argument.
    pub fn places(&self) -> &[Range<usize>] {
        &self.0
    }

    /// Of the buffer.
    pub fn size(&self) -> usize {
        self.0.last().map_or(0, |last| last.end)
    }

    /// As it travels.
    pub fn to_bytes(&self) -> Vec<u8> {
        bytes_of(&Vec::from_iter(self.0.iter().map(|place| (place.end << 32 | place.start) as u64)))
    }

    /// The reverse.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Self::new(words_of(bytes).map(|word| word as u32 as usize..(word >> 32) as usize).collect())
    }

    /// A pointer to each argument in `buffer`.
    pub fn pointers(&self, buffer: &[u8]) -> impl Iterator<Item = u64> {
        let start = buffer.as_ptr() as u64;
        self.0.iter().map(move |place| start + place.start as u64)
    }

    /// Gathers a launch's arguments into `buffer`, from either of the driver's forms. False if they are missing.
    ///
    /// # Safety
    /// `arguments` and `extra` are null, or what `cuLaunchKernel` requires for a kernel with this layout.
    pub unsafe fn gather(&self, arguments: u64, extra: u64, buffer: &mut Vec<u8>) -> bool {
        buffer.clear();
        buffer.resize(self.size(), 0);
        // SAFETY: the caller's promise. `extra` is pairs of a key and a value, up to a key of 0.
        unsafe {
            let word = |list: u64, index: usize| *(list as *const u64).add(index);
            let mut fill = |place: Range<usize>, from: u64| {
                (from != 0).then(|| buffer[place.clone()].as_mut_ptr().copy_from(from as _, place.len())).is_some()
            };
            if arguments != 0 || extra == 0 {
                let mut places = self.0.iter().enumerate();
                return places.all(|(index, place)| arguments != 0 && fill(place.clone(), word(arguments, index)));
            }
            let keys = || (0..).step_by(2).take_while(|&index| word(extra, index) != 0);
            let value = |key| keys().find(|&index| word(extra, index) == key).map(|index| word(extra, index + 1));
            let (Some(from), Some(size @ 1..)) = (value(1), value(2)) else { return false };
            word(size, 0) >= self.size() as u64 && fill(0..self.size(), from)
        }
    }
}
