//! Runs a user's SQL query.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::PathBuf;

use pipe_messages::{Error, Result};
use polars::prelude::{LazyFrame, PolarsResult};
use polars::sql::SQLContext;

use crate::failure::attempt;
use crate::rows::Rows;
use crate::scan::scan;
use crate::summary::summarise;

/// Runs a query over `tables`, which maps the name of each table to its Parquet file.
pub fn query(tables: &BTreeMap<String, PathBuf>, sql: &str) -> Result<Rows> {
    let mut context = SQLContext::new();
    for (name, path) in tables {
        context.register(name, scan(path)?);
    }
    let plan = attempt(|| plan_query(&mut context, sql));
    let plan = plan.map_err(|failure| query_failed(failure, tables))?;
    match attempt(|| Rows::of_frame(&plan.collect()?)) {
        Ok(rows) => Ok(rows),
        Err(failure) => {
            // A damaged file may be to blame, and reading each one in full finds that out.
            for path in tables.values() {
                summarise(path, 0)?;
            }
            Err(query_failed(failure, tables))
        }
    }
}

/// Parses the query and checks its names and types, without reading any row.
fn plan_query(context: &mut SQLContext, sql: &str) -> PolarsResult<LazyFrame> {
    let mut plan = context.execute(sql)?;
    plan.collect_schema()?;
    Ok(plan)
}

fn query_failed(cause: impl Display, tables: &BTreeMap<String, PathBuf>) -> Error {
    let names: Vec<&str> = tables.keys().map(String::as_str).collect();
    Error::usage(format!("the query failed: {cause}"))
        .remedy(format!("the tables are `{}`", names.join("`, `")))
}
