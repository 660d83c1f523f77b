//! Finds what the steps of a pipeline have produced.
