use std::cmp::Reverse;

use pipe_messages::{ErrorKind, Result};
use pipe_ops::{Backend, Choice, Sentences, Weights};
use pipe_text::TreeSymbols;
use rayon::prelude::*;

use crate::ensemble::Ensemble;
use crate::incremental::Incremental;
use crate::layout::Layout;
use crate::pass::Pass;
use crate::well_formed::{WellFormed, shortest_tree};
use crate::{
    AttentionMap, Batch, Config, Hypothesis, ModelFolder, Pair, Regularisation, Search, attention,
};

/// Source tokens in one batch, which bounds the memory that long sentences take.
const BATCH_TOKENS: usize = 2048;
/// A GPU takes batches this many times as large as a core does.
const GPU_SHARE: usize = 8;

/// A model or an ensemble on some back end. Results are in the order of the inputs.
pub trait Network: Send + Sync {
    fn config(&self) -> &Config;

    /// Each target's log-probability, with EOS.
    fn log_probs(&self, pairs: &[Pair]) -> Result<Vec<f64>>;

    /// Translates sources that have no EOS. Only ids below `tokens` are produced.
    fn search(&self, sources: &[&[u32]], search: &Search, tokens: usize)
    -> Result<Vec<Hypothesis>>;

    /// Finds a well-formed tree for each source, which comes with its number of words. It overrules length limits.
    fn parse(
        &self,
        sources: &[(&[u32], usize)],
        search: &Search,
        symbols: &TreeSymbols,
    ) -> Result<Vec<Hypothesis>>;

    fn attention(&self, pair: Pair) -> Result<Vec<AttentionMap>>;
}

pub struct Transformer<B: Backend> {
    pub backend: B,
    pub config: Config,
    pub layout: Layout,
    pub weights: Weights<B>,
    /// The other members of an ensemble.
    partners: Vec<(Layout, Weights<B>)>,
}

fn load<B: Backend>(
    backend: &B,
    config: &Config,
    fill: impl FnOnce(&Layout, &mut [f32]) -> Result<()>,
) -> Result<(Layout, Weights<B>)> {
    let layout = Layout::new(config);
    let values = backend.buffer(layout.length, |values| fill(&layout, values))?;
    let mut weights = Weights {
        values,
        packed: B::Packed::default(),
    };
    backend
        .pack(&mut weights, &layout.matrices)
        .map(|()| (layout, weights))
}

impl<B: Backend> Transformer<B> {
    pub fn new(
        backend: B,
        config: Config,
        fill: impl FnOnce(&Layout, &mut [f32]) -> Result<()>,
    ) -> Result<Self> {
        let (layout, weights) = load(&backend, &config, fill)?;
        Ok(Self {
            backend,
            config,
            layout,
            weights,
            partners: Vec::new(),
        })
    }

    pub fn read(backend: B, folder: &ModelFolder) -> Result<Self> {
        Self::new(backend, folder.config.clone(), |layout, values| {
            folder.weights.read(layout, values)
        })
    }

    /// The `folders` share a vocabulary.
    pub fn ensemble(backend: B, folders: &[ModelFolder]) -> Result<Self> {
        let mut whole = Self::read(backend, &folders[0])?;
        for folder in &folders[1..] {
            whole.join(&folder.config, |layout, values| {
                folder.weights.read(layout, values)
            })?;
        }
        Ok(whole)
    }

    pub fn join(
        &mut self,
        config: &Config,
        fill: impl FnOnce(&Layout, &mut [f32]) -> Result<()>,
    ) -> Result<()> {
        load(&self.backend, config, fill).map(|partner| self.partners.push(partner))
    }

    fn members<'a>(&'a self, backend: &'a B) -> impl Iterator<Item = Pass<'a, B>> {
        let own = self.pass(backend, Regularisation::default());
        let partners = self.partners.iter().map(move |(layout, weights)| Pass {
            layout,
            weights,
            ..own
        });
        [self.pass(backend, Regularisation::default())]
            .into_iter()
            .chain(partners)
    }

    pub fn pass<'a>(&'a self, backend: &'a B, regularisation: Regularisation) -> Pass<'a, B> {
        Pass {
            backend,
            layout: &self.layout,
            weights: &self.weights,
            regularisation,
        }
    }

    /// A large model wants many hypotheses to share each pass over its weights. A small one wants them in the cache.
    fn sentences_per_batch(&self, search: &Search) -> usize {
        (self.config.d_model / 2).clamp(64, 256)
            / if search.sample.is_some() {
                1
            } else {
                search.beam
            }
    }

    /// Gives `work` a decoder for the `sources` that offers the ids below `tokens`.
    fn decoding<'s, Output>(
        &self,
        backend: &B,
        sources: impl Iterator<Item = &'s [u32]>,
        tokens: usize,
        work: impl FnOnce(Ensemble<B>) -> Result<Output>,
    ) -> Result<Output> {
        let (
            Config {
                pad_id,
                bos_id,
                eos_id,
                ..
            },
            mut text,
        ) = (&self.config, Sentences::default());
        sources.for_each(|ids| text.push(ids.iter().copied().chain([*eos_id]), 0, 0));
        let choice = Choice {
            end: *eos_id,
            others: 0,
            limit: tokens,
            banned: &[*pad_id, *bos_id],
        };
        let members = self
            .members(backend)
            .map(|pass| Incremental::new(pass, &text))
            .collect::<Result<_>>()?;
        work(Ensemble {
            backend,
            members,
            choice,
        })
    }

    /// Groups items of like length, and gives each thread whole groups. With few groups, threads share each one.
    fn in_batches<Item: Copy + Sync, Output: Send>(
        &self,
        items: &[Item],
        (length, most_items): (fn(&Item) -> usize, usize),
        work: impl Fn(&B, &[Item]) -> Result<Vec<Output>> + Sync,
    ) -> Result<Vec<Output>> {
        let share = if self.backend.is_gpu() { GPU_SHARE } else { 1 };
        let mut order: Vec<usize> = (0..items.len()).collect();
        order.sort_by_key(|index| Reverse(length(&items[*index])));
        let (mut batches, mut rest) = (Vec::<Vec<Item>>::new(), order.as_slice());
        while let Some(longest) = rest.first() {
            let size = (share * (BATCH_TOKENS / (length(&items[*longest]) + 1)).min(most_items))
                .clamp(1, rest.len());
            batches.push(rest[..size].iter().map(|index| items[*index]).collect());
            rest = &rest[size..];
        }
        let mut results: Vec<(usize, Vec<Output>)> = self.backend.scope(|| {
            if self.backend.is_gpu() {
                let run = |batch| halving_to_fit(batch, &|items| work(&self.backend, items));
                return batches
                    .iter()
                    .enumerate()
                    .map(|(number, batch)| Ok((number, run(batch)?)))
                    .collect();
            }
            let alone = batches.len() >= 2 * rayon::current_num_threads();
            let worker = || {
                self.backend
                    .worker(rayon::current_thread_index().unwrap_or(0))
            };
            let run = |batch| {
                if alone {
                    work(&worker(), batch)
                } else {
                    work(&self.backend, batch)
                }
            };
            // The bridge hands out batches in order, so the longest start first and the threads end together.
            let numbered = batches.iter().enumerate().par_bridge();
            numbered
                .map(|(number, batch)| Ok((number, run(batch)?)))
                .collect::<Result<_>>()
        })?;
        results.sort_by_key(|(number, _)| *number);
        let mut placed: Vec<_> = order
            .into_iter()
            .zip(results.into_iter().flat_map(|(_, outputs)| outputs))
            .collect();
        placed.sort_by_key(|(index, _)| *index);
        Ok(placed.into_iter().map(|(_, output)| output).collect())
    }
}

fn halving_to_fit<Item, Output>(
    items: &[Item],
    work: &impl Fn(&[Item]) -> Result<Vec<Output>>,
) -> Result<Vec<Output>> {
    match work(items) {
        Err(error) if error.kind == ErrorKind::OutOfMemory && items.len() > 1 => {
            let (before, after) = items.split_at(items.len() / 2);
            Ok(
                [halving_to_fit(before, work)?, halving_to_fit(after, work)?]
                    .into_iter()
                    .flatten()
                    .collect(),
            )
        }
        other => other,
    }
}

impl<B: Backend> Network for Transformer<B> {
    fn config(&self) -> &Config {
        &self.config
    }

    fn log_probs(&self, pairs: &[Pair]) -> Result<Vec<f64>> {
        self.in_batches(
            pairs,
            (|pair| pair.source.len().max(pair.target.len()), 32),
            |backend, pairs| {
                let batch = Batch::new(pairs, &self.config, usize::MAX);
                let piece = &batch.micro_batches()[0];
                let losses: Vec<_> = self
                    .members(backend)
                    .map(|pass| pass.losses(piece))
                    .collect::<Result<_>>()?;
                let of_token = |row: usize| {
                    let log_probs = || losses.iter().map(|member| -f64::from(member[row].nll));
                    let largest = log_probs().fold(f64::NEG_INFINITY, f64::max);
                    largest
                        + (log_probs()
                            .map(|log_prob| (log_prob - largest).exp())
                            .sum::<f64>()
                            / losses.len() as f64)
                            .ln()
                };
                let total = |pair| piece.target.rows(pair).map(of_token).sum();
                Ok((0..pairs.len()).map(total).collect())
            },
        )
    }

    fn search(
        &self,
        sources: &[&[u32]],
        search: &Search,
        tokens: usize,
    ) -> Result<Vec<Hypothesis>> {
        self.in_batches(
            sources,
            (|ids| ids.len(), self.sentences_per_batch(search)),
            |backend, sources| {
                let longest: Vec<usize> = sources
                    .iter()
                    .map(|ids| search.longest(ids.len() + 1))
                    .collect();
                self.decoding(
                    backend,
                    sources.iter().copied(),
                    tokens,
                    |mut decoder| match search.sample {
                        Some(sampling) => {
                            sampling.run(&mut decoder, sources, search, self.config.bos_id)
                        }
                        None => search.run(&mut decoder, &longest, self.config.bos_id),
                    },
                )
            },
        )
    }

    fn parse(
        &self,
        sources: &[(&[u32], usize)],
        search: &Search,
        symbols: &TreeSymbols,
    ) -> Result<Vec<Hypothesis>> {
        let search = Search {
            min_length: 0,
            ..*search
        };
        self.in_batches(
            sources,
            (|(ids, _)| ids.len(), self.sentences_per_batch(&search)),
            |backend, sources| {
                let longest = |(ids, words): &(&[u32], usize)| {
                    search.longest(ids.len() + 1).max(shortest_tree(*words))
                };
                let (words, longest): (Vec<_>, Vec<_>) = sources
                    .iter()
                    .map(|source| (source.1, longest(source)))
                    .unzip();
                self.decoding(
                    backend,
                    sources.iter().map(|(ids, _)| *ids),
                    symbols.ids().end as usize,
                    |decoder| {
                        search.run(
                            &mut WellFormed::new(decoder, symbols, &words, &longest),
                            &longest,
                            self.config.bos_id,
                        )
                    },
                )
            },
        )
    }

    fn attention(&self, pair: Pair) -> Result<Vec<AttentionMap>> {
        let batch = Batch::new(&[pair], &self.config, usize::MAX);
        let piece = &batch.micro_batches()[0];
        self.backend
            .scope(|| attention::maps(&self.pass(&self.backend, Regularisation::default()), piece))
    }
}
