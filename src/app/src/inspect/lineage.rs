//! Traces an update, or a row of any table, back to the user's file and line.

use std::path::PathBuf;

use pipe_messages::{Error, Result, words};
use pipe_query::Rows;
use pipe_runner::{Pipeline, Step};
use pipe_stages::insight::{self, Origin};
use pipe_stages::stage;
use pipe_store::Store;

use super::contents::Contents;
use crate::results::{Located, TrainSettings, is_table_or_json, locate};

/// A step, with what is needed to find its output and those of the steps before it.
#[derive(Clone, Copy)]
pub struct InspectedStep<'a> {
    pipeline: &'a Pipeline,
    store: &'a Store,
    pub(super) step: &'a Step,
}

/// One output of an earlier step, which an input reads.
pub(super) struct InputSource<'a> {
    pub producer: InspectedStep<'a>,
    /// The output's path in the producer's folder.
    path: &'a str,
}

impl<'a> InspectedStep<'a> {
    /// Finds the step named `name`, which need not have run.
    pub fn new(pipeline: &'a Pipeline, store: &'a Store, name: &str) -> Result<Self> {
        Ok(Self {
            pipeline,
            store,
            step: &pipeline.steps[pipeline.position(name)?],
        })
    }

    /// Returns whether this is a `train` step, whose rows are its updates.
    pub fn is_training(self) -> bool {
        self.step.is(&stage::TRAIN)
    }

    /// Returns where the step's output is, after checking that its tables are as they were stored.
    pub fn locate(self) -> Result<Located> {
        let located = locate(self.pipeline, self.store, &self.step.name)?;
        located.require_intact(is_table_or_json, self.store)?;
        Ok(located)
    }

    /// Returns the sentence pairs that one update of this training learns from, with their files
    /// and lines.
    ///
    /// It needs only the batches, so it also answers for a training that failed or has yet to run.
    pub fn rows_of_update(self, update: u64) -> Result<Rows> {
        let name = &self.step.name;
        let Some(settings) = TrainSettings::of(self.step) else {
            return Err(
                Error::usage(format!("{name} has no updates")).remedy("name a `train` step")
            );
        };
        if !(1..=settings.updates).contains(&update) {
            let last = words::number(settings.updates);
            return Err(Error::usage(format!("{name} has updates 1 to {last}")));
        }
        let batches = self.source_of("train")?.producer;
        let ids = insight::ids_of_update(&batches.locate()?.path, settings.seed, update)?;
        let origins = insight::origins(&batches.corpus_table("train")?, &ids)?;
        Ok(Rows {
            columns: Origin::COLUMNS.map(str::to_owned).into(),
            values: origins.into_iter().map(Origin::into_cells).collect(),
        })
    }

    /// Returns the rows with the id `id` in one of this step's tables, with the file and line that
    /// they came from.
    pub fn rows_with_id(self, contents: &Contents, table: Option<&str>, id: u32) -> Result<Rows> {
        let table = contents.table_name(table)?;
        let mut rows = contents.query(&format!("SELECT * FROM \"{table}\" WHERE id = {id}"))?;
        if rows.values.is_empty() {
            return Err(Error::usage(format!(
                "the table `{table}` of {} has no row with id {id}",
                self.step.name
            ))
            .remedy("--table names another table, such as `dropped`"));
        }
        if let Some(origin) = insight::origins(&self.corpus_table(table)?, &[id])?.pop() {
            add_missing_columns(&mut rows, origin);
        }
        Ok(rows)
    }

    /// Returns the path of the `corpus` table whose rows the ids in this step's `table` refer to.
    pub(super) fn corpus_table(self, table: &str) -> Result<PathBuf> {
        if self.step.is(&stage::CORPUS) {
            return Ok(self.locate()?.path.join(format!("{table}.parquet")));
        }
        if self.step.is(&stage::SCORE) || self.step.is(&stage::ATTENTION) {
            let decode = self.source_of("translations")?.producer;
            return decode.corpus_table(table);
        }
        let is_dev_batches = self.step.is(&stage::BATCH) && table == "dev";
        let source = self.source_of(if is_dev_batches { "dev" } else { "text" })?;
        Ok(source.producer.locate()?.path.join(source.path))
    }

    /// Returns the output that this step's `input` reads.
    pub(super) fn source_of(self, input: &str) -> Result<InputSource<'a>> {
        let Some((index, path)) = self.step.source_of(input) else {
            return Err(Error::usage(format!(
                "the rows of {} cannot be traced to a corpus",
                self.step.name
            ))
            .remedy("--sql shows them without their files and lines"));
        };
        let producer = Self {
            step: &self.pipeline.steps[index],
            ..self
        };
        Ok(InputSource { producer, path })
    }
}

/// Adds to every row those columns of its origin that the table does not have itself.
fn add_missing_columns(rows: &mut Rows, origin: Origin) {
    for (name, value) in Origin::COLUMNS.into_iter().zip(origin.into_cells()) {
        if rows.columns.iter().any(|column| column == name) {
            continue;
        }
        rows.columns.push(name.to_owned());
        for row in &mut rows.values {
            row.push(value.clone());
        }
    }
}
