//! Shows how variants rank, and the rounds of successive halving.

use std::collections::BTreeSet;

use pipe_app::sweep::{RankedVariant, Ranking, Round};
use pipe_messages::words;
use pipe_runner::{Family, Pipeline};
use serde_json::{Value, json};

use crate::screen;

const WIDEST_CELL: usize = 400;

/// Returns a row for each variant, best first, under a line that says what they are ranked by.
pub fn table(ranking: &Ranking) -> String {
    let variants = ranking.variants.iter();
    let test_metrics: BTreeSet<&String> = variants.flat_map(|one| one.test.0.keys()).collect();
    let title = ranking
        .metric
        .map_or("dev".to_owned(), |metric| metric.title());
    let mut columns = ["rank", "variant", "updates", &title]
        .map(str::to_owned)
        .to_vec();
    columns.extend(test_metrics.iter().map(|metric| format!("test {metric}")));
    columns.push("run".to_owned());

    let mut rows = Vec::new();
    for variant in &ranking.variants {
        let mut row = vec![
            json!(variant.rank),
            json!(variant.name),
            json!(variant.updates),
            json!(variant.dev),
        ];
        row.extend(
            test_metrics
                .iter()
                .map(|name| json!(variant.test.0.get(*name))),
        );
        row.push(json!(variant.runs.join(" ")));
        rows.push(row);
    }
    let table = screen::table(&columns, &rows, WIDEST_CELL);
    match ranking.metric {
        Some(metric) => format!("ranked by {}:\n{table}", metric.title()),
        None => table,
    }
}

/// Returns the field `ranking` of `pipe run --json`.
pub fn to_json(ranking: &Ranking) -> Value {
    let variant_json = |variant: &RankedVariant| {
        json!({
            "rank": variant.rank,
            "variant": variant.name,
            "runs": variant.runs,
            "updates": variant.updates,
            "dev": variant.dev,
            "test": variant.test.0,
        })
    };
    let variants: Vec<Value> = ranking.variants.iter().map(variant_json).collect();
    json!({"metric": ranking.metric.map(|metric| metric.name()), "variants": variants})
}

pub fn round_heading(round: &Round) -> String {
    let variants = words::count(round.variants, "variant");
    format!(
        "==== {variants} train for 1/{} of their updates",
        round.divisor
    )
}

pub fn winner_heading(winner: &[Pipeline]) -> String {
    let name = words::printable(winner[0].variant().unwrap_or(Family::BASE));
    format!("==== {name} runs to its end")
}
