//! Computes a step's key, which decides whether the step is cached.
//!
//! A key is the digest of a JSON document that holds the stage's name and version, its settings,
//! and the digests of what it reads. It holds no step's name, no absolute path and no time.

use std::collections::BTreeMap;
use std::path::PathBuf;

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
    /// Computes a step's keys from its keyed `settings`. `sources` has the record that each of its edges comes from, and
    /// `user_files` has at least the step's own files.
    pub fn new(
        step: &Step,
        settings: Value,
        sources: &[&Record],
        user_files: &BTreeMap<PathBuf, UserFile>,
        store: &Store,
    ) -> Self {
        let mut inputs = Vec::new();
        let mut digests = Map::new();
        for (edge, record) in step.edges.iter().zip(sources) {
            let input = StoredInput::new(edge, record, store);
            let digest = input.files.digest_at(&edge.output.path);
            digests.insert(edge.input.clone(), json!(digest));
            inputs.push(input);
        }
        for file in &step.files {
            let name = format!("{}: {}", file.declared.setting, file.found.name);
            digests.insert(name, json!(user_files[&file.found.path].digest));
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
    user_files: &BTreeMap<PathBuf, UserFile>,
) -> Digest {
    let mut inputs = Vec::new();
    for edge in &step.edges {
        let source = earlier[&edge.source];
        let output = &edge.output;
        inputs.push(json!([edge.input, source, output.path, output.only]));
    }
    let mut files = Vec::new();
    for file in &step.files {
        let digest = user_files[&file.found.path].digest;
        files.push(json!([file.declared.setting, file.found.name, digest]));
    }
    let stage = step.kind;
    let settings = step.stage.keyed_settings();
    Digest::of_document(&json!([stage.name, stage.version, settings, inputs, files]))
}
