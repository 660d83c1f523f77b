//! Collects a column's cells into an Arrow array.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Float64Builder, Int32Builder, Int64Builder, ListBuilder, StringBuilder,
};

use crate::schemas::Kind;

/// One value of a row. Its variant must be the [`Kind`] of its column.
#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Whole(u64),
    Real(f64),
    OptionalReal(Option<f64>),
    Text(&'a str),
    Texts(&'a [String]),
    Ids(&'a [u32]),
}

/// The cells of one column that have not been written yet.
pub enum ColumnBuilder {
    Whole(Int64Builder),
    Real(Float64Builder),
    Text(StringBuilder),
    Texts(ListBuilder<StringBuilder>),
    Ids(ListBuilder<Int32Builder>),
}

impl ColumnBuilder {
    pub fn new(kind: Kind) -> Self {
        match kind {
            Kind::Whole => Self::Whole(Int64Builder::new()),
            Kind::Real | Kind::OptionalReal => Self::Real(Float64Builder::new()),
            Kind::Text => Self::Text(StringBuilder::new()),
            Kind::Texts => Self::Texts(ListBuilder::new(StringBuilder::new())),
            Kind::Ids => Self::Ids(ListBuilder::new(Int32Builder::new())),
        }
    }

    pub fn push(&mut self, cell: Cell) {
        match (self, cell) {
            (Self::Whole(column), Cell::Whole(value)) => column.append_value(value as i64),
            (Self::Real(column), Cell::Real(value)) => column.append_value(value),
            (Self::Real(column), Cell::OptionalReal(value)) => column.append_option(value),
            (Self::Text(column), Cell::Text(value)) => column.append_value(value),
            (Self::Texts(column), Cell::Texts(texts)) => {
                column.append_value(texts.iter().map(Some))
            }
            (Self::Ids(column), Cell::Ids(ids)) => {
                column.values().append_slice(bytemuck::cast_slice(ids));
                column.append(true);
            }
            _ => unreachable!("a stage writes each cell as its schema has it"),
        }
    }

    /// Returns the cells so far, and starts anew.
    pub fn take(&mut self) -> ArrayRef {
        match self {
            Self::Whole(column) => Arc::new(column.finish()),
            Self::Real(column) => Arc::new(column.finish()),
            Self::Text(column) => Arc::new(column.finish()),
            Self::Texts(column) => Arc::new(column.finish()),
            Self::Ids(column) => Arc::new(column.finish()),
        }
    }
}
