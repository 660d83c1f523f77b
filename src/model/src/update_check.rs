//! Compares whole updates on a GPU with the CPU's, at the shapes of a real training.
//!
//! The checks of single kernels use small inputs and wait after each launch. This one has matmuls
//! that are 25,000 deep, logits in several chunks, and a full queue. The CPU would need a minute
//! for such a batch, so the GPU's batch repeats a few pairs many times, and the CPU computes the
//! same mean loss and gradient from the few.

use pipe_hash::Random;
use pipe_messages::{ErrorKind, Result};
use pipe_ops::{Backend, Cpu, CpuPath, Cuda, Gpu, OptimiserStep, Precision, Verdict};

use crate::layout::Layout;
use crate::trainer::LocalTrainer;
use crate::{Batch, Config, Measured, Origin, Pair, Regularisation, Trainer};

/// The paper's base model does not train on a GPU with less memory, so such a GPU is checked with a
/// small model.
const LEAST_BYTES_FOR_BASE: usize = 6 << 30;

/// The source's and the target's lengths. They lie on both sides of the attention kernels' tile of
/// 32.
const LENGTHS: [(usize, usize); 6] = [(70, 66), (31, 33), (32, 30), (17, 24), (9, 7), (2, 1)];

/// Makes the reference on the CPU, and compares GPUs with it.
pub struct UpdateCheck {
    config: Config,
    pairs: Vec<RandomPair>,
    /// How often the GPU's batch holds each pair.
    repeats: usize,
    expected: Updates,
}

struct RandomPair {
    source: Vec<u32>,
    target: Vec<u32>,
}

/// The outcome of two updates that leave the weights as they are. The second one reuses the buffers
/// of the first.
struct Updates {
    measured: Vec<Measured>,
    /// Adam's running mean of the two gradients.
    gradient: Vec<f32>,
}

impl UpdateCheck {
    /// Computes the reference on the CPU, for a model that fits on `gpu`.
    pub fn for_gpu(gpu: &Gpu, threads: usize) -> Result<Self> {
        if gpu.properties.total_bytes < LEAST_BYTES_FOR_BASE {
            let small = Config {
                vocab_size: 101,
                layers: 1,
                d_model: 32,
                d_ff: 64,
                heads: 2,
                ..Config::base()
            };
            return Self::new(small, 400, threads);
        }
        Self::new(Config::base(), 25_000, threads)
    }

    /// Computes the reference for any model. The GPU's batch will have about `tokens` a side.
    pub(crate) fn new(config: Config, tokens: usize, threads: usize) -> Result<Self> {
        let mut random = Random::keyed(&[1]);
        let mut pairs = Vec::new();
        for (source_length, target_length) in LENGTHS {
            let source = config.random_sentence(source_length, &mut random);
            let target = config.random_sentence(target_length, &mut random);
            pairs.push(RandomPair { source, target });
        }
        let distinct_tokens: usize = pairs.iter().map(|pair| pair.target.len() + 1).sum();
        let cpu = Cpu::new(CpuPath::chosen()?, Precision::F32, threads)?;
        let expected = two_updates(cpu, &config, &repeated_batch(&pairs, 1, &config))?;
        Ok(Self {
            config,
            pairs,
            repeats: tokens.div_ceil(distinct_tokens),
            expected,
        })
    }

    /// Runs the updates on `gpu`, and returns a verdict each on the loss, the gradient's norm and
    /// the gradient.
    pub fn run(&self, gpu: &Gpu, precision: crate::Precision) -> Result<Vec<Verdict>> {
        let precision = precision.into();
        let batch = repeated_batch(&self.pairs, self.repeats, &self.config);
        let found = match two_updates(Cuda::new(gpu, precision)?, &self.config, &batch) {
            Ok(found) => found,
            Err(error) if error.kind == ErrorKind::OutOfMemory => return Err(error),
            Err(error) => {
                let failure = Verdict::new("update", f32::INFINITY, || error.to_string());
                return Ok(vec![failure]);
            }
        };
        // A rounded value near zero switches its ReLU, so gradients differ by far more than the
        // rounding does.
        let tolerance = if precision == Precision::Bf16 {
            0.25
        } else {
            0.02
        };
        let loss = |update: &Measured| update.loss;
        let norm = |update: &Measured| update.grad_norm;
        Ok(vec![
            self.compare_metric("update_loss", &found, loss, tolerance / 25.0),
            self.compare_metric("update_norm", &found, norm, tolerance / 5.0),
            self.compare_gradients(&found, tolerance),
        ])
    }

    /// Compares one `metric` of both updates with the reference. The `tolerance` is relative.
    fn compare_metric(
        &self,
        name: &'static str,
        found: &Updates,
        metric: fn(&Measured) -> f64,
        tolerance: f64,
    ) -> Verdict {
        let expected = metric(&self.expected.measured[0]);
        let found: Vec<f64> = found.measured.iter().map(metric).collect();
        let errors = found
            .iter()
            .map(|found| (found / expected - 1.0).abs() / tolerance);
        let worst_error = errors.max_by(f64::total_cmp).unwrap_or(f64::NAN);
        let describe = || format!("it is {found:?}, not {expected}");
        Verdict::new(name, worst_error as f32, describe)
    }

    /// Finds the tensor whose gradient is furthest from the reference, relative to its size.
    fn compare_gradients(&self, found: &Updates, tolerance: f64) -> Verdict {
        // Some gradients, such as those of the keys' biases, are zero but for rounding.
        let least_size = 0.1 * root_mean_square(self.expected.gradient.iter().copied());
        let mut worst_error = 0.0;
        let mut worst_tensor = String::new();
        for tensor in Layout::new(&self.config).tensors {
            let range = tensor.location.range();
            let expected = &self.expected.gradient[range.clone()];
            let differences = found.gradient[range]
                .iter()
                .zip(expected)
                .map(|(one, other)| one - other);
            let size = root_mean_square(expected.iter().copied()).max(least_size);
            let error = root_mean_square(differences) / size;
            if error.is_nan() || error > worst_error {
                worst_error = error;
                worst_tensor = tensor.name;
            }
        }
        let percent = 100.0 * worst_error;
        let describe = || format!("the gradient of {worst_tensor} is off by {percent:.0}%");
        Verdict::new(
            "update_gradient",
            (worst_error / tolerance) as f32,
            describe,
        )
    }
}

fn root_mean_square(values: impl ExactSizeIterator<Item = f32>) -> f64 {
    let count = values.len() as f64;
    let squares: f64 = values.map(|value| f64::from(value).powi(2)).sum();
    (squares / count).sqrt()
}

/// Returns a batch with `repeats` copies of each pair.
///
/// Each copy keeps its pair's index, and so its dropout masks. The order is random, so that a
/// kernel which reads the wrong rows does not find equal ones there.
fn repeated_batch(pairs: &[RandomPair], repeats: usize, config: &Config) -> Batch {
    let mut indexed = Vec::new();
    for (RandomPair { source, target }, index) in pairs.iter().zip(0..) {
        indexed.push((Pair { source, target }, index));
    }
    let mut copies = indexed.repeat(repeats);
    Random::keyed(&[2]).shuffle(&mut copies);
    Batch::with_indices(&copies, config)
}

/// Takes two steps with a learning rate of zero, from the same random weights on any back end.
fn two_updates<B: Backend>(backend: B, config: &Config, batch: &Batch) -> Result<Updates> {
    let origin = Origin::Fresh {
        config: config.clone(),
        seed: 1,
    };
    let mut trainer = LocalTrainer::new(backend, origin, &[])?;
    let regularisation = Regularisation {
        dropout: 0.1,
        label_smoothing: 0.1,
        ..Regularisation::default()
    };
    for update in 1..=2 {
        let step = OptimiserStep::adam(0.0, update);
        trainer.update(batch, regularisation, step)?;
    }
    let measured = trainer.measurements()?;
    let [means, _] = trainer.state()?.moments;
    Ok(Updates {
        measured,
        gradient: means.into_owned(),
    })
}
