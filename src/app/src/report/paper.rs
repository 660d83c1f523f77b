//! Gathers Tables 2 to 4 of "Attention Is All You Need", with our results beside the paper's.
//!
//! The paper's figures for the Transformer come from the built-in pipelines, and ours from the
//! store.

use std::collections::BTreeMap;

use pipe_messages::Progress;
use pipe_runner::Pipeline;
use pipe_store::Store;
use serde::Serialize;

use super::variants::VariantResults;
use crate::CATALOGUE;

/// A system's name, its BLEU into German, and its BLEU into French.
type EarlierTranslator = (&'static str, Option<f64>, Option<f64>);
/// A parser's authors, the data that it was trained on, and its F1.
type EarlierParser = (&'static str, &'static str, f64);

/// The systems that Table 2 compares the Transformer with.
const EARLIER_TRANSLATORS: [EarlierTranslator; 8] = [
    ("ByteNet", Some(23.75), None),
    ("Deep-Att + PosUnk", None, Some(39.2)),
    ("GNMT + RL", Some(24.6), Some(39.92)),
    ("ConvS2S", Some(25.16), Some(40.46)),
    ("MoE", Some(26.03), Some(40.56)),
    ("Deep-Att + PosUnk, ensemble", None, Some(40.4)),
    ("GNMT + RL, ensemble", Some(26.30), Some(41.16)),
    ("ConvS2S, ensemble", Some(26.36), Some(41.29)),
];

/// The systems that Table 4 compares the Transformer with.
const EARLIER_PARSERS: [EarlierParser; 10] = [
    ("Vinyals and Kaiser", "WSJ only", 88.3),
    ("Petrov", "WSJ only", 90.4),
    ("Zhu", "WSJ only", 90.4),
    ("Dyer", "WSJ only", 91.7),
    ("Zhu", "semi-supervised", 91.3),
    ("Huang and Harper", "semi-supervised", 91.3),
    ("McClosky", "semi-supervised", 92.1),
    ("Vinyals and Kaiser", "semi-supervised", 92.1),
    ("Luong", "multi-task", 93.0),
    ("Dyer", "generative", 93.3),
];

/// The built-in pipelines that repeat the paper's experiments.
const PIPELINES: [&str; 7] = [
    "wmt14-en-de",
    "wmt14-en-de-big",
    "wmt14-en-fr",
    "wmt14-en-fr-big",
    "wmt14-ablations",
    "wsj-parsing",
    "wsj-parsing-semi",
];

/// The figures that the paper's tables are drawn from.
#[derive(Serialize)]
pub struct PaperTables {
    translators: [EarlierTranslator; 8],
    parsers: [EarlierParser; 10],
    /// The variants of each of the paper's pipelines, by the pipeline's name.
    pub pipelines: BTreeMap<&'static str, Vec<VariantResults>>,
}

impl PaperTables {
    /// Returns whether a pipeline is one of those that repeat the paper's experiments.
    pub(super) fn covers(pipeline: &Pipeline) -> bool {
        PIPELINES.contains(&pipeline.name())
    }

    /// Looks up the paper's pipelines. One that the user has overridden with a faulty file gets a
    /// warning.
    pub(super) fn gather(store: &Store, progress: &dyn Progress) -> Self {
        let mut pipelines = BTreeMap::new();
        for name in PIPELINES {
            let family = CATALOGUE.load(name, &[], store);
            let variants =
                family.and_then(|family| VariantResults::of_family(&family, None, store));
            let variants = match variants {
                Ok(variants) => variants,
                Err(error) => {
                    progress.warn(&format!("left out {error}"));
                    Vec::new()
                }
            };
            pipelines.insert(name, variants);
        }
        Self {
            translators: EARLIER_TRANSLATORS,
            parsers: EARLIER_PARSERS,
            pipelines,
        }
    }
}
