//! The stages and the built-in pipelines that this program has.

use pipe_runner::Catalogue;

/// Pairs each name with the text of `pipelines/NAME.toml`, which is compiled into the program.
macro_rules! built_in {
    ($($name:literal,)*) => {
        &[$(($name, include_str!(concat!("../../../pipelines/", $name, ".toml")))),*]
    };
}

/// Finds a pipeline by its name or path, and the stages that its steps name.
pub const CATALOGUE: Catalogue = Catalogue {
    stages: pipe_stages::stage::ALL,
    built_in: built_in![
        "craft-parsing",
        "demo",
        "multi30k",
        "multi30k-ablations",
        "multi30k-back-translation",
        "multi30k-best",
        "multi30k-en-fr",
        "multi30k-fast",
        "multi30k-tiny",
        "t5-small-en-de",
        "wmt14-ablations",
        "wmt14-en-de",
        "wmt14-en-de-best",
        "wmt14-en-de-big",
        "wmt14-en-fr",
        "wmt14-en-fr-big",
        "wsj-parsing",
        "wsj-parsing-semi",
    ],
};
