//! How a stage declares a setting that follows a setting of another step.

use serde_json::Value;

/// A setting that takes its value from another step, unless the user has set it.
pub struct Inherited {
    /// The name of the stage's own setting.
    pub setting: &'static str,
    /// The name of the other step's stage.
    pub stage: &'static str,
    /// Where the other step stands in the graph.
    pub relation: Relation,
    /// Where the value lies in the other step's keyed settings, as a JSON pointer such as `/a/b`.
    pub pointer: &'static str,
    /// The value to take if there is no such step, or that step has no such setting.
    pub default: Value,
}

/// Where another step stands, seen from the one that inherits.
#[derive(Clone, Copy)]
pub enum Relation {
    /// This step reads it directly.
    Source,
    /// It reads this step, directly or not.
    Reader,
}
