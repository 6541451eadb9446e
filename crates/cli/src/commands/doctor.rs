use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use stoker_executor::budget;
use stoker_task::agent::Attachment;

use super::run::settings;
use crate::cache::{self, format_size};
use crate::environment;
use crate::failure::{Failure, explain};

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
from _stoker._agent import doctor
doctor.main()
";
const HAS_TORCH: &str = "import importlib.util, sys; sys.exit(importlib.util.find_spec('torch') is None)";

#[derive(clap::Args)]
pub struct Arguments {
    /// The interpreter to examine [default: the first with torch, on the PATH or beside stoker]
    python: Option<PathBuf>,
}

pub fn doctor(arguments: Arguments) -> Result<(), Failure> {
    let (settings, cache_note) = settings(None, 0);
    stoker_kernels::cpu::force_portable(settings.portable);
    let instructions = if stoker_kernels::cpu::avx2() { "AVX2" } else { "the portable path, without AVX2" };
    println!("stoker     {}", env!("CARGO_PKG_VERSION"));
    println!("cpu        {}, using {instructions}", env::consts::ARCH);
    println!("cores      {} within the affinity mask and the cgroup's quota", budget::usable_cores().len());
    println!("memory     {} available", cache::available_memory().map_or("an unknown amount".into(), format_size));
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

    let (attachment, channel) = Attachment::new(&settings)
        .map_err(|error| Failure::new(explain(&error)).hint("install Stoker's wheel with pip or uv"))?;
    channel.close();
    let python = arguments.python.unwrap_or_else(find_python);
    let mut command = Command::new(&python);
    attachment.apply(command.args(["-c", EXAMINE]).env_remove("STOKER_DISABLE"));
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(Failure::new(format!("{} ended with {status}", python.display()))),
        Err(error) => Err(Failure::new(format!("could not run {}: {error}", python.display()))
            .hint("name the interpreter, as in `stoker doctor .venv/bin/python`")),
    }
}

fn find_python() -> PathBuf {
    let beside = env::current_exe().unwrap_or_default().with_file_name("python");
    let has_torch = |python: &PathBuf| {
        Command::new(python).args(["-c", HAS_TORCH]).stderr(Stdio::null()).status().is_ok_and(|status| status.success())
    };
    ["python".into(), "python3".into(), beside].into_iter().find(has_torch).unwrap_or("python3".into())
}
