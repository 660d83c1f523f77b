//! Fetches a model from the Hugging Face Hub, into the cache that Hugging Face's own tools use.

mod cache;
mod client;
mod lookup;
mod variables;

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

use pipe_messages::{Error, ErrorKind, Progress, Result, SettingError};
use pipe_model::{HuggingFaceFolder, ModelFolder};

use cache::{Cache, is_commit};
use client::Client;

/// One revision of a model on the Hub.
pub struct HubModel {
    /// The model's name, such as `google-t5/t5-small`.
    pub name: String,
    /// A branch, a tag or a commit.
    pub revision: String,
}

/// A model's files in the cache.
pub struct Snapshot {
    pub folder: PathBuf,
    /// The commit that the files are from.
    pub commit: String,
}

impl HubModel {
    /// Checks the name and the revision, both of which become part of a URL and of a path.
    pub fn new(name: &str, revision: Option<&str>) -> Result<Self, SettingError> {
        let is_name = is_plain_path(name) && name.matches('/').count() <= 1 && !name.contains("--");
        let problem = "is not a model's name, such as google-t5/t5-small";
        SettingError::unless(is_name, "hub", problem)?;
        let revision = revision.unwrap_or("main");
        let problem = "is not the name of a branch, a tag or a commit";
        SettingError::unless(is_plain_path(revision), "revision", problem)?;
        Ok(Self {
            name: name.to_owned(),
            revision: revision.to_owned(),
        })
    }

    /// Returns whether the revision is a commit, which always stands for the same files.
    pub fn is_pinned(&self) -> bool {
        is_commit(&self.revision)
    }

    /// Returns the same model at a `commit`.
    pub fn at(&self, commit: &str) -> Self {
        Self {
            name: self.name.clone(),
            revision: commit.to_owned(),
        }
    }

    /// Returns the files that the cache has for this revision, if the weights are among them.
    pub fn cached(&self) -> Option<Snapshot> {
        let cache = Cache::of(&self.name).ok()?;
        let snapshot = cache.snapshot(&cache.commit_of(&self.revision)?);
        let has_weights = snapshot.weight_files().is_some();
        has_weights.then_some(snapshot)
    }

    /// Downloads whatever the cache lacks. Offline, or if the Hub is down, the cache must suffice.
    pub fn fetch(
        &self,
        offline: bool,
        progress: &dyn Progress,
        stop: &AtomicBool,
    ) -> Result<Snapshot> {
        if offline || variables::is_offline() {
            let problem = format!(
                "{} is not in the Hugging Face cache, and this is offline",
                self.name
            );
            let remedy = "run once with the network, or copy its files and name their `folder`";
            return self.cached().ok_or(Error::usage(problem).remedy(remedy));
        }
        let error = match self.download(progress, stop) {
            Err(error) if error.kind == ErrorKind::Failure => error,
            other => return other,
        };
        let Some(snapshot) = self.cached() else {
            return Err(error);
        };
        progress.warn(&format!(
            "{error}; using the copy in the Hugging Face cache"
        ));
        Ok(snapshot)
    }

    fn download(&self, progress: &dyn Progress, stop: &AtomicBool) -> Result<Snapshot> {
        let cache = Cache::of(&self.name)?;
        let client = Client::new(&self.name, &cache, progress, stop)?;
        let commit = self.current_commit(&client)?;
        let snapshot = cache.snapshot(&commit);
        if !client.provide(&commit, ModelFolder::CONFIG)? {
            return Err(self.not_found());
        }
        // This refuses an unsupported kind of model before its weights are fetched.
        HuggingFaceFolder::open(&snapshot.folder)?;

        // The weights come last, so a cache that has them has the other files too.
        client.provide(&commit, HuggingFaceFolder::MODEL_CARD)?;
        for name in HuggingFaceFolder::SMALL_FILES {
            client.provide(&commit, name)?;
        }
        provide_weights(&client, &snapshot)?;
        cache.set_commit(&self.revision, &commit)?;
        Ok(snapshot)
    }

    /// Asks the Hub which commit the revision stands for, unless it is one.
    fn current_commit(&self, client: &Client) -> Result<String> {
        if self.is_pinned() {
            return Ok(self.revision.clone());
        }
        let config = client.describe(&self.revision, ModelFolder::CONFIG)?;
        Ok(config.ok_or_else(|| self.not_found())?.commit)
    }

    fn not_found(&self) -> Error {
        let problem = format!(
            "the Hub has no model {} at the revision {}",
            self.name, self.revision
        );
        Error::usage(problem).remedy("check both; a folder on this machine is named by `folder`")
    }
}

/// Fetches the weights in the first format that the model has them in.
fn provide_weights(client: &Client, snapshot: &Snapshot) -> Result<()> {
    let commit = &snapshot.commit;
    for name in HuggingFaceFolder::WEIGHT_FILES {
        if client.provide(commit, name)? {
            break;
        }
        let index = HuggingFaceFolder::index_name(name);
        if client.provide(commit, &index)? {
            for shard in HuggingFaceFolder::shard_names(&snapshot.folder.join(index))? {
                client.provide(commit, &shard)?;
            }
            break;
        }
    }
    Ok(())
}

fn is_plain_path(text: &str) -> bool {
    let is_allowed =
        |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
    text.split('/')
        .all(|part| !part.is_empty() && !part.starts_with('.') && part.chars().all(is_allowed))
}
