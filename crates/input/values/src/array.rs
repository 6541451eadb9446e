//! Contiguous arrays of numbers.

use std::sync::Arc;

use stoker_diagnostic::Diagnostic;

use crate::buffer::Buffer;

/// The type of an array's elements, in this machine's byte order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Dtype {
    Bool,
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    F16,
    F32,
    F64,
    C64,
    C128,
    DateDays,
    DateSeconds,
    DateMillis,
    DateMicros,
    DateNanos,
    SpanSeconds,
    SpanMillis,
    SpanMicros,
    SpanNanos,
}

/// Each type in the order above, with NumPy's name and code for it, and its size.
const DTYPES: [(Dtype, &str, &str, usize); 23] = [
    (Dtype::Bool, "bool", "|b1", 1),
    (Dtype::U8, "uint8", "|u1", 1),
    (Dtype::I8, "int8", "|i1", 1),
    (Dtype::U16, "uint16", "<u2", 2),
    (Dtype::I16, "int16", "<i2", 2),
    (Dtype::U32, "uint32", "<u4", 4),
    (Dtype::I32, "int32", "<i4", 4),
    (Dtype::U64, "uint64", "<u8", 8),
    (Dtype::I64, "int64", "<i8", 8),
    (Dtype::F16, "float16", "<f2", 2),
    (Dtype::F32, "float32", "<f4", 4),
    (Dtype::F64, "float64", "<f8", 8),
    (Dtype::C64, "complex64", "<c8", 8),
    (Dtype::C128, "complex128", "<c16", 16),
    (Dtype::DateDays, "datetime64[D]", "<M8[D]", 8),
    (Dtype::DateSeconds, "datetime64[s]", "<M8[s]", 8),
    (Dtype::DateMillis, "datetime64[ms]", "<M8[ms]", 8),
    (Dtype::DateMicros, "datetime64[us]", "<M8[us]", 8),
    (Dtype::DateNanos, "datetime64[ns]", "<M8[ns]", 8),
    (Dtype::SpanSeconds, "timedelta64[s]", "<m8[s]", 8),
    (Dtype::SpanMillis, "timedelta64[ms]", "<m8[ms]", 8),
    (Dtype::SpanMicros, "timedelta64[us]", "<m8[us]", 8),
    (Dtype::SpanNanos, "timedelta64[ns]", "<m8[ns]", 8),
];

impl Dtype {
    /// The bytes in an element.
    pub fn size(self) -> usize {
        DTYPES[self as usize].3
    }

    /// NumPy's name, such as `float32`.
    pub fn name(self) -> &'static str {
        DTYPES[self as usize].1
    }

    /// NumPy's code, such as `<f4`.
    pub fn code(self) -> &'static str {
        DTYPES[self as usize].2
    }

    /// The reverse of [`code`](Self::code).
    pub fn from_code(code: &str) -> Option<Self> {
        DTYPES.iter().find(|entry| entry.2 == code).map(|entry| entry.0)
    }

    pub(crate) fn from_index(index: u8) -> Option<Self> {
        DTYPES.get(usize::from(index)).map(|entry| entry.0)
    }

    /// Whether it holds whole numbers.
    pub fn is_integer(self) -> bool {
        (Self::U8 as u8..=Self::I64 as u8).contains(&(self as u8))
    }

    /// The bytes of one element, if the type can hold `number`.
    pub fn encode(self, number: f64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; self.size()];
        self.encode_into(number, &mut bytes);
        (!self.is_integer() || self.decode(&bytes) == number).then_some(bytes)
    }

    /// Writes one element. Whole numbers are truncated, and wrap.
    pub fn encode_into(self, number: f64, out: &mut [u8]) {
        let bits: u128 = match self {
            Self::F16 => half::f16::from_f64(number).to_bits().into(),
            Self::F32 | Self::C64 => (number as f32).to_bits().into(),
            Self::F64 | Self::C128 => number.to_bits().into(),
            Self::Bool => (number != 0.0).into(),
            _ => number as i128 as u128,
        };
        out.copy_from_slice(&bits.to_le_bytes()[..self.size()]);
    }

    /// One element, or its real part.
    pub fn decode(self, bytes: &[u8]) -> f64 {
        let mut word = [0; 8];
        let size = self.size().min(8);
        word[..size].copy_from_slice(&bytes[..size]);
        let word = u64::from_le_bytes(word);
        match self {
            Self::Bool | Self::U8 | Self::U16 | Self::U32 | Self::U64 => word as f64,
            Self::F16 => half::f16::from_bits(word as u16).to_f64(),
            Self::F32 | Self::C64 => f32::from_bits(word as u32).into(),
            Self::F64 | Self::C128 => f64::from_bits(word),
            _ => ((word << (64 - 8 * size)) as i64 >> (64 - 8 * size)) as f64,
        }
    }
}

/// A Rust type that is a [`Dtype`].
///
/// # Safety
/// It has the dtype's size and no padding, and any bytes are a valid value.
pub unsafe trait Element: Copy {
    /// Which.
    const DTYPE: Dtype;
}

macro_rules! elements {
    ($($type:ty => $dtype:ident),*) => {
        // SAFETY: these are plain numbers.
        $(unsafe impl Element for $type { const DTYPE: Dtype = Dtype::$dtype; })*
    };
}
elements!(u8 => U8, u64 => U64, i64 => I64, f32 => F32, f64 => F64, [f32; 2] => C64);

/// What an array stands for, so that a Python step meets what the one before it returned, wherever each runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Flavor {
    /// A NumPy array.
    #[default]
    Plain,
    /// A NumPy scalar.
    Scalar,
    /// A torch tensor.
    Torch,
    /// A Pillow image.
    Pillow,
    /// Sound, at this many frames a second.
    Waveform(u32),
    /// A torch tensor of sound, at this many frames a second.
    TorchWaveform(u32),
}

/// A view of a buffer, in row-major order. Clones share the memory.
#[derive(Clone)]
pub struct Array {
    dtype: Dtype,
    shape: Vec<usize>,
    buffer: Arc<Buffer>,
    offset: usize,
    /// What it stands for.
    pub flavor: Flavor,
}

impl Array {
    /// An array whose elements are arbitrary, for the caller to overwrite.
    pub fn new(dtype: Dtype, shape: Vec<usize>) -> Result<Self, Diagnostic> {
        // Empty axes count as one here, so that no product of the others can overflow later.
        let most = shape.iter().try_fold(dtype.size(), |bytes, &length| bytes.checked_mul(length.max(1)));
        let most = most.ok_or_else(|| format!("an array of shape {shape:?} is too large"))?;
        let buffer = Arc::new(Buffer::new(if shape.contains(&0) { 0 } else { most })?);
        Ok(Self { dtype, shape, buffer, offset: 0, flavor: Flavor::Plain })
    }

    /// A copy of `bytes`, which fill the shape exactly.
    pub fn from_bytes(dtype: Dtype, shape: Vec<usize>, bytes: &[u8]) -> Result<Self, Diagnostic> {
        let mut array = Self::new(dtype, shape)?;
        array.bytes_mut().copy_from_slice(bytes);
        Ok(array)
    }

    /// A NumPy scalar, from the bytes of its one element.
    pub fn scalar(dtype: Dtype, bytes: &[u8]) -> Result<Self, Diagnostic> {
        Self::from_bytes(dtype, Vec::new(), bytes).map(|array| Self { flavor: Flavor::Scalar, ..array })
    }

    /// A copy of `elements`, which fill the shape exactly.
    pub fn from_elements<T: Element>(shape: Vec<usize>, elements: &[T]) -> Result<Self, Diagnostic> {
        let mut array = Self::new(T::DTYPE, shape)?;
        array.elements_mut().copy_from_slice(elements);
        Ok(array)
    }

    /// The type of its elements.
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The bytes that it takes.
    pub fn size(&self) -> usize {
        self.shape.iter().product::<usize>() * self.dtype.size()
    }

    /// Where it starts.
    pub fn address(&self) -> *mut u8 {
        self.buffer.start().wrapping_add(self.offset)
    }

    /// Its memory.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the view lies within the buffer, and is written only while nothing else can read it.
        unsafe { std::slice::from_raw_parts(self.address(), self.size()) }
    }

    /// Its memory, which is copied first if it is shared.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        if Arc::get_mut(&mut self.buffer).is_none() {
            let copy = Self::from_bytes(self.dtype, self.shape.clone(), self.bytes());
            *self = Self { flavor: self.flavor, ..copy.expect("memory for a copy") };
        }
        // SAFETY: the view lies within the buffer, and no other array holds that.
        unsafe { std::slice::from_raw_parts_mut(self.address(), self.size()) }
    }

    /// Its elements, if they are of type `T`.
    pub fn elements<T: Element>(&self) -> Option<&[T]> {
        // SAFETY: see `Element`. Buffers are aligned, and views start at a whole element.
        (self.dtype == T::DTYPE).then(|| unsafe { self.bytes().align_to().1 })
    }

    /// As [`bytes_mut`](Self::bytes_mut), for an array of `T`.
    pub fn elements_mut<T: Element>(&mut self) -> &mut [T] {
        assert_eq!(self.dtype, T::DTYPE);
        // SAFETY: as in `elements`.
        unsafe { self.bytes_mut().align_to_mut().1 }
    }

    /// Its elements as doubles, whatever their type.
    pub fn numbers(&self) -> impl Iterator<Item = f64> {
        self.bytes().chunks_exact(self.dtype.size()).map(|bytes| self.dtype.decode(bytes))
    }

    /// The view of one item of the first axis.
    pub fn row(&self, index: usize) -> Self {
        assert!(index < self.shape[0]);
        let offset = self.offset + index * (self.size() / self.shape[0]);
        Self { shape: self.shape[1..].to_vec(), offset, buffer: Arc::clone(&self.buffer), ..*self }
    }

    /// The view of the first `count` items of the first axis.
    pub fn head(mut self, count: usize) -> Self {
        self.shape[0] = self.shape[0].min(count);
        self
    }

    /// The array that `rows` make up, if they already lie one after another in one buffer.
    pub fn joined(rows: &[&Self]) -> Option<Self> {
        let first = *rows.first()?;
        let follows = |(index, row): (usize, &&Self)| {
            Arc::ptr_eq(&row.buffer, &first.buffer)
                && (row.dtype, &row.shape) == (first.dtype, &first.shape)
                && row.offset == index * first.size()
        };
        let shape = [&[rows.len()], first.shape()].concat();
        rows.iter().enumerate().all(follows).then(|| Self { shape, flavor: Flavor::Plain, ..first.clone() })
    }
}

impl std::fmt::Debug for Array {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}{:?}", self.dtype.name(), self.shape)
    }
}
