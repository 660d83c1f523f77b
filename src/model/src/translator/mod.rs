//! Translates and scores text, by joining a network with its tokenizer.

mod alignment;
mod terms;

use std::path::Path;
use std::sync::Arc;

use pipe_messages::{Error, Result, words};
use pipe_text::{Subwords, Tree, TreeSymbols, first_hidden_character, is_blank, treebank_words};
use rayon::iter::{
    IndexedParallelIterator, IntoParallelIterator, IntoParallelRefIterator, ParallelIterator,
};

use crate::{
    AttentionKind, AttentionMap, Hypothesis, ModelFolder, Network, Pair, ParserInput, Prompt,
    Runtime, Search, Shortlist,
};
pub use alignment::Alignment;
pub use terms::LineWithTerms;

/// No more of a source is encoded. This is far more than the subwords that are read can span.
const LONGEST_SOURCE_BYTES: usize = 256 << 10;

/// A model with its tokenizer. It reads text, and writes text or, if it is a parser, trees.
pub struct Translator {
    network: Box<dyn Network>,
    subwords: Arc<Subwords>,
    /// The size of the tokenizer's vocabulary. The model's may be larger, but its extra ids are
    /// never produced.
    token_count: usize,
    /// The tokens that stand for brackets and words. Only a parser has them.
    tree_symbols: Option<TreeSymbols>,
}

/// The translation of one line.
pub struct Translation {
    /// The text of the best hypothesis, with no line break in it.
    pub text: String,
    /// The texts of the hypothesis's runners-up.
    runners_up: Vec<String>,
    /// The best hypothesis, with the rest of the n-best list.
    pub hypothesis: Hypothesis,
    /// The tokens of the source that the model read, without EOS.
    pub source_ids: Vec<u32>,
    /// A message for the user, if the source was too long and was cut.
    pub warning: Option<String>,
    /// Whether the translation has the greatest length allowed, and so was probably cut short.
    pub reached_length_cap: bool,
}

impl Translation {
    /// Returns each hypothesis of the n-best list with its text, best first.
    pub fn n_best(&self) -> impl Iterator<Item = (&String, &Hypothesis)> {
        let best = (&self.text, &self.hypothesis);
        let runners_up = self.runners_up.iter().zip(&self.hypothesis.runners_up);
        std::iter::once(best).chain(runners_up)
    }
}

/// What a model makes of a given translation.
pub struct Rescored {
    pub log_prob: f64,
    /// The translation's tokens, with EOS.
    pub tokens: usize,
    /// A message for the user, if the source was too long and was cut.
    pub warning: Option<String>,
}

/// What the heads attend to in one sentence pair, with the tokens that label the rows and columns.
pub struct Attended {
    /// The source's tokens, with EOS.
    pub source: Vec<String>,
    /// The token that each position of the decoder reads. These label its self-attention.
    pub read: Vec<String>,
    /// The token that each position of the decoder is about to write. These label its attention to
    /// the source.
    pub written: Vec<String>,
    /// The weights of each head of each attention.
    pub maps: Vec<AttentionMap>,
}

impl Attended {
    /// Returns the tokens of the queries and those of the keys, for one kind of attention.
    pub fn tokens(&self, kind: AttentionKind) -> [&[String]; 2] {
        match kind {
            AttentionKind::Encoder => [&self.source, &self.source],
            AttentionKind::Decoder => [&self.read, &self.read],
            AttentionKind::Cross => [&self.written, &self.source],
        }
    }
}

/// A source line with the tokens that the network reads for it.
struct Source<'a> {
    line: &'a str,
    ids: Vec<u32>,
    /// A message for the user, if `ids` was cut.
    warning: Option<String>,
}

impl Source<'_> {
    fn is_blank(&self) -> bool {
        is_blank(self.line) || self.ids.is_empty()
    }

    /// Returns how many words a parser's tree must span. A line that was cut may have more words
    /// than tokens.
    fn word_count(&self) -> usize {
        let words = self.line.split_ascii_whitespace().count();
        words.min(self.ids.len())
    }
}

impl Translator {
    /// The most subwords of a source that are read. A longer one is cut, with a warning.
    pub const LONGEST_SOURCE: usize = 1024;
    /// The positions of an exported model. They hold the longest source, and its translation.
    pub(crate) const EXPORTED_POSITIONS: usize = 2 * Self::LONGEST_SOURCE;
    /// The most subwords of a target that can be scored. Attention's memory grows with the square
    /// of this.
    pub const LONGEST_TARGET: usize = 8192;

    /// Loads a model folder. Several `paths` make an ensemble.
    pub fn open(paths: &[impl AsRef<Path>], prompt: &Prompt, runtime: &Runtime) -> Result<Self> {
        let folders = paths
            .iter()
            .map(|path| ModelFolder::open_with(path.as_ref(), prompt))
            .collect::<Result<Vec<_>>>()?;
        let (network, subwords) = rayon::join(
            || runtime.network(&folders),
            || ModelFolder::shared_subwords(&folders),
        );
        let subwords = subwords?;
        Ok(Self {
            network: network?,
            token_count: subwords.size(),
            tree_symbols: subwords.tree_symbols(),
            subwords,
        })
    }

    /// Limits beam searches to the tokens that the shortlist in the file `path` gives each sentence.
    pub fn use_shortlist(&mut self, path: &Path) -> Result<()> {
        if self.is_parser() {
            return Err(Error::usage(
                "a parser has few symbols to choose from, and takes no shortlist",
            ));
        }
        let shortlist = Shortlist::read(path, &self.subwords)?;
        self.network.use_shortlist(shortlist);
        Ok(())
    }

    /// Returns how many of a source's tokens the shortlist has no translation for. Without a
    /// shortlist, that is none.
    pub fn unlisted_tokens(&self, translation: &Translation) -> usize {
        let Some(shortlist) = self.network.shortlist() else {
            return 0;
        };
        let is_unlisted = |id: &&u32| shortlist.translations_of(**id).is_empty();
        translation.source_ids.iter().filter(is_unlisted).count()
    }

    /// Returns whether the model writes trees, and not text.
    pub fn is_parser(&self) -> bool {
        self.tree_symbols.is_some()
    }

    /// Names the first character of a line that looks like a space or like nothing, if the
    /// tokenizer passes it on to the model as a part of a word.
    pub fn hidden_character(
        &self,
        line: &str,
        translation: &Translation,
    ) -> Result<Option<String>> {
        if self.is_parser() || first_hidden_character(line).is_none() {
            return Ok(None);
        }
        let as_read = self.subwords.decode(&translation.source_ids)?;
        Ok(first_hidden_character(&as_read))
    }

    /// Returns one translation for each line. That of a blank line is empty.
    pub fn translate(&self, lines: &[&str], search: &Search) -> Result<Vec<Translation>> {
        let sources = lines
            .par_iter()
            .map(|line| self.encode_source(line))
            .collect::<Result<Vec<_>>>()?;
        let not_blank: Vec<&Source> = sources.iter().filter(|source| !source.is_blank()).collect();
        let found = self.search(&not_blank, search)?;
        require_finite(found.iter().map(|hypothesis| hypothesis.log_prob))?;
        let mut found = found.into_iter();

        let mut hypotheses = Vec::with_capacity(sources.len());
        for source in &sources {
            hypotheses.push(if source.is_blank() {
                None
            } else {
                found.next()
            });
        }
        sources
            .into_par_iter()
            .zip(hypotheses)
            .map(|(source, hypothesis)| self.translation(source, hypothesis, search))
            .collect()
    }

    /// Returns the log-probability of each translation's text, as [`Self::rescore`] gives it.
    ///
    /// That is the search's own, unless the search spelled the text with other subwords than the
    /// tokenizer does, its softmax covered only a shortlist, or it did not score forced tokens.
    pub fn log_probs(&self, translations: &[Translation]) -> Result<Vec<f64>> {
        let targets = translations
            .par_iter()
            .map(|translation| self.encode_target(&translation.text))
            .collect::<Result<Vec<_>>>()?;

        let has_forced_tokens = !self.network.config().forced_ids.is_empty();
        let is_partial = has_forced_tokens || self.network.shortlist().is_some();
        let mut log_probs = Vec::with_capacity(translations.len());
        let mut rescored_indices = Vec::new();
        let mut rescored_pairs = Vec::new();
        for (index, (translation, target)) in translations.iter().zip(&targets).enumerate() {
            log_probs.push(translation.hypothesis.log_prob);
            // A blank line was never searched, and so has no log-probability yet.
            let is_respelled = target.is_empty() || *target != translation.hypothesis.ids;
            let needs_rescoring = is_respelled || is_partial;
            let is_too_long = self.is_parser() && target.len() > Self::LONGEST_TARGET;
            if needs_rescoring && !is_too_long {
                rescored_indices.push(index);
                rescored_pairs.push(Pair {
                    source: &translation.source_ids,
                    target,
                });
            }
        }
        let rescored = self.network.log_probs(&rescored_pairs)?;
        for (index, log_prob) in rescored_indices.into_iter().zip(rescored) {
            log_probs[index] = log_prob;
        }
        require_finite(log_probs.iter().copied())?;
        Ok(log_probs)
    }

    /// Scores each target given its source.
    ///
    /// `first_line` is the line number of the first pair, for an error message.
    pub fn rescore(&self, pairs: &[(&str, &str)], first_line: usize) -> Result<Vec<Rescored>> {
        let encoded = pairs
            .par_iter()
            .enumerate()
            .map(|(index, (source, target))| self.encode_pair(source, target, first_line + index))
            .collect::<Result<Vec<_>>>()?;
        let id_pairs: Vec<Pair> = encoded
            .iter()
            .map(|(source, target)| Pair {
                source: &source.ids,
                target,
            })
            .collect();
        let log_probs = self.network.log_probs(&id_pairs)?;
        require_finite(log_probs.iter().copied())?;
        let mut rescored = Vec::new();
        for ((source, target), log_prob) in encoded.into_iter().zip(log_probs) {
            rescored.push(Rescored {
                log_prob,
                tokens: target.len() + 1,
                warning: source.warning,
            });
        }
        Ok(rescored)
    }

    /// Returns the attention weights that the model has when it writes `target` for `source`.
    pub fn attention(&self, source: &str, target: &str) -> Result<Attended> {
        let source = self.encode_source(source)?.ids;
        let target = self.encode_target(target)?;
        if target.len() > Self::LONGEST_SOURCE {
            return Err(Error::usage("the translation has over 1,024 subwords")
                .remedy("choose shorter sentences"));
        }
        let config = self.network.config();
        let pair = Pair {
            source: &source,
            target: &target,
        };
        let framed_source: Vec<u32> = config.framed_source(&source).collect();
        let whole_target = [config.forced_ids.as_slice(), &target].concat();
        Ok(Attended {
            source: self.labels(&framed_source, &[]),
            read: self.labels(&[config.bos_id], &whole_target),
            written: self.labels(&whole_target, &[config.eos_id]),
            maps: self.network.attention(pair)?,
        })
    }

    /// Returns the tokens of `first` and then those of `second`, in a form to show.
    fn labels(&self, first: &[u32], second: &[u32]) -> Vec<String> {
        let ids = first.iter().chain(second);
        ids.map(|&id| self.subwords.show(id)).collect()
    }

    fn search(&self, sources: &[&Source], search: &Search) -> Result<Vec<Hypothesis>> {
        let Some(symbols) = &self.tree_symbols else {
            let ids: Vec<&[u32]> = sources.iter().map(|source| source.ids.as_slice()).collect();
            return self.network.search(&ids, search, self.token_count);
        };
        if search.sample.is_some() {
            return Err(Error::usage("a parser searches, and cannot `sample`"));
        }
        let mut inputs = Vec::with_capacity(sources.len());
        for source in sources {
            inputs.push(ParserInput {
                ids: &source.ids,
                word_count: source.word_count(),
            });
        }
        self.network.parse(&inputs, search, symbols)
    }

    /// Turns the result of a search into text. A blank source has no hypothesis.
    fn translation(
        &self,
        source: Source,
        hypothesis: Option<Hypothesis>,
        search: &Search,
    ) -> Result<Translation> {
        let length_cap = search.longest(source.ids.len() + 1);
        let length_with_eos = hypothesis.as_ref().map(|found| found.ids.len() + 1);
        // A parser's search closes its tree in time, whatever the cap.
        let reached_length_cap = !self.is_parser() && length_with_eos >= Some(length_cap);
        let text = match &hypothesis {
            Some(hypothesis) => self.decode(hypothesis, source.line)?,
            None => String::new(),
        };
        let hypothesis = hypothesis.unwrap_or_else(Hypothesis::nothing);
        let runners_up = hypothesis
            .runners_up
            .iter()
            .map(|runner_up| self.decode(runner_up, source.line))
            .collect::<Result<_>>()?;
        Ok(Translation {
            text,
            runners_up,
            hypothesis,
            source_ids: source.ids,
            warning: source.warning,
            reached_length_cap,
        })
    }

    /// Returns a hypothesis as one line. A parser's tree takes its words from the source.
    fn decode(&self, hypothesis: &Hypothesis, source_line: &str) -> Result<String> {
        if let Some(symbols) = &self.tree_symbols {
            let words = treebank_words(source_line);
            return Ok(symbols.tree(&hypothesis.ids, &words).to_string());
        }
        let text = self.subwords.decode(&hypothesis.ids)?;
        Ok(text.replace(['\n', '\r'], " "))
    }

    fn encode_source<'a>(&self, line: &'a str) -> Result<Source<'a>> {
        let start = &line[..line.floor_char_boundary(LONGEST_SOURCE_BYTES)];
        let mut ids = if self.is_parser() {
            self.subwords.encode(&treebank_words(start).join(" "))?
        } else {
            self.subwords.encode(start)?
        };
        let mut warning = None;
        let over = if start.len() < line.len() {
            "over "
        } else {
            ""
        };
        if ids.len() > Self::LONGEST_SOURCE || start.len() < line.len() {
            warning = Some(format!(
                "{over}{} subwords; only the first {} were read",
                words::number(ids.len()),
                words::number(Self::LONGEST_SOURCE)
            ));
            ids.truncate(Self::LONGEST_SOURCE);
        }
        Ok(Source { line, ids, warning })
    }

    /// A parser's target may be a tree, or the sequence of symbols that stands for one.
    fn encode_target(&self, text: &str) -> Result<Vec<u32>> {
        let tree = if self.is_parser() {
            Tree::parse(text).and_then(|tree| tree.cleaned())
        } else {
            None
        };
        match tree {
            Some(tree) => self.subwords.encode(&tree.linearised()),
            None => self.subwords.encode_target(text),
        }
    }

    /// Encodes a pair to be scored, and refuses a target that is too long for that.
    fn encode_pair<'a>(
        &self,
        source: &'a str,
        target: &str,
        line_number: usize,
    ) -> Result<(Source<'a>, Vec<u32>)> {
        let target = self.encode_target(target)?;
        if target.len() > Self::LONGEST_TARGET {
            let problem = format!("line {line_number}: the target has over 8,192 subwords");
            return Err(Error::usage(problem).remedy("give one sentence a line"));
        }
        Ok((self.encode_source(source)?, target))
    }
}

/// Fails if the model has given a score that no sound model can.
fn require_finite(mut log_probs: impl Iterator<Item = f64>) -> Result<()> {
    if log_probs.all(f64::is_finite) {
        return Ok(());
    }
    let error = Error::failure("the model's scores are NaN or infinite");
    Err(error.remedy("train with a lower learning rate"))
}
