//! Names each stage, so that other crates can tell a step's stage without a string.

use pipe_contract::StageKind;

pub const DOWNLOAD: StageKind = crate::download::KIND;
pub const PRETRAINED: StageKind = crate::pretrained::KIND;
pub const CORPUS: StageKind = crate::corpus::KIND;
pub const BPE: StageKind = crate::bpe::KIND;
pub const BATCH: StageKind = crate::batch::KIND;
pub const TRAIN: StageKind = crate::train::KIND;
pub const AVERAGE: StageKind = crate::average::KIND;
pub const DECODE: StageKind = crate::decode::KIND;
pub const COMMAND: StageKind = crate::command::KIND;
pub const SCORE: StageKind = crate::score::KIND;
pub const ATTENTION: StageKind = crate::attention::KIND;

/// Every stage, in the order of the manual.
pub const ALL: &[StageKind] = &[
    DOWNLOAD, PRETRAINED, CORPUS, BPE, BATCH, TRAIN, AVERAGE, DECODE, COMMAND, SCORE, ATTENTION,
];
