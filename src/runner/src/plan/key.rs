//! Computes a step's key, which decides whether the step is cached.
//!
//! A key is the digest of a JSON document that holds the stage's name and version, its settings,
//! and the digests of what it reads. It holds no step's name, no absolute path and no time.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pipe_contract::HostedFiles;
use pipe_hash::Digest;
use pipe_store::{Manifest, Record, StepTrace, Store, UserFile};
use serde_json::{Map, Value, json};

use crate::graph::{Edge, Step};

/// What is known about a step once all the steps that it reads have results.
#[derive(Clone)]
pub struct Keyed {
    /// The document whose digest is the key.
    pub document: Value,
    /// The step's key, and the key of its saved state.
    pub trace: StepTrace,
    /// Where each input lies in the store.
    pub inputs: Vec<StoredInput>,
    /// The files from a server whose digests the key holds.
    pub hosted_files: Option<HostedFiles>,
}

/// The contents of the files that the selected steps read from outside the store.
#[derive(Default)]
pub struct OutsideFiles {
    /// The user's files, by path.
    pub user: BTreeMap<PathBuf, UserFile>,
    /// The files of each hosted source that has been looked up, by the source's name.
    pub hosted: BTreeMap<String, HostedFiles>,
}

impl OutsideFiles {
    fn hosted_files_of(&self, step: &Step) -> Option<&HostedFiles> {
        self.hosted.get(&step.stage.hosted_source()?.name())
    }

    /// Returns the entries that a step's hosted source adds to its key. Until the source has been
    /// looked up, its name stands for its files.
    fn hosted_entries(&self, step: &Step) -> Map<String, Value> {
        let mut entries = Map::new();
        if let Some(files) = self.hosted_files_of(step) {
            for (name, digest) in &files.digests {
                entries.insert(format!("hosted: {name}"), json!(digest));
            }
        } else if let Some(source) = step.stage.hosted_source() {
            entries.insert("hosted".to_owned(), json!(source.name()));
        }
        entries
    }
}

/// One input of a step, as it lies in the store.
#[derive(Clone)]
pub struct StoredInput {
    /// The name of the input.
    pub name: String,
    /// The file or folder that the step is given.
    pub path: PathBuf,
    /// The whole output folder of the step that made it.
    pub folder: PathBuf,
    /// The files below `folder` that belong to the input.
    pub files: Manifest,
}

impl Keyed {
    /// Computes a step's keys from its keyed `settings`. `sources` has the record that each of its
    /// edges comes from, and `outside` has at least the step's own files.
    pub fn new(
        step: &Step,
        settings: Value,
        sources: &[&Record],
        outside: &OutsideFiles,
        store: &Store,
    ) -> Self {
        let mut inputs = Vec::new();
        let mut digests = outside.hosted_entries(step);
        for (edge, record) in step.edges.iter().zip(sources) {
            let input = StoredInput::new(edge, record, store);
            let digest = input.files.digest_at(&edge.output.path);
            digests.insert(edge.input.clone(), json!(digest));
            inputs.push(input);
        }
        for file in &step.files {
            let name = format!("{}: {}", file.declared.setting, file.found.name);
            digests.insert(name, json!(outside.user[&file.found.path].digest));
        }

        let document = key_document(step, settings, &digests);
        let saved_state_document = match step.stage.saved_state_key() {
            Some(part) => {
                digests.retain(|name, _| part.inputs.contains(&name.as_str()));
                key_document(step, part.settings, &digests)
            }
            None => document.clone(),
        };
        let trace = StepTrace {
            key: Digest::of_document(&document),
            // The wrapper keeps the two keys apart even if their documents are equal. `shelf` is the
            // name that stored data has for saved state.
            saved_state: Digest::of_document(&json!({"shelf": saved_state_document})),
        };
        Self {
            document,
            trace,
            inputs,
            hosted_files: outside.hosted_files_of(step).cloned(),
        }
    }
}

impl StoredInput {
    fn new(edge: &Edge, source: &Record, store: &Store) -> Self {
        let folder = store.object_path(source.output);
        Self {
            name: edge.input.clone(),
            // Collecting the components drops the slash that joining an empty path leaves.
            path: folder.join(&edge.output.path).components().collect(),
            folder,
            files: source.files.part(&edge.output.path, edge.output.only),
        }
    }
}

fn key_document(step: &Step, settings: Value, input_digests: &Map<String, Value>) -> Value {
    json!({
        "stage": step.kind.name,
        "version": step.kind.version,
        "settings": settings,
        "inputs": input_digests,
    })
}

/// Returns a step's *definition hash*, a digest of its settings and of all that leads to it.
///
/// Unlike the key, it is known before any step has run, and steps with equal definition hashes get
/// equal keys. `earlier` has those of the steps that this one reads, by their index.
pub fn definition_hash(
    step: &Step,
    earlier: &BTreeMap<usize, Digest>,
    outside: &OutsideFiles,
) -> Digest {
    let mut inputs = Vec::new();
    for edge in &step.edges {
        let source = earlier[&edge.source];
        let output = &edge.output;
        inputs.push(json!([edge.input, source, output.path, output.only]));
    }
    let mut files = Vec::new();
    for file in &step.files {
        let digest = outside.user[&file.found.path].digest;
        files.push(json!([file.declared.setting, file.found.name, digest]));
    }
    for entry in outside.hosted_entries(step) {
        files.push(json!(entry));
    }
    let stage = step.kind;
    let settings = step.stage.keyed_settings();
    Digest::of_document(&json!([stage.name, stage.version, settings, inputs, files]))
}
