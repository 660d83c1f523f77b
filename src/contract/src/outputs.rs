//! How a stage declares what other steps can read from it.

/// A part of a step's folder that other steps can read. A reader's key depends on this part alone.
#[derive(Clone)]
pub struct Output {
    /// The name by which a pipeline file refers to it, as in `STEP:OUTPUT`.
    pub name: String,
    /// What sort of data it is, such as a model or a tokenizer. Only an input of the same kind can
    /// read it.
    pub kind: &'static str,
    /// A file or folder below the step's folder. It is empty for the step's folder itself.
    pub path: String,
    /// The files of the folder at `path` that belong to the output. If it is empty, all do.
    pub only: &'static [&'static str],
    /// How many items, such as checkpoints, the output holds at most. It is set when the step
    /// makes more items than it keeps.
    pub keeps: Option<Capacity>,
    /// Whether an input must name this output to read it. It is set when the step has several
    /// like it, of which none is the natural default.
    pub needs_naming: bool,
}

impl Output {
    /// Returns an output that consists of the file or the whole folder at `path`.
    pub fn new(name: &str, kind: &'static str, path: &str) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            path: path.to_owned(),
            only: &[],
            keeps: None,
            needs_naming: false,
        }
    }
}

/// A number of items that an output keeps or that an input wants.
#[derive(Clone, Copy)]
pub struct Capacity {
    /// The number of items.
    pub count: u64,
    /// The setting that gives the number, so that an error can name it.
    pub setting: &'static str,
}
