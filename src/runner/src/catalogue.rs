//! Finds a pipeline by what the user calls it, and follows `extends`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use pipe_contract::StageKind;
use pipe_messages::{Error, OnPath, Result, words};
use pipe_store::Store;

use crate::definition::Definition;
use crate::pipeline::{Header, Identity, portable, project_folder};
use crate::{Family, Pipeline, imports, toml_tree};

const LOCAL_FOLDER: &str = "pipelines";

/// What a build of the program offers.
pub struct Catalogue {
    /// In the order in which steps are shown.
    pub stages: &'static [StageKind],
    /// Names and TOML.
    pub built_in: &'static [(&'static str, &'static str)],
}

pub struct Listed {
    pub name: String,
    /// Unset for a built-in pipeline.
    pub path: Option<PathBuf>,
    pub description: Result<String>,
}

#[derive(Clone)]
enum Source {
    File(PathBuf),
    BuiltIn(&'static str, &'static str),
}

impl Source {
    fn label(&self) -> String {
        match self {
            Self::File(path) => path.display().to_string(),
            Self::BuiltIn(name, _) => format!("built-in {name}"),
        }
    }

    fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File(one), Self::File(other)) => {
                fs::canonicalize(one).ok() == fs::canonicalize(other).ok()
            }
            _ => self.label() == other.label(),
        }
    }
}

impl Catalogue {
    /// `wanted` is a file, a local name, a built-in name, a pin or a run's id, tried in that order.
    pub fn load(&self, wanted: &str, overrides: &[String], store: &Store) -> Result<Family> {
        let (mut identity, definition) = self.find(wanted, Path::new(""), store, &[])?;
        let parsed = overrides
            .iter()
            .map(|written| toml_tree::parse_override(written, &working_folder()?));
        identity.overrides.extend_from_slice(overrides);
        if !overrides.is_empty() {
            (identity.recorded, identity.seed) = (None, None);
        }
        Family::new(
            identity,
            definition,
            parsed.collect::<Result<_>>()?,
            self.stages,
        )
    }

    /// `importers` are the files that led here through a step's `pipeline`.
    fn find(
        &self,
        wanted: &str,
        folder: &Path,
        store: &Store,
        importers: &[Source],
    ) -> Result<(Identity, Definition)> {
        let mut found: Vec<_> = self.candidates(wanted, folder).collect();
        found.sort_by_key(|source| importers.iter().any(|importer| importer.is(source)));
        let Some(source) = found.first() else {
            let run = store.pin(wanted)?.map(|pin| pin.run).or(store.run(wanted)?);
            return Pipeline::restore(run.ok_or_else(|| self.unknown(wanted))?, store);
        };
        if importers.iter().any(|importer| importer.is(source)) {
            return Err(Error::usage(format!(
                "a cycle: {} takes a step from itself",
                source.label()
            )));
        }
        let (mut definition, importers) = (
            self.read(source, &mut Vec::new())?,
            [importers, &found[..1]].concat(),
        );
        while let Some((step, other)) = imports::next(&mut definition) {
            let setting = format!("{step}.pipeline");
            let folder = definition
                .origin(&setting)
                .map(|origin| origin.folder.clone())
                .unwrap_or_default();
            let pipeline =
                self.find(&other, &folder, store, &importers)
                    .and_then(|(identity, written)| {
                        let family = Family::new(identity, written, Vec::new(), self.stages)?;
                        family.member(family.first(), None)
                    });
            let pipeline = pipeline.map_err(|error| definition.place(&setting, error))?;
            definition = imports::import(definition, &step, &pipeline)?;
        }
        Ok((Self::identify(source, store)?, definition))
    }

    /// A local pipeline hides the built-in one of its name.
    pub fn list(&self) -> Vec<Listed> {
        let listed = |(name, source): (String, Source)| {
            let header = self
                .read(&source, &mut Vec::new())
                .and_then(|definition| Header::read(&definition));
            let path = if let Source::File(path) = source {
                Some(path)
            } else {
                None
            };
            Listed {
                name,
                path,
                description: header.map(|header| header.description),
            }
        };
        self.sources().into_iter().map(listed).collect()
    }

    fn sources(&self) -> BTreeMap<String, Source> {
        let built_in = self
            .built_in
            .iter()
            .map(|(name, text)| ((*name).to_owned(), Source::BuiltIn(name, text)));
        let paths = fs::read_dir(LOCAL_FOLDER)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let local = paths.filter(|path| {
            path.extension()
                .is_some_and(|extension| extension == "toml")
        });
        built_in
            .chain(local.map(|path| (stem(&path), Source::File(path))))
            .collect()
    }

    /// `folder` is what a path is relative to.
    fn candidates(&self, wanted: &str, folder: &Path) -> impl Iterator<Item = Source> {
        let file = format!("{wanted}.toml");
        let paths = match (is_pipeline_file(wanted), folder.as_os_str().is_empty()) {
            (true, _) => vec![folder.join(wanted)],
            (false, true) => vec![Path::new(LOCAL_FOLDER).join(file)],
            (false, false) => vec![folder.join(&file), Path::new(LOCAL_FOLDER).join(file)],
        };
        let built_in = self.built_in.iter().find(|(name, _)| *name == wanted);
        let files = paths
            .into_iter()
            .filter(|path| path.is_file())
            .map(Source::File);
        files.chain(built_in.map(|(name, text)| Source::BuiltIn(name, text)))
    }

    fn unknown(&self, wanted: &str) -> Error {
        let shown = words::printable(wanted);
        if is_pipeline_file(wanted) {
            return Error::usage(format!("the pipeline file {shown} does not exist"))
                .remedy("check the path");
        }
        let remedy = match Path::new(&format!("{wanted}.toml")).is_file() {
            true => format!("did you mean `{shown}.toml`?"),
            false => words::suggest(wanted, self.sources().keys()),
        };
        Error::usage(format!("there is no pipeline `{shown}`")).remedy(remedy)
    }

    fn identify(source: &Source, store: &Store) -> Result<Identity> {
        let (name, lineage) = match source {
            Source::BuiltIn(name, _) => ((*name).to_owned(), source.label()),
            Source::File(path) => (
                stem(path),
                portable(
                    &fs::canonicalize(path).reading(path)?,
                    &project_folder(store),
                )
                .display()
                .to_string(),
            ),
        };
        Ok(Identity {
            name,
            lineage,
            overrides: Vec::new(),
            variant: None,
            seed: None,
            smoke: false,
            recorded: None,
        })
    }

    /// `children` are the files that led here through `extends`.
    fn read(&self, source: &Source, children: &mut Vec<Source>) -> Result<Definition> {
        let (bytes, folder) = match source {
            Source::BuiltIn(_, text) => (text.as_bytes().to_vec(), Path::new(".")),
            Source::File(path) => {
                let folder = path
                    .parent()
                    .filter(|folder| !folder.as_os_str().is_empty());
                (
                    fs::read(path).reading(path)?,
                    folder.unwrap_or(Path::new(".")),
                )
            }
        };
        let mut own = toml_tree::parse_file(
            &bytes,
            &source.label(),
            &fs::canonicalize(folder).reading(folder)?,
        )?;
        let mut definition = Definition::default();
        if let Some(wanted) = Header::read(&own)?.extends {
            children.push(source.clone());
            let mut found: Vec<_> = self.candidates(&wanted, folder).collect();
            // A built-in pipeline means the same anywhere, and a file may extend the built-in one that it hides.
            found.retain(|parent| {
                !matches!((source, parent), (Source::BuiltIn(..), Source::File(_)))
            });
            let Some(parent) = found
                .iter()
                .find(|parent| !parent.is(source))
                .or(found.first())
            else {
                return Err(own.place("pipeline.extends", self.unknown(&wanted)));
            };
            if children.iter().any(|child| child.is(parent)) {
                let cycle: Vec<_> = children.iter().chain([parent]).map(Source::label).collect();
                return Err(own.error(
                    "pipeline.extends",
                    format!("a cycle: {}", cycle.join(" -> ")),
                ));
            }
            definition = self.read(parent, children)?;
            Family::forget_published(&mut definition);
            Header::forget(&mut own, "extends");
        }
        definition.overlay(own).map(|()| definition)
    }
}

fn stem(path: &Path) -> String {
    path.file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

fn working_folder() -> Result<PathBuf> {
    std::env::current_dir().reading(Path::new("."))
}

/// Whether `wanted` means a pipeline by its file, not by its name.
pub fn is_pipeline_file(wanted: &str) -> bool {
    wanted.to_ascii_lowercase().ends_with(".toml")
}
