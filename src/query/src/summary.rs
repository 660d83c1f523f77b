use std::path::Path;

use pipe_messages::Result;
use polars::prelude::*;
use serde_json::Value;

use crate::{Rows, damaged, guarded, rows, scan};

pub struct Summary {
    pub count: u64,
    /// A row for each column of the table. Texts and lists are measured by their length.
    pub schema: Rows,
    pub head: Rows,
}

pub fn summarise(path: &Path, head: u32) -> Result<Summary> {
    let frame = scan(path)?;
    guarded(|| measure(frame, head)).map_err(|cause| damaged(path, &cause))
}

fn measure(mut frame: LazyFrame, head: u32) -> PolarsResult<Summary> {
    let (schema, mut wanted) = (frame.collect_schema()?, vec![len()]);
    for (index, kind) in schema.iter_values().enumerate() {
        // By place, since `col` would take some names for patterns.
        let column = nth(index as i64).as_expr();
        let size = match kind {
            DataType::String => column.clone().str().len_chars(),
            DataType::List(_) => column.clone().list().len(),
            number if number.is_primitive_numeric() => column.clone(),
            _ => lit(NULL).cast(DataType::Float64),
        };
        wanted.extend([
            column.null_count(),
            size.clone().min(),
            size.clone().mean(),
            size.max(),
        ]);
    }
    let wanted: Vec<_> = wanted
        .into_iter()
        .enumerate()
        .map(|(index, figure)| figure.alias(index.to_string()))
        .collect();
    let figures = rows(
        &frame
            .clone()
            .select(wanted)
            .collect_with_engine(Engine::Streaming)?
            .unwrap_single(),
    )?
    .values
    .concat();
    let describe = |((name, kind), figures): ((&PlSmallStr, &DataType), &[Value])| {
        [name.as_str().into(), kind.to_string().into()]
            .into_iter()
            .chain(figures.iter().cloned())
            .collect()
    };
    Ok(Summary {
        count: figures[0].as_u64().unwrap_or_default(),
        schema: Rows {
            columns: ["column", "type", "nulls", "min", "mean", "max"]
                .map(str::to_owned)
                .into(),
            values: schema
                .iter()
                .zip(figures[1..].chunks(4))
                .map(describe)
                .collect(),
        },
        head: rows(&frame.limit(head).collect()?)?,
    })
}
