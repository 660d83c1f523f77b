use clap::Args;
use pipe_messages::{Error, Result, words};
use pipe_store::Verification;
use serde_json::{Value, json};

use super::options::Places;
use crate::screen;

/// Rehash the store. Damaged files are named and set aside, so that the next run rebuilds them
#[derive(Args)]
pub struct Verify {
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

impl Verify {
    pub fn run(self, places: &Places) -> Result<()> {
        let store = places.store()?;
        if !store.exists() {
            screen::warning(format_args!(
                "there is no store at {}",
                store.root().display()
            ));
        }
        let found = if store.exists() {
            store.lease()?.verify()?
        } else {
            Verification::default()
        };
        if self.json {
            let damage = found.damage.iter().map(|(step, damage)| {
                json!({"step": step, "path": damage.path.display().to_string(), "message": damage.to_string()})
            });
            screen::json(
                &json!({"outputs": found.outputs, "bytes": found.bytes, "damage": damage.collect::<Value>()}),
            )?;
        } else {
            for (step, damage) in &found.damage {
                screen::data(format_args!(
                    "{}{damage}",
                    step.as_ref()
                        .map(|step| format!("{step}: "))
                        .unwrap_or_default()
                ))?;
            }
            screen::data(format_args!(
                "checked {}, {}",
                words::count(found.outputs, "output"),
                words::size(found.bytes)
            ))?;
        }
        match found.damage.len() {
            0 => Ok(()),
            count => Err(Error::failure(format!(
                "found {}",
                words::count(count, "damaged or missing file")
            ))
            .remedy(
                "`pipe run` rebuilds what a pipeline needs, and `pipe gc` clears away the rest",
            )),
        }
    }
}
