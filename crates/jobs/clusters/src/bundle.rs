//! The launcher's files: this binary as `bin/stoker`, and the Python package beside that folder.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use stoker_model::store::digest;

use crate::local::docker;

/// Where the launcher's image has them.
pub(super) const IN_IMAGE: &str = "/kit";

/// Each file's place in the kit, and its original.
pub struct Kit(Vec<(PathBuf, PathBuf)>);

fn walk(place: &Path, folder: &Path, found: &mut Vec<(PathBuf, PathBuf)>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        match entry.path() {
            _ if entry.file_name() == "__pycache__" => {}
            path if path.is_dir() => walk(&place.join(entry.file_name()), &path, found)?,
            path => found.push((place.join(entry.file_name()), path)),
        }
    }
    Ok(())
}

/// The loader and the libraries of this process, at the places where any loader looks.
fn libraries() -> io::Result<Vec<(PathBuf, PathBuf)>> {
    let listing = docker::output(Command::new("ldd").arg(std::env::current_exe()?))?;
    let paths = BTreeSet::from_iter(listing.split_whitespace().filter(|word| word.starts_with('/')).map(PathBuf::from));
    let place = |path: &Path| match path.file_name().unwrap_or_default() {
        name if name.as_encoded_bytes().starts_with(b"ld-") => path.components().skip(1).collect(),
        name => Path::new("lib").join(name),
    };
    Ok(paths.into_iter().map(|path| (place(&path), path)).collect())
}

impl Kit {
    /// Of the wheel that this binary came with.
    pub fn find() -> io::Result<Self> {
        let mut files = vec![("bin/stoker".into(), "/proc/self/exe".into())];
        walk("stoker".as_ref(), &stoker_attach::agent::package().map_err(io::Error::other)?, &mut files)?;
        files.sort();
        Ok(Self(files))
    }

    /// Differs for each build, so that an upgrade doesn't change a job that is waiting.
    pub(super) fn name(&self) -> String {
        let stamps = self.0.iter().map(|(place, path)| (place, path.metadata().map(|it| (it.len(), it.mtime())).ok()));
        format!("launcher-{}", &digest(format!("{:?}", Vec::from_iter(stamps)).as_bytes())[..12])
    }

    /// Copies it into a folder.
    pub fn install(&self, folder: &Path) -> io::Result<()> {
        for (place, original) in &self.0 {
            let copy = folder.join(place);
            fs::create_dir_all(copy.parent().unwrap_or(folder))?;
            fs::copy(original, &copy)?;
            fs::set_permissions(copy, Permissions::from_mode(0o755))?;
        }
        Ok(())
    }

    /// As a tar archive.
    pub(super) fn pack(&self, output: impl Write) -> io::Result<()> {
        let mut archive = tar::Builder::new(output);
        let mut add = |place: &Path, kind, size, contents: &mut dyn io::Read| {
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(kind);
            header.set_mode(0o755);
            header.set_size(size);
            archive.append_data(&mut header, place, contents)
        };
        let folders = BTreeSet::from_iter(self.0.iter().flat_map(|(place, _)| place.ancestors().skip(1)));
        for folder in folders.into_iter().filter(|folder| !folder.as_os_str().is_empty()) {
            add(folder, tar::EntryType::Directory, 0, &mut io::empty())?;
        }
        for (place, original) in &self.0 {
            let mut file = File::open(original)?;
            add(place, tar::EntryType::Regular, file.metadata()?.len(), &mut file)?;
        }
        archive.finish()
    }

    /// Makes an image with no base, which has what it takes to run [`Self::install`].
    pub fn build_image(self, docker: &Path, name: &str) -> io::Result<()> {
        let own = self.0.into_iter().map(|(place, original)| (Path::new(&IN_IMAGE[1..]).join(place), original));
        let archive = tempfile::NamedTempFile::new()?;
        Self(own.chain(libraries()?).collect()).pack(&archive)?;
        let changes = ["--change=USER 65534", "--change=ENV LD_LIBRARY_PATH=/lib"];
        docker::output(Command::new(docker).arg("import").args(changes).arg("--").arg(archive.path()).arg(name))
            .map(drop)
    }
}
