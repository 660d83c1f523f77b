//! `corpus`: reads named sets of sentence pairs into three tables, and accounts for every row.

mod set;

use std::collections::{BTreeMap, BTreeSet};

use pipe_contract::*;
use pipe_tables::{Cell, TableWriter, schemas};
use pipe_text::grammar::Split;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::kind;
use set::{Row, Set};

pub const KIND: StageKind = StageKind { name: "corpus", version: 1, configure };

#[derive(Serialize, Deserialize)]
struct Corpus {
    /// Language codes.
    source: String,
    target: String,
    #[serde(default)]
    train: BTreeMap<String, Set>,
    #[serde(default)]
    dev: BTreeMap<String, Set>,
    #[serde(default)]
    test: BTreeMap<String, Set>,
}

fn configure(settings: Settings) -> Result<Box<dyn Stage>, SettingError> {
    let corpus: Corpus = settings.finish()?;
    for (setting, code) in [("source", &corpus.source), ("target", &corpus.target)] {
        let plain = !code.is_empty() && code.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
        SettingError::unless(plain, setting, "expected a language code, such as `de` or `pt-BR`")?;
    }
    if corpus.sets().next().is_none() {
        return Err(SettingError::new("train", "the corpus has no sets")
            .remedy("add one: train.mine = { files = [\"train.en\", \"train.de\"] }"));
    }
    corpus.sets().try_for_each(|(setting, set)| set.check(&setting))?;
    Ok(Box::new(corpus))
}

impl Corpus {
    fn splits(&self) -> [(&'static str, Split, &BTreeMap<String, Set>); 3] {
        [("train", Split::Train, &self.train), ("dev", Split::Dev, &self.dev), ("test", Split::Test, &self.test)]
    }

    /// With the dotted path of each.
    fn sets(&self) -> impl Iterator<Item = (String, &Set)> {
        self.splits()
            .into_iter()
            .flat_map(|(table, _, sets)| sets.iter().map(move |(name, set)| (format!("{table}.{name}"), set)))
    }
}

impl Stage for Corpus {
    fn keyed_settings(&self) -> Value {
        keyed(self)
    }

    fn inputs(&self) -> Vec<Input> {
        let names: BTreeSet<_> = self.sets().flat_map(|(_, set)| set.downloads()).collect();
        let input = |name: &String| Input {
            name: name.clone(),
            ..Input::new("download", kind::FILE, &["download"]).output(name)
        };
        names.into_iter().map(input).collect()
    }

    /// A split without sets can still be a dev set, which is optional. Testing or training on it is a mistake.
    fn outputs(&self) -> Vec<Output> {
        let filled = self.splits().into_iter().filter(|(_, split, sets)| *split == Split::Dev || !sets.is_empty());
        filled.map(|(table, ..)| Output::new(table, kind::PAIRS, &format!("{table}.parquet"))).collect()
    }

    fn local_files(&self) -> Vec<LocalFile> {
        self.sets().flat_map(|(setting, set)| set.local_files(&setting)).collect()
    }

    fn run(&self, job: &Job) -> Result<Outcome> {
        let mut dropped = TableWriter::create(&job.output.join("dropped.parquet"), schemas::DROPPED_PAIRS)?;
        let (mut reasons, mut read, mut counts) = (BTreeMap::<&str, u64>::new(), 0, Vec::new());
        job.progress.begin(0, None, "pairs");
        // The small sets come first, so that a mistake in them shows at once.
        for (table, split, sets) in self.splits().into_iter().rev() {
            let mut kept = TableWriter::create(&job.output.join(format!("{table}.parquet")), schemas::PAIRS)?;
            for (name, set) in sets {
                let setting = format!("{table}.{name}");
                let mut take = |row: Row| {
                    let reason = if split == Split::Train { fault(&row) } else { None };
                    let writer = if reason.is_some() { &mut dropped } else { &mut kept };
                    let [id, line] = [writer.rows(), row.line].map(Cell::Whole);
                    let [set, source, target, file, why] =
                        [name, row.source, row.target, row.file, reason.unwrap_or_default()].map(Cell::Text);
                    writer.push(&[id, set, source, target, file, line, why])?;
                    reason.into_iter().for_each(|reason| *reasons.entry(reason).or_default() += 1);
                    read += 1;
                    if read % 4096 == 0 {
                        job.progress.advance(read, &setting);
                    }
                    job.stop_if_requested()
                };
                set.read(job, &setting, split, &mut take).map_err(|error| error.within(&setting))?;
            }
            counts.insert(0, (table, kept.finish()?));
        }
        let dropped = dropped.finish()?;
        let why: Vec<_> = reasons.iter().map(|(reason, count)| format!("{} {reason}", words::number(count))).collect();
        if counts[0].1 == 0 && !self.train.is_empty() {
            return Err(Error::usage(format!("no training pair is left: {}", why.join(", "))).remedy("check the files"));
        }
        if let Some(count) = reasons.get(NOT_UTF8) {
            let rows = words::count(count, "pair");
            job.progress.warn(&format!("dropped {rows} that are not UTF-8; if a whole file is not, save it as UTF-8"));
        }
        let sizes: Vec<_> = counts.iter().map(|(table, count)| format!("{} {table}", words::number(count))).collect();
        let lost = if why.is_empty() { String::new() } else { format!("; dropped {}", why.join(", ")) };
        let outcome = Outcome::new(format!("{} pairs{lost}", sizes.join(", "))).metric("dropped", dropped);
        Ok(counts.into_iter().fold(outcome, |outcome, (table, count)| outcome.metric(table, count)))
    }
}

const NOT_UTF8: &str = "invalid_utf8";

/// Why a training pair is dropped. Dev and test pairs never are.
fn fault(row: &Row) -> Option<&'static str> {
    if !row.intact {
        return Some(NOT_UTF8);
    }
    (row.source.trim().is_empty() || row.target.trim().is_empty()).then_some("empty")
}
