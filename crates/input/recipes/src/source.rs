//! Where a recipe's pixels come from: a snapshot of a file, or pixels given outright.

use stoker_kernels::codec::{Unusual, jpeg, png, webp};
use stoker_kernels::image::geometry::crop;
use stoker_kernels::image::{Image, Rect};

use crate::cache::{Cache, Key, NoSlot};
use crate::shape::Shape;

const DISPUTED: Unusual = Unusual("file whose header can be read two ways");

/// A file's bytes. They belong to the caller, which is often Python.
pub type Bytes = Box<dyn AsRef<[u8]> + Send + Sync>;

/// A file format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Format {
    Jpeg,
    Png,
    Webp,
}

enum Decoder {
    /// Only a JPEG can be checked without decoding it.
    Jpeg(jpeg::Header),
    Whole(fn(&[u8]) -> Result<Image, Unusual>),
    /// Only the caller can decode it.
    None(Unusual),
}

/// An image that is known to decode.
pub struct Source {
    shape: Shape,
    bytes: Bytes,
    decoder: Decoder,
    key: Option<Key>,
    pixels: Option<Image>,
}

/// A region of a source.
pub struct Read {
    /// Its pixels.
    pub image: Image,
    /// Whether the cache had them.
    pub cached: bool,
}

impl Source {
    /// Pixels that are already decoded.
    pub fn from_pixels(image: Image) -> Self {
        let outline = Self::outline(Shape::of(&image));
        Self { pixels: Some(image), ..outline }
    }

    /// Only a shape, for trying steps on. It can't be read.
    pub fn outline(shape: Shape) -> Self {
        Self { shape, bytes: Box::new([]), decoder: Decoder::None(Unusual("missing file")), key: None, pixels: None }
    }

    /// A file that the caller expects to have this `shape`. Whatever can't be shown sound without decoding it is
    /// decoded now, unless the cache has it, so that a bad file fails here and not in a later batch.
    pub fn from_file(format: Format, bytes: Bytes, shape: Shape, cache: Option<&Cache>) -> Result<Self, Unusual> {
        if !shape.is_valid() {
            return Err(Unusual("very large image"));
        }
        let data = (*bytes).as_ref();
        let decoder = match format {
            Format::Jpeg => match jpeg::Header::parse(data) {
                Ok(header) => {
                    let source = Self::from_jpeg(bytes, header, cache);
                    return if source.shape == shape { Ok(source) } else { Err(DISPUTED) };
                }
                Err(reason) => Decoder::None(reason),
            },
            Format::Png => Decoder::Whole(png::decode),
            Format::Webp => Decoder::Whole(webp::decode),
        };
        let key_of = if matches!(decoder, Decoder::None(_)) { Cache::foreign_key } else { Cache::key };
        let key = cache.and_then(|cache| key_of(cache, data, shape));
        let mut source = Self { shape, bytes, decoder, key, pixels: None };
        let entry = cache.zip(key);
        if !entry.is_some_and(|(cache, key)| cache.contains(key)) {
            let image = source.decode(shape.bounds(), None)?;
            entry.and_then(|(cache, key)| cache.admit(key, true).ok()).inspect(|slot| slot.fill(&image));
            source.pixels = Some(image);
        }
        Ok(source)
    }

    /// A baseline JPEG whose `header` the caller has parsed.
    pub fn from_jpeg(bytes: Bytes, header: jpeg::Header, cache: Option<&Cache>) -> Self {
        let shape = Shape::pixels(header.width, header.height, header.channels());
        let key = cache.and_then(|cache| cache.key((*bytes).as_ref(), shape));
        Self { shape, bytes, decoder: Decoder::Jpeg(header), key, pixels: None }
    }

    /// Its dimensions.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    fn bytes(&self) -> &[u8] {
        (*self.bytes).as_ref()
    }

    /// The memory that it holds.
    pub fn held_bytes(&self) -> usize {
        self.bytes().len() + self.pixels.as_ref().map_or(0, |_| self.shape.bytes())
    }

    /// Whether reading it is only a copy.
    pub(crate) fn is_decoded(&self, cache: Option<&Cache>) -> bool {
        let is_cached = |(cache, key): (&Cache, Key)| cache.holder_of(key).is_some_and(|cache| cache.contains(key));
        self.pixels.is_some() || cache.zip(self.key).is_some_and(is_cached)
    }

    /// Filling the cache takes a whole decode, so it waits for a file's second use unless there is time to `spare`.
    pub fn read(&self, region: Rect, cache: Option<&Cache>, spare: bool) -> Result<Read, Unusual> {
        if let Some(pixels) = &self.pixels {
            return Ok(Read { image: crop(pixels, region), cached: false });
        }
        let mut index = None;
        if let Some((cache, key)) = cache.zip(self.key).and_then(|(cache, key)| Some((cache.holder_of(key)?, key))) {
            if let Some(image) = cache.read(key, region) {
                return Ok(Read { image, cached: true });
            }
            match (cache.admit(key, spare), &self.decoder) {
                (Ok(slot), _) => {
                    let whole = self.decode(self.shape.bounds(), None)?;
                    slot.fill(&whole);
                    return Ok(Read { image: cropped(whole, region), cached: false });
                }
                (Err(NoSlot::Full), Decoder::Jpeg(header)) => index = cache.index(key, self.bytes(), header),
                _ => {}
            }
        }
        Ok(Read { image: self.decode(region, index.as_ref())?, cached: false })
    }

    fn decode(&self, region: Rect, index: Option<&jpeg::Index>) -> Result<Image, Unusual> {
        match &self.decoder {
            Decoder::Jpeg(header) => jpeg::decode(self.bytes(), header, region, index),
            Decoder::Whole(decode) => {
                let whole = decode(self.bytes())?;
                if Shape::of(&whole) == self.shape { Ok(cropped(whole, region)) } else { Err(DISPUTED) }
            }
            Decoder::None(reason) => Err(*reason),
        }
    }
}

fn cropped(image: Image, region: Rect) -> Image {
    if region == image.bounds() { image } else { crop(&image, region) }
}
