//! Reports a finished training: its summary line, its metrics, and how fast this run was.

use pipe_contract::Outcome;
use pipe_hash::keyed;
use pipe_messages::words;

use super::training::Training;

/// Returns what goes into the step's record.
pub fn summarise(training: &Training) -> Outcome {
    let chain = &training.saved.chain;
    let validation = training.last_validation();
    let best_update = chain.best().map(|checkpoint| checkpoint.update);
    let throughput = &training.throughput;
    let outcome = Outcome::new(summary_line(training))
        .metric("updates", chain.last_update())
        .metric("parameters", training.config.parameters())
        .metric("loss", training.history.recent_loss())
        .metric("dev_perplexity", validation.perplexity)
        .metric("dev_bleu", validation.bleu)
        .metric("best_update", best_update)
        .throughput("updates_run", throughput.updates)
        .throughput("target_tokens", throughput.tokens)
        .throughput("target_tokens_per_second", throughput.tokens_per_second())
        .throughput("saving_seconds", throughput.saving_time.as_secs_f64())
        .runtime("engine", training.runtime.name())
        .runtime("gpu", training.runtime.gpu_index)
        .runtime("precision", keyed(&training.runtime.precision))
        .runtime("threads", training.runtime.threads)
        .runtime("ranks", training.rank_count())
        .runtime("collective", training.collective)
        .runtime("micro_batch_tokens", training.micro_batch_tokens);
    Outcome {
        work: Some(throughput.updates),
        ..outcome
    }
}

fn summary_line(training: &Training) -> String {
    let updates = training.saved.chain.last_update();
    let loss = training.history.recent_loss();
    let validation = training.last_validation();
    let mut line = format!("{}, loss {loss:.3}", words::count(updates, "update"));
    if let Some(perplexity) = validation.perplexity {
        line += &format!(", dev perplexity {perplexity:.2}");
    }
    if let Some(bleu) = validation.bleu {
        line += &format!(", dev BLEU {bleu:.2}");
    }
    if updates < training.settings.schedule.updates {
        line += "; out of patience";
    }
    line
}
