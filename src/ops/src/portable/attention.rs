//! Attention as batched products, over sentences that are padded to one length.

use candle_core::{D, Tensor};

use super::CandleResult as Result;
use crate::{Heads, Masks, Sentences, Visible};

/// For each sentence, its rows in a packed matrix.
struct Groups(Vec<Vec<u32>>);

impl Groups {
    fn of(text: &Sentences) -> Self {
        Self(
            (0..text.count())
                .map(|sentence| text.rows(sentence).map(|row| row as u32).collect())
                .collect(),
        )
    }

    fn longest(&self) -> usize {
        self.0.iter().map(Vec::len).max().unwrap_or(0)
    }

    /// `[tokens, heads · width]` to `[sentences, heads, longest, width]`, with zeros as padding.
    fn pad(&self, packed: &Tensor, heads: usize) -> Result<Tensor> {
        let (longest, zero_row) = (self.longest(), packed.dim(0)? as u32);
        let rows = self
            .0
            .iter()
            .flat_map(|rows| (0..longest).map(|at| rows.get(at).copied().unwrap_or(zero_row)));
        let padded = packed
            .pad_with_zeros(0, 0, 1)?
            .contiguous()?
            .index_select(&Tensor::from_iter(rows, packed.device())?, 0)?;
        padded
            .reshape((self.0.len(), longest, heads, ()))?
            .transpose(1, 2)?
            .contiguous()
    }

    fn unpad(&self, padded: &Tensor) -> Result<Tensor> {
        let longest = self.longest();
        let rows = self
            .0
            .iter()
            .enumerate()
            .flat_map(|(group, rows)| group * longest..group * longest + rows.len());
        let rows = Tensor::from_iter(rows.map(|row| row as u32), padded.device())?;
        padded
            .transpose(1, 2)?
            .reshape((self.0.len() * longest, ()))?
            .index_select(&rows, 0)
    }
}

pub struct Padded {
    heads: Heads,
    query_rows: Groups,
    key_rows: Groups,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    /// `[sentences, heads, queries, keys]`
    weights: Tensor,
    /// Dropout's factors, shaped like the weights.
    factors: Option<Tensor>,
}

impl Padded {
    pub fn sentences(
        heads: Heads,
        queries: (&Tensor, &Sentences),
        keys_values: (&Tensor, &Sentences),
        Masks { causal, dropout }: Masks,
    ) -> Result<Self> {
        let own = Self::new(
            heads,
            (queries.0, Groups::of(queries.1)),
            (keys_values.0, Groups::of(keys_values.1)),
            causal,
        )?;
        if !dropout.drops_any() {
            return Ok(own);
        }
        let ((_, _, longest, keys), mut factors) = (own.weights.dims4()?, Vec::new());
        for (rows, head) in own
            .query_rows
            .0
            .iter()
            .flat_map(|rows| (0..heads.count).map(move |head| (rows, head)))
        {
            for mask in
                (0..longest).map(|query| rows.get(query).map(|row| dropout.row(*row as usize)))
            {
                factors
                    .extend((0..keys).map(|key| mask.map_or(0.0, |mask| mask.of_key(head, key))));
            }
        }
        Ok(Self {
            factors: Some(Tensor::from_vec(
                factors,
                own.weights.shape(),
                own.weights.device(),
            )?),
            ..own
        })
    }

    pub fn cached(
        heads: Heads,
        queries: &Tensor,
        cache: &Tensor,
        visible: &Visible,
    ) -> Result<Self> {
        let (query_rows, key_rows) = (0..queries.dim(0)?)
            .map(|query| (vec![query as u32], visible.rows(query).to_vec()))
            .unzip();
        Self::new(
            heads,
            (queries, Groups(query_rows)),
            (cache, Groups(key_rows)),
            false,
        )
    }

    fn new(
        heads: Heads,
        (queries, query_rows): (&Tensor, Groups),
        (both, key_rows): (&Tensor, Groups),
        causal: bool,
    ) -> Result<Self> {
        let queries = query_rows.pad(queries, heads.count)?;
        let keys = key_rows.pad(&both.narrow(1, 0, heads.key_width())?, heads.count)?;
        let values = key_rows.pad(
            &both.narrow(1, heads.key_width(), heads.value_width())?,
            heads.count,
        )?;
        let shape = (
            key_rows.0.len(),
            1,
            query_rows.longest(),
            key_rows.longest(),
        );
        let hidden = key_rows.0.iter().flat_map(|rows| {
            let pairs = (0..shape.2).flat_map(|query| (0..shape.3).map(move |key| (query, key)));
            pairs.map(|(query, key)| {
                if key >= rows.len() || causal && key > query {
                    f32::NEG_INFINITY
                } else {
                    0.0
                }
            })
        });
        let hidden = Tensor::from_iter(hidden, queries.device())?.reshape(shape)?;
        let scores =
            (queries.matmul(&keys.t()?)? * f64::from(heads.scale()))?.broadcast_add(&hidden)?;
        let weights = candle_nn::ops::softmax(&scores, D::Minus1)?;
        Ok(Self {
            heads,
            query_rows,
            key_rows,
            queries,
            keys,
            values,
            weights,
            factors: None,
        })
    }

    fn dropped(&self, values: &Tensor) -> Result<Tensor> {
        self.factors
            .as_ref()
            .map_or_else(|| Ok(values.clone()), |factors| values * factors)
    }

    pub fn forward(&self) -> Result<Tensor> {
        self.query_rows
            .unpad(&self.dropped(&self.weights)?.matmul(&self.values)?)
    }

    pub fn backward(&self, d_output: &Tensor) -> Result<(Tensor, Tensor)> {
        let d_output = self.query_rows.pad(d_output, self.heads.count)?;
        let d_weights = self.dropped(&d_output.matmul(&self.values.t()?)?)?;
        let centred =
            d_weights.broadcast_sub(&(&d_weights * &self.weights)?.sum_keepdim(D::Minus1)?)?;
        let d_scores = ((centred * &self.weights)? * f64::from(self.heads.scale()))?;
        let d_keys = self.key_rows.unpad(&d_scores.t()?.matmul(&self.queries)?)?;
        let d_values = self
            .key_rows
            .unpad(&self.dropped(&self.weights)?.t()?.matmul(&d_output)?)?;
        Ok((
            self.query_rows.unpad(&d_scores.matmul(&self.keys)?)?,
            Tensor::cat(&[d_keys, d_values], 1)?.contiguous()?,
        ))
    }
}
