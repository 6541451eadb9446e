//! An image file that is known only by its bytes: what it says about itself, and a recipe that decodes it.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use stoker_kernels::codec::{self, jpeg, png, webp};
use stoker_recipes::shape::Shape;
use stoker_recipes::source::{Format, Source};

use crate::Unusual;
use crate::engine::Engine;
use crate::recipe::Recipe;

enum Header {
    Jpeg(jpeg::Header),
    Png(png::Header),
    Webp(webp::Header),
}

#[pyclass(frozen)]
pub struct ImageFile {
    bytes: Py<PyBytes>,
    header: Header,
}

#[pymethods]
impl ImageFile {
    /// Raises `Unusual` for a file that no native decoder takes.
    #[new]
    fn new(file: Bound<PyBytes>) -> PyResult<Self> {
        let header = match file.as_bytes() {
            bytes @ [0xFF, ..] => jpeg::Header::parse(bytes).map(Header::Jpeg),
            bytes @ [0x89, ..] => png::Header::parse(bytes).map(Header::Png),
            bytes @ [b'R', ..] => webp::Header::parse(bytes).map(Header::Webp),
            _ => Err(codec::Unusual("file that is not a JPEG, a PNG or a WebP")),
        };
        Ok(Self { header: header.map_err(|why| Unusual::new_err(why.0))?, bytes: file.unbind() })
    }

    #[getter]
    fn format(&self) -> &'static str {
        match self.header {
            Header::Jpeg(_) => "JPEG",
            Header::Png(_) => "PNG",
            Header::Webp(_) => "WebP",
        }
    }

    #[getter]
    fn size(&self) -> (usize, usize) {
        match &self.header {
            Header::Jpeg(header) => (header.width, header.height),
            Header::Png(header) => (header.width, header.height),
            Header::Webp(header) => (header.width, header.height),
        }
    }

    /// As they are stored: a palette's indexes are one.
    #[getter]
    fn channels(&self) -> usize {
        match &self.header {
            Header::Jpeg(header) => header.channels(),
            Header::Png(header) => header.channels,
            Header::Webp(header) => header.channels,
        }
    }

    /// The bits in a sample. With 16, each channel is two planes, with the high bytes first.
    #[getter]
    fn depth(&self) -> u8 {
        if let Header::Png(header) = &self.header { header.depth } else { 8 }
    }

    #[getter]
    fn palette<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyBytes>> {
        let Header::Png(header) = &self.header else { return None };
        Some(PyBytes::new(py, &self.bytes.as_bytes(py)[header.palette.clone()?]))
    }

    #[getter]
    fn has_transparency(&self) -> bool {
        matches!(&self.header, Header::Png(header) if header.has_transparency)
    }

    #[getter]
    fn has_color_space(&self) -> bool {
        matches!(&self.header, Header::Png(header) if header.has_color_space)
    }

    /// EXIF's number, or `None` if libraries might read it in different ways.
    #[getter]
    fn orientation(&self, py: Python) -> Option<u32> {
        match &self.header {
            Header::Jpeg(header) => jpeg::undisputed_orientation(self.bytes.as_bytes(py), header),
            Header::Png(header) => (!header.has_exif).then_some(1),
            Header::Webp(header) => (!header.has_exif).then_some(1),
        }
    }

    /// Its samples as they are stored. If `luma` is set, a JPEG gives only its gray. Raises `Unusual` for a PNG or a
    /// WebP that does not decode.
    fn recipe(&self, py: Python, engine: &Engine, is_on_disk: bool, luma: bool) -> PyResult<Recipe> {
        let bytes = Box::new(PyBackedBytes::from(self.bytes.bind(py).clone()));
        let (cache, (width, height)) = (engine.cache_for(is_on_disk), self.size());
        let decoded = |format, bytes, planes| {
            py.detach(|| Source::from_file(format, bytes, Shape::pixels(width, height, planes), cache))
        };
        let source = match &self.header {
            Header::Jpeg(header) if luma => Ok(Source::from_jpeg(bytes, header.clone().luma_only(), cache)),
            Header::Jpeg(header) => Ok(Source::from_jpeg(bytes, header.clone(), cache)),
            Header::Png(header) => decoded(Format::Png, bytes, header.planes()),
            Header::Webp(header) => decoded(Format::Webp, bytes, header.channels),
        };
        source.map(|source| Recipe(stoker_recipes::recipe::Recipe::new(source))).map_err(|why| Unusual::new_err(why.0))
    }
}
