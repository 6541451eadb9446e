//! Hive's partitions: columns that are only in the names of folders, as in `year=2024/label=cat/part-0.parquet`.

use std::collections::HashSet;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use stoker_storage::{File, Listing};
use stoker_values::Value;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The keys and values in the folders of `path`, outermost first.
fn pairs(path: &str) -> impl Iterator<Item = (String, String)> {
    let decode = |text| percent_decode_str(text).decode_utf8().map_or_else(|_| String::from(text), String::from);
    let folders = path.rsplit_once('/').map_or("", |(folders, _)| folders).split('/');
    let pairs = folders.filter_map(|folder| folder.split_once('=')).filter(|(key, _)| !key.is_empty());
    pairs.map(move |(key, value)| (decode(key), decode(value)))
}

fn value_in(path: &str, key: &str) -> Option<String> {
    pairs(path).filter(|pair| pair.0 == key).last().map(|pair| pair.1).filter(|value| value != NULL)
}

fn int_of(value: &str) -> Option<i32> {
    value.parse().ok().filter(|_| !value.starts_with('+'))
}

/// The name of each such column, and whether it holds ints.
#[derive(Debug, Default)]
pub struct Partitions(Vec<(Arc<str>, bool)>);

impl Partitions {
    /// A key is a column if it lies below the folder that was named or in a list of files, as for pyarrow. One further
    /// up is a column if it tells the files apart, or is `wanted`.
    pub fn of(listing: &Listing, files: &[usize], wanted: &[String]) -> Self {
        let (mut keys, mut below, mut folders) = (Vec::new(), HashSet::new(), HashSet::new());
        for &index in files {
            let mut folder = listing.file(index).name();
            folder.truncate(folder.rfind('/').map_or(0, |slash| slash + 1));
            if folders.insert(folder.clone()) {
                for (key, _) in pairs(&folder) {
                    keys.extend((!keys.contains(&key)).then_some(key));
                }
                if files.len() > 1 || !listing.was_named(index) {
                    below.extend(pairs(&String::from_utf8_lossy(listing.relative_path(index))).map(|pair| pair.0));
                }
            }
        }
        let column = |key: String| {
            let values: HashSet<_> = folders.iter().map(|folder| value_in(folder, &key)).collect();
            // As ints, `07` and `7` would be one value.
            let ints: HashSet<_> = values.iter().flatten().filter_map(|value| int_of(value)).collect();
            let is_int = ints.len() == values.iter().flatten().count();
            (below.contains(&key) || values.len() > 1 || wanted.contains(&key)).then(|| (key.into(), is_int))
        };
        Self(keys.into_iter().filter_map(column).collect())
    }

    /// What each is for the rows of `file`.
    pub fn values(&self, file: &File) -> Vec<(Arc<str>, Value)> {
        let path = file.name();
        let value = |(key, is_int): &(Arc<str>, bool)| {
            let value = value_in(&path, key).map_or(Value::Null, |text| match int_of(&text).filter(|_| *is_int) {
                Some(int) => Value::Int(int.into()),
                None => Value::Text(text),
            });
            (Arc::clone(key), value)
        };
        self.0.iter().map(value).collect()
    }
}
