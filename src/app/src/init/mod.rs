//! Writes a pipeline for the user's own corpus.
