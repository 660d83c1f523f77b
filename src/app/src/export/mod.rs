//! Writes a model and its model card to a folder.
