use std::cell::LazyCell;

use clap::Args;
use pipe_messages::Result;
use pipe_runner::cluster::Submissions;
use pipe_runner::is_pipeline_file;
use pipe_store::Run;
use serde_json::{Value, json};

use super::options::Places;
use crate::screen;

/// List earlier runs. An id stands for its resolved pipeline wherever a pipeline is taken
#[derive(Args)]
pub struct Runs {
    /// Only this pipeline's
    pipeline: Option<String>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

impl Runs {
    pub fn run(self, places: &Places) -> Result<()> {
        let store = places.store()?;
        let name = self.pipeline.as_deref().map(pipeline_name);
        let (pins, mut runs, mut rows) = (store.pins()?, Vec::new(), Vec::new());
        // Where Slurm does not answer, a run stays submitted.
        let submissions = LazyCell::new(|| Submissions::read(&store).ok());
        for run in store.runs()? {
            let pinned: Vec<_> = pins
                .iter()
                .filter(|pin| pin.run.id == run.id)
                .map(|pin| pin.name.as_str())
                .collect();
            if name.is_some_and(|name| {
                name != run.pipeline && name != run.id && !pinned.contains(&name)
            }) {
                continue;
            }
            let status = match run.status.as_str() {
                "running" if !store.is_running(&run.id)? => "killed",
                "submitted" => submissions
                    .as_ref()
                    .and_then(|all| all.silent_end(&run))
                    .unwrap_or("submitted"),
                status => status,
            };
            let date = utc(run.started);
            let scores = run
                .scores
                .iter()
                .map(|(step, scores)| match run.scores.len() {
                    1 => scores_line(&scores.clone().into()),
                    _ => format!("{step}: {}", scores_line(&scores.clone().into())),
                });
            let (scores, overrides) = (
                scores.collect::<Vec<_>>().join("; "),
                run.overrides.join(" "),
            );
            rows.push(
                [
                    &run.id,
                    &date,
                    &title(&run),
                    status,
                    &scores,
                    &overrides,
                    &pinned.join(" "),
                ]
                .map(Value::from)
                .into(),
            );
            runs.push(json!({
                "id": run.id, "date": date, "pipeline": run.pipeline, "overrides": run.overrides,
                "variant": run.variant, "seed": run.seed, "smoke": run.smoke, "status": status, "scores": run.scores, "pins": pinned,
            }));
        }
        match self.json {
            true => screen::json(&json!({"runs": runs})),
            false => screen::data(screen::table(
                &[
                    "id",
                    "date",
                    "pipeline",
                    "status",
                    "scores",
                    "overrides",
                    "pins",
                ],
                &rows,
                200,
            )),
        }
    }
}

/// As the history has it, also of a file that is gone.
pub fn pipeline_name(given: &str) -> &str {
    let file = given.rsplit('/').next().unwrap_or(given);
    if is_pipeline_file(file) {
        &file[..file.len() - ".toml".len()]
    } else {
        file
    }
}

/// `multi30k:one_head, seed 2`
pub fn title(run: &Run) -> String {
    let variant = run
        .variant
        .as_ref()
        .map(|name| format!(":{name}"))
        .unwrap_or_default();
    let seed = run
        .seed
        .map(|seed| format!(", seed {seed}"))
        .unwrap_or_default();
    format!(
        "{}{variant}{seed}{}",
        run.pipeline,
        if run.smoke { ", smoke" } else { "" }
    )
}

/// `bleu 38.05, chrf 62.10`
pub fn scores_line(scores: &Value) -> String {
    let numbers = scores
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(name, score)| Some(format!("{name} {:.2}", score.as_f64()?)));
    numbers.collect::<Vec<_>>().join(", ")
}

/// RFC 3339
fn utc(seconds: f64) -> String {
    let seconds = (seconds as u64).min(u32::MAX.into());
    let (mut day, mut year, mut month) = (seconds / 86_400, 1970u64, 1);
    loop {
        let leap =
            year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
        let length = [
            31,
            28 + u64::from(leap),
            31,
            30,
            31,
            30,
            31,
            31,
            30,
            31,
            30,
            31,
        ][month - 1];
        if day < length {
            let (hour, minute, second) = (seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
            return format!(
                "{year}-{month:02}-{:02}T{hour:02}:{minute:02}:{second:02}Z",
                day + 1
            );
        }
        (day, year, month) = (day - length, year + u64::from(month == 12), month % 12 + 1);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn dates_follow_leap_years() {
        assert_eq!(
            [951_782_400.0, 1_735_689_599.9].map(super::utc),
            ["2000-02-29T00:00:00Z", "2024-12-31T23:59:59Z"]
        );
    }
}
