//! Loads a pipeline: follows its `extends`, imports other pipelines' steps, and reads `--set`.

use std::path::{Path, PathBuf};

use pipe_contract::StageKind;
use pipe_messages::{Error, OnPath, Result, words};
use pipe_store::Store;

use super::imports;
use super::source::{Source, is_pipeline_file};
use crate::definition::{Definition, Header, parse_override};
use crate::graph::IMPORT_SETTING;
use crate::pipeline::{Family, Pipeline, Unchecked, remove_published_scores, restore_run};

/// The stages and the built-in pipelines that the program offers. Loading a pipeline starts here.
pub struct Catalogue {
    /// Every stage, in the order in which their steps are shown.
    pub stages: &'static [StageKind],
    /// The name and the TOML text of each built-in pipeline.
    pub built_in: &'static [(&'static str, &'static str)],
}

/// A pipeline that can be called by name.
pub struct Listed {
    /// The pipeline's name.
    pub name: String,
    /// Its file, unless it is built in.
    pub path: Option<PathBuf>,
    /// Its description, or the reason why it cannot be read.
    pub description: Result<String>,
}

impl Catalogue {
    /// Loads a pipeline with its variants. Each of the `overrides` is an argument of `--set`.
    ///
    /// `wanted` is a file, a name in `./pipelines`, a built-in name, a pin or a run's id, and is
    /// tried in that order. It may end in `:VARIANT`.
    pub fn load(&self, wanted: &str, overrides: &[String], store: &Store) -> Result<Family> {
        let (wanted, variant) = self.split_variant(wanted, Path::new(""), store)?;
        let mut found = self.find(wanted, Path::new(""), store, &[])?;
        let mut parsed_overrides = Vec::new();
        for written in overrides {
            let working_folder = std::env::current_dir().reading(Path::new("."))?;
            parsed_overrides.push(parse_override(written, &working_folder)?);
        }
        if !overrides.is_empty() {
            found.identity.overrides.extend_from_slice(overrides);
            // This is another run than the one that an id named, and it may have another seed.
            found.identity.recorded = None;
            found.identity.seed = None;
        }
        let mut family = Family::new(found, parsed_overrides, self.stages)?;
        family.chosen = variant.map(str::to_owned);
        Ok(family)
    }

    /// Returns whether [`Self::load`] would find a pipeline for `wanted`.
    pub fn knows(&self, wanted: &str, store: &Store) -> Result<bool> {
        let (name, _) = self.split_variant(wanted, Path::new(""), store)?;
        self.exists(name, Path::new(""), store)
    }

    fn exists(&self, name: &str, folder: &Path, store: &Store) -> Result<bool> {
        let is_source = !Source::candidates(name, folder, self.built_in).is_empty();
        Ok(is_source || store.pin(name)?.is_some() || store.run(name)?.is_some())
    }

    /// Splits `PIPELINE:VARIANT`. Either part may itself hold a colon.
    fn split_variant<'w>(
        &self,
        wanted: &'w str,
        folder: &Path,
        store: &Store,
    ) -> Result<(&'w str, Option<&'w str>)> {
        if wanted.contains(':') && !self.exists(wanted, folder, store)? {
            for (colon, _) in wanted.match_indices(':') {
                if self.exists(&wanted[..colon], folder, store)? {
                    return Ok((&wanted[..colon], Some(&wanted[colon + 1..])));
                }
            }
        }
        Ok((wanted, None))
    }

    /// Returns the pipelines that can be called by name, sorted. A local one hides the built-in
    /// one of the same name.
    pub fn list(&self) -> Vec<Listed> {
        let mut listed = Vec::new();
        for (name, source) in Source::all_named(self.built_in) {
            listed.push(Listed {
                name,
                path: source.path().map(Path::to_owned),
                description: self.description(&source),
            });
        }
        listed
    }

    fn description(&self, source: &Source) -> Result<String> {
        let definition = self.read_extended(source, &[])?;
        Ok(Header::read(&definition)?.description)
    }

    /// Finds and reads the pipeline that a file in `folder` calls `wanted`. The `importers` are
    /// the pipelines that led here by importing a step.
    fn find(
        &self,
        wanted: &str,
        folder: &Path,
        store: &Store,
        importers: &[Source],
    ) -> Result<Unchecked> {
        let candidates = Source::candidates(wanted, folder, self.built_in);
        if candidates.is_empty() {
            return self.find_run(wanted, store);
        }
        // A file may import from the built-in pipeline that it hides.
        let Some(source) = candidates.iter().find(|source| !source.is_among(importers)) else {
            let message = format!(
                "a cycle: {} takes a step from itself",
                candidates[0].label()
            );
            return Err(Error::usage(message));
        };

        let mut definition = self.read_extended(source, &[])?;
        let mut importers = importers.to_vec();
        importers.push(source.clone());
        imports::remove_undone(&mut definition);
        while let Some(import) = imports::next_pending(&definition) {
            let setting = format!("{}.{IMPORT_SETTING}", import.step);
            let folder = definition.folder_of(&setting);
            let other = self
                .load_imported(&import.pipeline, &folder, store, &importers)
                .map_err(|error| definition.locate(&setting, error))?;
            definition = imports::import_step(definition, &import.step, &other)?;
        }
        Ok(Unchecked {
            identity: source.identity(store)?,
            definition,
        })
    }

    /// Returns the pipeline of the earlier run that a pin or an id names.
    fn find_run(&self, wanted: &str, store: &Store) -> Result<Unchecked> {
        let pinned = store.pin(wanted)?.map(|pin| pin.run);
        match pinned.or(store.run(wanted)?) {
            Some(run) => restore_run(run, store),
            None => Err(self.unknown_pipeline(wanted)),
        }
    }

    /// Checks and returns the pipeline from which a step is imported.
    fn load_imported(
        &self,
        wanted: &str,
        folder: &Path,
        store: &Store,
        importers: &[Source],
    ) -> Result<Pipeline> {
        let (wanted, variant) = self.split_variant(wanted, folder, store)?;
        let found = self.find(wanted, folder, store, importers)?;
        Family::new(found, Vec::new(), self.stages)?.one_member(variant, None)
    }

    /// Reads a pipeline, merged into the one that it extends. The `descendants` are the pipelines
    /// that led here by extending it.
    fn read_extended(&self, source: &Source, descendants: &[Source]) -> Result<Definition> {
        let mut own = source.parse()?;
        let mut merged = Definition::default();
        if let Some(wanted) = Header::read(&own)?.extends {
            let mut descendants = descendants.to_vec();
            descendants.push(source.clone());
            let parent = self
                .find_parent(&wanted, source, &descendants)
                .map_err(|error| own.locate("pipeline.extends", error))?;
            merged = self.read_extended(&parent, &descendants)?;
            remove_published_scores(&mut merged);
            own.remove_from_header("extends");
        }
        merged.overlay(own)?;
        Ok(merged)
    }

    /// Returns the pipeline that `child` extends, and fails if it is among its own `descendants`.
    fn find_parent(&self, wanted: &str, child: &Source, descendants: &[Source]) -> Result<Source> {
        let mut candidates = Source::candidates(wanted, child.folder(), self.built_in);
        // A built-in pipeline means the same in any folder, so it never extends a file.
        if child.path().is_none() {
            candidates.retain(|candidate| candidate.path().is_none());
        }
        // A file may extend the built-in pipeline that it hides.
        let other = candidates.iter().find(|source| !source.is_same_as(child));
        let Some(parent) = other.or(candidates.first()) else {
            return Err(self.unknown_pipeline(wanted));
        };
        if parent.is_among(descendants) {
            let mut cycle: Vec<String> = descendants.iter().map(Source::label).collect();
            cycle.push(parent.label());
            return Err(Error::usage(format!("a cycle: {}", cycle.join(" -> "))));
        }
        Ok(parent.clone())
    }

    fn unknown_pipeline(&self, wanted: &str) -> Error {
        let shown = words::printable(wanted);
        if is_pipeline_file(wanted) {
            let message = format!("the pipeline file {shown} does not exist");
            return Error::usage(message).remedy("check the path");
        }
        let remedy = if Path::new(&format!("{wanted}.toml")).is_file() {
            format!("did you mean `{shown}.toml`?")
        } else {
            words::suggest(wanted, Source::all_named(self.built_in).keys())
        };
        Error::usage(format!("there is no pipeline `{shown}`")).remedy(remedy)
    }
}
