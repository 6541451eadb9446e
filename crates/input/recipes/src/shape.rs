//! The type of a node: its dimensions, its elements, and their order in memory.

use stoker_kernels::image::tensor::Layout;
use stoker_kernels::image::{Image, MAX_PIXELS, MAX_SIDE, Rect};

/// The type of one value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Element {
    U8,
    U16,
    I16,
    I32,
    I64,
    F16,
    Bf16,
    F32,
    F64,
}

impl Element {
    /// The one with this name in torch.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "uint8" => Self::U8,
            "uint16" => Self::U16,
            "int16" => Self::I16,
            "int32" => Self::I32,
            "int64" => Self::I64,
            "float16" => Self::F16,
            "bfloat16" => Self::Bf16,
            "float32" => Self::F32,
            "float64" => Self::F64,
            _ => return None,
        })
    }

    /// In bytes.
    pub fn size(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::U16 | Self::I16 | Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::F32 => 4,
            Self::I64 | Self::F64 => 8,
        }
    }
}

/// A node's dimensions and type.
///
/// Whatever the type, its values are held in an [`Image`], as planes of bytes. A planar node has a plane for each
/// channel, an interleaved node has one plane, and a pixel takes [`pixel_bytes`](Self::pixel_bytes) columns of a plane.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Shape {
    pub width: usize,
    pub height: usize,
    pub channels: usize,
    pub element: Element,
    pub layout: Layout,
}

impl Shape {
    /// Planar bytes, which is what decoders give.
    pub fn pixels(width: usize, height: usize, channels: usize) -> Self {
        Self { width, height, channels, element: Element::U8, layout: Layout::Planar }
    }

    /// The shape of `image` as planar bytes.
    pub fn of(image: &Image) -> Self {
        Self::pixels(image.width(), image.height(), image.channels())
    }

    /// The same type at another size.
    pub fn sized(self, width: usize, height: usize) -> Self {
        Self { width, height, ..self }
    }

    /// Whether it is planar bytes.
    pub fn is_pixels(self) -> bool {
        self.element == Element::U8 && self.layout == Layout::Planar
    }

    /// Whether it is planar bytes in one or three channels, which most of Pillow's operators need.
    pub fn is_gray_or_rgb(self) -> bool {
        self.is_pixels() && matches!(self.channels, 1 | 3)
    }

    /// All of the image.
    pub fn bounds(self) -> Rect {
        Rect::of_size(self.width, self.height)
    }

    /// The bytes that its values take.
    pub fn bytes(self) -> usize {
        self.width * self.height * self.channels * self.element.size()
    }

    /// The bytes that a pixel takes in one plane.
    pub fn pixel_bytes(self) -> usize {
        self.element.size() * if self.layout == Layout::Planar { 1 } else { self.channels }
    }

    /// Where the pixels of `region` are in each plane.
    pub fn in_planes(self, region: Rect) -> Rect {
        Rect { x: region.x * self.pixel_bytes(), width: region.width * self.pixel_bytes(), ..region }
    }

    /// Memory for a region of it, with arbitrary contents.
    pub fn allocate(self, region: Rect) -> Image {
        let planes = if self.layout == Layout::Planar { self.channels } else { 1 };
        Image::new(region.width * self.pixel_bytes(), region.height, planes)
    }

    /// Whether the kernels can hold an image of this shape.
    pub fn is_valid(self) -> bool {
        [self.width, self.height, self.channels].iter().all(|length| (1..=MAX_SIDE).contains(length))
            && self.bounds().area() * self.channels.max(4) <= 4 * MAX_PIXELS
    }
}
