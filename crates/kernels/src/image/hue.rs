//! torchvision's hue shift: through Pillow's 8-bit HSV and back, so even a shift of 0 changes some pixels.

use super::Image;
use crate::cpu::{multiversion, truncate, truncate_double};

/// Turns the hue by `shift` 256ths of a circle.
pub fn shift_hue(image: &mut Image, shift: u8) {
    if image.channels() == 3 {
        let [red, green, blue] = image.rgb_mut();
        to_hsv(red, green, blue, shift);
        to_rgb(red, green, blue);
    }
}

multiversion! {
    fn to_hsv(first: &mut [u8], second: &mut [u8], third: &mut [u8], shift: u8) {
        for ((first, second), third) in first.iter_mut().zip(second).zip(third) {
            let (red, green, blue) = (*first, *second, *third);
            let value = red.max(green).max(blue);
            let range = value - red.min(green).min(blue);
            let (sector, ahead, behind) = if red == value {
                (0u8, blue, green)
            } else if green == value {
                (2, red, blue)
            } else {
                (4, green, red)
            };
            let distance = |channel: u8| f64::from(f32::from(value - channel) / f32::from(range.max(1)));
            let sixths = (f64::from(sector) + distance(ahead) - distance(behind)) as f32;
            let turns = f64::from(sixths) / 6.0 + 1.0;
            let hue = (if turns >= 1.0 { turns - 1.0 } else { turns }) as f32;
            *first = truncate_double(f64::from(hue) * 255.0).wrapping_add(shift);
            *second = truncate(f32::from(range) * 255.0 / f32::from(value.max(1)));
            *third = value;
        }
    }
}

multiversion! {
    fn to_rgb(first: &mut [u8], second: &mut [u8], third: &mut [u8]) {
        for ((first, second), third) in first.iter_mut().zip(second).zip(third) {
            let (sixths, value) = (u16::from(*first) * 6, *third);
            let (sector, rest) = ((sixths / 255) as u8, sixths % 255);
            let (saturation, fraction) = (f32::from(*second) / 255.0, f32::from(rest) / 255.0);
            let dim = |amount: f64| truncate_double(f64::from(value) * (1.0 - amount) + 0.5);
            let low = dim(saturation.into());
            let falling = f64::from(saturation * fraction);
            let rising = f64::from(saturation) * (1.0 - f64::from(fraction));
            let middle = dim(if sector & 1 == 1 { falling } else { rising });
            // Each channel is at its peak in two sectors, and between its extremes in the two beside them.
            let channel = |since_peak: u8| {
                let since_peak = if since_peak >= 6 { since_peak - 6 } else { since_peak };
                let between = if since_peak == 2 || since_peak == 5 { middle } else { low };
                if since_peak < 2 { value } else { between }
            };
            (*first, *second, *third) = (channel(sector + 1), channel(sector + 5), channel(sector + 3));
        }
    }
}
