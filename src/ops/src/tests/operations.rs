use super::*;

fn sentences(lengths: &[usize], vocabulary: usize) -> Sentences {
    let (mut text, mut stream) = (Sentences::default(), Random::keyed(&[9]));
    for (place, length) in lengths.iter().enumerate() {
        text.push((0..*length).map(|_| stream.below(vocabulary) as u32), place as u32, 0);
    }
    text
}

const LENGTHS: [usize; 9] = [1, 2, 7, 15, 16, 17, 64, 33, 135];

#[derive(Debug)]
struct AttentionCase {
    heads: [usize; 3],
    causal: bool,
}

impl Case for AttentionCase {
    fn run<B: Backend>(&self, backend: &B) -> Result<Vec<Vec<f32>>> {
        let heads = Heads { count: self.heads[0], d_k: self.heads[1], d_v: self.heads[2] };
        let mut key_lengths = LENGTHS;
        key_lengths.rotate_left(if self.causal { 0 } else { 4 });
        let (query_text, key_text) = (sentences(&LENGTHS, 1), sentences(&key_lengths, 1));
        let matrix = |seed, columns| backend.matrix(&random(seed, key_text.tokens() * columns), columns);
        let (queries, both) = (matrix(1, heads.key_width())?, matrix(2, heads.key_width() + heads.value_width())?);
        let (with_text, keys_values) = ((&queries, &query_text), (&both, &key_text));
        let output = backend.attention(heads, with_text, keys_values, self.causal)?;
        let gradients =
            backend.attention_backward(heads, with_text, keys_values, self.causal, &matrix(3, heads.value_width())?)?;

        let cache = backend.append(matrix(4, heads.key_width() + heads.value_width())?, &both)?;
        let mut visible = Visible::default();
        (0..query_text.tokens() as u32).for_each(|query| visible.push((0..=query % 40).map(|key| query + 4 * key)));
        let cached = backend.cached_attention(heads, &queries, &cache, &visible)?;
        [output, gradients.0, gradients.1, cached].iter().map(|matrix| backend.read_matrix(matrix)).collect()
    }
}

#[test]
fn attention_matches_candle() {
    for heads in [[1, 1, 1], [3, 5, 7], [4, 32, 32], [2, 64, 64], [2, 16, 72]] {
        [false, true].into_iter().for_each(|causal| check(AttentionCase { heads, causal }));
    }
}

#[derive(Debug)]
struct EmbedAndNorm {
    width: usize,
}

impl Case for EmbedAndNorm {
    fn run<B: Backend>(&self, backend: &B) -> Result<Vec<Vec<f32>>> {
        let (width, text) = (self.width, sentences(&LENGTHS, 11));
        let table = Slot { offset: 0, rows: 11, columns: width };
        let [gain, bias] = [11, 12].map(|row| Slot { offset: row * width, rows: 1, columns: width });
        let weights = weights(backend, &random(1, 13 * width), &[])?;
        let mut gradients = flat(backend, &random(2, 13 * width))?;
        let matrix = |seed| backend.matrix(&random(seed, text.tokens() * width), width);
        let (norm, dropout) = (Norm { gain, bias }, |site| Dropout::new(0.25, 1, 2, site, &text));

        let embedded = backend.embed(&weights, table, &text, dropout(0))?;
        let (output, kept) = backend.add_norm(&weights, norm, &embedded, matrix(3)?, dropout(1))?;
        let (d_embedded, d_branch) =
            backend.add_norm_backward(&weights, &mut gradients, norm, kept, matrix(4)?, dropout(1))?;
        backend.embed_backward(&mut gradients, table, &text, dropout(0), &d_embedded)?;
        let mut results = vec![backend.read_flat(&gradients)?.to_vec()];
        for matrix in [embedded, output, d_embedded, d_branch] {
            results.push(backend.read_matrix(&matrix)?);
        }
        Ok(results)
    }
}

#[test]
fn embeddings_and_layer_norm_match_candle() {
    [7, 16, 33, 130].into_iter().for_each(|width| check(EmbedAndNorm { width }));
}

#[derive(Debug)]
struct OutputCase {
    tokens: usize,
    vocabulary: usize,
    width: usize,
}

impl Case for OutputCase {
    fn run<B: Backend>(&self, backend: &B) -> Result<Vec<Vec<f32>>> {
        let table = Slot { offset: 0, rows: self.vocabulary, columns: self.width };
        let values: Vec<f32> =
            random(1, table.range().end).iter().map(|value| value / (self.width as f32).sqrt()).collect();
        let (weights, mut gradients) = (weights(backend, &values, &[table])?, flat(backend, &values)?);
        let hidden = backend.matrix(&random(2, self.tokens * self.width), self.width)?;
        let loss = Loss { table, targets: &sentences(&[self.tokens], self.vocabulary).ids, smoothing: 0.1 };
        let (losses, d_hidden) = backend.loss_backward(&weights, &mut gradients, loss, &hidden, 0.5)?;
        let choice = Choice { end: 2, others: 6, limit: self.vocabulary - 1, banned: &[0, 1] };
        let best = backend.best_tokens(&weights, table, &hidden, choice)?;
        let flatten = |losses: Vec<TokenLoss>| losses.iter().flat_map(|loss| [loss.smoothed, loss.nll]).collect();
        Ok(vec![
            flatten(losses),
            flatten(backend.loss(&weights, loss, &hidden)?),
            backend.read_matrix(&d_hidden)?,
            backend.read_flat(&gradients)?.to_vec(),
            best.iter().map(|candidate| candidate.token as f32).collect(),
            best.iter().map(|candidate| candidate.log_prob.max(-30.0)).collect(),
        ])
    }
}

#[test]
fn the_output_layer_matches_candle() {
    for [tokens, vocabulary, width] in [[1, 5, 3], [9, 64, 16], [800, 131, 10], [20, 1100, 270], [3, 2881, 8]] {
        check(OutputCase { tokens, vocabulary, width });
    }
}

#[derive(Debug)]
struct AdamCase;

impl Case for AdamCase {
    fn run<B: Backend>(&self, backend: &B) -> Result<Vec<Vec<f32>>> {
        let length = 70_001;
        let zeros = || backend.flat(length, |_| Ok(()));
        let (mut values, mut moments, mut results) = (zeros()?, [zeros()?, zeros()?], Vec::new());
        for update in 1..4 {
            let mut gradients = flat(backend, &random(update, length))?;
            results.push(vec![backend.norm(&gradients)? as f32]);
            backend.adam(
                Adam { learning_rate: 0.1, update, gradient_scale: 0.5 },
                &mut values,
                &mut gradients,
                &mut moments,
            )?;
            assert_eq!(backend.norm(&gradients)?, 0.0);
            results.push(backend.read_flat(&values)?.to_vec());
        }
        Ok(results)
    }
}

#[test]
fn adam_matches_candle_nns() {
    use candle_core::{DType, Device, Tensor, Var};
    use candle_nn::{AdamW, Optimizer, ParamsAdamW};

    check(AdamCase);
    let values = Var::zeros(70_001, DType::F32, &Device::Cpu).unwrap();
    let settings = ParamsAdamW { lr: 0.1, beta1: 0.9, beta2: 0.98, eps: 1e-9, weight_decay: 0.0 };
    let mut reference = AdamW::new(vec![values.clone()], settings).unwrap();
    for update in 1..4 {
        let gradients = (Tensor::new(random(update, 70_001), &Device::Cpu).unwrap() * 0.5).unwrap();
        reference.backward_step(&(values.as_tensor() * gradients).unwrap().sum_all().unwrap()).unwrap();
    }
    assert_close(&AdamCase.run(&Portable::on_cpu()).unwrap()[5], &values.to_vec1().unwrap(), 5e-5, "AdamW");
}
