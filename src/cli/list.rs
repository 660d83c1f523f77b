//! `pipe list` shows the pipelines that can be run by name.

use clap::Args;
use pipe_app::CATALOGUE;
use pipe_messages::Result;
use pipe_runner::Listed;
use serde_json::{Value, json};

use crate::screen;

const WIDEST_CELL: usize = 200;

/// List the pipelines that can be run by name: the built-in ones, and the files in ./pipelines
#[derive(Args)]
pub struct List {
    /// Print the list as one JSON document
    #[arg(long)]
    json: bool,
}

impl List {
    pub fn run(self) -> Result<()> {
        let pipelines = CATALOGUE.list();
        if self.json {
            let pipelines: Vec<Value> = pipelines.iter().map(pipeline_json).collect();
            return screen::json(&json!({"pipelines": pipelines}));
        }
        let rows: Vec<Vec<Value>> = pipelines.iter().map(pipeline_row).collect();
        let columns = ["name", "from", "description"];
        screen::data(screen::table(&columns, &rows, WIDEST_CELL))
    }
}

fn pipeline_json(pipeline: &Listed) -> Value {
    let description = pipeline.description.as_ref();
    json!({
        "name": pipeline.name,
        "path": pipeline.path.as_ref().map(|path| path.display().to_string()),
        "description": description.ok(),
        "error": description.err().map(|error| &error.message),
    })
}

fn pipeline_row(pipeline: &Listed) -> Vec<Value> {
    let origin = match &pipeline.path {
        Some(path) => path.display().to_string(),
        None => "built-in".to_owned(),
    };
    let description = match &pipeline.description {
        Ok(description) => description.clone(),
        Err(error) => format!("(broken: {error})"),
    };
    vec![json!(pipeline.name), json!(origin), json!(description)]
}
