use std::path::Path;

use pipe_contract::{Error, Result, words};
use pipe_text::Subwords;
use rayon::prelude::*;

use crate::{Hypothesis, ModelFolder, Network, Pair, Runtime, Search};

/// A model with its tokenizer: text in, text out.
pub struct Translator {
    network: Box<dyn Network>,
    subwords: Subwords,
    tokens: usize,
}

pub struct Translation {
    /// One line.
    pub text: String,
    pub hypothesis: Hypothesis,
    /// Without EOS, and after any cut.
    pub source_ids: Vec<u32>,
    /// Says that the source was cut.
    pub warning: Option<String>,
}

impl Translator {
    pub const LONGEST_SOURCE: usize = 1024;
    /// Attention's memory grows with the square of this.
    pub const LONGEST_TARGET: usize = 8192;

    pub fn open(path: &Path, runtime: &Runtime) -> Result<Self> {
        let folder = ModelFolder::open(path)?;
        let (network, subwords) = rayon::join(|| runtime.network(&folder), || folder.subwords());
        let subwords = subwords?;
        Ok(Self { network: network?, tokens: subwords.size(), subwords })
    }

    /// A blank line gives an empty one.
    pub fn translate(&self, lines: &[&str], search: &Search) -> Result<Vec<Translation>> {
        let sources: Vec<_> = lines.par_iter().map(|line| self.source(line)).collect::<Result<_>>()?;
        let wanted = |line: &str, ids: &[u32]| !line.trim().is_empty() && !ids.is_empty();
        let searched = lines.iter().zip(&sources).filter(|(line, (ids, _))| wanted(line, ids));
        let searched: Vec<&[u32]> = searched.map(|(_, (ids, _))| ids.as_slice()).collect();
        let mut found = self.network.search(&searched, search, self.tokens)?.into_iter();
        let hypotheses: Vec<_> = lines
            .iter()
            .zip(&sources)
            .map(|(line, (ids, _))| wanted(line, ids).then(|| found.next()).flatten())
            .collect();
        let finish = |(hypothesis, (source_ids, warning)): (Option<Hypothesis>, _)| {
            let hypothesis = hypothesis.unwrap_or(Hypothesis { ids: Vec::new(), log_prob: f64::NEG_INFINITY });
            let text = self.subwords.decode(&hypothesis.ids)?.replace(['\n', '\r'], " ");
            Ok(Translation { text, hypothesis, source_ids, warning })
        };
        hypotheses.into_par_iter().zip(sources).map(finish).collect()
    }

    /// The log-probability of each text, as [`Self::rescore`] gives it. That is the search's own, unless the search
    /// spelled the text with other subwords than the tokenizer does.
    pub fn log_probs(&self, translations: &[Translation]) -> Result<Vec<f64>> {
        let spellings: Vec<_> =
            translations.par_iter().map(|found| self.subwords.encode(&found.text)).collect::<Result<_>>()?;
        let mut log_probs: Vec<f64> = translations.iter().map(|found| found.hypothesis.log_prob).collect();
        let differs = |row: &usize| spellings[*row].is_empty() || spellings[*row] != translations[*row].hypothesis.ids;
        let rows: Vec<usize> = (0..translations.len()).filter(differs).collect();
        let pairs: Vec<_> =
            rows.iter().map(|row| Pair { source: &translations[*row].source_ids, target: &spellings[*row] }).collect();
        rows.iter().zip(self.network.log_probs(&pairs)?).for_each(|(row, log_prob)| log_probs[*row] = log_prob);
        Ok(log_probs)
    }

    /// Each target's log-probability, and a warning if its source was cut. `first_line` numbers the first pair.
    pub fn rescore(&self, pairs: &[(&str, &str)], first_line: usize) -> Result<Vec<(f64, Option<String>)>> {
        let encode = |(row, (source, target)): (usize, &(&str, &str))| match self.subwords.encode(target)? {
            target if target.len() <= Self::LONGEST_TARGET => Ok((self.source(source)?, target)),
            _ => Err(Error::usage(format!("line {}: the target has over 8,192 subwords", first_line + row))
                .remedy("give one sentence a line")),
        };
        let encoded: Vec<_> = pairs.par_iter().enumerate().map(encode).collect::<Result<_>>()?;
        let ids: Vec<_> = encoded.iter().map(|((source, _), target)| Pair { source, target }).collect();
        Ok(self
            .network
            .log_probs(&ids)?
            .into_iter()
            .zip(encoded.into_iter().map(|((_, warning), _)| warning))
            .collect())
    }

    fn source(&self, line: &str) -> Result<(Vec<u32>, Option<String>)> {
        let mut ids = self.subwords.encode(line)?;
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
