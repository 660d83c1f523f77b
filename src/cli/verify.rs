//! `pipe verify` looks for damaged files in the store.

use clap::Args;
use pipe_app::housekeeping::{require_no_damage, verify};
use pipe_messages::{Result, words};
use pipe_store::{Damage, Verification};
use serde_json::{Value, json};

use super::options::Places;
use crate::screen;

/// Check every stored result against its checksum. Damaged files are listed and set aside, so that
/// the next run rebuilds them
#[derive(Args)]
pub struct Verify {
    /// Print the findings as one JSON document
    #[arg(long)]
    json: bool,
}

impl Verify {
    pub fn run(self, places: &Places) -> Result<()> {
        let store = places.store()?;
        let verification = verify(&store)?;
        if self.json {
            screen::json(&document(&verification))?;
        } else {
            print_findings(&verification)?;
        }
        require_no_damage(&verification)
    }
}

fn document(verification: &Verification) -> Value {
    json!({
        "outputs": verification.outputs,
        "bytes": verification.bytes,
        "damage": files_json(&verification.damage),
        "unreadable": files_json(&verification.unreadable),
    })
}

fn files_json(files: &[(Option<String>, Damage)]) -> Vec<Value> {
    let mut entries = Vec::new();
    for (step, damage) in files {
        entries.push(json!({
            "step": step,
            "path": damage.path.display().to_string(),
            "message": damage.to_string(),
        }));
    }
    entries
}

fn print_findings(verification: &Verification) -> Result<()> {
    for (step, damage) in verification.damage.iter().chain(&verification.unreadable) {
        match step {
            Some(step) => screen::data(format_args!("{step}: {damage}"))?,
            None => screen::data(damage)?,
        }
    }
    let outputs = words::count(verification.outputs, "output");
    let size = words::size(verification.bytes);
    screen::data(format_args!("checked {outputs}, {size}"))
}
