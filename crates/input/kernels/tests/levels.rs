//! Every level of instructions that the processor has gives the bits of the portable code. The level is the process's,
//! so this file has one test.

use fastrand::Rng;
use jpeg_encoder::{ColorType, Encoder, SamplingFactor};
use stoker_kernels::codec::jpeg::{self, Canvas, Header};
use stoker_kernels::cpu::{Level, limit};
use stoker_kernels::image::resize::{Axis, Filter, Resampling};
use stoker_kernels::image::tensor::{self, Elements, Layout};
use stoker_kernels::image::{Image, Rect, color};

fn noise(random: &mut Rng, width: usize, height: usize, channels: usize) -> Image {
    let mut image = Image::new(width, height, channels);
    random.fill(image.samples_mut());
    image
}

fn decode(random: &mut Rng) -> Vec<u8> {
    use SamplingFactor::*;
    let (width, height, spread) = (random.u16(5..200), random.u16(1..40), random.u8(..));
    let pixels = Vec::from_iter((0..3 * width * height).map(|at| (at as u8 / 9).wrapping_add(random.u8(..=spread))));
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, random.u8(30..=100));
    encoder.set_sampling_factor([F_1_1, F_2_1, F_1_2, F_2_2][random.usize(..4)]);
    encoder.set_progressive(random.u8(..4) == 0);
    encoder.encode(&pixels, width, height, ColorType::Rgb).unwrap();
    let header = Header::parse(&file).unwrap();
    let x = random.usize(..header.width / 2);
    let region = Rect { x, y: 0, width: header.width - x, height: header.height };
    let (image, mut out) = (jpeg::decode(&file, &header, region, None).unwrap(), vec![0; 3 * region.area()]);
    jpeg::decode_onto(&file, &header, region, None, Canvas::Interleaved { out: &mut out, order: &[0, 1, 2] }).unwrap();
    assert_eq!(Image::from_interleaved(&out, region.width, region.height, 3, 3), image);
    out
}

fn resize(random: &mut Rng) -> Vec<u8> {
    let filter = [Filter::Box, Filter::Bilinear, Filter::Bicubic, Filter::Lanczos][random.usize(..4)];
    let mut axis = |most: usize| {
        let (from, to) = (random.usize(1..most), 1 + random.usize(..most / 2) / random.usize(1..5));
        let axis = Axis::new(filter, from, (0.0, from as f32), to).unwrap();
        if random.bool() { axis.with_short_weights() } else { axis }
    };
    let resampling = Resampling { across: axis(400), down: axis(40), down_first: random.bool() };
    let (source, channels) = (resampling.reads(), random.usize(1..4));
    resampling.apply(&noise(random, source.width, source.height, channels)).samples().to_vec()
}

fn interleave(random: &mut Rng) -> Vec<u8> {
    let (width, height, step) = (random.usize(1..150), random.usize(1..40), random.usize(1..7));
    let channels = step - random.usize(..step.min(2));
    let image = noise(random, width, height, channels);
    let mut out = vec![0; image.area() * step];
    image.write_interleaved(step, &mut out);
    assert_eq!(Image::from_interleaved(&out, width, height, channels, step), image);
    out
}

fn recolor(random: &mut Rng) -> Vec<u8> {
    let (width, mut table) = (random.usize(1..900), [[0; 256]; 3]);
    let mut image = noise(random, width, 2, 3);
    random.fill(table.as_flattened_mut());
    color::look_up(&mut image, &table);
    color::blend_with_value(image.samples_mut(), random.u8(..), 2.0 * random.f32());
    let gray = color::to_gray(&image);
    color::blend_with_plane(image.plane_mut(1), gray.samples(), 2.0 * random.f32());
    [image.samples(), gray.samples()].concat()
}

fn write_tensor(random: &mut Rng) -> Vec<u8> {
    let (size, width, height) = ([1, 2, 4, 4, 8][random.usize(..5)], random.usize(1..300), random.usize(1..120));
    let (image, mut table) = (noise(random, width, height, 3), vec![0; 3 * 256 * size]);
    random.fill(&mut table);
    if size == 4 && random.bool() {
        table = (0..3 * 256).flat_map(|index| (((index % 256) as f32 / 255.0 - 0.45) / 0.225).to_ne_bytes()).collect();
    }
    let (layout, offset) = ([Layout::Planar, Layout::Interleaved][random.usize(..2)], random.usize(..16) * size);
    let mut out = vec![0; offset + image.samples().len() * size];
    tensor::write(&image, &Elements::new(size, table).unwrap(), layout, &mut out[offset..]);
    out
}

#[test]
fn every_level_gives_the_same_bits() {
    type Kernel = fn(&mut Rng) -> Vec<u8>;
    let kernels: [Kernel; 5] = [decode, resize, interleave, recolor, write_tensor];
    for (number, kernel) in kernels.into_iter().enumerate() {
        for seed in 0..150 {
            let [portable, vector, wide] = [Level::Portable, Level::Vector, Level::Wide].map(|level| {
                limit(level);
                kernel(&mut Rng::with_seed(seed))
            });
            assert!(vector == portable && wide == portable, "kernel {number}, seed {seed}");
        }
    }
}
