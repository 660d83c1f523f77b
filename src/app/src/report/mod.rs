//! Builds the HTML report of a run.
