use std::path::Path;

use pipe_messages::{Error, Result, words};
use pipe_text::{Subwords, Tree, TreeSymbols, treebank_words};
use rayon::prelude::*;

use crate::{AttentionMap, Hypothesis, Keys, ModelFolder, Network, Pair, Runtime, Search};

/// A model with its tokenizer: text in, and text or trees out.
pub struct Translator {
    network: Box<dyn Network>,
    subwords: Subwords,
    tokens: usize,
    /// Set for a parser.
    symbols: Option<TreeSymbols>,
}

pub struct Translation {
    /// One line.
    pub text: String,
    /// The texts of the hypothesis's.
    runners_up: Vec<String>,
    pub hypothesis: Hypothesis,
    /// Without EOS, and after any cut.
    pub source_ids: Vec<u32>,
    /// Says that the source was cut.
    pub warning: Option<String>,
}

impl Translation {
    /// Best first.
    pub fn n_best(&self) -> impl Iterator<Item = (&String, &Hypothesis)> {
        [(&self.text, &self.hypothesis)]
            .into_iter()
            .chain(self.runners_up.iter().zip(&self.hypothesis.runners_up))
    }
}

/// What the heads attend to in one pair.
pub struct Attended {
    pub source: Vec<String>,
    /// Each position of the decoder goes by the token that it reads.
    pub read: Vec<String>,
    /// Or, where it looks at the source, by the one that it is about to write.
    pub written: Vec<String>,
    pub maps: Vec<AttentionMap>,
}

impl Attended {
    /// Of the queries and of the keys.
    pub fn tokens(&self, over: Keys) -> [&[String]; 2] {
        match over {
            Keys::OwnSentence => [&self.source, &self.source],
            Keys::EarlierPositions => [&self.read, &self.read],
            Keys::Source => [&self.written, &self.source],
        }
    }
}

impl Translator {
    pub const LONGEST_SOURCE: usize = 1024;
    /// Attention's memory grows with the square of this.
    pub const LONGEST_TARGET: usize = 8192;

    /// Several `paths` make an ensemble.
    pub fn open(paths: &[impl AsRef<Path>], runtime: &Runtime) -> Result<Self> {
        let folders: Vec<_> = paths
            .iter()
            .map(|path| ModelFolder::open(path.as_ref()))
            .collect::<Result<_>>()?;
        let (network, subwords) = rayon::join(
            || runtime.network(&folders),
            || ModelFolder::shared_subwords(&folders),
        );
        let subwords = subwords?;
        Ok(Self {
            network: network?,
            tokens: subwords.size(),
            symbols: subwords.tree_symbols(),
            subwords,
        })
    }

    pub fn is_parser(&self) -> bool {
        self.symbols.is_some()
    }

    /// A blank line gives an empty one.
    pub fn translate(&self, lines: &[&str], search: &Search) -> Result<Vec<Translation>> {
        let sources: Vec<_> = lines
            .par_iter()
            .map(|line| self.source(line))
            .collect::<Result<_>>()?;
        let wanted = |line: &str, ids: &[u32]| !line.trim().is_empty() && !ids.is_empty();
        let searched = lines
            .iter()
            .zip(&sources)
            .filter(|(line, (ids, _))| wanted(line, ids));
        let mut found = self
            .search(
                searched.map(|(line, (ids, _))| (*line, ids.as_slice())),
                search,
            )?
            .into_iter();
        let hypotheses: Vec<_> = lines
            .iter()
            .zip(&sources)
            .map(|(line, (ids, _))| wanted(line, ids).then(|| found.next()).flatten())
            .collect();
        let finish =
            |((hypothesis, (source_ids, warning)), line): ((Option<Hypothesis>, _), &&str)| {
                let text = hypothesis
                    .as_ref()
                    .map_or(Ok(String::new()), |found| self.text(found, line))?;
                let hypothesis = hypothesis.unwrap_or_else(Hypothesis::nothing);
                let runners_up = hypothesis
                    .runners_up
                    .iter()
                    .map(|found| self.text(found, line))
                    .collect::<Result<_>>()?;
                Ok(Translation {
                    text,
                    runners_up,
                    hypothesis,
                    source_ids,
                    warning,
                })
            };
        hypotheses
            .into_par_iter()
            .zip(sources)
            .zip(lines)
            .map(finish)
            .collect()
    }

    fn text(&self, found: &Hypothesis, source: &str) -> Result<String> {
        Ok(match &self.symbols {
            Some(symbols) => symbols
                .tree(&found.ids, &treebank_words(source))
                .to_string(),
            None => self.subwords.decode(&found.ids)?.replace(['\n', '\r'], " "),
        })
    }

    fn search<'a>(
        &self,
        sources: impl Iterator<Item = (&'a str, &'a [u32])>,
        search: &Search,
    ) -> Result<Vec<Hypothesis>> {
        let Some(symbols) = &self.symbols else {
            return self.network.search(
                &sources.map(|(_, ids)| ids).collect::<Vec<_>>(),
                search,
                self.tokens,
            );
        };
        if search.sample.is_some() {
            return Err(Error::usage("a parser searches, and cannot `sample`"));
        }
        let counted =
            sources.map(|(line, ids)| (ids, line.split_ascii_whitespace().count().min(ids.len())));
        self.network
            .parse(&counted.collect::<Vec<_>>(), search, symbols)
    }

    /// The log-probability of each text, as [`Self::rescore`] gives it. That is the search's own, unless the search
    /// spelled the text with other subwords than the tokenizer does.
    pub fn log_probs(&self, translations: &[Translation]) -> Result<Vec<f64>> {
        let spellings: Vec<_> = translations
            .par_iter()
            .map(|found| self.target(&found.text))
            .collect::<Result<_>>()?;
        let mut log_probs: Vec<f64> = translations
            .iter()
            .map(|found| found.hypothesis.log_prob)
            .collect();
        let differs = |row: &usize| {
            spellings[*row].is_empty() || spellings[*row] != translations[*row].hypothesis.ids
        };
        let is_scorable =
            |row: &usize| spellings[*row].len() <= Self::LONGEST_TARGET || !self.is_parser();
        let rows: Vec<usize> = (0..translations.len())
            .filter(differs)
            .filter(is_scorable)
            .collect();
        let pairs: Vec<_> = rows
            .iter()
            .map(|row| Pair {
                source: &translations[*row].source_ids,
                target: &spellings[*row],
            })
            .collect();
        rows.iter()
            .zip(self.network.log_probs(&pairs)?)
            .for_each(|(row, log_prob)| log_probs[*row] = log_prob);
        Ok(log_probs)
    }

    /// Each target's log-probability, and a warning if its source was cut. `first_line` numbers the first pair.
    pub fn rescore(
        &self,
        pairs: &[(&str, &str)],
        first_line: usize,
    ) -> Result<Vec<(f64, Option<String>)>> {
        let encode = |(row, (source, target)): (usize, &(&str, &str))| match self.target(target)? {
            target if target.len() <= Self::LONGEST_TARGET => Ok((self.source(source)?, target)),
            _ => Err(Error::usage(format!(
                "line {}: the target has over 8,192 subwords",
                first_line + row
            ))
            .remedy("give one sentence a line")),
        };
        let encoded: Vec<_> = pairs
            .par_iter()
            .enumerate()
            .map(encode)
            .collect::<Result<_>>()?;
        let ids: Vec<_> = encoded
            .iter()
            .map(|((source, _), target)| Pair { source, target })
            .collect();
        Ok(self
            .network
            .log_probs(&ids)?
            .into_iter()
            .zip(encoded.into_iter().map(|((_, warning), _)| warning))
            .collect())
    }

    pub fn attention(&self, source: &str, target: &str) -> Result<Attended> {
        let ((source, _), target, config) = (
            self.source(source)?,
            self.target(target)?,
            self.network.config(),
        );
        if target.len() > Self::LONGEST_SOURCE {
            return Err(Error::usage("the translation has over 1,024 subwords")
                .remedy("choose shorter sentences"));
        }
        let show = |parts: [&[u32]; 2]| {
            parts
                .concat()
                .into_iter()
                .map(|id| self.subwords.show(id))
                .collect()
        };
        Ok(Attended {
            source: show([&source, &[config.eos_id]]),
            read: show([&[config.bos_id], &target]),
            written: show([&target, &[config.eos_id]]),
            maps: self.network.attention(Pair {
                source: &source,
                target: &target,
            })?,
        })
    }

    /// A parser's may be a tree, or its sequence.
    fn target(&self, text: &str) -> Result<Vec<u32>> {
        let tree = self
            .symbols
            .as_ref()
            .and_then(|_| Tree::parse(text)?.cleaned());
        self.subwords.encode(
            tree.map(|tree| tree.linearised())
                .as_deref()
                .unwrap_or(text),
        )
    }

    fn source(&self, line: &str) -> Result<(Vec<u32>, Option<String>)> {
        let spelled = self.is_parser().then(|| treebank_words(line).join(" "));
        let mut ids = self.subwords.encode(spelled.as_deref().unwrap_or(line))?;
        let warning = (ids.len() > Self::LONGEST_SOURCE).then(|| {
            format!(
                "{} subwords; only the first {} were read",
                words::number(ids.len()),
                words::number(Self::LONGEST_SOURCE)
            )
        });
        ids.truncate(Self::LONGEST_SOURCE);
        Ok((ids, warning))
    }
}
