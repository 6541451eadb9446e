//! Pillow's `paste`, of an image or a colour, through a mask or not.

use stoker_kernels::image::{Color, Image, Rect};
use stoker_kernels::multiversion;

use super::crop::Crop;
use crate::arguments::{Argument, FromArgument};
use crate::operator::{Call, Op, Operator, Properties};
use crate::shape::Shape;

/// Its inputs are the background; the image to paste, unless it pastes a colour; and perhaps a mask, which is gray or
/// the alpha of RGBA. The last two have its size.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Paste {
    /// Where its first pixel goes. Whatever falls outside the background is lost.
    pub corner: (isize, isize),
    /// The width and height of what is pasted.
    pub size: (usize, usize),
    /// What is pasted in place of an image.
    pub color: Option<Color>,
}

impl Paste {
    /// The part of `region` that it covers, in the coordinates of what is pasted and then relative to `region`.
    fn overlap(&self, region: Rect, background: Shape) -> Option<(Rect, Rect)> {
        let corner = (-self.corner.0, -self.corner.1);
        let seen = Crop { corner, size: (background.width, background.height), fill: [0; 3] };
        seen.overlap(region, background.sized(self.size.0, self.size.1))
    }
}

/// Takes an image or a colour; the left, top, right and bottom; and perhaps a mask.
pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    let ([pasted, corners] | [pasted, corners, Argument::Input]) = arguments else { return None };
    let color = if *pasted == Argument::Input { None } else { Some(Color::from_argument(pasted)?) };
    let [left, top, right, bottom] = <[i32; 4]>::from_argument(corners)?.map(|side| side as isize);
    let size = ((right - left).try_into().ok()?, (bottom - top).try_into().ok()?);
    Some(Paste { corner: (left, top), size, color }.into())
}

impl Operator for Paste {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        let (&background, others) = inputs.split_first()?;
        let (channels_fit, masks) = match (self.color, others) {
            (Some(_), masks) => (background.is_gray_or_rgb(), masks),
            (None, [image, masks @ ..]) => {
                (image.channels == background.channels || (image.channels, background.channels) == (4, 3), masks)
            }
            (None, []) => return None,
        };
        let fits = channels_fit
            && matches!(masks, [] | [Shape { channels: 1 | 4, .. }])
            && inputs.iter().all(|input| input.is_pixels())
            && others.iter().all(|other| (other.width, other.height) == self.size);
        fits.then_some(background)
    }

    fn properties(&self) -> Properties {
        Properties::EXACT
    }

    fn needs(&self, region: Rect, inputs: &[Shape], index: usize) -> Rect {
        if index == 0 { region } else { self.overlap(region, inputs[0]).map_or(Rect::of_size(1, 1), |(part, _)| part) }
    }

    fn compute(&self, mut image: Image, call: &Call) -> Image {
        let Some((_, within)) = self.overlap(call.region, call.inputs[0]) else { return image };
        let mask = call.others.get(usize::from(self.color.is_none()));
        for channel in 0..image.channels() {
            let plain = self.color.map(|color| vec![color[channel]; within.width]);
            for y in 0..within.height {
                let from = plain.as_deref().unwrap_or_else(|| call.others[0].row(channel, y));
                let to = &mut image.row_mut(channel, within.y + y)[within.x..within.right()];
                match mask {
                    Some(mask) => blend(to, from, mask.row(mask.channels() - 1, y)),
                    None => to.copy_from_slice(from),
                }
            }
        }
        image
    }
}

multiversion! {
    /// The weighted mean, with Pillow's rounded division by 255.
    fn blend(background: &mut [u8], pasted: &[u8], mask: &[u8]) {
        for ((out, &value), &weight) in background.iter_mut().zip(pasted).zip(mask) {
            let sum = u16::from(*out) * u16::from(255 - weight) + u16::from(value) * u16::from(weight) + 128;
            *out = ((sum + (sum >> 8)) >> 8) as u8;
        }
    }
}
