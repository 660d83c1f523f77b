//! The outcome of checking one kernel.

/// How far a kernel's results were from the reference.
pub struct Verdict {
    pub kernel: &'static str,
    /// The largest error, as a share of what is allowed. A kernel fails above 1.
    pub error: f32,
    /// What was wrong, if the kernel failed.
    pub failure: Option<String>,
}

impl Verdict {
    /// Judges an error. `describe` is called only if the error is larger than is allowed.
    pub fn new(kernel: &'static str, error: f32, describe: impl FnOnce() -> String) -> Self {
        let error = if error.is_nan() { f32::INFINITY } else { error };
        let failure = (error > 1.0).then(describe);
        Self {
            kernel,
            error,
            failure,
        }
    }

    /// The verdict on a kernel that gave nothing to compare.
    pub(super) fn failed(kernel: &'static str, failure: String) -> Self {
        Self::new(kernel, f32::INFINITY, || failure)
    }
}
