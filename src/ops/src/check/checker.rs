//! Runs cases on a back end and on the reference, and keeps the worst verdict of each kernel.

use pipe_messages::{Error, ErrorKind, Result};

use super::bench::{Bench, Case, Finding, root_mean_square};
use super::verdict::Verdict;
use crate::{Backend, Portable, Precision};

pub(super) struct Checker<'a, B> {
    backend: &'a B,
    precision: Precision,
    verdicts: Vec<Verdict>,
    has_crashed: bool,
}

/// The error that a value may have, which is the sum of two parts.
struct Tolerance {
    /// A share of the root mean square of all the expected values.
    of_typical_size: f32,
    /// A share of the expected value itself.
    of_own_size: f32,
}

impl<'a, B: Backend> Checker<'a, B> {
    pub fn new(backend: &'a B, precision: Precision) -> Self {
        Self {
            backend,
            precision,
            verdicts: Vec::new(),
            has_crashed: false,
        }
    }

    pub fn into_verdicts(self) -> Vec<Verdict> {
        self.verdicts
    }

    /// Runs a case on both back ends. A lack of memory is an error, since no kernel is at fault.
    pub fn compare(&mut self, case: impl Case) -> Result<()> {
        if self.has_crashed {
            return Ok(());
        }
        let coarse = self.precision == Precision::Bf16;
        let expected = case.run(Bench {
            backend: &Portable::on_cpu(),
            coarse,
        })?;
        let outcome = case.run(Bench {
            backend: self.backend,
            coarse,
        });
        match outcome {
            Ok(findings) => {
                for (found, expected) in findings.iter().zip(&expected) {
                    let verdict = self.judge(found, expected, &case);
                    self.keep_worst(verdict);
                }
            }
            Err(error) if error.kind == ErrorKind::OutOfMemory => return Err(error),
            Err(error) => {
                let kernel = kernel_at_fault(&error, &expected);
                self.keep_worst(Verdict::failed(kernel, format!("{error}, with {case:?}")));
                self.has_crashed = true;
            }
        }
        Ok(())
    }

    fn judge(&self, found: &Finding, expected: &Finding, case: &impl Case) -> Verdict {
        let found_count = found.values.len();
        let expected_count = expected.values.len();
        if found_count != expected_count {
            let failure = format!("it gave {found_count} values, not {expected_count}");
            return Verdict::failed(found.kernel, failure);
        }

        let tolerance = self.tolerance(found);
        let allowed_for_all = tolerance.of_typical_size * root_mean_square(&expected.values);
        let mut worst_index = 0;
        let mut worst_error = 0.0_f32;
        for (index, (found, expected)) in found.values.iter().zip(&expected.values).enumerate() {
            let allowed = allowed_for_all + tolerance.of_own_size * expected.abs();
            let error = ((found - expected) / allowed).abs();
            // `total_cmp` puts NaN above every number.
            if error.total_cmp(&worst_error).is_ge() {
                worst_index = index;
                worst_error = error;
            }
        }
        Verdict::new(found.kernel, worst_error, || {
            let found = found.values[worst_index];
            let expected = expected.values[worst_index];
            format!("value {worst_index} is {found}, not {expected}, with {case:?}")
        })
    }

    fn tolerance(&self, finding: &Finding) -> Tolerance {
        match self.precision {
            Precision::Bf16 if finding.rounded => Tolerance {
                of_typical_size: 5e-2,
                of_own_size: 3e-2,
            },
            Precision::Int8 => Tolerance {
                of_typical_size: 0.12,
                of_own_size: 0.0,
            },
            Precision::Bf16 | Precision::F32 => Tolerance {
                of_typical_size: 1e-4,
                of_own_size: 1e-5,
            },
        }
    }

    fn keep_worst(&mut self, verdict: Verdict) {
        let mut verdicts = self.verdicts.iter_mut();
        match verdicts.find(|earlier| earlier.kernel == verdict.kernel) {
            Some(earlier) if verdict.error > earlier.error => *earlier = verdict,
            Some(_) => {}
            None => self.verdicts.push(verdict),
        }
    }
}

/// The kernel that a crash's message names, or else the first kernel of the case.
fn kernel_at_fault(error: &Error, findings: &[Finding]) -> &'static str {
    for finding in findings {
        if error.message.contains(&format!(" {}:", finding.kernel)) {
            return finding.kernel;
        }
    }
    findings[0].kernel
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::cases::AdamCase;

    #[test]
    fn a_result_that_is_cut_short_fails() {
        let backend = Portable::on_cpu();
        let checker = Checker::new(&backend, Precision::F32);
        let finding = |values: &[f32]| Finding {
            kernel: "adam",
            values: values.to_vec(),
            rounded: false,
        };
        let verdict = checker.judge(
            &finding(&[1.0]),
            &finding(&[1.0, 2.0]),
            &AdamCase { length: 2 },
        );
        assert_eq!(verdict.failure.as_deref(), Some("it gave 1 values, not 2"));
    }
}
