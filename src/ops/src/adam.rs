//! The settings of one step of Adam, and the factors that every back end derives from them.

/// One step of Adam, with the paper's betas and epsilon.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Adam {
    pub learning_rate: f64,
    /// The number of this update, counted from 1.
    pub update: u64,
    /// A gradient whose norm is larger than this is scaled down to it.
    pub clip_norm: Option<f64>,
    /// Decoupled weight decay, as in AdamW. Each value loses this share of itself, times the
    /// learning rate.
    pub weight_decay: f64,
}

impl Adam {
    pub(crate) const BETA_1: f32 = 0.9;
    pub(crate) const BETA_2: f32 = 0.98;
    pub(crate) const EPSILON: f32 = 1e-9;

    /// Returns the factor that clips a gradient whose norm is `norm`.
    pub(crate) fn gradient_scale(self, norm: f64) -> f32 {
        match self.clip_norm {
            Some(limit) => (limit / norm).min(1.0) as f32,
            None => 1.0,
        }
    }

    /// Returns the share of each value that weight decay leaves.
    pub(crate) fn kept_share(self) -> f32 {
        (1.0 - self.learning_rate * self.weight_decay) as f32
    }

    /// Returns the factors of the first moment and of the second moment's root.
    ///
    /// Both hold their bias correction, and the first also holds the learning rate.
    pub(crate) fn factors(self) -> (f32, f32) {
        let bias_correction = |beta: f32| 1.0 - f64::from(beta).powf(self.update as f64);
        let rate = self.learning_rate / bias_correction(Self::BETA_1);
        let root_factor = bias_correction(Self::BETA_2).sqrt().recip();
        (rate as f32, root_factor as f32)
    }
}
