//! Runs pipelines in this process.
