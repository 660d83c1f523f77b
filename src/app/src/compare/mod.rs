//! Compares systems on one test set.
