//! OpenCV's calls on NumPy's own memory, for results that are wanted at once.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use stoker_kernels::image::geometry::Border;
use stoker_kernels::opencv::blur;
use stoker_kernels::opencv::resize::{Taps, resize_pixels};
use stoker_recipes::operators::pad;

/// Blurs contiguous floats where they lie. `size` is their width and height.
#[pyfunction]
pub fn blur_floats(py: Python, address: usize, size: [usize; 2], kernel: Vec<f32>, border: &str) -> PyResult<()> {
    let is_valid = address != 0 && address.is_multiple_of(4) && !size.contains(&0) && kernel.len() % 2 == 1;
    let border = pad::border(border, [0; 3]).filter(|border| is_valid && !matches!(border, Border::Constant(_)));
    let border = border.ok_or_else(|| PyValueError::new_err("these are not the arguments of a blur"))?;
    // SAFETY: the agent passes a contiguous, writable array of this size, and holds it meanwhile.
    let values = unsafe { std::slice::from_raw_parts_mut(address as *mut f32, size[0] * size[1]) };
    py.detach(|| blur::gaussian(values, size[0], &kernel, border));
    Ok(())
}

/// A linear resize, into contiguous bytes at `out`. The input has `lengths` of rows, columns and channels, with gaps
/// only between its rows, which are `stride` apart. `size` is the width and height to make.
#[pyfunction]
pub fn resize_bytes(
    py: Python,
    address: usize,
    lengths: [usize; 3],
    stride: isize,
    out: usize,
    size: [usize; 2],
) -> PyResult<()> {
    if address == 0 || out == 0 || lengths.contains(&0) || size.contains(&0) {
        return Err(PyValueError::new_err("these are not the arguments of a resize"));
    }
    let ([height, width, channels], [new_width, new_height]) = (lengths, size);
    py.detach(|| {
        let columns = Vec::from_iter((0..new_width).map(|x| Taps::linear(x, new_width, width, true)));
        let rows = Vec::from_iter((0..new_height).map(|y| Taps::linear(y, new_height, height, false)));
        let start = |y: usize| address.wrapping_add_signed(y as isize * stride) as *const u8;
        // SAFETY: the agent passes what an array says of itself, and holds it meanwhile. Taps name only its rows.
        let row = |y| unsafe { std::slice::from_raw_parts(start(y), width * channels) };
        // SAFETY: the agent has just made an array of this size there.
        let out = unsafe { std::slice::from_raw_parts_mut(out as *mut u8, new_width * new_height * channels) };
        resize_pixels(&row, channels, [&columns, &rows], out);
    });
    Ok(())
}
