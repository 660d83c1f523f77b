//! Turns a polars data frame into rows of JSON values.

use polars::prelude::{AnyValue, DataFrame, PolarsResult};
use serde_json::{Map, Value};

/// The result of a query.
pub struct Rows {
    /// The names of the columns.
    pub columns: Vec<String>,
    /// The cells, as `[row][column]`.
    pub values: Vec<Vec<Value>>,
}

impl Rows {
    /// Returns a JSON array with an object for each row.
    pub fn to_json(&self) -> Value {
        let mut objects = Vec::new();
        for row in &self.values {
            let cells = self.columns.iter().cloned().zip(row.iter().cloned());
            objects.push(Value::Object(Map::from_iter(cells)));
        }
        Value::Array(objects)
    }

    pub(crate) fn of_frame(frame: &DataFrame) -> PolarsResult<Self> {
        let mut columns = Vec::new();
        let mut values = vec![Vec::new(); frame.height()];
        for column in frame.columns() {
            columns.push(column.name().to_string());
            for (index, row) in values.iter_mut().enumerate() {
                row.push(to_json(column.get(index)?));
            }
        }
        Ok(Self { columns, values })
    }
}

/// Converts one cell. What JSON has no type for, such as a date or NaN, becomes a string.
fn to_json(cell: AnyValue) -> Value {
    match cell {
        AnyValue::Null => Value::Null,
        AnyValue::Boolean(flag) => flag.into(),
        AnyValue::String(text) => text.into(),
        AnyValue::StringOwned(text) => text.as_str().into(),
        AnyValue::List(items) => items.rechunk().iter().map(to_json).collect(),
        integer if integer.is_integer() => match integer.extract::<i64>() {
            Some(signed) => signed.into(),
            None => integer.extract::<u64>().into(),
        },
        other => match other.extract::<f64>() {
            Some(real) if real.is_finite() && other.dtype().is_numeric() => real.into(),
            _ => other.to_string().into(),
        },
    }
}
