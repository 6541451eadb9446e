//! Tells a folder's data from what Hadoop, Spark and their kin keep beside it.

use stoker_storage::{Error, Listing};

use crate::format::Format;

/// The indexes of the files that hold records. A file that was named itself always does.
pub fn data_files(listing: &Listing, format: &dyn Format) -> Result<Vec<usize>, Error> {
    let found = |index: usize| {
        let path = if listing.was_named(index) { &[] } else { listing.relative_path(index) };
        path.split(|&byte| byte == b'/')
    };
    let refuse =
        |index: usize, reason: &str, hint: &str| Err(Error::bad(reason).hint(hint).context(listing.file(index).name()));
    if let Some(log) = (0..listing.len()).find(|&index| found(index).any(|name| name == b"_delta_log")) {
        let reason = "this is a Delta table, whose folder also keeps the files of rows that were deleted or replaced";
        let hint = "give the list of its current files, such as deltalake.DeltaTable(path).file_uris()";
        return refuse(log, reason, hint);
    }
    let files: Vec<_> = (0..listing.len()).filter(|&index| !found(index).any(|name| format.ignores(name))).collect();
    if files.is_empty() && !listing.is_empty() {
        let reason = "this and every other file found is a writer's marker or unfinished output";
        let hint = "to read such files, list them by name";
        return refuse(0, reason, hint);
    }
    Ok(files)
}
