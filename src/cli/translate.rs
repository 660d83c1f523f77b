use std::io::{self, BufReader};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use clap::Args;
use pipe_formats::{Line, Lines};
use pipe_messages::{Error, Result};
use pipe_model::{LengthPenalty, Search, Stop, Translation};

use super::hardware::Model;
use super::options::one_of;
use crate::screen;

/// Lines a thread that are sorted by length together. It bounds the memory, whatever the input's size.
const WINDOW: usize = 1024;
/// How long to wait for more lines. A file or a pipe fills a window in less; a person does not notice it.
const LULL: Duration = Duration::from_millis(3);

/// Translate stdin to stdout, one line for each line
#[derive(Args)]
pub struct Translate {
    #[command(flatten)]
    model: Model,
    /// 1 is greedy
    #[arg(long, default_value_t = Search::default().beam)]
    beam: usize,
    /// The length penalty's exponent
    #[arg(long, default_value_t = Search::default().alpha, allow_negative_numbers = true)]
    alpha: f64,
    /// Scores are divided by ((5 + length) / 6)^alpha, or by length^alpha
    #[arg(long, default_value = "gnmt", value_parser = one_of::<LengthPenalty>(&["gnmt", "power"]))]
    length_penalty: LengthPenalty,
    /// End when no live hypothesis can win, or at BEAM finished ones [default: exact with gnmt, beam with power]
    #[arg(long, value_parser = one_of::<Stop>(&["exact", "beam"]))]
    stop: Option<Stop>,
    /// In subwords, with EOS
    #[arg(long, value_name = "N", default_value_t = Search::default().min_length)]
    min_length: usize,
    /// In subwords, with EOS [default: the source's length + 50, or + 300 for a parser]
    #[arg(long, value_name = "N")]
    max_length: Option<usize>,
    /// Print this many for each line, as Moses does: LINE FROM 0 ||| TEXT ||| log_prob= X ||| SCORE
    #[arg(long, value_name = "N")]
    n_best: Option<usize>,
}

impl Translate {
    pub fn run(self) -> Result<()> {
        let Self {
            beam,
            alpha,
            length_penalty,
            stop,
            min_length,
            max_length,
            n_best,
            ..
        } = self;
        let search = Search {
            beam,
            alpha,
            length_penalty,
            stop,
            min_length,
            max_length,
            n_best,
            ..Search::default()
        }
        .checked();
        let search = search.map_err(|error| {
            Error::usage(format!(
                "--{} {}",
                error.path[0].replace('_', "-"),
                error.problem
            ))
        })?;
        let (translator, threads) = self.model.open()?;
        let search = if translator.is_parser() {
            Search {
                extra_length: 300,
                ..search
            }
        } else {
            search
        };
        let input = read_ahead(WINDOW * threads);
        while let Ok(first) = input.recv() {
            let waiting = std::iter::from_fn(|| input.recv_timeout(LULL).ok());
            let lines: Vec<Line> = [first]
                .into_iter()
                .chain(waiting)
                .take(WINDOW * threads)
                .collect::<Result<_>>()?;
            let texts: Vec<&str> = lines.iter().map(|line| line.text.as_str()).collect();
            let translations = translator.translate(&texts, &search)?;
            for (line, translation) in lines.iter().zip(&translations) {
                let damaged =
                    (!line.intact).then_some("bytes that are not UTF-8; they were replaced");
                for problem in damaged.into_iter().chain(translation.warning.as_deref()) {
                    screen::warning(format_args!("line {} has {problem}", line.number));
                }
            }
            let shown = lines
                .iter()
                .zip(&translations)
                .map(|(line, translation)| match n_best {
                    Some(_) => n_best_lines(line.number - 1, translation, &search),
                    None => translation.text.clone(),
                });
            screen::data(shown.collect::<Vec<_>>().join("\n"))?;
        }
        Ok(())
    }
}

fn n_best_lines(index: u64, translation: &Translation, search: &Search) -> String {
    let lines = translation.n_best().map(|(text, found)| {
        let score = search.score(found.log_prob, found.ids.len() + 1);
        format!(
            "{index} ||| {text} ||| log_prob= {:.5} ||| {score:.5}",
            found.log_prob
        )
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn read_ahead(lines: usize) -> Receiver<Result<Line>> {
    let (sender, receiver) = mpsc::sync_channel(lines);
    std::thread::spawn(move || {
        Lines::new(BufReader::new(io::stdin()), "stdin").try_for_each(|line| sender.send(line))
    });
    receiver
}
