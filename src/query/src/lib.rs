//! SQL over Parquet files, for `inspect`. No other crate uses polars, and none of its types leave
//! this one.

mod summary;

use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};

use pipe_messages::{Error, Result};
use polars::prelude::*;
use polars::sql::SQLContext;
use serde_json::Value;

pub use summary::{Summary, summarise};

pub struct Rows {
    pub columns: Vec<String>,
    pub values: Vec<Vec<Value>>,
}

impl Rows {
    /// Returns a JSON array with an object for each row.
    pub fn to_json(&self) -> Value {
        let object = |row: &Vec<Value>| -> Value {
            self.columns
                .iter()
                .cloned()
                .zip(row.iter().cloned())
                .collect()
        };
        self.values.iter().map(object).collect()
    }
}

/// Runs a query over `tables`, which it knows by their names.
pub fn query(tables: &BTreeMap<String, PathBuf>, sql: &str) -> Result<Rows> {
    let mut context = SQLContext::new();
    for (name, path) in tables {
        context.register(name, scan(path)?);
    }
    let wrong = |cause: String| {
        let names: Vec<_> = tables.keys().map(String::as_str).collect();
        let cause = cause.lines().next().unwrap_or_default();
        Error::usage(format!("the query failed: {cause}"))
            .remedy(format!("the tables are `{}`", names.join("`, `")))
    };
    let plan = guarded(|| {
        context
            .execute(sql)
            .and_then(|mut plan| plan.collect_schema().map(|_| plan))
    })
    .map_err(wrong)?;
    guarded(|| rows(&plan.collect()?)).or_else(|cause| {
        // The fault may lie in a file, and then that is what to name.
        for path in tables.values() {
            summarise(path, 0)?;
        }
        Err(wrong(cause))
    })
}

fn scan(path: &Path) -> Result<LazyFrame> {
    let open = || {
        let mut frame = LazyFrame::scan_parquet(
            PlRefPath::try_from_path(path)?,
            ScanArgsParquet {
                glob: false,
                ..Default::default()
            },
        )?;
        frame.collect_schema().map(|_| frame)
    };
    guarded(open).map_err(|cause| damaged(path, &cause))
}

fn damaged(path: &Path, cause: &str) -> Error {
    let cause = cause.lines().next().unwrap_or_default();
    Error::usage(format!(
        "{} is damaged, or not a Parquet table: {cause}",
        path.display()
    ))
    .remedy("copy it again; if it lies in a store, `pipe verify` and then `pipe run` rebuild it")
}

/// Polars panics on some damaged files and some queries. Here that is an error like any other.
fn guarded<T>(work: impl FnOnce() -> PolarsResult<T>) -> Result<T, String> {
    // Its threads may still be failing after the first has returned, so the hook stays quiet from
    // here on.
    panic::set_hook(Box::new(|_| {}));
    match panic::catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result.map_err(|cause| cause.to_string()),
        Err(_) => Err("its contents make no sense".to_owned()),
    }
}

fn rows(frame: &DataFrame) -> PolarsResult<Rows> {
    let row = |index| {
        frame
            .columns()
            .iter()
            .map(|column| Ok(json(column.get(index)?)))
            .collect()
    };
    Ok(Rows {
        columns: frame
            .columns()
            .iter()
            .map(|column| column.name().to_string())
            .collect(),
        values: (0..frame.height()).map(row).collect::<PolarsResult<_>>()?,
    })
}

fn json(value: AnyValue) -> Value {
    match value {
        AnyValue::Null => Value::Null,
        AnyValue::Boolean(flag) => flag.into(),
        AnyValue::String(text) => text.into(),
        AnyValue::StringOwned(text) => text.as_str().into(),
        AnyValue::List(items) => items.rechunk().iter().map(json).collect(),
        whole if whole.is_integer() => whole
            .extract::<i64>()
            .map(Value::from)
            .or(whole.extract::<u64>().map(Value::from))
            .unwrap_or_default(),
        other => match other
            .extract::<f64>()
            .filter(|real| real.is_finite() && other.dtype().is_numeric())
        {
            Some(real) => real.into(),
            None => other.to_string().into(),
        },
    }
}
