//! Shows the events of a run in this process.

use pipe_app::plan::budget_warnings;
use pipe_app::run::{RunEvent, StepScores};
use pipe_messages::{Result, words};
use pipe_runner::Pipeline;
use pipe_store::Store;

use crate::screen;

/// Shows on stderr the budget of a long run, and which of several `pipelines` is starting.
pub fn show_progress(event: &RunEvent, pipelines: &[Pipeline], store: &Store) {
    match event {
        RunEvent::LongRun(budget) => {
            screen::message(screen::budget_table(budget, pipelines));
            for warning in budget_warnings(budget, store) {
                screen::warning(warning);
            }
        }
        RunEvent::Starting(pipeline) if pipelines.len() > 1 => {
            screen::message(format_args!("== {}", words::printable(&pipeline.label())));
        }
        RunEvent::Starting(_) | RunEvent::Ended(_) => {}
    }
}

/// Prints the translations, scores and model of one of the `pipelines` when it has ended.
pub fn print_results(event: &RunEvent, pipelines: &[Pipeline], store: &Store) -> Result<()> {
    let RunEvent::Ended(run) = event else {
        return Ok(());
    };
    if pipelines.len() > 1 {
        screen::data(format_args!("{}:", words::printable(&run.pipeline.label())))?;
    }
    let results = run.results(store)?;
    for example in &results.examples {
        let source = words::printable(&example.source);
        let hypothesis = words::printable(&example.hypothesis);
        screen::data(format_args!("{source}\n  -> {hypothesis}"))?;
    }
    for scores in &results.scores {
        print_scores(scores)?;
    }
    if let Some(published) = &results.published {
        let published = words::printable(&published.to_string());
        screen::data(format_args!("published: {published}"))?;
    }
    if let Some(model) = &results.model {
        screen::data(format_args!("model: {}", model.display()))?;
    }
    Ok(())
}

fn print_scores(step: &StepScores) -> Result<()> {
    screen::data(format_args!("{}: {}", step.step, step.summary))?;
    for (set, scores) in &step.metrics.by_set {
        screen::data(format_args!("  {}: {scores}", words::printable(set)))?;
    }
    for (metric, signature) in &step.metrics.signatures {
        screen::data(format_args!("  {metric} signature: {signature}"))?;
    }
    Ok(())
}
