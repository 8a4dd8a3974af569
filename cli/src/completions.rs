//! `stacktick completions`.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::CommandFactory;

const EXAMPLES: &str = "\
Examples:
  stacktick completions bash > ~/.local/share/bash-completion/completions/stacktick
  stacktick completions zsh > ~/.zfunc/_stacktick
  stacktick completions fish > ~/.config/fish/completions/stacktick.fish";

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // `generate` panics on a write error, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::Cli::command(), "stacktick", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
