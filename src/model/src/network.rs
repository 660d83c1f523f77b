//! What a trained model can do with token ids, whichever back end it runs on.

use pipe_messages::Result;
use pipe_ops::{Backend, Choice, Sentences, TokenLists, TokenLoss};
use pipe_text::TreeSymbols;

use crate::attention_maps::{self, AttentionMap};
use crate::batch::{Batch, Pair};
use crate::config::Config;
use crate::ensemble::Ensemble;
use crate::incremental::Incremental;
use crate::inference_batches;
use crate::regularisation::Regularisation;
use crate::search::{CONSTRAINED_BEAM, ConstrainedSource, Hypothesis, Search};
use crate::shortlist::Shortlist;
use crate::transformer::Transformer;
use crate::well_formed::{WellFormed, shortest_tree};

/// The most pairs that a core scores at once.
const PAIRS_PER_BATCH: usize = 32;

/// A model or an ensemble on some back end. Results are in the order of the inputs.
pub trait Network: Send + Sync {
    /// Returns the model's config, or that of an ensemble's first member.
    fn config(&self) -> &Config;

    /// Returns the log-probability of each pair's target, with its EOS.
    fn log_probs(&self, pairs: &[Pair]) -> Result<Vec<f64>>;

    /// Limits later beam searches to the tokens that a shortlist gives each sentence.
    fn use_shortlist(&mut self, shortlist: Shortlist);

    /// Returns the shortlist that is in use.
    fn shortlist(&self) -> Option<&Shortlist>;

    /// Translates `sources`, which have no EOS. Only ids below `id_limit` are produced.
    fn search(
        &self,
        sources: &[&[u32]],
        search: &Search,
        id_limit: usize,
    ) -> Result<Vec<Hypothesis>>;

    /// Finds for each source the best translation that holds its terms. It uses no shortlist.
    fn search_constrained(
        &self,
        sources: &[ConstrainedSource],
        search: &Search,
        id_limit: usize,
    ) -> Result<Vec<Hypothesis>>;

    /// Finds a well-formed tree for each input. The search's length limits give way to that.
    fn parse(
        &self,
        inputs: &[ParserInput],
        search: &Search,
        symbols: &TreeSymbols,
    ) -> Result<Vec<Hypothesis>>;

    /// Returns the weights of every attention head for one pair. An ensemble uses its first member.
    fn attention(&self, pair: Pair) -> Result<Vec<AttentionMap>>;
}

/// A sentence to parse.
#[derive(Clone, Copy)]
pub struct ParserInput<'a> {
    /// Its token ids, without EOS.
    pub ids: &'a [u32],
    /// The number of its words, which is the number of leaves that its tree must have.
    pub word_count: usize,
}

impl<B: Backend> Network for Transformer<B> {
    fn config(&self) -> &Config {
        &self.config
    }

    fn use_shortlist(&mut self, shortlist: Shortlist) {
        self.shortlist = Some(shortlist);
    }

    fn shortlist(&self) -> Option<&Shortlist> {
        self.shortlist.as_ref()
    }

    fn log_probs(&self, pairs: &[Pair]) -> Result<Vec<f64>> {
        let length = |pair: &Pair| pair.source.len().max(pair.target.len());
        inference_batches::map(
            &self.backend,
            pairs,
            length,
            PAIRS_PER_BATCH,
            |backend, pairs| self.score_batch(backend, pairs),
        )
    }

    fn search(
        &self,
        sources: &[&[u32]],
        search: &Search,
        id_limit: usize,
    ) -> Result<Vec<Hypothesis>> {
        inference_batches::map(
            &self.backend,
            sources,
            |ids| ids.len(),
            self.sentences_per_batch(search),
            |backend, sources| self.search_batch(backend, sources, search, id_limit),
        )
    }

    fn search_constrained(
        &self,
        sources: &[ConstrainedSource],
        search: &Search,
        id_limit: usize,
    ) -> Result<Vec<Hypothesis>> {
        let hypotheses = inference_batches::hypotheses_per_batch(&self.config);
        inference_batches::map(
            &self.backend,
            sources,
            |source| source.ids.len(),
            hypotheses / search.beam.max(CONSTRAINED_BEAM),
            |backend, sources| self.search_constrained_batch(backend, sources, search, id_limit),
        )
    }

    fn parse(
        &self,
        inputs: &[ParserInput],
        search: &Search,
        symbols: &TreeSymbols,
    ) -> Result<Vec<Hypothesis>> {
        let search = Search {
            min_length: 0,
            ..*search
        };
        inference_batches::map(
            &self.backend,
            inputs,
            |input| input.ids.len(),
            self.sentences_per_batch(&search),
            |backend, inputs| self.parse_batch(backend, inputs, &search, symbols),
        )
    }

    fn attention(&self, pair: Pair) -> Result<Vec<AttentionMap>> {
        let batch = Batch::new(&[pair], &self.config, usize::MAX);
        let micro_batch = &batch.micro_batches()[0];
        let pass = self.pass(&self.backend, Regularisation::default());
        self.backend
            .scope(|| attention_maps::of_pair(&pass, micro_batch))
    }
}

impl<B: Backend> Transformer<B> {
    /// Returns how many sentences a core searches at once.
    fn sentences_per_batch(&self, search: &Search) -> usize {
        let hypotheses = inference_batches::hypotheses_per_batch(&self.config);
        let hypotheses_per_sentence = if search.sample.is_some() {
            1
        } else {
            search.beam
        };
        hypotheses / hypotheses_per_sentence
    }

    fn score_batch(&self, backend: &B, pairs: &[Pair]) -> Result<Vec<f64>> {
        let batch = Batch::new(pairs, &self.config, usize::MAX);
        let micro_batch = &batch.micro_batches()[0];
        let mut member_losses = Vec::new();
        for pass in self.member_passes(backend) {
            member_losses.push(pass.losses(micro_batch)?);
        }
        let mut log_probs = Vec::new();
        for pair in 0..pairs.len() {
            let tokens = micro_batch.target.rows(pair);
            log_probs.push(
                tokens
                    .map(|token| ensemble_log_prob(&member_losses, token))
                    .sum(),
            );
        }
        Ok(log_probs)
    }

    fn search_batch(
        &self,
        backend: &B,
        sources: &[&[u32]],
        search: &Search,
        id_limit: usize,
    ) -> Result<Vec<Hypothesis>> {
        let text = self.source_text(sources);
        let banned = self.config.banned_ids();
        let choice = self.choice(&banned, id_limit);
        if let Some(sampling) = search.sample {
            let mut decoder = self.start_decoding(backend, &text, choice, None)?;
            return sampling.run(&mut decoder, sources, search, self.config.last_start_id());
        }
        let shortlist = self.shortlist.as_ref();
        let lists = shortlist.map(|shortlist| shortlist.token_lists(sources, choice));
        let mut decoder = self.start_decoding(backend, &text, choice, lists.as_ref())?;
        let max_length = |ids: &&[u32]| search.longest(ids.len() + 1);
        let max_lengths: Vec<usize> = sources.iter().map(max_length).collect();
        search.run(&mut decoder, &max_lengths, self.config.last_start_id())
    }

    fn search_constrained_batch(
        &self,
        backend: &B,
        sources: &[ConstrainedSource],
        search: &Search,
        id_limit: usize,
    ) -> Result<Vec<Hypothesis>> {
        let ids: Vec<&[u32]> = sources.iter().map(|source| source.ids).collect();
        let text = self.source_text(&ids);
        let banned = self.config.banned_ids();
        let mut decoder =
            self.start_decoding(backend, &text, self.choice(&banned, id_limit), None)?;
        search.run_constrained(
            &mut decoder,
            sources,
            self.config.last_start_id(),
            self.config.eos_id,
        )
    }

    fn parse_batch(
        &self,
        backend: &B,
        inputs: &[ParserInput],
        search: &Search,
        symbols: &TreeSymbols,
    ) -> Result<Vec<Hypothesis>> {
        let mut sources = Vec::new();
        let mut word_counts = Vec::new();
        let mut max_lengths = Vec::new();
        for input in inputs {
            sources.push(input.ids);
            word_counts.push(input.word_count);
            let usual_limit = search.longest(input.ids.len() + 1);
            max_lengths.push(usual_limit.max(shortest_tree(input.word_count)));
        }
        let text = self.source_text(&sources);
        let banned = self.config.banned_ids();
        let choice = self.choice(&banned, symbols.ids().end as usize);
        let decoder = self.start_decoding(backend, &text, choice, None)?;
        let mut tree_decoder = WellFormed::new(decoder, symbols, &word_counts, &max_lengths);
        search.run(&mut tree_decoder, &max_lengths, self.config.last_start_id())
    }

    /// Packs `sources` for the encoder, each with an EOS.
    fn source_text(&self, sources: &[&[u32]]) -> Sentences {
        let mut text = Sentences::default();
        for ids in sources {
            text.push(self.config.framed_source(ids), 0, 0);
        }
        text
    }

    /// Returns a choice among the ids below `id_limit`. Each step sets how many it wants.
    fn choice<'a>(&self, banned: &'a [u32], id_limit: usize) -> Choice<'a> {
        Choice {
            end: self.config.eos_id,
            others: 0,
            limit: id_limit,
            banned,
        }
    }

    /// Encodes `source` with every member, and returns their decoders.
    fn start_decoding<'a>(
        &'a self,
        backend: &'a B,
        source: &'a Sentences,
        choice: Choice<'a>,
        shortlists: Option<&TokenLists>,
    ) -> Result<Ensemble<'a, B>> {
        let mut members = Vec::new();
        for pass in self.member_passes(backend) {
            let mut decoder = Incremental::new(pass, source, shortlists)?;
            decoder.read_start(&self.config.ids_before_last_start())?;
            members.push(decoder);
        }
        Ok(Ensemble {
            backend,
            members,
            choice,
        })
    }
}

/// Returns the logarithm of the mean of the probabilities that the members give one target token.
fn ensemble_log_prob(member_losses: &[Vec<TokenLoss>], token: usize) -> f64 {
    let log_probs = member_losses
        .iter()
        .map(|losses| -f64::from(losses[token].nll));
    // Probabilities are taken relative to the largest, so that they cannot all round to zero.
    let largest = log_probs.clone().fold(f64::NEG_INFINITY, f64::max);
    let sum: f64 = log_probs.map(|log_prob| (log_prob - largest).exp()).sum();
    largest + (sum / member_losses.len() as f64).ln()
}
