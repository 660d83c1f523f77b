mod reference;

use clap::{Args, CommandFactory, ValueEnum};
use clap_complete::Shell;
use pipe_messages::{Error, Result};

use crate::screen;
use pipe_app::CATALOGUE;

/// Print the reference, the schema of pipeline files, the man page, or a shell's completions
#[derive(Args)]
pub struct Manual {
    /// What to print
    #[arg(default_value = "reference")]
    part: Part,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// Every command and setting, as Markdown
    Reference,
    /// JSON Schema, with which editors complete pipeline files
    Schema,
    Man,
    Bash,
    Zsh,
    Fish,
}

impl Manual {
    pub fn run(self) -> Result<()> {
        let (mut command, mut text) = (super::Command::command(), Vec::new());
        match self.part {
            Part::Reference => return screen::data(reference::write(&command, &CATALOGUE)),
            Part::Schema => return screen::json(&CATALOGUE.schema()),
            Part::Man => man_page(command, &mut text).map_err(Error::failure)?,
            Part::Bash => clap_complete::generate(Shell::Bash, &mut command, "pipe", &mut text),
            Part::Zsh => clap_complete::generate(Shell::Zsh, &mut command, "pipe", &mut text),
            Part::Fish => clap_complete::generate(Shell::Fish, &mut command, "pipe", &mut text),
        }
        screen::data(String::from_utf8_lossy(&text).trim_end())
    }
}

/// One page, with a section for each command.
fn man_page(command: clap::Command, page: &mut Vec<u8>) -> std::io::Result<()> {
    let whole = clap_mangen::Man::new(command.clone());
    whole.render_title(page)?;
    whole.render_name_section(page)?;
    whole.render_synopsis_section(page)?;
    whole.render_options_section(page)?;
    for own in command.get_subcommands().filter(|own| !own.is_hide_set()) {
        let (name, mut part) = (own.get_name().to_uppercase(), Vec::new());
        let own = clap_mangen::Man::new(
            own.clone()
                .bin_name(format!("pipe {}", own.get_name()))
                .disable_help_flag(true),
        );
        own.render_synopsis_section(&mut part)?;
        own.render_description_section(&mut part)?;
        own.render_options_section(&mut part)?;
        let part =
            String::from_utf8_lossy(&part).replace(".SH SYNOPSIS", &format!(".SH PIPE {name}"));
        page.extend(
            part.replace(".SH DESCRIPTION", ".PP")
                .replace(".SH OPTIONS\n", "")
                .bytes(),
        );
    }
    Ok(())
}
