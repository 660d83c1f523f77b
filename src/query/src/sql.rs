//! Runs a user's SQL query.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::panic::resume_unwind;
use std::path::PathBuf;
use std::thread;

use pipe_messages::{Error, Result, words};
use polars::prelude::{LazyFrame, PolarsResult};
use polars::sql::SQLContext;

use crate::failure::attempt;
use crate::rows::Rows;
use crate::scan::scan;
use crate::summary::summarise;

const MOST_OPERATORS: usize = 2000;
const STACK_BYTES: usize = 128 << 20;
const STACK_RESERVE_BYTES: usize = 32 << 20;

/// Runs a query over `tables`, which maps the name of each table to its Parquet file.
pub fn query(tables: &BTreeMap<String, PathBuf>, sql: &str) -> Result<Rows> {
    if count_operators(sql) > MOST_OPERATORS {
        let limit = words::number(MOST_OPERATORS);
        let error = Error::usage(format!("the query has over {limit} operators"));
        return Err(error.remedy("write a long list of alternatives as `id IN (1, 2, 3)`"));
    }
    // polars walks an expression recursively, with a level for each operator. Where it runs on its
    // own threads it grows their stacks, but by default too late for an unoptimised build.
    recursive::set_minimum_stack_size(STACK_RESERVE_BYTES);
    recursive::set_stack_allocation_size(STACK_BYTES);
    thread::scope(|scope| {
        let builder = thread::Builder::new().stack_size(STACK_BYTES);
        let worker = builder.spawn_scoped(scope, || run_query(tables, sql));
        let worker = worker.map_err(|cause| query_failed(cause, tables))?;
        worker.join().unwrap_or_else(|panic| resume_unwind(panic))
    })
}

/// Counts what could add a level to a query's tree. It may count too many, as within strings.
fn count_operators(sql: &str) -> usize {
    const WORDS: &[&str] = &[
        "like",
        "ilike",
        "rlike",
        "regexp",
        "similar",
        "between",
        "in",
        "at",
        "collate",
        "div",
        "and",
        "or",
        "xor",
        "not",
        "is",
        "union",
        "except",
        "intersect",
        "join",
    ];
    let is_operator = |word: &&str| WORDS.contains(&word.to_lowercase().as_str());
    let words = sql.split(|character: char| !character.is_alphanumeric());
    let symbols = sql.matches([
        '+', '-', '*', '/', '%', '|', '&', '^', ':', '<', '>', '=', '[', '~', '!',
    ]);
    words.filter(is_operator).count() + symbols.count()
}

fn run_query(tables: &BTreeMap<String, PathBuf>, sql: &str) -> Result<Rows> {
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
