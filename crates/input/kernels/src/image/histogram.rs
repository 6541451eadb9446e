//! Operators that build a table from each channel's histogram, as `ImageOps` does with its default arguments.

use super::Image;
use super::color::{look_up, table_of};

/// Stretches each channel to span 0 to 255.
pub fn autocontrast(image: &mut Image) {
    let mut table = table_of(|value| value);
    for (plane, table) in image.planes().zip(&mut table) {
        let (low, high) = plane.iter().fold((255, 0), |(low, high), &value| (value.min(low), value.max(high)));
        if high > low {
            let scale = 255.0 / f64::from(high - low);
            *table = table.map(|value| (f64::from(value) * scale - f64::from(low) * scale) as u8);
        }
    }
    look_up(image, &table);
}

/// Makes each channel's histogram about flat.
pub fn equalize(image: &mut Image) {
    let mut table = table_of(|value| value);
    for (plane, table) in image.planes().zip(&mut table) {
        let counts = histogram(plane);
        let brightest = counts.iter().rfind(|&&count| count > 0).unwrap_or(&0);
        let step = (plane.len() - brightest) / 255;
        let mut below = step / 2;
        for (entry, count) in table.iter_mut().zip(counts) {
            *entry = below.checked_div(step).map_or(*entry, |level| level.min(255) as u8);
            below += count;
        }
    }
    look_up(image, &table);
}

fn histogram(plane: &[u8]) -> [usize; 256] {
    // Neighbours are often equal, and increments of one counter wait for each other.
    let mut lanes = [[0u32; 256]; 4];
    for values in plane.chunks(4) {
        for (lane, &value) in lanes.iter_mut().zip(values) {
            lane[usize::from(value)] += 1;
        }
    }
    std::array::from_fn(|value| lanes.iter().map(|lane| lane[value] as usize).sum())
}
