use clap::CommandFactory;

use crate::exit::Exit;
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Example: source <(stoker completions bash)")]
pub struct Arguments {
    /// The shell
    shell: clap_complete::Shell,
}

pub fn completions(arguments: &Arguments) -> Result<(), Exit> {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut crate::Cli::command(), "stoker", &mut script);
    output::write(&script)
}
