//! From an update, or a row of any table, back to the user's file and line.

use std::path::PathBuf;

use pipe_messages::{Error, Result, words};
use pipe_query::Rows;
use pipe_runner::{Pipeline, Step};
use pipe_stages::insight::{self, ORIGIN_COLUMNS};
use pipe_store::Store;

use super::Subject;

#[derive(Clone, Copy)]
pub struct Trail<'a> {
    pub pipeline: &'a Pipeline,
    pub store: &'a Store,
    pub step: &'a Step,
}

impl<'a> Trail<'a> {
    pub fn folder(self) -> Result<PathBuf> {
        Ok(crate::cli::path::locate(self.pipeline, self.store, &self.step.name)?.0)
    }

    /// The step that feeds an input, and the path of that output below its folder.
    pub fn before(self, input: &str) -> (Self, &'a str) {
        let (place, below) = self
            .step
            .source_of(input)
            .expect("the stage has this input");
        (
            Self {
                step: &self.pipeline.steps[place],
                ..self
            },
            below,
        )
    }

    /// The `corpus` table that the ids of one of this step's tables count in.
    pub fn corpus_table(self, table: &str) -> Result<PathBuf> {
        let input = match (self.step.kind.name, table) {
            ("corpus", _) => return Ok(self.folder()?.join(format!("{table}.parquet"))),
            ("score", _) => return self.before("translations").0.corpus_table(table),
            ("batch", "dev") => "dev",
            _ => "text",
        };
        let (corpus, below) = self.before(input);
        Ok(corpus.folder()?.join(below))
    }

    /// It needs only the batches, so it also answers for a training that failed or has yet to run.
    pub fn rows_of_update(self, update: u64) -> Result<Rows> {
        if self.step.kind.name != "train" {
            return Err(Error::usage(format!("{} has no updates", self.step.name))
                .remedy("name a `train` step"));
        }
        let settings = self.step.stage.keyed_settings();
        let [seed, updates] =
            ["seed", "updates"].map(|name| settings[name].as_u64().expect("a training has these"));
        if !(1..=updates).contains(&update) {
            return Err(Error::usage(format!(
                "{} has updates 1 to {}",
                self.step.name,
                words::number(updates)
            )));
        }
        let batches = self.before("train").0;
        let ids = insight::ids_of_update(&batches.folder()?, seed, update)?;
        let values = insight::origins(&batches.corpus_table("train")?, &ids)?;
        Ok(Rows {
            columns: ORIGIN_COLUMNS.map(str::to_owned).into(),
            values,
        })
    }

    /// The row, with the columns of its origin that it lacks.
    pub fn row(self, subject: &Subject, table: &str, id: u32) -> Result<Rows> {
        let mut rows = pipe_query::query(
            &subject.tables,
            &format!("SELECT * FROM {table} WHERE id = {id}"),
        )?;
        let Some(row) = rows.values.first_mut() else {
            return Err(Error::usage(format!(
                "the table `{table}` of {} has no row with id {id}",
                self.step.name
            ))
            .remedy("--table names another table, such as `dropped`"));
        };
        let origin = insight::origins(&self.corpus_table(table)?, &[id])?.concat();
        for (name, value) in ORIGIN_COLUMNS.into_iter().zip(origin) {
            if rows.columns.iter().all(|own| own != name) {
                rows.columns.push(name.to_owned());
                row.push(value);
            }
        }
        Ok(rows)
    }
}
