//! Pillow's 3 by 3 `ImageFilter` kernels.

use super::Image;
use crate::cpu::truncate;
use crate::multiversion;

multiversion! {
    /// The first three `weights` apply to the row below. The outermost pixels are kept as they are.
    pub fn three_by_three(image: &Image, weights: [f32; 9], offset: f32) -> Image {
        let mut out = image.clone();
        if image.width() < 3 {
            return out;
        }
        let inner = image.width() - 2;
        for channel in 0..image.channels() {
            for y in 1..image.height() - 1 {
                let rows = [y + 1, y, y - 1].map(|y| [0, 1, 2].map(|x| &image.row(channel, y)[x..][..inner]));
                for (x, out) in out.row_mut(channel, y)[1..][..inner].iter_mut().enumerate() {
                    let mut sum = offset + 0.5;
                    for (row, weights) in rows.iter().zip(weights.as_chunks::<3>().0) {
                        let term = |tap: usize| f32::from(row[tap][x]) * weights[tap];
                        sum += term(0) + term(1) + term(2);
                    }
                    *out = truncate(sum);
                }
            }
        }
        out
    }
}
