//! `pipe manual` prints the documentation that is generated from the code.

mod man_page;
mod reference;

use clap::{Args, Command, ValueEnum};
use clap_complete::Shell;
use pipe_app::CATALOGUE;
use pipe_messages::{Error, Result};

use crate::screen;

/// Print the reference of all commands and settings, the JSON Schema of pipeline files, the man
/// page, or completions for a shell
#[derive(Args)]
pub struct Manual {
    /// The document to print
    #[arg(default_value = "reference")]
    part: Part,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// Every command and setting, as Markdown
    Reference,
    /// The JSON Schema with which an editor can check and complete pipeline files
    Schema,
    /// The man page, as roff
    Man,
    /// The script that completes pipe's arguments in Bash
    Bash,
    /// The script that completes pipe's arguments in Zsh
    Zsh,
    /// The script that completes pipe's arguments in fish
    Fish,
}

impl Manual {
    /// Prints the chosen document. `program` is the parser of the whole command line.
    pub fn run(self, program: Command) -> Result<()> {
        let text = match self.part {
            Part::Schema => return screen::json(&CATALOGUE.schema()),
            Part::Reference => reference::markdown(&program, &CATALOGUE),
            Part::Man => man_page::roff(&program).map_err(Error::failure)?,
            Part::Bash => completions(Shell::Bash, program),
            Part::Zsh => completions(Shell::Zsh, program),
            Part::Fish => completions(Shell::Fish, program),
        };
        screen::data(text.trim_end())
    }
}

fn completions(shell: Shell, mut program: Command) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut program, "pipe", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}
