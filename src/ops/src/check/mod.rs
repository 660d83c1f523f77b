//! Checks a back end's kernels against the portable one, for `pipe doctor`, before a GPU is trusted, and in the tests.

mod cases;
mod ensemble;

use pipe_hash::Random;
use pipe_messages::{ErrorKind, Result};

use crate::{Backend, ParameterRange, Portable, Precision, Weights};
pub(crate) use cases::*;
pub(crate) use ensemble::EnsembleCase;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// Every kernel, on one odd shape and one usual one.
    Short,
    Full,
}

pub struct Verdict {
    pub kernel: &'static str,
    /// The largest, as a share of what is allowed.
    pub error: f32,
    pub failure: Option<String>,
}

impl Verdict {
    /// `describe` says what was wrong, if the `error` is more than is allowed.
    pub fn new(kernel: &'static str, error: f32, describe: impl FnOnce() -> String) -> Self {
        let error = if error.is_nan() { f32::INFINITY } else { error };
        Self {
            kernel,
            error,
            failure: (error > 1.0).then(describe),
        }
    }
}

/// One result of a case.
#[derive(PartialEq)]
pub(crate) struct Finding {
    /// The one that is most likely at fault if the values are wrong.
    pub kernel: &'static str,
    pub values: Vec<f32>,
    /// Whether a bf16 value may have been computed on the way. Else only the order of f32 sums may differ.
    pub rounded: bool,
}

/// Work that is generic over the back end, and returns all that it computed.
pub(crate) trait Case: std::fmt::Debug {
    fn run<B: Backend>(&self, bench: Bench<B>) -> Result<Vec<Finding>>;
}

pub(crate) struct Bench<'a, B> {
    pub backend: &'a B,
    /// Whether activations and weights are drawn so that bf16 holds them exactly.
    pub coarse: bool,
}

pub(crate) fn random(seed: u64, length: usize) -> Vec<f32> {
    let mut stream = Random::keyed(&[seed]);
    (0..length).map(|_| stream.normal() as f32).collect()
}

pub(crate) fn nearest_bf16(value: f32) -> f32 {
    let below = f32::from_bits(value.to_bits() & 0xffff_0000);
    let above = f32::from_bits(below.to_bits() + 0x1_0000);
    let to_even = if below.to_bits() & 0x1_0000 == 0 {
        below
    } else {
        above
    };
    match (value - below).abs().total_cmp(&(above - value).abs()) {
        std::cmp::Ordering::Less => below,
        std::cmp::Ordering::Equal => to_even,
        std::cmp::Ordering::Greater => above,
    }
}

impl<B: Backend> Bench<'_, B> {
    pub fn draw(&self, seed: u64, length: usize, scale: f32) -> Vec<f32> {
        let values = random(seed, length).into_iter().map(|value| value * scale);
        values
            .map(|value| {
                if self.coarse {
                    nearest_bf16(value)
                } else {
                    value
                }
            })
            .collect()
    }

    pub fn matrix(&self, seed: u64, rows: usize, columns: usize) -> Result<B::Matrix> {
        self.backend
            .matrix(&self.draw(seed, rows * columns, 1.0), columns)
    }

    pub fn buffer(&self, values: &[f32]) -> Result<B::ParameterBuffer> {
        self.backend.buffer(values.len(), |buffer| {
            buffer.copy_from_slice(values);
            Ok(())
        })
    }

    pub fn weights(&self, values: &[f32], matrices: &[ParameterRange]) -> Result<Weights<B>> {
        let mut weights = Weights {
            values: self.buffer(values)?,
            packed: Default::default(),
        };
        self.backend.pack(&mut weights, matrices).map(|()| weights)
    }

    pub fn found(&self, kernel: &'static str, matrix: &B::Matrix) -> Result<Finding> {
        Ok(Finding {
            kernel,
            values: self.backend.read_matrix(matrix)?,
            rounded: true,
        })
    }

    pub fn found_in(
        &self,
        kernel: &'static str,
        buffer: &B::ParameterBuffer,
        location: ParameterRange,
        rounded: bool,
    ) -> Result<Finding> {
        Ok(Finding {
            kernel,
            values: self.backend.read_buffer(buffer)?[location.range()].to_vec(),
            rounded,
        })
    }
}

pub(crate) fn root_mean_square(values: &[f32]) -> f32 {
    (values.iter().map(|value| value * value).sum::<f32>() / values.len() as f32)
        .sqrt()
        .max(1e-3)
}

/// One verdict for each kernel, in the order in which they ran. A crash ends it, since a GPU is useless after one.
pub fn check(backend: &impl Backend, precision: Precision, extent: Extent) -> Result<Vec<Verdict>> {
    let mut checker = Checker {
        backend,
        precision,
        verdicts: Vec::new(),
        crashed: false,
    };
    let count = if extent == Extent::Short {
        2
    } else {
        usize::MAX
    };
    for shape in LinearCase::SHAPES.into_iter().take(count) {
        checker.compare(LinearCase {
            shape,
            backward: precision != Precision::Int8,
        })?;
    }
    if precision != Precision::Int8 {
        for (heads, causal) in AttentionCase::HEADS
            .into_iter()
            .take(count)
            .flat_map(|heads| [(heads, false), (heads, true)])
        {
            let lengths = if extent == Extent::Short {
                &LENGTHS[..4]
            } else {
                &LENGTHS
            };
            checker.compare(AttentionCase {
                heads,
                causal,
                lengths,
            })?;
        }
        EmbedAndNorm::WIDTHS
            .into_iter()
            .take(count)
            .try_for_each(|width| checker.compare(EmbedAndNorm { width }))?;
        OutputCase::SHAPES
            .into_iter()
            .take(count)
            .try_for_each(|shape| checker.compare(OutputCase { shape }))?;
        for vocabulary in EnsembleCase::VOCABULARIES.into_iter().take(count) {
            checker.compare(EnsembleCase { vocabulary })?;
        }
        checker.compare(AdamCase)?;
    }
    Ok(checker.verdicts)
}

struct Checker<'a, B> {
    backend: &'a B,
    precision: Precision,
    verdicts: Vec<Verdict>,
    crashed: bool,
}

impl<B: Backend> Checker<'_, B> {
    fn compare(&mut self, case: impl Case) -> Result<()> {
        if self.crashed {
            return Ok(());
        }
        let coarse = self.precision == Precision::Bf16;
        let expected = case.run(Bench {
            backend: &Portable::on_cpu(),
            coarse,
        })?;
        match case.run(Bench {
            backend: self.backend,
            coarse,
        }) {
            Err(error) if error.kind == ErrorKind::OutOfMemory => return Err(error),
            Err(error) => {
                let kernel = expected
                    .iter()
                    .map(|finding| finding.kernel)
                    .find(|kernel| error.message.contains(&format!(" {kernel}:")));
                self.add(kernel.unwrap_or(expected[0].kernel), f32::INFINITY, || {
                    format!("{error}, with {case:?}")
                });
                self.crashed = true;
            }
            Ok(findings) => findings
                .iter()
                .zip(&expected)
                .for_each(|(found, expected)| self.judge(found, expected, &case)),
        }
        Ok(())
    }

    /// A value's error is measured against the typical size of the expected values, and with bf16 also its own.
    fn judge(&mut self, found: &Finding, expected: &Finding, case: &impl Case) {
        if found.values.len() != expected.values.len() {
            let describe = || {
                format!(
                    "it gave {} values, not {}",
                    found.values.len(),
                    expected.values.len()
                )
            };
            return self.add(found.kernel, f32::INFINITY, describe);
        }
        let (typical_share, own_share) = match self.precision {
            Precision::Bf16 if found.rounded => (5e-2, 3e-2),
            Precision::Int8 => (0.12, 0.0),
            _ => (1e-4, 1e-5),
        };
        let allowed = typical_share * root_mean_square(&expected.values);
        let pairs = found.values.iter().zip(&expected.values);
        let errors = pairs.map(|(found, expected)| {
            ((found - expected) / (allowed + own_share * expected.abs())).abs()
        });
        // `total_cmp` puts NaN above every number.
        let (place, error) = errors
            .enumerate()
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .unwrap_or_default();
        let describe = || {
            format!(
                "value {place} is {}, not {}, with {case:?}",
                found.values[place], expected.values[place]
            )
        };
        self.add(found.kernel, error, describe);
    }

    fn add(&mut self, kernel: &'static str, error: f32, describe: impl Fn() -> String) {
        let verdict = Verdict::new(kernel, error, describe);
        match self
            .verdicts
            .iter_mut()
            .find(|earlier| earlier.kernel == kernel)
        {
            Some(earlier) if verdict.error > earlier.error => *earlier = verdict,
            Some(_) => {}
            None => self.verdicts.push(verdict),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_that_is_cut_short_fails() {
        let backend = &Portable::on_cpu();
        let mut checker = Checker {
            backend,
            precision: Precision::F32,
            verdicts: Vec::new(),
            crashed: false,
        };
        let finding = |values: &[f32]| Finding {
            kernel: "adam",
            values: values.to_vec(),
            rounded: false,
        };
        checker.judge(&finding(&[1.0]), &finding(&[1.0, 2.0]), &AdamCase);
        assert_eq!(
            checker.verdicts[0].failure.as_deref(),
            Some("it gave 1 values, not 2")
        );
    }
}
