//! Writes one man page, with a section for each command.

use std::io;

use clap::Command;
use clap_mangen::Man;

/// Returns the page's source.
pub fn roff(program: &Command) -> io::Result<String> {
    let man = Man::new(program.clone());
    let mut head = Vec::new();
    man.render_title(&mut head)?;
    man.render_name_section(&mut head)?;
    man.render_synopsis_section(&mut head)?;
    man.render_options_section(&mut head)?;

    let mut page = String::from_utf8_lossy(&head).into_owned();
    for command in program.get_subcommands() {
        if !command.is_hide_set() {
            page += &command_section(command)?;
        }
    }
    Ok(page)
}

/// `clap_mangen` gives each command three sections, which are merged here under the command's name.
fn command_section(command: &Command) -> io::Result<String> {
    let name = format!("pipe {}", command.get_name());
    let man = Man::new(command.clone().bin_name(&name).disable_help_flag(true));
    let mut sections = Vec::new();
    man.render_synopsis_section(&mut sections)?;
    man.render_description_section(&mut sections)?;
    man.render_options_section(&mut sections)?;
    Ok(String::from_utf8_lossy(&sections)
        .replace(".SH SYNOPSIS", &format!(".SH {}", name.to_uppercase()))
        .replace(".SH DESCRIPTION", ".PP")
        .replace(".SH OPTIONS\n", ""))
}
