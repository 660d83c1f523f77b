//! A project folder with a pipeline that runs in a blink, and ways to look at what `pipe` did in it.

mod answer;
mod live;
mod process;
mod server;
#[path = "../../src/ops/src/tests/simulator.rs"]
mod simulator;
mod slurm;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use pipe_hash::Digest;
use pipe_text::grammar::{self, Split};
use serde_json::Value;

pub use answer::{Answer, Report};
pub use live::Live;
#[cfg(feature = "mpi")]
pub use process::Process;
pub use server::{Reply, Server};
pub use slurm::{Cluster, log};

/// An epoch is 6 updates.
pub const TINY: &str = r#"
[corpus]
source = "en"
target = "de"
train.own = { files = ["train.en", "train.de"] }
dev.own = { files = ["dev.en", "dev.de"] }
test.own = { files = ["test.en", "test.de"] }

[bpe]
vocab_size = 400

[batch]
tokens = 400

[train]
updates = 20
warmup = 10
peak_learning_rate = 0.01
checkpoint_every = 5
model = { layers = 1, d_model = 16, d_ff = 32, heads = 2 }

[average]
last = 2

[decode]
extra_length = 2

[score]
"#;

pub const ALL: [&str; 7] = [
    "corpus", "bpe", "batch", "train", "average", "decode", "score",
];
pub const NONE: [&str; 0] = [];
pub const ENDLESS: &str = "train.updates=10000000 train.checkpoint_every=1000000";

pub struct Project {
    folder: tempfile::TempDir,
    /// Set for every command.
    pub variables: BTreeMap<&'static str, OsString>,
}

impl Project {
    pub fn empty() -> Self {
        Self {
            folder: tempfile::tempdir().unwrap(),
            variables: BTreeMap::new(),
        }
    }

    /// With `tiny.toml` and its files.
    pub fn new() -> Self {
        let project = Self::empty();
        project.write("tiny.toml", TINY);
        for (name, split, count) in [
            ("train", Split::Train, 50),
            ("dev", Split::Dev, 6),
            ("test", Split::Test, 6),
        ] {
            for (side, language) in ["en", "de"].iter().enumerate() {
                let text: String = grammar::sentences(split)
                    .take(count)
                    .map(|pair| pair[side].clone() + "\n")
                    .collect();
                project.write(&format!("{name}.{language}"), text);
            }
        }
        project
    }

    /// [`Self::new`], on a machine with a simulated GPU.
    pub fn with_gpu() -> Self {
        Self {
            variables: [("PIPE_CUDA_SIMULATOR", simulator::LIBRARY.as_os_str().into())].into(),
            ..Self::new()
        }
    }

    /// [`Self::new`], after one run.
    pub fn trained() -> (Self, Report) {
        let project = Self::new();
        let report = project.run("");
        (project, report)
    }

    /// [`Self::new`], with other training files.
    pub fn with_train(source: impl AsRef<[u8]>, target: impl AsRef<[u8]>) -> Self {
        let project = Self::new();
        project.write("train.en", source);
        project.write("train.de", target);
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn edit(&self, name: &str, from: &str, to: &str) {
        assert!(self.read(name).contains(from), "{name} has no {from:?}");
        self.write(name, self.read(name).replacen(from, to, 1));
    }

    /// The words of `line` are the arguments.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_pipe"));
        command.args(line.split_whitespace());
        command
    }

    pub fn program(&self, name: &str) -> Command {
        let mut command = Command::new(name);
        command.current_dir(self.folder.path());
        for proxy in ["http_proxy", "https_proxy", "all_proxy"] {
            command.env_remove(proxy).env_remove(proxy.to_uppercase());
        }
        command
            .env_remove("PIPE_STORE")
            .env_remove("PIPE_MIRROR")
            .env_remove("CLICOLOR_FORCE");
        command
            .env_remove("PIPE_CUDA_SIMULATOR")
            .envs(&self.variables);
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn pipe(&self, line: &str) -> Answer {
        Answer::of(&mut self.command(line))
    }

    pub fn feed(&self, line: &str, input: impl AsRef<[u8]>) -> Answer {
        let mut child = self.command(line).stdin(Stdio::piped()).spawn().unwrap();
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref().to_vec());
        std::thread::spawn(move || stdin.write_all(&input));
        Answer::new(line, child.wait_with_output().unwrap())
    }

    pub fn run(&self, options: &str) -> Report {
        self.pipe(&format!("run tiny.toml --json {}", expand(options)))
            .ok()
            .report()
    }

    pub fn try_run(&self, options: &str) -> Answer {
        self.pipe(&format!("run tiny.toml --json {}", expand(options)))
    }

    pub fn start(&self, options: &str) -> Live {
        Live::start(self.command(&format!("run tiny.toml --json {}", expand(options))))
    }

    /// The same run in a store that has seen nothing.
    pub fn straight(&self, options: &str) -> Report {
        let store = tempfile::tempdir_in(self.folder.path()).unwrap().keep();
        self.run(&format!("{options} --store {}", store.display()))
    }

    pub fn plan(&self, options: &str) -> Report {
        self.pipe(&format!("plan tiny.toml --json {}", expand(options)))
            .ok()
            .report()
    }

    /// The rows that a query finds, each as a list. `subject` is a step and its options.
    pub fn sql(&self, subject: &str, query: &str) -> Vec<Value> {
        let answer = Answer::of(
            self.command(&format!(
                "inspect tiny.toml {} --json --sql",
                expand(subject)
            ))
            .arg(query),
        );
        answer.ok().json().as_array().unwrap().clone()
    }

    /// The entries on every shelf whose names start so.
    pub fn shelved(&self, prefix: &str) -> Vec<PathBuf> {
        let entries = list(&self.path("artifacts/shelves"))
            .into_iter()
            .flat_map(|shelf| list(&shelf));
        entries
            .filter(|entry| {
                entry
                    .file_name()
                    .unwrap()
                    .to_str()
                    .unwrap()
                    .starts_with(prefix)
            })
            .collect()
    }

    /// The update of the newest snapshot on the shelf.
    pub fn saved(&self) -> u64 {
        let entries = [self.shelved("state-"), self.shelved("final-")].concat();
        let update = |entry: &PathBuf| entry.file_name()?.to_str()?.split('-').nth(1)?.parse().ok();
        entries.iter().filter_map(update).max().unwrap_or(0)
    }
}

/// A path in the repository.
pub fn own(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn shared(path: &str) -> PathBuf {
    own("../shared").join(path)
}

/// `PIPE_TEST_PYTHON` names the interpreter.
pub fn python(project: &Project) -> Command {
    let mut command =
        Command::new(std::env::var_os("PIPE_TEST_PYTHON").unwrap_or("python3".into()));
    command
        .current_dir(project.path(""))
        .env("PYTHONDONTWRITEBYTECODE", "1");
    command
}

/// One column of some rows.
pub fn column(rows: &[Value], name: &str) -> Vec<Value> {
    rows.iter().map(|row| row[name].clone()).collect()
}

/// Puts `--set` before each word that is a setting.
pub fn expand(options: &str) -> String {
    let words = options.split_whitespace().map(|word| {
        if word.contains('=') {
            format!("--set {word}")
        } else {
            word.to_owned()
        }
    });
    words.collect::<Vec<_>>().join(" ")
}

pub fn list(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths
}

/// The digest of every file below a folder.
pub fn contents(folder: &Path) -> BTreeMap<PathBuf, Digest> {
    let below = |path: PathBuf| {
        let name = PathBuf::from(path.file_name().unwrap());
        match path.is_dir() {
            true => contents(&path)
                .into_iter()
                .map(|(file, digest)| (name.join(file), digest))
                .collect(),
            false => vec![(name, Digest::of_file(&path).unwrap())],
        }
    };
    list(folder).into_iter().flat_map(below).collect()
}

pub fn copy_folder(from: &Path, to: &Path) {
    for file in contents(from).keys() {
        fs::create_dir_all(to.join(file).parent().unwrap()).unwrap();
        fs::write(to.join(file), fs::read(from.join(file)).unwrap()).unwrap();
    }
}

/// Changes a stored file in place, as a failing disk would.
pub fn damage(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::set_permissions(path, fs::Permissions::from_mode(0o644)).unwrap();
    fs::write(path, bytes).unwrap();
}

pub fn flip_a_bit(path: &Path) {
    damage(path, |bytes| *bytes.iter_mut().nth_back(19).unwrap() ^= 1);
}

/// A gzipped tar archive.
pub fn archive(members: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in members {
        let mut header = tar::Header::new_gnu();
        // Set by hand, since the library would drop a leading `./`.
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(bytes.len() as u64);
        header.set_cksum();
        archive.append(&header, bytes.as_slice()).unwrap();
    }
    gzip(&archive.into_inner().unwrap())
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}
