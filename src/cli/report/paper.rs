//! Tables 2 to 4 of the paper. The Transformer's figures come from the pipelines, and ours from the store.

use pipe_runner::Family;
use pipe_store::Store;
use serde_json::{Value, json};

use crate::cli::step_results::StepResults;
use crate::screen;
use pipe_app::CATALOGUE;

/// BLEU into German, and into French.
const EARLIER_TRANSLATORS: [(&str, Option<f64>, Option<f64>); 8] = [
    ("ByteNet", Some(23.75), None),
    ("Deep-Att + PosUnk", None, Some(39.2)),
    ("GNMT + RL", Some(24.6), Some(39.92)),
    ("ConvS2S", Some(25.16), Some(40.46)),
    ("MoE", Some(26.03), Some(40.56)),
    ("Deep-Att + PosUnk, ensemble", None, Some(40.4)),
    ("GNMT + RL, ensemble", Some(26.30), Some(41.16)),
    ("ConvS2S, ensemble", Some(26.36), Some(41.29)),
];

const EARLIER_PARSERS: [(&str, &str, f64); 10] = [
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

const PIPELINES: [&str; 7] = [
    "wmt14-en-de",
    "wmt14-en-de-big",
    "wmt14-en-fr",
    "wmt14-en-fr-big",
    "wmt14-ablations",
    "wsj-parsing",
    "wsj-parsing-semi",
];

pub fn tables(store: &Store) -> Value {
    let of_pipeline = |name| {
        let family = CATALOGUE
            .load(name, &[], store)
            .inspect_err(|error| screen::warning(format_args!("left out {error}")));
        (
            name,
            family
                .map(|family| rows(&family, None, store))
                .unwrap_or_default(),
        )
    };
    let pipelines: Value = PIPELINES.into_iter().map(of_pipeline).collect();
    json!({"translators": EARLIER_TRANSLATORS, "parsers": EARLIER_PARSERS, "pipelines": pipelines})
}

/// For each variant. One that cannot be planned, such as a parser whose treebank is missing, has not been run.
pub fn rows(family: &Family, seed: Option<u64>, store: &Store) -> Vec<Value> {
    let row = |name: &str| {
        let pipeline = family.member(name, seed).ok()?;
        let ours = StepResults::of(&pipeline, store, None)
            .map(|step_results| step_results.results())
            .unwrap_or_default();
        Some(json!({"name": name, "published": pipeline.published(), "ours": ours}))
    };
    family.names().filter_map(row).collect()
}
