//! Summarises a table: its size, the range of each column, and its first rows.

use std::path::Path;

use pipe_messages::Result;
use polars::prelude::{DataType, Engine, Expr, LazyFrame, NULL, PolarsResult, len, lit, nth};
use serde_json::Value;

use crate::failure::attempt;
use crate::rows::Rows;
use crate::scan::{damaged, scan};

/// The columns of [`Summary::schema`].
const SCHEMA_COLUMNS: [&str; 6] = ["column", "type", "nulls", "min", "mean", "max"];
/// How many of those are computed from the rows.
const FIGURES_PER_COLUMN: usize = 4;

/// An overview of one table.
pub struct Summary {
    /// How many rows the table has.
    pub count: u64,
    /// A row for each column of the table, with its name, its type, its number of nulls, and its
    /// minimum, mean and maximum. Texts and lists are measured by their length.
    pub schema: Rows,
    /// The table's first rows.
    pub head: Rows,
}

/// Reads a whole Parquet file and summarises it, with its first `head_rows` rows.
pub fn summarise(path: &Path, head_rows: u32) -> Result<Summary> {
    let frame = scan(path)?;
    attempt(|| measure(frame, head_rows)).map_err(|failure| damaged(path, &failure))
}

fn measure(mut frame: LazyFrame, head_rows: u32) -> PolarsResult<Summary> {
    let schema = frame.collect_schema()?;
    let mut aggregates = vec![len()];
    for (index, data_type) in schema.iter_values().enumerate() {
        aggregates.extend(column_aggregates(index, data_type));
    }
    let figures = compute_in_one_pass(frame.clone(), aggregates)?;
    let count = figures[0].as_u64().unwrap_or_default();

    let mut described = Vec::new();
    let figures_by_column = figures[1..].chunks(FIGURES_PER_COLUMN);
    for ((name, data_type), figures) in schema.iter().zip(figures_by_column) {
        let mut row: Vec<Value> = vec![name.as_str().into(), data_type.to_string().into()];
        row.extend_from_slice(figures);
        described.push(row);
    }
    Ok(Summary {
        count,
        schema: Rows {
            columns: SCHEMA_COLUMNS.map(str::to_owned).into(),
            values: described,
        },
        head: Rows::of_frame(&frame.limit(head_rows).collect()?)?,
    })
}

/// Returns the expressions for a column's number of nulls, and its minimum, mean and maximum.
fn column_aggregates(index: usize, data_type: &DataType) -> [Expr; FIGURES_PER_COLUMN] {
    // The column is chosen by its index, since `col` would take some names for patterns.
    let column = nth(index as i64).as_expr();
    let size = match data_type {
        DataType::String => column.clone().str().len_chars(),
        DataType::List(_) => column.clone().list().len(),
        number if number.is_primitive_numeric() => column.clone(),
        _ => lit(NULL).cast(DataType::Float64),
    };
    [
        column.null_count(),
        size.clone().min(),
        size.clone().mean(),
        size.max(),
    ]
}

/// Returns the value of each aggregate. The table is streamed, so it need not fit in memory.
fn compute_in_one_pass(frame: LazyFrame, aggregates: Vec<Expr>) -> PolarsResult<Vec<Value>> {
    // The columns of a result must have distinct names.
    let mut named = Vec::new();
    for (index, aggregate) in aggregates.into_iter().enumerate() {
        named.push(aggregate.alias(index.to_string()));
    }
    let result = frame.select(named).collect_with_engine(Engine::Streaming)?;
    Ok(Rows::of_frame(&result.unwrap_single())?.values.concat())
}
