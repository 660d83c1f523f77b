//! Lays out the findings of a comparison as tables of text, whatever their format will be.

use std::collections::BTreeSet;

use pipe_app::compare::{ChangedSentence, ComparedSystem, Findings};
use serde_json::Value;

/// Rows of cells. The first row is the header.
pub type Table = Vec<Vec<String>>;

/// The smallest p-value that is shown, so that none is rounded to zero.
const SMALLEST_P_VALUE: f64 = 0.001;

/// Returns a row of scores for each system. A column that would be empty is left out.
pub fn scores(findings: &Findings) -> Table {
    let mut header = vec!["system", "seeds"];
    for metric in findings.signatures.keys() {
        header.extend([metric.title(), "sd", "change", "p", "published"]);
    }
    let systems = findings.systems.iter();
    let extra_names: BTreeSet<&String> = systems.flat_map(|one| one.extra.keys()).collect();
    for name in &extra_names {
        header.extend([name, "sd", "change"]);
    }
    let mut table = vec![row(&header)];
    for system in &findings.systems {
        let mut cells = score_row(system);
        cells.extend(
            extra_names
                .iter()
                .flat_map(|name| extra_cells(system, name)),
        );
        table.push(cells);
    }
    without_empty_columns(&table)
}

fn score_row(system: &ComparedSystem) -> Vec<String> {
    let seeds = match system.seeds.len() {
        0 | 1 => String::new(),
        count => count.to_string(),
    };
    let mut cells = vec![system.name.clone(), seeds];
    for (metric, estimate) in &system.scores {
        let p_value = estimate.p_value.map(|p| p.max(SMALLEST_P_VALUE));
        let optional_cells = [
            estimate.spread.map(|spread| format!("{spread:.2}")),
            estimate.difference.map(|change| format!("{change:+.2}")),
            p_value.map(|p| format!("{p:.3}")),
            system.published.get(metric.name()).map(f64::to_string),
        ];
        cells.push(format!("{:.2} ± {:.2}", estimate.score, estimate.margin));
        cells.extend(optional_cells.map(Option::unwrap_or_default));
    }
    cells
}

/// A user's metric may run from 0 to 1, and so gets more decimals.
fn extra_cells(system: &ComparedSystem, name: &str) -> [String; 3] {
    let Some(extra) = system.extra.get(name) else {
        return Default::default();
    };
    let cells = [
        Some(format!("{:.4}", extra.score)),
        extra.spread.map(|spread| format!("{spread:.4}")),
        extra.difference.map(|change| format!("{change:+.4}")),
    ];
    cells.map(Option::unwrap_or_default)
}

fn without_empty_columns(table: &Table) -> Table {
    let has_content = |column: &usize| table[1..].iter().any(|row| !row[*column].is_empty());
    let kept: Vec<usize> = (0..table[0].len()).filter(has_content).collect();
    table
        .iter()
        .map(|row| kept.iter().map(|column| row[*column].clone()).collect())
        .collect()
}

/// Returns a row for each setting in which a pipeline differs from the first pipeline, or `None` if
/// all agree.
pub fn settings(findings: &Findings) -> Option<Table> {
    if findings.settings.is_empty() {
        return None;
    }
    let systems = &findings.systems;
    let first = systems.iter().position(|system| system.is_pipeline)?;
    let mut table = vec![row(&["system", "setting", "value", &systems[first].name])];
    for (index, system) in systems.iter().enumerate() {
        for (name, values) in &findings.settings {
            if system.is_pipeline && values[index] != values[first] {
                table.push(vec![
                    system.name.clone(),
                    name.clone(),
                    setting_text(&values[index]),
                    setting_text(&values[first]),
                ]);
            }
        }
    }
    Some(table)
}

fn setting_text(value: &Value) -> String {
    match value {
        Value::Null => "unset".to_owned(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Returns a sentence's source, its reference and both translations, under its id and
/// change in score.
pub fn changed_sentence(
    baseline: &ComparedSystem,
    system: &ComparedSystem,
    sentence: &ChangedSentence,
) -> Table {
    let mut table = vec![vec![
        format!("id {}", sentence.id),
        format!("{:+.1}", sentence.difference),
    ]];
    if let Some(source) = &sentence.source {
        table.push(row(&["source", source]));
    }
    table.push(row(&["reference", &sentence.reference]));
    table.push(row(&[&baseline.name, &sentence.baseline]));
    table.push(row(&[&system.name, &sentence.hypothesis]));
    table
}

fn row(cells: &[&str]) -> Vec<String> {
    cells.iter().map(|cell| (*cell).to_owned()).collect()
}
