//! Plain descriptions of what an operation works on. They are the same on every back end.

use std::ops::Range;

use crate::cuda::Resident;

/// A matrix `[rows, columns]` within the flat vector of all parameters, or of their gradients.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ParameterRange {
    pub offset: usize,
    pub rows: usize,
    pub columns: usize,
}

impl ParameterRange {
    pub fn range(self) -> Range<usize> {
        self.offset..self.offset + self.rows * self.columns
    }
}

#[derive(Clone, Copy)]
pub struct Linear {
    /// `[outputs, inputs]`
    pub weight: ParameterRange,
    /// `[1, outputs]`, which lies after the weight.
    pub bias: ParameterRange,
}

#[derive(Clone, Copy)]
pub struct Embedding {
    /// `[vocabulary, width]`
    pub words: ParameterRange,
    /// `[positions, width]`, whose last row also serves all later positions. Unset, they are sinusoids.
    pub positions: Option<ParameterRange>,
}

/// One table's part in an embedding.
pub(crate) struct Lookup {
    pub table: ParameterRange,
    /// For each token.
    pub rows: Vec<u32>,
    pub scale: f32,
}

impl Embedding {
    pub(crate) fn scale(self) -> f32 {
        (self.words.columns as f32).sqrt()
    }

    /// Of the learned tables.
    pub(crate) fn lookups(self, text: &Sentences) -> impl Iterator<Item = Lookup> {
        let positions = self.positions.map(|table| {
            let rows = text
                .positions
                .iter()
                .map(|position| (*position).min(table.rows as u32 - 1))
                .collect();
            Lookup {
                table,
                rows,
                scale: 1.0,
            }
        });
        [Lookup {
            table: self.words,
            rows: text.ids.clone(),
            scale: self.scale(),
        }]
        .into_iter()
        .chain(positions)
    }
}

#[derive(Clone, Copy)]
pub struct Norm {
    /// `[1, width]`
    pub gain: ParameterRange,
    /// `[1, width]`
    pub bias: ParameterRange,
}

impl Norm {
    pub const EPSILON: f32 = 1e-5;
}

#[derive(Clone, Copy)]
pub struct Heads {
    pub count: usize,
    pub d_k: usize,
    pub d_v: usize,
    /// Whether scores are divided by `√d_k`.
    pub scaled: bool,
}

impl Heads {
    /// The width of the queries, and of the keys.
    pub fn key_width(self) -> usize {
        self.count * self.d_k
    }

    pub fn value_width(self) -> usize {
        self.count * self.d_v
    }

    pub fn scale(self) -> f32 {
        if self.scaled {
            (self.d_k as f32).sqrt().recip()
        } else {
            1.0
        }
    }

    pub fn key_columns(self, head: usize) -> Range<usize> {
        head * self.d_k..(head + 1) * self.d_k
    }

    pub(crate) fn context_columns(self, head: usize) -> Range<usize> {
        head * self.d_v..(head + 1) * self.d_v
    }

    /// In a row that holds the keys and then the values.
    pub(crate) fn value_columns(self, head: usize) -> Range<usize> {
        self.key_width() + head * self.d_v..self.key_width() + (head + 1) * self.d_v
    }
}

/// Sentences packed one after another, a row for each token and no padding.
#[derive(Clone, Default)]
pub struct Sentences {
    pub(crate) ids: Vec<u32>,
    pub(crate) positions: Vec<u32>,
    /// For each token, its sentence's place in the whole update, which decides its dropout masks.
    pub(crate) places: Vec<u32>,
    pub(crate) ends: Vec<usize>,
    pub(crate) resident: Resident,
}

impl Sentences {
    /// Adds a sentence, or the part of one that starts at `first_position`. It must have a token.
    pub fn push(&mut self, ids: impl IntoIterator<Item = u32>, place: u32, first_position: u32) {
        for (id, position) in ids.into_iter().zip(first_position..) {
            self.ids.push(id);
            self.positions.push(position);
            self.places.push(place);
        }
        self.ends.push(self.ids.len());
        self.resident = Resident::default();
    }

    /// Some of the sentences, which keep their places.
    pub fn part(&self, sentences: Range<usize>) -> Self {
        let mut part = Self::default();
        for rows in sentences.map(|sentence| self.rows(sentence)) {
            part.push(
                self.ids[rows.clone()].iter().copied(),
                self.places[rows.start],
                self.positions[rows.start],
            );
        }
        part
    }

    pub fn count(&self) -> usize {
        self.ends.len()
    }

    pub fn tokens(&self) -> usize {
        self.ids.len()
    }

    pub fn rows(&self, sentence: usize) -> Range<usize> {
        self.start(sentence)..self.ends[sentence]
    }

    /// One more than the last position.
    pub(crate) fn longest(&self) -> usize {
        self.positions
            .iter()
            .max()
            .map_or(0, |last| *last as usize + 1)
    }

    pub(crate) fn start(&self, sentence: usize) -> usize {
        sentence
            .checked_sub(1)
            .map_or(0, |before| self.ends[before])
    }
}

/// For each query, the rows of a cache that it attends to. A beam is reordered by changing these, not the cache.
#[derive(Default)]
pub struct Visible {
    pub(crate) rows: Vec<u32>,
    pub(crate) ends: Vec<usize>,
    pub(crate) resident: Resident,
}

impl Visible {
    pub fn push(&mut self, rows: impl IntoIterator<Item = u32>) {
        self.rows.extend(rows);
        self.ends.push(self.rows.len());
        self.resident = Resident::default();
    }

    pub fn rows(&self, query: usize) -> &[u32] {
        &self.rows[query.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[query]]
    }
}

/// Cross-entropy of the output layer against one target for each row.
#[derive(Clone, Copy)]
pub struct Loss<'a> {
    /// `[vocabulary, width]`
    pub table: ParameterRange,
    pub targets: &'a [u32],
    pub smoothing: f32,
}

#[derive(Clone, Copy, Debug)]
pub struct TokenLoss {
    pub smoothed: f32,
    /// The target's negative log-probability.
    pub nll: f32,
}

/// Which next tokens a search wants to hear of.
#[derive(Clone, Copy)]
pub struct Choice<'a> {
    /// Always reported, and first, since a search may have to end.
    pub end: u32,
    /// How many of the best other tokens follow it.
    pub others: usize,
    /// No token from this one on is offered.
    pub limit: usize,
    pub banned: &'a [u32],
}

#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub token: u32,
    /// Negative infinity where there were too few tokens to offer.
    pub log_prob: f32,
}

/// One step of Adam with the paper's constants.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Adam {
    pub learning_rate: f64,
    /// Counted from 1.
    pub update: u64,
    /// Longer gradients are scaled down to this norm.
    pub clip_norm: Option<f64>,
    /// Decoupled, as in AdamW: this share of each value goes, times the learning rate.
    pub weight_decay: f64,
}

impl Adam {
    pub(crate) const BETA_1: f32 = 0.9;
    pub(crate) const BETA_2: f32 = 0.98;
    pub(crate) const EPSILON: f32 = 1e-9;

    pub(crate) fn gradient_scale(self, norm: f64) -> f32 {
        self.clip_norm.map_or(1.0, |most| (most / norm).min(1.0)) as f32
    }

    pub(crate) fn kept_share(self) -> f32 {
        (1.0 - self.learning_rate * self.weight_decay) as f32
    }

    /// The factors of the mean and of the root of the squares, with their bias corrections.
    pub(crate) fn factors(self) -> (f32, f32) {
        let filled = |beta: f32| 1.0 - f64::from(beta).powf(self.update as f64);
        (
            (self.learning_rate / filled(Self::BETA_1)) as f32,
            filled(Self::BETA_2).sqrt().recip() as f32,
        )
    }
}
