use clap::Args;
use pipe_messages::Result;
use serde_json::{Value, json};

use crate::screen;
use pipe_app::CATALOGUE;

/// List the built-in pipelines and those in ./pipelines
#[derive(Args)]
pub struct List {
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

impl List {
    pub fn run(self) -> Result<()> {
        let (mut pipelines, mut rows) = (Vec::new(), Vec::new());
        for listed in CATALOGUE.list() {
            let path = listed.path.map(|path| path.display().to_string());
            let (description, error) = (
                listed.description.as_ref().ok(),
                listed
                    .description
                    .as_ref()
                    .err()
                    .map(|error| &error.message),
            );
            pipelines.push(json!({"name": listed.name, "path": path, "description": description, "error": error}));
            let text = listed
                .description
                .unwrap_or_else(|error| format!("(broken: {error})"));
            rows.push(
                [
                    listed.name,
                    path.unwrap_or_else(|| "built-in".to_owned()),
                    text,
                ]
                .map(Value::from)
                .into(),
            );
        }
        match self.json {
            true => screen::json(&json!({"pipelines": pipelines})),
            false => screen::data(screen::table(&["name", "from", "description"], &rows, 200)),
        }
    }
}
