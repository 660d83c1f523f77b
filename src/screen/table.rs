use console::{Alignment, measure_text_width, pad_str, truncate_str};
use pipe_messages::words;
use serde_json::Value;

/// Aligned columns for a person. A cell wider than `widest` is cut.
pub fn table(columns: &[impl AsRef<str>], rows: &[Vec<Value>], widest: usize) -> String {
    let shown = |value: &Value| {
        let text = match value.as_f64().filter(|_| value.is_f64()) {
            Some(real) if real != 0.0 && real.abs() < 0.01 => format!("{real:.3e}"),
            Some(real) => format!("{real:.4}"),
            None => plain(value),
        };
        truncate_str(&words::printable(&text), widest, "…").into_owned()
    };
    let header = columns
        .iter()
        .map(|name| words::printable(name.as_ref()))
        .collect();
    let lines: Vec<Vec<String>> = [header]
        .into_iter()
        .chain(rows.iter().map(|row| row.iter().map(shown).collect()))
        .collect();
    let layout = |column: usize| {
        let numeric = rows.iter().any(|row| row[column].is_number());
        let width = lines
            .iter()
            .map(|line| measure_text_width(&line[column]))
            .max()
            .unwrap_or(0);
        (
            width,
            if numeric {
                Alignment::Right
            } else {
                Alignment::Left
            },
        )
    };
    let layouts: Vec<_> = (0..columns.len()).map(layout).collect();
    let line = |cells: &Vec<String>| {
        let padded: Vec<_> = cells
            .iter()
            .zip(&layouts)
            .map(|(cell, (width, side))| pad_str(cell, *width, *side, None))
            .collect();
        padded.join("  ").trim_end().to_owned()
    };
    lines.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Text that a spreadsheet would take for a formula gets a `'` in front.
pub fn csv(columns: &[String], rows: &[Vec<Value>]) -> String {
    let field = |value: &Value| {
        let is_formula = value
            .as_str()
            .is_some_and(|text| text.starts_with(['=', '+', '-', '@', '\t', '\r']));
        let text = format!("{}{}", if is_formula { "'" } else { "" }, plain(value));
        if text.contains([',', ';', '"', '\n', '\r', '\t']) {
            format!("\"{}\"", text.replace('"', "\"\""))
        } else {
            text
        }
    };
    let header: Vec<Value> = columns.iter().map(|name| name.as_str().into()).collect();
    let lines = [&header]
        .into_iter()
        .chain(rows)
        .map(|row| row.iter().map(field).collect::<Vec<_>>().join(","));
    lines.collect::<Vec<_>>().join("\n")
}

fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
