//! Times a few real updates on random sentences, with a model that is small enough to take about a
//! second.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use pipe_messages::Result;

use super::sample_update::{BatchSize, idle_step, random_batch, usual_regularisation};
use super::workload::Update;
use crate::trainer::accumulator_count;
use crate::{Batch, Config, Optimiser, Origin, Precision, Runtime, Trainer};

/// The timing of one batch stops after this long, or after [`MOST_UPDATES`].
const ENOUGH_TIME: Duration = Duration::from_millis(600);
const MOST_UPDATES: u32 = 8;

/// A device on which a toy model's update takes longer than this, such as the simulator, gets
/// nothing larger.
const SLOW_TOY_UPDATE: Duration = Duration::from_millis(100);

/// A larger model is timed by fewer layers, with a vocabulary that shrinks in proportion.
const MOST_CPU_PARAMETERS: usize = 10 << 20;
const MOST_GPU_PARAMETERS: usize = 80 << 20;

/// Trainings that agree in these run at about the same FLOP/s, so that one timing serves a family
/// of variants.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SpeedClass {
    engine: String,
    precision: u8,
    optimiser: u8,
    d_model: usize,
    tokens_log2: u32,
}

/// How fast a device trains.
#[derive(Clone, Copy)]
pub struct Speed {
    /// The rate of the forward and backward passes.
    pub flops_per_second: f64,
    /// What an update costs for each parameter, however few tokens it has. This is mostly the
    /// optimiser's step.
    pub seconds_per_parameter: f64,
}

/// Returns the speed that `runtime` reaches in training.
pub fn training_speed(runtime: &Runtime, config: &Config, update: &Update) -> Result<Speed> {
    static SPEEDS: Mutex<BTreeMap<SpeedClass, Speed>> = Mutex::new(BTreeMap::new());
    if runtime.precision == Precision::Int8 {
        // Nothing trains in int8, whose matmuls are about twice as fast as f32's.
        let in_f32 = runtime.in_precision(Precision::F32);
        let mut speed = training_speed(&in_f32, config, update)?;
        speed.flops_per_second *= 2.0;
        return Ok(speed);
    }
    let micro_batch_tokens = update
        .micro_batch_tokens
        .unwrap_or_else(|| runtime.micro_batch_tokens(config));
    let tokens = tokens_to_time(runtime, config, update, micro_batch_tokens);
    let class = SpeedClass {
        engine: runtime.name(),
        precision: runtime.precision as u8,
        optimiser: update.optimiser as u8,
        d_model: config.d_model,
        tokens_log2: tokens.ilog2(),
    };
    let mut speeds = SPEEDS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(speed) = speeds.get(&class) {
        return Ok(*speed);
    }

    let mut timing = time_toy_updates(runtime)?;
    if timing.update_time < SLOW_TOY_UPDATE {
        let batch_size = BatchSize {
            tokens,
            sentence_length: (update.sentence_length.round() as usize).clamp(2, 256),
            micro_batch_tokens,
        };
        timing = time_updates(
            runtime,
            &smaller_model(config, runtime),
            &batch_size,
            update.optimiser,
        )?;
    }
    speeds.insert(class, timing.speed);
    Ok(timing.speed)
}

/// Returns the size of the update to time.
///
/// A GPU gets one whole micro-batch. The CPU gets one for each thread that would work on its own,
/// within a bound.
fn tokens_to_time(
    runtime: &Runtime,
    config: &Config,
    update: &Update,
    micro_batch_tokens: usize,
) -> usize {
    let tokens = (update.tokens as usize).max(1);
    if runtime.is_gpu() {
        return tokens.min(micro_batch_tokens).min(32_768);
    }
    let concurrent = accumulator_count(config.parameters(), runtime.threads);
    tokens
        .min(micro_batch_tokens.saturating_mul(concurrent))
        .min(1024 * runtime.threads)
}

/// Returns a model with the same mix of work as `config`, and few enough parameters to start at
/// once.
fn smaller_model(config: &Config, runtime: &Runtime) -> Config {
    let most_parameters = if runtime.is_gpu() {
        MOST_GPU_PARAMETERS
    } else {
        MOST_CPU_PARAMETERS
    };
    let divisor = config.parameters().div_ceil(most_parameters);
    let heads = config.attention_heads();
    let [encoder_layers, decoder_layers] = config.depths();
    let layers = (encoder_layers / divisor).max(1);
    let head_count = heads.count.min(32);
    let widest_head = 1024 / head_count;
    Config {
        vocab_size: (config.vocab_size * layers / encoder_layers).clamp(3, 65_536),
        layers,
        decoder_layers: Some((decoder_layers / divisor).max(1)),
        d_model: config.d_model.min(1024),
        d_ff: config.d_ff.min(4096),
        heads: head_count,
        d_k: Some(heads.d_k.min(widest_head)),
        d_v: Some(heads.d_v.min(widest_head)),
        ..Config::base()
    }
}

/// The time of one update, and the speed that follows from it.
struct Timing {
    update_time: Duration,
    speed: Speed,
}

/// Times a model so small that even the slowest device is done with it soon.
fn time_toy_updates(runtime: &Runtime) -> Result<Timing> {
    let config = Config {
        vocab_size: 64,
        layers: 1,
        d_model: 32,
        d_ff: 64,
        heads: 2,
        ..Config::base()
    };
    let batch_size = BatchSize {
        tokens: 64,
        sentence_length: 8,
        micro_batch_tokens: 64,
    };
    time_updates(runtime, &config, &batch_size, Optimiser::Adam)
}

fn time_updates(
    runtime: &Runtime,
    config: &Config,
    batch_size: &BatchSize,
    optimiser: Optimiser,
) -> Result<Timing> {
    let batch = random_batch(config, batch_size);
    let origin = Origin::Fresh {
        config: config.clone(),
        seed: 1,
    };
    let mut trainer = runtime.trainer(origin, &[])?;

    // The first update allocates its buffers, and on a GPU loads the kernels.
    update_and_wait(&mut *trainer, &batch, optimiser)?;
    let update_time = fastest_update(&mut *trainer, &batch, optimiser)?;

    // An update of one short sentence shows the cost that a large update spreads over many
    // micro-batches. On a GPU it would show only the latency of the launches.
    let mut fixed_time = Duration::ZERO;
    if !runtime.is_gpu() {
        let one_sentence = random_batch(config, &BatchSize::ONE_SENTENCE);
        fixed_time = fastest_update(&mut *trainer, &one_sentence, optimiser)?.min(update_time / 2);
    }

    let length = batch_size.sentence_length as f64;
    let flops = batch_size.pair_count() as f64 * config.training_flops(length, length);
    let speed = Speed {
        flops_per_second: flops / (update_time - fixed_time).as_secs_f64(),
        seconds_per_parameter: fixed_time.as_secs_f64() / config.parameters() as f64,
    };
    Ok(Timing { update_time, speed })
}

/// Returns the shortest time of a few updates, since the first ones run on cold caches.
fn fastest_update(
    trainer: &mut dyn Trainer,
    batch: &Batch,
    optimiser: Optimiser,
) -> Result<Duration> {
    let start = Instant::now();
    let mut fastest = Duration::MAX;
    for _ in 0..MOST_UPDATES {
        let update_start = Instant::now();
        update_and_wait(trainer, batch, optimiser)?;
        fastest = fastest.min(update_start.elapsed());
        if start.elapsed() >= ENOUGH_TIME {
            break;
        }
    }
    Ok(fastest)
}

fn update_and_wait(trainer: &mut dyn Trainer, batch: &Batch, optimiser: Optimiser) -> Result<()> {
    trainer.update(batch, usual_regularisation(), idle_step(optimiser))?;
    trainer.measurements()?;
    Ok(())
}
