//! Sources in which each file is a sample, so that any sample can be read alone.

use std::collections::HashMap;

use stoker_storage::{Error, Listing, find_under};
use stoker_values::Value;

use crate::format::MAX_RECORD_BYTES;

/// Those that torchvision's `ImageFolder` takes.
const IMAGE_EXTENSIONS: [&str; 9] = ["jpg", "jpeg", "png", "ppm", "bmp", "pgm", "tif", "tiff", "webp"];

/// Files, and for an image folder, their classes.
pub struct Folder {
    listing: Listing,
    classes: Vec<String>,
    labels: HashMap<Vec<u8>, usize>,
}

fn class_of(path: &[u8]) -> Option<&[u8]> {
    Some(&path[..path.iter().position(|&byte| byte == b'/')?])
}

impl Folder {
    /// Gives `{"path", "bytes"}`.
    pub fn of_files(listing: Listing) -> Self {
        Self { listing, classes: Vec::new(), labels: HashMap::new() }
    }

    /// Gives `{"image", "label"}` for the images in each folder under `root`. With no `classes`, labels follow the
    /// sorted names of the folders.
    pub fn of_images(root: &[u8], classes: Option<Vec<Vec<u8>>>) -> Result<Self, Error> {
        let is_image = |path: &[u8]| {
            let extension = path.rsplit(|&byte| byte == b'.').next().unwrap_or_default();
            class_of(path).is_some()
                && IMAGE_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known.as_bytes()))
        };
        let (listing, root) = (find_under(root, is_image)?, String::from_utf8_lossy(root));
        if listing.is_empty() {
            let hint = "expected a folder for each class, as in ROOT/cat/1.jpg; for other layouts use files()";
            return Err(
                Error::bad(format!("{root}: there is no such folder, or no folder in it has an image")).hint(hint)
            );
        }
        let mut found: Vec<&[u8]> = Vec::new();
        for class in (0..listing.len()).filter_map(|index| class_of(listing.relative_path(index))) {
            if found.last() != Some(&class) {
                found.push(class);
            }
        }
        let classes = classes.unwrap_or_else(|| found.iter().map(|class| class.to_vec()).collect());
        let labels: HashMap<_, _> = classes.iter().cloned().zip(0..).collect();
        if let Some(class) = found.iter().find(|class| !labels.contains_key(**class)) {
            return Err(Error::bad(format!(
                "{root}: the folder {:?} is not among classes=",
                String::from_utf8_lossy(class)
            )));
        }
        Ok(Self {
            classes: classes.iter().map(|class| String::from_utf8_lossy(class).into()).collect(),
            labels,
            listing,
        })
    }

    /// Its files.
    pub fn listing(&self) -> &Listing {
        &self.listing
    }

    /// The name of each label.
    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    /// Reads a sample.
    pub fn read(&self, index: usize) -> Result<Value, Error> {
        let file = self.listing.file(index);
        let bytes = Value::Bytes(file.read(MAX_RECORD_BYTES)?.into());
        Ok(Value::Map(match self.label(index) {
            Some(label) => vec![("image".into(), bytes), ("label".into(), Value::Int(label as i128))],
            None => vec![("path".into(), Value::Text(file.name())), ("bytes".into(), bytes)],
        }))
    }

    fn label(&self, index: usize) -> Option<usize> {
        self.labels.get(class_of(self.listing.relative_path(index))?).copied()
    }

    /// A number that differs whenever the sample might, found without reading it.
    pub fn identity(&self, index: usize) -> Option<u128> {
        let name = format!("{:?} {}", self.label(index), self.listing.unique_name(index));
        let version = self.listing.entry(index).version;
        (version != 0).then(|| twox_hash::XxHash3_128::oneshot_with_seed(version, name.as_bytes()))
    }
}
