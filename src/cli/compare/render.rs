//! Writes the findings of a comparison as plain text, Markdown, LaTeX or CSV.

use pipe_app::compare::Findings;
use pipe_app::markdown::{markdown_table, markdown_text};
use pipe_messages::words;
use serde_json::Value;

use super::tables;
use crate::screen;

/// Cells hold whole sentences, so only an absurdly long one is cut.
const WIDEST_CELL: usize = 1000;

const CSV_COLUMNS: [&str; 9] = [
    "system",
    "metric",
    "seeds",
    "score",
    "spread",
    "margin",
    "difference",
    "p_value",
    "signature",
];

/// Returns all the findings, in aligned columns for a terminal.
pub fn plain_text(findings: &Findings) -> String {
    document(findings, aligned_table, words::printable)
}

/// Returns all the findings as Markdown.
pub fn markdown(findings: &Findings) -> String {
    document(findings, markdown_table, markdown_text)
}

/// Returns the scores, their legend, the signatures, the settings that differ, and the sentences
/// that changed most.
fn document(
    findings: &Findings,
    table: fn(&[Vec<String>]) -> String,
    paragraph: fn(&str) -> String,
) -> String {
    let mut blocks = vec![
        table(&tables::scores(findings)),
        paragraph(&legend(findings)),
    ];
    for (metric, signature) in &findings.signatures {
        blocks.push(paragraph(&format!("{}: {signature}", metric.title())));
    }
    if let Some(settings) = tables::settings(findings) {
        blocks.push(table(&settings));
    }
    let baseline = &findings.systems[0];
    for system in &findings.systems {
        for sentence in &system.changed {
            blocks.push(table(&tables::changed_sentence(baseline, system, sentence)));
        }
    }
    blocks.join("\n\n")
}

fn legend(findings: &Findings) -> String {
    let sentences = words::count(findings.sentences, "sentence");
    let samples = words::number(findings.samples);
    let mut legend = format!(
        "{sentences}. ± is the 95% interval and p the paired bootstrap's, from {samples} samples."
    );
    if findings.systems.iter().any(|system| system.seeds.len() > 1) {
        legend += " Both leave out the luck of seeds, which sd shows. A change is on shared seeds.";
    }
    legend
}

fn aligned_table(table: &[Vec<String>]) -> String {
    let rows: Vec<Vec<Value>> = table[1..]
        .iter()
        .map(|row| row.iter().cloned().map(Value::from).collect())
        .collect();
    screen::table(&table[0], &rows, WIDEST_CELL)
}

/// Returns the scores as a LaTeX `tabular`.
pub fn latex(findings: &Findings) -> String {
    let table = tables::scores(findings);
    let alignments = format!("l{}", "r".repeat(table[0].len() - 1));
    let mut lines = vec![
        format!(r"\begin{{tabular}}{{{alignments}}}"),
        r"\hline".to_owned(),
        latex_row(&table[0]),
        r"\hline".to_owned(),
    ];
    lines.extend(table[1..].iter().map(|row| latex_row(row)));
    lines.push(r"\hline".to_owned());
    lines.push(r"\end{tabular}".to_owned());
    lines.join("\n")
}

fn latex_row(row: &[String]) -> String {
    let cells: Vec<String> = row.iter().map(|cell| latex_text(cell)).collect();
    cells.join(" & ") + r" \\"
}

fn latex_text(text: &str) -> String {
    words::printable(text).chars().map(latex_escape).collect()
}

fn latex_escape(character: char) -> String {
    match character {
        '#' | '$' | '%' | '&' | '_' | '{' | '}' => format!(r"\{character}"),
        '\\' => r"\textbackslash{}".to_owned(),
        '^' => r"\textasciicircum{}".to_owned(),
        '~' => r"\textasciitilde{}".to_owned(),
        '<' | '>' | '|' => format!("${character}$"),
        // At the start of a row, these would be read as options of the `\\` before them.
        '[' | '*' => format!("{{{character}}}"),
        '±' => r"$\pm$".to_owned(),
        other => other.into(),
    }
}

/// Returns the scores at full precision, with a row for each system and metric.
pub fn csv(findings: &Findings) -> String {
    let mut rows: Vec<Vec<Value>> = Vec::new();
    for system in &findings.systems {
        for (metric, estimate) in &system.scores {
            rows.push(vec![
                system.name.as_str().into(),
                metric.name().into(),
                estimate.by_seed.len().into(),
                estimate.score.into(),
                estimate.spread.into(),
                estimate.margin.into(),
                estimate.difference.into(),
                estimate.p_value.into(),
                findings.signatures[metric].as_str().into(),
            ]);
        }
        for (name, extra) in &system.extra {
            rows.push(vec![
                system.name.as_str().into(),
                name.as_str().into(),
                extra.by_seed.len().into(),
                extra.score.into(),
                extra.spread.into(),
                Value::Null,
                extra.difference.into(),
                Value::Null,
                Value::Null,
            ]);
        }
    }
    screen::csv(&CSV_COLUMNS.map(str::to_owned), &rows)
}
