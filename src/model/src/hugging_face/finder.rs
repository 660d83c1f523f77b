//! Finds each of our tensors among those of a Hugging Face folder, and checks its shape.

use std::collections::BTreeMap;

use pipe_messages::{Error, Result};

use super::families::{EMBEDDING_COPIES, EMBEDDINGS, Family, OUTPUT_BIAS, OUTPUT_WEIGHT};
use super::weights::StoredTensors;
use crate::layout::Layout;
use crate::tensor_file::mismatch;
use crate::{Config, require_host_memory};

/// Looks for our tensors among those that are stored.
pub struct Finder<'a> {
    pub family: &'a Family,
    pub tensors: &'a StoredTensors,
}

impl Finder<'_> {
    /// Returns the stored name of each tensor. The weights, and not the config's file, decide
    /// whether the output layer is tied and has a bias, so it also sets those options.
    pub fn find_all(&self, config: &mut Config) -> Result<BTreeMap<String, String>> {
        let table_shape = [config.vocab_size, config.d_model];
        let embeddings = self.find_embeddings(&table_shape)?;
        if let Some(output) = self.find(OUTPUT_WEIGHT, &table_shape)? {
            config.tied_output = Some(self.are_equal(&embeddings, &output)?);
        }
        if self.family.has_output_bias
            && let Some(bias) = self.find(OUTPUT_BIAS, &[config.vocab_size])?
        {
            config.output_bias = Some(self.values(&bias)?.iter().any(|value| *value != 0.0));
        }

        let mut names = BTreeMap::from([(EMBEDDINGS.to_owned(), embeddings)]);
        for tensor in Layout::new(config).tensors {
            if tensor.name != EMBEDDINGS {
                let stored = self.find(&tensor.name, &tensor.shape)?;
                let stored = stored.ok_or_else(|| self.missing(&tensor.name))?;
                names.insert(tensor.name, stored);
            }
        }
        Ok(names)
    }

    /// Of tensors that are tied, a file may hold any one.
    fn find_embeddings(&self, shape: &[usize]) -> Result<String> {
        let mut copies = Vec::new();
        for name in EMBEDDING_COPIES {
            copies.extend(self.find(name, shape)?);
        }
        if copies.len() < EMBEDDING_COPIES.len() {
            copies.extend(self.find(EMBEDDINGS, shape)?);
        }
        if let [one, other] = copies.as_slice()
            && !self.are_equal(one, other)?
        {
            let cause = "an encoder and a decoder with embeddings of their own are not supported";
            return Err(Error::usage(format!(
                "{}: {cause}",
                self.tensors.path.display()
            )));
        }
        let found = copies.pop().or(self.find(OUTPUT_WEIGHT, shape)?);
        found.ok_or_else(|| self.missing(EMBEDDINGS))
    }

    /// Returns the stored name of one of our tensors, if there is one, after checking its shape.
    fn find(&self, name: &str, shape: &[usize]) -> Result<Option<String>> {
        let their_name = (self.family.tensor_name)(name);
        let Some(stored) = self.tensors.find(&their_name) else {
            return Ok(None);
        };
        let expected = self.family.stored_shape(name, shape);
        let found = self.tensors.shape(stored).unwrap_or_default();
        if found != expected {
            let cause = format!("{stored} is {found:?}, not {expected:?}");
            return Err(mismatch(&self.tensors.path, &cause));
        }
        Ok(Some(stored.to_owned()))
    }

    fn missing(&self, name: &str) -> Error {
        let cause = format!("it has no {}", (self.family.tensor_name)(name));
        mismatch(&self.tensors.path, &cause)
    }

    fn are_equal(&self, one: &str, other: &str) -> Result<bool> {
        Ok(one == other || self.values(one)? == self.values(other)?)
    }

    fn values(&self, stored: &str) -> Result<Vec<f32>> {
        let length: usize = self
            .tensors
            .shape(stored)
            .unwrap_or_default()
            .iter()
            .product();
        require_host_memory((size_of::<f32>() * length) as f64, "take a smaller model")?;
        let mut values = vec![0.0; length];
        self.tensors.read(stored, &mut values)?;
        Ok(values)
    }
}
