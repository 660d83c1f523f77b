//! Writes text and tables as Markdown, so that a user's text cannot be read as markup.

use pipe_messages::words;

/// The characters that mean something in Markdown, or in one of its common extensions.
const MARKUP: &str = "\\`*_[]<>|&~$#!";

/// Returns `text` with its markup and its control characters escaped.
pub fn markdown_text(text: &str) -> String {
    let mut escaped = String::new();
    for character in words::printable(text).chars() {
        if MARKUP.contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

/// Returns a table of `rows`, of which the first is the header.
pub fn markdown_table(rows: &[Vec<String>]) -> String {
    let rule = vec!["---".to_owned(); rows[0].len()];
    let mut lines: Vec<String> = rows.iter().map(|row| table_line(row)).collect();
    lines.insert(1, table_line(&rule));
    lines.join("\n")
}

fn table_line(row: &[String]) -> String {
    let cells: Vec<String> = row.iter().map(|cell| markdown_text(cell)).collect();
    format!("| {} |", cells.join(" | "))
}
