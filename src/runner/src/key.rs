//! A key is the digest of a document: the stage, its version, its settings and the digests of what it reads.

use std::path::PathBuf;

use pipe_hash::Digest;
use pipe_store::{Manifest, Record, StepTrace, Store};
use serde_json::{Map, Value, json};

use crate::Step;

/// One input, as it lies in the store.
#[derive(Clone)]
pub(crate) struct StoredInput {
    pub name: String,
    pub path: PathBuf,
    /// The feeding step's folder, and the files in it that are read.
    pub folder: PathBuf,
    pub files: Manifest,
}

#[derive(Clone)]
pub(crate) struct Keyed {
    pub document: Value,
    pub trace: StepTrace,
    pub inputs: Vec<StoredInput>,
}

impl Keyed {
    /// `sources` has a record for each of the step's wires, and `files` a digest for each of its local files.
    pub fn new(step: &Step, sources: &[&Record], files: &[Digest], store: &Store) -> Self {
        let (mut digests, mut inputs) = (Map::new(), Vec::new());
        for (wire, record) in step.wires.iter().zip(sources) {
            let (folder, files) = (
                store.object_path(record.output),
                record.files.part(&wire.output.path, wire.output.only),
            );
            digests.insert(
                wire.input.clone(),
                json!(files.digest_at(&wire.output.path)),
            );
            let path = folder.join(&wire.output.path).components().collect();
            inputs.push(StoredInput {
                name: wire.input.clone(),
                path,
                folder,
                files,
            });
        }
        for ((file, found), digest) in step.files.iter().zip(files) {
            digests.insert(format!("{}: {}", file.setting, found.name), json!(digest));
        }
        let with = |settings: Value, inputs: &Map<String, Value>| {
            let (stage, version) = (step.kind.name, step.kind.version);
            json!({"stage": stage, "version": version, "settings": settings, "inputs": inputs})
        };
        let document = with(step.stage.keyed_settings(), &digests);
        let shelved = step.stage.saved_state_key().map(|part| {
            digests.retain(|name, _| part.inputs.contains(&name.as_str()));
            with(part.settings, &digests)
        });
        let saved_state =
            Digest::of_document(&json!({"shelf": shelved.as_ref().unwrap_or(&document)}));
        Self {
            trace: StepTrace {
                key: Digest::of_document(&document),
                saved_state,
            },
            document,
            inputs,
        }
    }
}
