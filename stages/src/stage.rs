//! Lists the stages, so that other crates can tell a step's stage without comparing strings.

use pipe_contract::StageKind;

/// Fetches files by URL.
pub const DOWNLOAD: StageKind = crate::download::KIND;
/// Takes a user's model folder into the store.
pub const PRETRAINED: StageKind = crate::pretrained::KIND;
/// Reads and cleans sentence pairs.
pub const CORPUS: StageKind = crate::corpus::KIND;
/// Learns a vocabulary of subwords.
pub const BPE: StageKind = crate::bpe::KIND;
/// Encodes sentence pairs as token ids.
pub const BATCH: StageKind = crate::batch::KIND;
/// Trains a model.
pub const TRAIN: StageKind = crate::train::KIND;
/// Averages a training's last checkpoints.
pub const AVERAGE: StageKind = crate::average::KIND;
/// Learns which target tokens each source token makes likely.
pub const SHORTLIST: StageKind = crate::shortlist::KIND;
/// Translates a table of sentences.
pub const DECODE: StageKind = crate::decode::KIND;
/// Scores sentence pairs with a model.
pub const RESCORE: StageKind = crate::rescore::KIND;
/// Runs a user's program.
pub const COMMAND: StageKind = crate::command::KIND;
/// Scores translations.
pub const SCORE: StageKind = crate::score::KIND;
/// Records a model's attention weights.
pub const ATTENTION: StageKind = crate::attention::KIND;

/// Every stage, in the order of the manual.
pub const ALL: &[StageKind] = &[
    DOWNLOAD, PRETRAINED, CORPUS, BPE, BATCH, TRAIN, AVERAGE, SHORTLIST, DECODE, RESCORE, COMMAND,
    SCORE, ATTENTION,
];
