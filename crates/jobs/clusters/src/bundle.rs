//! The launcher's files: this binary as `bin/stoker`, and the Python package beside that folder.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use stoker_local::docker;
use stoker_model::digest;
use walkdir::WalkDir;

/// Where the launcher's image has them.
pub(super) const IN_IMAGE: &str = "/kit";

/// Each file's place in the bundle, and its original.
pub struct Bundle(Vec<(PathBuf, PathBuf)>);

/// The loader and the libraries of this process, at the places where any loader looks.
fn libraries() -> io::Result<Vec<(PathBuf, PathBuf)>> {
    let paths = docker::libraries_of(&std::env::current_exe()?)?;
    let name = |path: &Path| match path.file_name().unwrap_or_default() {
        name if name.as_encoded_bytes().starts_with(b"ld-") => path.components().skip(1).collect(),
        name => Path::new("lib").join(name),
    };
    Ok(paths.into_iter().map(|path| (name(&path), path)).collect())
}

impl Bundle {
    /// Of the wheel that this binary came with.
    pub fn find() -> io::Result<Self> {
        let mut files = vec![("bin/stoker".into(), "/proc/self/exe".into())];
        let package = stoker_attach::agent::package()?;
        let entries = WalkDir::new(&package).follow_links(true).into_iter();
        for entry in entries.filter_entry(|entry| entry.file_name() != "__pycache__") {
            let path = entry?.into_path();
            if !path.is_dir() {
                files.push((Path::new("stoker").join(path.strip_prefix(&package).map_err(io::Error::other)?), path));
            }
        }
        files.sort();
        Ok(Self(files))
    }

    /// Differs for each build, so that an upgrade doesn't change a job that is waiting.
    pub(super) fn name(&self) -> String {
        let stamps = self.0.iter().map(|(name, path)| (name, path.metadata().map(|it| (it.len(), it.mtime())).ok()));
        format!("launcher-{}", &digest(format!("{:?}", Vec::from_iter(stamps)).as_bytes())[..12])
    }

    /// Copies it into a folder.
    pub fn install(&self, folder: &Path) -> io::Result<()> {
        for (name, original) in &self.0 {
            let copy = folder.join(name);
            fs::create_dir_all(copy.parent().unwrap_or(folder))?;
            fs::copy(original, &copy)?;
            fs::set_permissions(copy, Permissions::from_mode(0o755))?;
        }
        Ok(())
    }

    /// As a tar archive.
    pub(super) fn pack(&self, output: impl Write) -> io::Result<()> {
        let mut archive = tar::Builder::new(output);
        let mut add = |name: &Path, kind, size, contents: &mut dyn io::Read| {
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(kind);
            header.set_mode(0o755);
            header.set_size(size);
            archive.append_data(&mut header, name, contents)
        };
        let folders = BTreeSet::from_iter(self.0.iter().flat_map(|(name, _)| name.ancestors().skip(1)));
        for folder in folders.into_iter().filter(|folder| !folder.as_os_str().is_empty()) {
            add(folder, tar::EntryType::Directory, 0, &mut io::empty())?;
        }
        for (name, original) in &self.0 {
            let mut file = File::open(original)?;
            add(name, tar::EntryType::Regular, file.metadata()?.len(), &mut file)?;
        }
        archive.finish()
    }

    /// Makes an image with no base, which has what it takes to run [`Self::install`].
    pub fn build_image(self, docker: &Path, image: &str) -> io::Result<()> {
        let own = self.0.into_iter().map(|(name, original)| (Path::new(&IN_IMAGE[1..]).join(name), original));
        let archive = tempfile::NamedTempFile::new()?;
        Self(own.chain(libraries()?).collect()).pack(&archive)?;
        let changes = ["--change=USER 65534", "--change=ENV LD_LIBRARY_PATH=/lib"];
        docker::output(Command::new(docker).arg("import").args(changes).arg("--").arg(archive.path()).arg(image))
            .map(drop)
    }
}
