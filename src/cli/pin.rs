//! `pipe pin` adds, removes and lists pins.

use clap::Args;
use pipe_app::housekeeping::{PinRequest, pin, run_title, unpin};
use pipe_messages::{Result, words};
use pipe_store::Store;
use serde_json::json;

use super::options::{Member, Places};
use crate::screen;

const WIDEST_CELL: usize = 200;

/// Protect a pipeline's results from `pipe gc`, and give them a name that other commands take in
/// place of the pipeline. With no arguments, list the pins
#[derive(Args)]
pub struct Pin {
    /// The pipeline whose results to pin, or an id from `pipe runs`
    pipeline: Option<String>,
    /// Pin only this step and the steps that it needs
    step: Option<String>,
    /// Pin the results that were made with this `--set`. Repeat it for several settings
    #[arg(long = "set", value_name = "STEP.KEY=VALUE", requires = "pipeline")]
    overrides: Vec<String>,
    #[command(flatten)]
    member: Member,
    /// The name to give the pin [default: the run's id]
    #[arg(long, requires = "pipeline")]
    name: Option<String>,
    /// Remove the pin with this name. Its results stay until the next `pipe gc`
    #[arg(long, value_name = "NAME", conflicts_with = "pipeline")]
    remove: Option<String>,
}

impl Pin {
    pub fn run(self, places: &Places) -> Result<()> {
        let store = places.existing_store()?;
        if let Some(name) = &self.remove {
            return unpin(&store, name);
        }
        let Some(pipeline) = self.pipeline else {
            return print_pins(&store);
        };
        let request = PinRequest {
            pipeline,
            overrides: self.overrides,
            variant: self.member.variant,
            seed: self.member.seed,
            step: self.step,
            name: self.name,
        };
        let pinned = pin(&store, &request, &screen::Stderr)?;
        let steps = words::count(pinned.run.outputs.len(), "step");
        let name = words::printable(&pinned.name);
        screen::message(format_args!("pinned {steps} as {name}"));
        Ok(())
    }
}

fn print_pins(store: &Store) -> Result<()> {
    let mut rows = Vec::new();
    for pin in store.pins()? {
        rows.push(vec![
            json!(pin.name),
            json!(pin.run.id),
            json!(run_title(&pin.run)),
            json!(pin.run.overrides.join(" ")),
        ]);
    }
    let columns = ["name", "run", "pipeline", "overrides"];
    screen::data(screen::table(&columns, &rows, WIDEST_CELL))
}
