//! Runs the real trainer on a GPU that only counts, to list the launches of one update.

use std::sync::Arc;

use pipe_machine::Engine;
use pipe_messages::Result;
use pipe_ops::{Counter, Cuda, Gpu, Work};

use super::sample_update::{BatchSize, idle_step, random_batch, usual_regularisation};
use super::workload::Update;
use crate::memory::fitting_tokens;
use crate::trainer::LocalTrainer;
use crate::{Config, Origin, Precision, Trainer};

/// A larger micro-batch is counted as several, so that the count stays quick.
const MOST_COUNTED_TOKENS: usize = 1 << 20;

/// A launch, and how often an update makes it.
pub struct Repeated {
    pub work: Work,
    pub times: u64,
}

/// Returns the launches of one update on a GPU with `total_bytes` of memory.
pub fn count_update(
    config: &Config,
    update: &Update,
    precision: Precision,
    total_bytes: usize,
) -> Result<Vec<Repeated>> {
    let fitting = fitting_tokens(config, total_bytes, precision.value_bytes(), Engine::Fused);
    let most_tokens = update.micro_batch_tokens.unwrap_or(fitting);
    let most_tokens = most_tokens.min(MOST_COUNTED_TOKENS);
    let micro_batches = (update.tokens / most_tokens as f64).ceil().max(1.0);
    let size = BatchSize {
        tokens: (update.tokens / micro_batches).round() as usize,
        sentence_length: (update.sentence_length.round() as usize).max(2),
        micro_batch_tokens: usize::MAX,
    };
    let regularisation = usual_regularisation();
    let step = idle_step(update.optimiser);

    let counter = Arc::new(Counter::default());
    let gpu = Gpu::counting(Arc::clone(&counter), total_bytes);
    let backend = Cuda::new(&gpu, precision.into())?;
    let mut trainer = LocalTrainer::new(backend, Origin::Zeros(config.clone()), &[])?;
    // The first update uploads tables that all later ones find there.
    trainer.update(&random_batch(config, &size), regularisation, step)?;
    counter.take();

    trainer.update(&random_batch(config, &size), regularisation, step)?;
    let mut launches = repeated(counter.take(), 1);

    // Each further micro-batch repeats the passes through the network, and not the optimiser.
    let further = random_batch(config, &size);
    let gradients = &mut trainer.gradients;
    gradients.add_gradient(&trainer.model, &further, regularisation, usize::MAX, None)?;
    launches.extend(repeated(counter.take(), micro_batches as u64 - 1));
    Ok(launches)
}

fn repeated(launches: Vec<Work>, times: u64) -> Vec<Repeated> {
    let with_times = |work| Repeated { work, times };
    launches.into_iter().map(with_times).collect()
}
