//! The settings of one step of the optimiser, and the factors that every back end derives from them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ParameterRange;

/// The rule by which the weight matrices of the layers change. All other parameters get Adam's.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Optimiser {
    #[default]
    Adam,
    Muon,
}

/// One step of the optimiser.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct OptimiserStep {
    pub optimiser: Optimiser,
    pub learning_rate: f64,
    /// The number of this update, counted from 1.
    pub update: u64,
    /// A gradient whose norm is larger than this is scaled down to it.
    pub clip_norm: Option<f64>,
    /// Decoupled weight decay, as in AdamW. Each value loses this share of itself, times the
    /// learning rate.
    pub weight_decay: f64,
    /// The shares of Adam's first and second moment that an update keeps.
    pub betas: [f32; 2],
    /// What Adam adds to the root of its second moment.
    pub epsilon: f32,
}

impl OptimiserStep {
    /// Returns a step of Adam as the paper has it, with no clipping and no weight decay.
    pub const fn adam(learning_rate: f64, update: u64) -> Self {
        Self {
            optimiser: Optimiser::Adam,
            learning_rate,
            update,
            clip_norm: None,
            weight_decay: 0.0,
            betas: [0.9, 0.98],
            epsilon: 1e-9,
        }
    }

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

    /// Returns the factors of Adam's first moment and of its second moment's root.
    ///
    /// Both hold their bias correction, and the first also holds the learning rate.
    pub(crate) fn factors(self) -> (f32, f32) {
        let bias_correction = |beta: f32| 1.0 - f64::from(beta).powf(self.update as f64);
        let [beta_1, beta_2] = self.betas;
        let rate = self.learning_rate / bias_correction(beta_1);
        let root_factor = bias_correction(beta_2).sqrt().recip();
        (rate as f32, root_factor as f32)
    }

    /// Returns the factor of Muon's orthogonalised direction for a `matrix`.
    ///
    /// It gives the change about the size of Adam's (Liu et al., 2025), so that one learning rate
    /// serves both.
    pub(crate) fn muon_rate(self, matrix: ParameterRange) -> f32 {
        let longer_side = matrix.rows.max(matrix.columns) as f64;
        (self.learning_rate * 0.2 * longer_side.sqrt()) as f32
    }
}

/// The constants of Muon (Jordan et al., 2024).
///
/// Muon takes a matrix's gradient with Nesterov's momentum, and steps along the nearest orthogonal
/// matrix. It finds that by Newton-Schulz iterations `X ← X · (a·I + b·G + c·G²)`, where `G = XᵀX`.
pub(crate) mod muon {
    pub const MOMENTUM: f32 = 0.95;
    pub const ITERATIONS: usize = 5;
    /// These are `a`, `b` and `c`. They do not converge, but soon bring every singular value near 1.
    pub const POLYNOMIAL: [f32; 3] = [3.4445, -4.775, 2.0315];
    /// The direction is divided by its norm, or by this if that is less.
    pub const LEAST_NORM: f32 = 1e-7;
}
