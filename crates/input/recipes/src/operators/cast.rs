//! From bytes to a tensor's type and layout. All the arithmetic of to-tensor and normalize is in a table.

use std::sync::Arc;

use stoker_kernels::image::Image;
use stoker_kernels::image::color::Table;
use stoker_kernels::image::tensor::{self, Elements, Layout};

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Gray, Op, Operator, Properties, single};
use crate::shape::{Element, Shape};

/// Replaces each byte with a finished element.
#[derive(Debug, Clone, PartialEq)]
pub struct Cast {
    /// The type that it gives.
    pub element: Element,
    /// What each byte of each channel becomes.
    pub elements: Arc<Elements>,
    /// The order that it gives.
    pub layout: Layout,
}

impl Cast {
    /// The cast that does the work of `table` and then this one.
    pub(crate) fn after(&self, table: &Table) -> Self {
        Self { elements: Arc::new(self.elements.after(table)), ..*self }
    }
}

/// Takes the name of the type, the bytes of 256 elements for each channel, and whether it interleaves.
pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    let (name, bytes, interleaves): (_, &[u8], bool) = parse(arguments)?;
    let element = Element::named(name)?;
    let elements = Arc::new(Elements::new(element.size(), bytes.to_vec())?);
    Some(Cast { element, elements, layout: if interleaves { Layout::Interleaved } else { Layout::Planar } }.into())
}

impl Operator for Cast {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        let input = single(inputs).filter(|input| input.is_pixels())?;
        let fits = self.elements.channels() == input.channels && self.elements.size() == self.element.size();
        fits.then_some(Shape { element: self.element, layout: self.layout, ..input })
    }

    fn properties(&self) -> Properties {
        Properties { gray: Gray::Widened, is_cheap: true, ..Properties::EXACT }
    }

    fn compute(&self, image: Image, call: &Call) -> Image {
        let mut out = call.output.allocate(call.region);
        self.write(image, call, out.samples_mut());
        out
    }

    fn write(&self, image: Image, _: &Call, out: &mut [u8]) {
        tensor::write(&image, &self.elements, self.layout, out);
    }
}
