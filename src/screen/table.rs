//! Lays out rows of values as aligned columns, or as CSV.

use console::{Alignment, measure_text_width, pad_str, truncate_str};
use pipe_messages::words;
use serde_json::Value;

const COLUMN_GAP: &str = "  ";

/// Returns a table for a person to read. A cell that is wider than `widest` is cut, and a column
/// that holds a number is aligned to the right.
pub fn table(columns: &[impl AsRef<str>], rows: &[Vec<Value>], widest: usize) -> String {
    let header = columns.iter().map(|name| words::printable(name.as_ref()));
    let mut cells: Vec<Vec<String>> = vec![header.collect()];
    for row in rows {
        cells.push(row.iter().map(|value| table_cell(value, widest)).collect());
    }

    let mut alignments = vec![Alignment::Left; columns.len()];
    for (column, alignment) in alignments.iter_mut().enumerate() {
        if rows.iter().any(|row| row[column].is_number()) {
            *alignment = Alignment::Right;
        }
    }
    align(&cells, &alignments).join("\n")
}

/// Pads each cell to the width of its column, and returns a line for each row.
pub(super) fn align(rows: &[Vec<String>], alignments: &[Alignment]) -> Vec<String> {
    let mut widths = vec![0; alignments.len()];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = measure_text_width(cell).max(*width);
        }
    }

    let mut lines = Vec::new();
    for row in rows {
        let mut line = String::new();
        for (column, &alignment) in alignments.iter().enumerate() {
            line += &pad_str(&row[column], widths[column], alignment, None);
            line += COLUMN_GAP;
        }
        lines.push(line.trim_end().to_owned());
    }
    lines
}

fn table_cell(value: &Value, widest: usize) -> String {
    let text = match value.as_f64() {
        Some(real) if value.is_f64() => rounded(real),
        _ => plain_text(value),
    };
    truncate_str(&words::printable(&text), widest, "…").into_owned()
}

/// Shows four decimals, or four digits and an exponent if the number is small.
fn rounded(real: f64) -> String {
    if real != 0.0 && real.abs() < 0.01 {
        format!("{real:.3e}")
    } else {
        format!("{real:.4}")
    }
}

/// Returns CSV with a header line. Text that a spreadsheet would take for a formula gets a `'` in
/// front.
pub fn csv(columns: &[String], rows: &[Vec<Value>]) -> String {
    let header: Vec<Value> = columns.iter().map(|name| name.as_str().into()).collect();
    let mut lines = vec![csv_line(&header)];
    lines.extend(rows.iter().map(|row| csv_line(row)));
    lines.join("\n")
}

fn csv_line(row: &[Value]) -> String {
    let fields: Vec<String> = row.iter().map(csv_field).collect();
    fields.join(",")
}

fn csv_field(value: &Value) -> String {
    let mut text = plain_text(value);
    let looks_like_formula =
        value.is_string() && text.starts_with(['=', '+', '-', '@', '\t', '\r']);
    if looks_like_formula {
        text.insert(0, '\'');
    }
    // Some spreadsheets also split fields at semicolons and tabs.
    if text.contains([',', ';', '"', '\n', '\r', '\t']) {
        format!("\"{}\"", text.replace('"', "\"\""))
    } else {
        text
    }
}

fn plain_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
