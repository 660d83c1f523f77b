//! What a `bpe` or `batch` step's files do not show by themselves.

use pipe_messages::{Result, words};
use pipe_stages::insight;
use serde_json::{Value, json};

use super::lineage::Trail;
use crate::screen;

const WIDEST_BAR: u64 = 40;

pub struct Statistics {
    pub json: Value,
    pub text: String,
}

impl Statistics {
    pub fn of(trail: Trail) -> Result<Option<Self>> {
        match trail.step.kind.name {
            "batch" => Self::of_batches(trail).map(Some),
            // `gc` may have removed the corpus and left the tokenizer.
            "bpe"
                if trail
                    .corpus_table("train")
                    .is_ok_and(|table| table.exists()) =>
            {
                Self::of_subwords(trail).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn of_batches(trail: Trail) -> Result<Self> {
        let found = insight::batch_statistics(&trail.folder()?)?;
        let fullest = found
            .lengths
            .iter()
            .map(|bin| bin.sources + bin.targets)
            .max()
            .unwrap_or(1);
        let row = |bin: &insight::LengthBin| {
            let bar =
                "#".repeat((WIDEST_BAR * (bin.sources + bin.targets)).div_ceil(fullest) as usize);
            vec![
                json!(format!("{} to {}", bin.from, bin.to)),
                json!(bin.sources),
                json!(bin.targets),
                json!(bar),
            ]
        };
        let rows: Vec<_> = found.lengths.iter().map(row).collect();
        let histogram = screen::table(
            &["length", "sources", "targets", ""],
            &rows,
            WIDEST_BAR as usize,
        );
        let (updates, padding) = (
            words::count(found.updates_per_epoch, "update"),
            100.0 * found.padding_share,
        );
        Ok(Self {
            text: format!("{updates} an epoch, {padding:.1}% padding\n{histogram}"),
            json: json!(found),
        })
    }

    fn of_subwords(trail: Trail) -> Result<Self> {
        let counts = insight::words_and_subwords(&trail.folder()?, &trail.corpus_table("train")?)?;
        let corpus = trail.before("text").0.step.stage.keyed_settings();
        let row = |(side, [words, subwords]): (&str, [usize; 2])| {
            let each = subwords as f64 / words.max(1) as f64;
            vec![
                json!(side),
                corpus[side].clone(),
                json!(words),
                json!(subwords),
                json!(each),
            ]
        };
        let columns = ["side", "language", "words", "subwords", "subwords_per_word"]
            .map(str::to_owned)
            .into();
        let rows = pipe_query::Rows {
            columns,
            values: ["source", "target"]
                .into_iter()
                .zip(counts)
                .map(row)
                .collect(),
        };
        let text = screen::table(&rows.columns, &rows.values, super::WIDEST_CELL);
        Ok(Self {
            text,
            json: json!({"sides": super::objects(&rows)}),
        })
    }
}
