//! Opens image files by their contents. Ordinary ones are decoded natively, and the rest by Pillow.

use std::sync::Arc;

use bytes::Bytes;
use stoker_kernels::codec::{MAX_PIXELS, jpeg, png, webp};
use stoker_kernels::image::geometry::crop;
use stoker_kernels::image::{Image, Rect};
use stoker_recipes::op::{Op, Shape};
use stoker_recipes::source::Source;
use stoker_values::Value;

use super::picture::{Picture, image_of};
use crate::{Arguments, Fallback, Mode, Operator, Outcome, Traits, encoded};

/// A JPEG whose damage would show only while it is decoded.
pub struct Retry {
    file: Bytes,
    fallback: Arc<dyn Fallback>,
}

impl Retry {
    pub fn read(&self, shape: Shape, region: Rect) -> Outcome<Image> {
        let mode = if shape.channels == 1 { Mode::Gray } else { Mode::Rgb };
        let image = image_of(&self.fallback.decode(&self.file, mode, false, MAX_PIXELS)?);
        Ok(crop(&image.filter(|image| Shape::of(image) == shape).ok_or("it is a damaged JPEG")?, region))
    }
}

fn check_size((width, height): (usize, usize), max_pixels: usize) -> Outcome {
    if width.saturating_mul(height) > max_pixels {
        return Err(
            format!("the image has {width}×{height} pixels, over the limit of {max_pixels} (max_pixels=)").into()
        );
    }
    Ok(())
}

/// The file as it is stored, unless it is for the fallback.
fn open(file: &Bytes, upright: bool, max_pixels: usize, fallback: &Arc<dyn Fallback>) -> Outcome<Option<Picture>> {
    if let Ok(header) = jpeg::Header::parse(file) {
        check_size((header.width, header.height), max_pixels)?;
        let turns = if upright { jpeg::orientation(file, &header) } else { Some(1) };
        let Some(turns) = turns else { return Ok(None) };
        let retry = Retry { file: file.clone(), fallback: Arc::clone(fallback) };
        let mut picture = Picture::new(Source::from_jpeg(Box::new(file.clone()), header, None), Some(retry));
        let ops: &[Op] = match turns {
            2 => &[Op::Mirror],
            3 => &[Op::Mirror, Op::Flip],
            4 => &[Op::Flip],
            5 => &[Op::Transpose],
            6 => &[Op::Transpose, Op::Mirror],
            7 => &[Op::Transpose, Op::Mirror, Op::Flip],
            8 => &[Op::Transpose, Op::Flip],
            _ => &[],
        };
        return picture.then(ops.iter().cloned()).map(|()| Some(picture));
    }
    let image = match (png::size(file), webp::size(file)) {
        _ if upright => None,
        (Some(size), _) => check_size(size, max_pixels).map(|()| png::decode(file).ok())?,
        (_, Some(size)) => check_size(size, max_pixels).map(|()| webp::decode(file).ok())?,
        _ => None,
    };
    Ok(image.filter(|image| Shape::of(image).is_valid()).map(|image| Picture::new(Source::from_pixels(image), None)))
}

pub fn decode(arguments: &Arguments) -> Outcome<Operator> {
    let mode = arguments.choice("mode", &[("RGB", Mode::Rgb), ("GRAY", Mode::Gray)])?;
    let (upright, max_pixels) =
        (arguments.flag("apply_exif_orientation")?, arguments.count("max_pixels", 1..=MAX_PIXELS)?);
    Operator::on_field(Traits::FIXED, move |value, context| {
        let file = encoded(&value, "the bytes of an image file")?;
        let mut picture = match open(&file, upright, max_pixels, context.fallback)? {
            Some(picture) => picture,
            None => Picture::of(&Value::Array(context.fallback.decode(&file, mode, upright, max_pixels)?))?,
        };
        let ops: &[Op] = match (picture.size().channels, mode) {
            (1, Mode::Rgb) => &[Op::ToRgb],
            (3, Mode::Gray) => &[Op::ToGray],
            (4, Mode::Rgb) => &[Op::DropAlpha],
            (4, _) => &[Op::DropAlpha, Op::ToGray],
            _ => &[],
        };
        picture.then(ops.iter().cloned()).map(|()| picture.into())
    })
}

pub fn decode_mask(arguments: &Arguments) -> Outcome<Operator> {
    let max_pixels = arguments.count("max_pixels", 1..=MAX_PIXELS)?;
    Operator::on_field(Traits::FIXED, move |value, context| {
        let mask = context.fallback.decode(
            &encoded(&value, "the bytes of an image file")?,
            Mode::Stored,
            false,
            max_pixels,
        )?;
        match mask.shape() {
            [_, _] => Ok(Value::Array(mask)),
            _ => Err("expected a gray or palette image, and got one in colour".into()),
        }
    })
}
