//! The decoders against themselves, and against damage. `tests/` at the root compares them with Pillow.

use fastrand::Rng;
use jpeg_encoder::{ColorType, Encoder, SamplingFactor};
use stoker_kernels::codec::jpeg::{self, Header, Index};
use stoker_kernels::codec::{self, Unusual};
use stoker_kernels::cpu::force_portable;
use stoker_kernels::image::geometry::crop;
use stoker_kernels::image::{Image, Rect};

/// Gradients with some noise, and the file made of them.
fn random_jpeg(random: &mut Rng, quality: u8, noise: u8, sampling: SamplingFactor) -> (Image, Vec<u8>) {
    let (width, height, channels) = (random.usize(5..90), random.usize(1..70), [1, 3, 3][random.usize(..3)]);
    let value = |at: usize| (at / channels % width + at / channels / width + 20 * (at % channels)) as u8;
    let pixels: Vec<u8> =
        (0..width * height * channels).map(|at| value(at).wrapping_add(random.u8(..=noise))).collect();
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, quality);
    encoder.set_sampling_factor(sampling);
    encoder.set_restart_interval([0, 0, 1, 5][random.usize(..4)]);
    encoder.set_progressive(random.u8(..4) == 0);
    let color = if channels == 1 { ColorType::Luma } else { ColorType::Rgb };
    encoder.encode(&pixels, width as u16, height as u16, color).unwrap();
    (Image::from_interleaved(&pixels, width, height, channels, channels), file)
}

fn any_jpeg(random: &mut Rng) -> Vec<u8> {
    use SamplingFactor::*;
    let (quality, noise, sampling) =
        (random.u8(1..=100), random.u8(..), [F_1_1, F_2_1, F_1_2, F_2_2][random.usize(..4)]);
    random_jpeg(random, quality, noise, sampling).1
}

fn random_region(random: &mut Rng, header: &Header) -> Rect {
    let (x, y) = (random.usize(..header.width), random.usize(..header.height));
    Rect { x, y, width: random.usize(1..=header.width - x), height: random.usize(1..=header.height - y) }
}

fn decode_whole(file: &[u8]) -> Result<Image, Unusual> {
    let header = Header::parse(file)?;
    jpeg::decode(file, &header, Rect::of_size(header.width, header.height), None)
}

fn damage(random: &mut Rng, file: &mut Vec<u8>) {
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..file.len());
        match random.u8(..3) {
            0 => file[at] ^= 1 << random.u8(..8),
            1 => file[at] = random.u8(..),
            _ => drop(file.drain(at..(at + random.usize(1..30)).min(file.len() - 1))),
        }
    }
}

#[test]
fn a_fine_jpeg_gives_back_its_picture() {
    let mut random = Rng::with_seed(0);
    for _ in 0..20 {
        let (original, file) = random_jpeg(&mut random, 100, 30, SamplingFactor::F_1_1);
        let decoded = decode_whole(&file).unwrap();
        assert!(original.samples().iter().zip(decoded.samples()).all(|(a, b)| a.abs_diff(*b) <= 4));
    }
}

#[test]
fn a_region_is_a_crop_of_the_whole_on_either_path() {
    let mut random = Rng::with_seed(1);
    for _ in 0..300 {
        let file = any_jpeg(&mut random);
        let (header, whole) = (Header::parse(&file).unwrap(), decode_whole(&file).unwrap());
        for portable in [true, false, true, false] {
            force_portable(portable);
            let region = random_region(&mut random, &header);
            let built = Index::build(&file, &header, random.usize(..600)).ok();
            let stored = built.map(|built| Index::from_bytes(built.as_bytes().into(), &header).unwrap());
            assert_eq!(stored.is_none(), header.is_progressive());
            for index in [None, stored.as_ref()] {
                let part = jpeg::decode(&file, &header, region, index).unwrap();
                assert_eq!(part, crop(&whole, region), "{region:?} of {header:?}");
            }
        }
    }
}

#[test]
fn damaged_jpegs_are_refused_or_decoded_consistently() {
    let mut random = Rng::with_seed(2);
    let mut outcomes = [0; 3];
    for _ in 0..4000 {
        let mut file = any_jpeg(&mut random);
        damage(&mut random, &mut file);
        let Some(header) = Header::parse(&file).ok().filter(|header| header.width * header.height < 1 << 20) else {
            outcomes[0] += 1;
            continue;
        };
        let region = random_region(&mut random, &header);
        let part = jpeg::decode(&file, &header, region, None);
        if let Ok(index) = Index::build(&file, &header, random.usize(..600)) {
            assert_eq!(jpeg::decode(&file, &header, region, Some(&index)), part);
        }
        match decode_whole(&file) {
            Ok(whole) => {
                outcomes[1] += 1;
                assert_eq!(part, Ok(crop(&whole, region)));
            }
            Err(_) => outcomes[2] += 1,
        }
    }
    assert!(outcomes.iter().all(|&count| count > 100), "{outcomes:?}");
}

#[test]
fn a_wrong_index_is_safe() {
    let mut random = Rng::with_seed(5);
    let mut refused = 0;
    for _ in 0..2000 {
        let file = any_jpeg(&mut random);
        let header = Header::parse(&file).unwrap();
        let Ok(mut stored) = Index::build(&file, &header, 300).map(|it| it.as_bytes().to_vec()) else { continue };
        damage(&mut random, &mut stored);
        let (index, region) = (Index::from_bytes(stored, &header), random_region(&mut random, &header));
        refused += usize::from(index.is_some() && jpeg::decode(&file, &header, region, index.as_ref()).is_err());
    }
    assert!(refused > 20, "{refused}");
}

#[test]
fn every_truncation_is_found_without_decoding() {
    let file = any_jpeg(&mut Rng::with_seed(3));
    assert!((0..file.len()).all(|length| Header::parse(&file[..length]).is_err()));
}

#[test]
fn a_png_is_exact_or_refused() {
    let mut random = Rng::with_seed(4);
    let pixels: Vec<u8> = (0..20 * 10 * 4).map(|_| random.u8(..)).collect();
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, 20, 10);
    encoder.set_color(png::ColorType::Rgba);
    encoder.write_header().unwrap().write_image_data(&pixels).unwrap();
    let original = Image::from_interleaved(&pixels, 20, 10, 4, 4);
    assert_eq!(codec::png::decode(&file).as_ref(), Ok(&original));
    for _ in 0..2000 {
        let mut damaged = file.clone();
        damage(&mut random, &mut damaged);
        assert!(codec::png::decode(&damaged).map_or(true, |image| image == original));
    }
}
