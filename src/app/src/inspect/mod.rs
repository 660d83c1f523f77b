//! Summarises and queries the tables of a step.
