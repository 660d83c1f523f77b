//! The two sides of a sentence pair, and the order in which a file has them.

/// One side of a sentence pair.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Source,
    Target,
}

impl Side {
    /// Returns the side's index in a `[source, target]` array.
    pub fn index(self) -> usize {
        match self {
            Self::Source => 0,
            Self::Target => 1,
        }
    }
}

/// How the languages that a file states for a pair relate to the requested ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// The file's source is the requested source.
    Forward,
    /// The file's source is the requested target.
    Reversed,
    /// The pair is in other languages.
    Unrelated,
}
