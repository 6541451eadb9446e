use std::env;
use std::path::PathBuf;
use std::process::Command;

use stoker_attach::agent::{Attachment, Settings};
use stoker_attach::environment;
use stoker_diagnostic::Diagnostic;
use stoker_host::{available_memory, format_size, usable_cores};
use stoker_kernels::cpu::{self, Level};

use crate::exit::Exit;
use crate::{cache, python};

/// Any Python can run this. The agent registers its package when it attaches to an import of torch.
const EXAMINE: &str = "
import sys
print('python     %s (%s)' % (sys.version.split()[0], sys.executable))
if sys.version_info < (3, 10):
    print('Nothing would be sped up: Stoker needs Python 3.10 or later.')
    sys.exit()
try:
    import torch
except Exception as error:
    print('torch      not usable: %s' % error)
    print('Nothing would be sped up. To examine another environment, run `stoker doctor PYTHON`.')
    sys.exit()
from _stoker._agent.startup import doctor
doctor.main()
";

#[derive(clap::Args)]
pub struct Arguments {
    /// The interpreter to examine [default: the first with torch, on the PATH or beside stoker]
    python: Option<PathBuf>,
}

pub fn doctor(arguments: Arguments) -> Result<(), Exit> {
    let (settings, cache_note) = Settings::new(None, 0);
    let instructions = match cpu::limit(if settings.portable { Level::Portable } else { Level::Wide }) {
        Level::Wide => "AVX-512",
        Level::Vector if cpu::neon() => "NEON",
        Level::Vector => "AVX2",
        Level::Portable => "the portable path, without AVX2 or NEON",
    };
    println!("stoker     {}", env!("CARGO_PKG_VERSION"));
    println!("cpu        {}, using {instructions}", env::consts::ARCH);
    println!("cores      {} within the affinity mask and the cgroup's quota", usable_cores().len());
    println!("memory     {} available", available_memory().map_or("an unknown amount".into(), format_size));
    match (&settings.cache_folder, cache_note) {
        (Some(folder), None) => {
            let used = cache::contents(folder).iter().map(|path| cache::disk_usage(path)).sum();
            println!(
                "cache      {} of {} in {}",
                format_size(used),
                format_size(settings.cache_limit),
                folder.display()
            );
        }
        (_, note) => println!("cache      {}", note.unwrap_or_default()),
    }
    if environment::disabled() {
        println!("STOKER_DISABLE is set, so `stoker run` does none of what follows.");
    }

    let (attachment, channel) =
        Attachment::new(&settings).map_err(|error| error.hint("install Stoker's wheel with pip or uv"))?;
    channel.close();
    let python = arguments.python.or_else(|| python::with_module("torch")).unwrap_or("python3".into());
    let mut command = Command::new(&python);
    attachment.apply(command.args(["-c", EXAMINE]).env_remove("STOKER_DISABLE"));
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(Diagnostic::unavailable(format!("{} ended with {status}", python.display())).into()),
        Err(error) => Err(Diagnostic::unavailable(format!("could not run {}: {error}", python.display()))
            .hint("name the interpreter, as in `stoker doctor .venv/bin/python`")
            .into()),
    }
}
