use clap::ValueEnum;
use pipe_messages::words;
use serde_json::Value;

use super::findings::{Change, Compared, Estimate, Findings};
use crate::screen::{self, markdown_table, markdown_text};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    Json,
    Markdown,
    Csv,
    Latex,
}

/// The header comes first.
type Cells = Vec<Vec<String>>;

pub fn render(findings: &Findings, format: Format) -> String {
    match format {
        Format::Csv => csv(findings),
        Format::Latex => latex(&scores(findings)),
        _ => {
            let grid = |cells: &Cells| {
                if format == Format::Markdown {
                    markdown_table(cells)
                } else {
                    aligned(cells)
                }
            };
            let prose = |text: String| {
                if format == Format::Markdown {
                    markdown_text(&text)
                } else {
                    words::printable(&text)
                }
            };
            let mut parts = vec![grid(&scores(findings)), prose(legend(findings))];
            parts.extend(
                findings
                    .signatures
                    .iter()
                    .map(|(metric, text)| prose(format!("{}: {text}", metric.title()))),
            );
            parts.extend((!findings.settings.is_empty()).then(|| grid(&settings(findings))));
            let changes = findings
                .systems
                .iter()
                .flat_map(|system| system.changed.iter().map(move |change| (system, change)));
            parts.extend(
                changes
                    .map(|(system, change)| grid(&sentence(&findings.systems[0], system, change))),
            );
            parts.join("\n\n")
        }
    }
}

fn legend(findings: &Findings) -> String {
    let (sentences, samples) = (
        words::count(findings.sentences, "sentence"),
        words::number(findings.samples),
    );
    let has_seeds = findings.systems.iter().any(|system| system.seeds.len() > 1);
    let seeds = if has_seeds {
        " Both leave out the luck of seeds, which sd shows. A change is on shared seeds."
    } else {
        ""
    };
    format!(
        "{sentences}. ± is the 95% interval and p the paired bootstrap's, from {samples} samples.{seeds}"
    )
}

/// A column that would be empty is left out.
fn scores(findings: &Findings) -> Cells {
    let titles = findings
        .signatures
        .keys()
        .flat_map(|metric| [metric.title(), "sd", "change", "p", "published"]);
    let row = |system: &Compared| {
        let number =
            |value: Option<f64>, shown: fn(f64) -> String| value.map(shown).unwrap_or_default();
        let cells = system.scores.iter().flat_map(
            |(
                metric,
                Estimate {
                    score,
                    spread,
                    margin,
                    difference,
                    p_value,
                    ..
                },
            )| {
                [
                    format!("{score:.2} ± {margin:.2}"),
                    number(*spread, |spread| format!("{spread:.2}")),
                    number(*difference, |difference| format!("{difference:+.2}")),
                    number(*p_value, |p| format!("{:.3}", p.max(0.001))),
                    number(system.published.get(metric.name()).copied(), |figure| {
                        figure.to_string()
                    }),
                ]
            },
        );
        let seeds = Some(system.seeds.len())
            .filter(|count| *count > 1)
            .map(|count| count.to_string());
        [system.name.clone(), seeds.unwrap_or_default()]
            .into_iter()
            .chain(cells)
            .collect()
    };
    let header = ["system", "seeds"]
        .into_iter()
        .chain(titles)
        .map(str::to_owned)
        .collect();
    let cells: Cells = [header]
        .into_iter()
        .chain(findings.systems.iter().map(row))
        .collect();
    let filled: Vec<_> = (0..cells[0].len())
        .filter(|column| cells[1..].iter().any(|row| !row[*column].is_empty()))
        .collect();
    cells
        .iter()
        .map(|row| filled.iter().map(|column| row[*column].clone()).collect())
        .collect()
}

/// A row for each setting in which a system differs from the first pipeline.
fn settings(findings: &Findings) -> Cells {
    let shown = |value: &Value| match value {
        Value::Null => "unset".to_owned(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let pipelines: Vec<usize> = (0..findings.systems.len())
        .filter(|place| findings.systems[*place].is_pipeline)
        .collect();
    let first = pipelines[0];
    let mut cells = vec![
        ["system", "setting", "value", &findings.systems[first].name]
            .map(str::to_owned)
            .to_vec(),
    ];
    for place in pipelines {
        for (name, values) in findings
            .settings
            .iter()
            .filter(|(_, values)| values[place] != values[first])
        {
            cells.push(vec![
                findings.systems[place].name.clone(),
                name.clone(),
                shown(&values[place]),
                shown(&values[first]),
            ]);
        }
    }
    cells
}

fn sentence(baseline: &Compared, system: &Compared, change: &Change) -> Cells {
    let (line, difference) = (
        format!("line {}", change.id + 1),
        format!("{:+.1}", change.difference),
    );
    let source = change.source.as_ref().map(|source| ("source", source));
    let texts = [
        ("reference", &change.reference),
        (&baseline.name, &change.baseline),
        (&system.name, &change.hypothesis),
    ];
    let rows = [(line.as_str(), &difference)]
        .into_iter()
        .chain(source)
        .chain(texts);
    rows.map(|(label, text)| vec![label.to_owned(), text.clone()])
        .collect()
}

fn aligned(cells: &Cells) -> String {
    let rows: Vec<Vec<Value>> = cells[1..]
        .iter()
        .map(|row| row.iter().cloned().map(Value::from).collect())
        .collect();
    screen::table(&cells[0], &rows, 1000)
}

fn latex(cells: &Cells) -> String {
    let escaped = |mark: char| match mark {
        '#' | '$' | '%' | '&' | '_' | '{' | '}' => format!("\\{mark}"),
        '\\' => "\\textbackslash{}".to_owned(),
        '^' => "\\textasciicircum{}".to_owned(),
        '~' => "\\textasciitilde{}".to_owned(),
        '<' | '>' | '|' => format!("${mark}$"),
        // After `\\`, these would be read as its options.
        '[' | '*' => format!("{{{mark}}}"),
        '±' => "$\\pm$".to_owned(),
        other => other.into(),
    };
    let cell = |text: &String| {
        words::printable(text)
            .chars()
            .map(escaped)
            .collect::<String>()
    };
    let lines: Vec<_> = cells
        .iter()
        .map(|row| row.iter().map(cell).collect::<Vec<_>>().join(" & ") + " \\\\\n")
        .collect();
    let columns = "r".repeat(cells[0].len() - 1);
    format!(
        "\\begin{{tabular}}{{l{columns}}}\n\\hline\n{}\\hline\n{}\\hline\n\\end{{tabular}}",
        lines[0],
        lines[1..].concat()
    )
}

/// A row for each system and metric, at full precision.
fn csv(findings: &Findings) -> String {
    let columns = [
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
    let rows = findings.systems.iter().flat_map(|system| {
        system.scores.iter().map(|(metric, found)| {
            let labels = [
                system.name.as_str().into(),
                metric.name().into(),
                found.by_seed.len().into(),
            ];
            let numbers = [
                Some(found.score),
                found.spread,
                Some(found.margin),
                found.difference,
                found.p_value,
            ];
            labels
                .into_iter()
                .chain(numbers.map(Value::from))
                .chain([findings.signatures[metric].as_str().into()])
                .collect()
        })
    });
    screen::csv(&columns.map(str::to_owned), &rows.collect::<Vec<_>>())
}
