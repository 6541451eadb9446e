//! torch's resize of bytes: Pillow's two passes, with weights of 16 bits.

use stoker_kernels::image::resize::{Axis, Filter, Resampling};
use stoker_kernels::image::{Image, Rect};

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Gray, Op, Operator, Properties, single};
use crate::shape::Shape;

/// Bilinear, bicubic or Lanczos, of the whole image.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TorchResize {
    size: [u16; 2],
    filter: Filter,
    antialiases: bool,
}

impl TorchResize {
    fn resampling(&self, input: Shape) -> Option<Resampling> {
        let axis = |from: usize, to: u16| {
            let axis = Axis::new(self.filter, from, (0.0, from as f32), to.into())?.with_short_weights();
            Some(if self.antialiases { axis } else { axis.without_antialiasing() })
        };
        let (across, down) = (axis(input.width, self.size[0])?, axis(input.height, self.size[1])?);
        Some(Resampling { across, down, down_first: false })
    }

    fn window(&self, region: Rect, input: Shape) -> Resampling {
        self.resampling(input).expect("it accepted this input").narrowed(region)
    }
}

/// Takes the size, the filter's name, and optionally whether it antialiases.
pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    let (size, filter, antialiases) =
        parse(arguments).or_else(|| parse(arguments).map(|(size, filter)| (size, filter, true)))?;
    let filter = match filter {
        "BILINEAR" => Filter::Bilinear,
        "BICUBIC" => Filter::Bicubic,
        "LANCZOS" if antialiases => Filter::Lanczos,
        _ => return None,
    };
    Some(TorchResize { size, filter, antialiases }.into())
}

impl Operator for TorchResize {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        let input = single(inputs).filter(|input| input.is_pixels())?;
        let resampling = self.resampling(input).filter(Resampling::fits)?;
        // A curved filter's weight on a tie rounds either way, by whether torch fuses multiplies and adds.
        let is_doubtful = self.filter != Filter::Bilinear && (resampling.across.has_tie() || resampling.down.has_tie());
        (!is_doubtful).then(|| input.sized(self.size[0].into(), self.size[1].into()))
    }

    fn properties(&self) -> Properties {
        Properties { gray: Gray::Kept, ..Properties::EXACT }
    }

    fn needs(&self, region: Rect, inputs: &[Shape], _: usize) -> Rect {
        self.window(region, inputs[0]).reads()
    }

    fn compute(&self, image: Image, call: &Call) -> Image {
        self.window(call.region, call.inputs[0]).apply(&image)
    }
}
