use std::io::ErrorKind;

use stoker_diagnostic::Diagnostic;

use crate::cache;
use crate::exit::{Exit, tell};

pub fn clean() -> Result<(), Exit> {
    let folder = stoker_host::cache_folder()
        .ok_or_else(|| Diagnostic::unavailable("there is no home folder").hint("set STOKER_HOME"))?;
    let mut freed = 0;
    for path in cache::contents(&folder) {
        freed += cache::disk_usage(&path);
        // A running job may add an entry meanwhile. It stops adding once the folder has gone.
        let mut attempts = (0..10).map(|_| std::fs::remove_dir_all(&path));
        let settled =
            attempts.find(|result| !matches!(result, Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty));
        settled
            .unwrap_or(Err(ErrorKind::DirectoryNotEmpty.into()))
            .map_err(|error| Diagnostic::unavailable(format!("could not delete {}", path.display())).source(error))?;
    }
    tell(&format!("freed {} in {}", stoker_host::format_size(freed), folder.display()));
    Ok(())
}
