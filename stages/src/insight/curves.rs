//! Reads a training's curves, thinned so that they fit a chart.

use std::collections::BTreeMap;
use std::path::Path;

use pipe_messages::Result;
use pipe_tables::TableReader;

const COLUMNS: [&str; 5] = ["loss", "nll", "learning_rate", "dev_perplexity", "dev_bleu"];
const MOST_POINTS: usize = 300;

/// The points of one curve, each an update and a value.
pub type Curve = Vec<(u64, f64)>;
/// A training's curves, by the name of their column in `metrics.parquet`.
pub type Curves = BTreeMap<&'static str, Curve>;

/// Reads the curves in a `train` step's folder. In a long curve, each point is the mean of a run of
/// updates.
pub fn curves(training: &Path) -> Result<Curves> {
    let mut columns = COLUMNS.map(|name| (name, Vec::new()));
    for chunk in TableReader::open(&training.join("metrics.parquet"), &COLUMNS)? {
        let chunk = chunk?;
        for (name, values) in &mut columns {
            values.extend(chunk.optional_reals(name)?);
        }
    }
    Ok(columns.map(|(name, values)| (name, thin(values))).into())
}

/// Turns a value for each update, where one was measured, into at most [`MOST_POINTS`] points.
fn thin(values: Vec<Option<f64>>) -> Curve {
    let points: Curve = (1..)
        .zip(values)
        .filter_map(|(update, value)| Some((update, value?)))
        .collect();
    let run_length = points.len().div_ceil(MOST_POINTS).max(1);
    let mut curve = Curve::new();
    for run in points.chunks(run_length) {
        let (last_update, _) = run[run.len() - 1];
        let sum: f64 = run.iter().map(|(_, value)| value).sum();
        curve.push((last_update, sum / run.len() as f64));
    }
    curve
}
