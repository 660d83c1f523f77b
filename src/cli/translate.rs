//! `pipe translate` translates the lines of stdin.

use std::io::{self, BufReader};
use std::path::PathBuf;

use clap::Args;
use pipe_app::translate::{TranslatedLine, TranslationStream};
use pipe_messages::{Error, Result, words};
use pipe_model::{LengthPenalty, Search, Stop};

use super::hardware::Model;
use super::options::{Places, one_of};
use crate::screen;

/// After this many warnings about single lines, the rest are only counted.
const MOST_WARNINGS: usize = 100;

/// Translate the sentences on stdin with a trained model, and print one line for each line of input
#[derive(Args)]
pub struct Translate {
    #[command(flatten)]
    model: Model,
    /// How many hypotheses the beam search keeps. A beam of 1 is greedy decoding
    #[arg(long, default_value_t = Search::default().beam)]
    beam: usize,
    /// The exponent of the length penalty. A larger one favours longer translations, and 0 turns
    /// the penalty off
    #[arg(long, default_value_t = Search::default().alpha, allow_negative_numbers = true)]
    alpha: f64,
    /// What a hypothesis's log-probability is divided by: ((5 + length) / 6)^alpha with `gnmt`, or
    /// length^alpha with `power`
    #[arg(long, default_value = "gnmt", value_parser = one_of::<LengthPenalty>(&["gnmt", "power"]))]
    length_penalty: LengthPenalty,
    /// When the search ends: with `exact`, once no unfinished hypothesis can win, and with `beam`,
    /// once BEAM hypotheses have finished [default: exact with the gnmt penalty, beam with power]
    #[arg(long, value_parser = one_of::<Stop>(&["exact", "beam"]))]
    stop: Option<Stop>,
    /// The fewest subwords that a translation may have, counting the end-of-sentence token
    #[arg(long, value_name = "N", default_value_t = Search::default().min_length)]
    min_length: usize,
    /// The most subwords that a translation may have, counting the end-of-sentence token [default:
    /// the source's length + 50, or + 300 for a parser]
    #[arg(long, value_name = "N")]
    max_length: Option<usize>,
    /// Print the N best translations of each line, in the format of Moses: LINE FROM 0 ||| TEXT |||
    /// log_prob= X ||| SCORE
    #[arg(long, value_name = "N")]
    n_best: Option<usize>,
    /// Score only the subwords that a shortlist gives each sentence, which is much faster on the
    /// CPU. Alone, it takes the one in the model's folder; `--shortlist=FILE` names another
    #[arg(long, value_name = "FILE", require_equals = true)]
    shortlist: Option<Option<PathBuf>>,
}

impl Translate {
    pub fn run(self, places: &Places) -> Result<()> {
        let search = self.search()?;
        let shortlist = self.shortlist(places)?;
        let (mut translator, threads) = self.model.open(places)?;
        if let Some(path) = &shortlist {
            translator.use_shortlist(path)?;
        }
        let stdin = BufReader::new(io::stdin());
        let mut warnings = 0;
        for window in TranslationStream::new(&translator, threads, search, stdin, "stdin") {
            let mut output = Vec::new();
            for line in window? {
                for problem in &line.problems {
                    warnings += 1;
                    if warnings <= MOST_WARNINGS {
                        screen::warning(format_args!("line {} has {problem}", line.number));
                    }
                }
                if self.n_best.is_some() {
                    output.extend(n_best_lines(&line, &search));
                } else {
                    output.push(line.translation.text);
                }
            }
            screen::data(output.join("\n"))?;
            if screen::is_stdout_closed() {
                break;
            }
        }
        if warnings > MOST_WARNINGS {
            let hidden = words::count(warnings - MOST_WARNINGS, "further warning");
            screen::warning(format_args!("left out {hidden}"));
        }
        Ok(())
    }

    /// Returns the file of the shortlist, if one is asked for.
    fn shortlist(&self, places: &Places) -> Result<Option<PathBuf>> {
        match &self.shortlist {
            None => Ok(None),
            Some(Some(path)) => Ok(Some(path.clone())),
            Some(None) => self.model.folder(places)?.shortlist().map(Some),
        }
    }

    /// Returns the search that the flags describe, or an error that names the wrong flag.
    fn search(&self) -> Result<Search> {
        let search = Search {
            beam: self.beam,
            alpha: self.alpha,
            length_penalty: self.length_penalty,
            stop: self.stop,
            min_length: self.min_length,
            max_length: self.max_length,
            n_best: self.n_best,
            ..Search::default()
        };
        search.checked().map_err(|error| {
            let flag = error.path[0].replace('_', "-");
            Error::usage(format!("--{flag} {}", error.problem))
        })
    }
}

/// Returns a line's best translations in the n-best format of Moses.
fn n_best_lines(line: &TranslatedLine, search: &Search) -> Vec<String> {
    let index = line.number - 1;
    let mut lines = Vec::new();
    for (text, hypothesis) in line.translation.n_best() {
        let log_prob = hypothesis.log_prob;
        let length_with_eos = hypothesis.ids.len() + 1;
        let score = search.score(log_prob, length_with_eos);
        lines.push(format!(
            "{index} ||| {text} ||| log_prob= {log_prob:.5} ||| {score:.5}"
        ));
    }
    lines
}
