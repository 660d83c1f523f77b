//! A temporary folder with a pipeline and its data, in which a test runs `pipe`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use pipe_text::grammar::{self, Split};
use serde_json::Value;

use super::answer::Answer;
use super::files::list;
use super::live::Live;
use super::report::Report;
use super::simulator;

/// The pipeline `tiny.toml`, which runs in a fraction of a second. An epoch is 6 updates.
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

/// The steps of `tiny.toml`, in order.
pub const ALL: [&str; 7] = [
    "corpus", "bpe", "batch", "train", "average", "decode", "score",
];

/// No steps, for comparing with [`Report::ran`].
pub const NONE: [&str; 0] = [];

/// Settings for a training that goes on until the test stops it.
pub const ENDLESS: &str = "train.updates=10000000 train.checkpoint_every=1000000";

/// Variables of the developer's shell that would change what a test sees.
const CLEARED_VARIABLES: [&str; 11] = [
    "PIPE_STORE",
    "PIPE_MIRROR",
    "PIPE_REMOTE",
    "PIPE_CUDA_SIMULATOR",
    "CLICOLOR_FORCE",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
];

/// A temporary folder, which is deleted when this is dropped.
///
/// The methods that take `options` split them at spaces, and take each word with a `=` but no
/// leading `-` for a setting, as in `"train.updates=5 --until train"`.
pub struct Project {
    folder: tempfile::TempDir,
    /// These environment variables are set for every command.
    pub variables: BTreeMap<&'static str, OsString>,
}

impl Project {
    /// Makes a project without any file.
    pub fn empty() -> Self {
        Self {
            folder: tempfile::tempdir().unwrap(),
            variables: BTreeMap::new(),
        }
    }

    /// Makes a project with `tiny.toml` and its data.
    pub fn new() -> Self {
        let project = Self::empty();
        project.write("tiny.toml", TINY);
        project.write_pairs("train", Split::Train, 50);
        project.write_pairs("dev", Split::Dev, 6);
        project.write_pairs("test", Split::Test, 6);
        project
    }

    /// Writes `count` pairs of the demo's grammar to `NAME.en` and `NAME.de`.
    fn write_pairs(&self, name: &str, split: Split, count: usize) {
        let mut english = String::new();
        let mut german = String::new();
        for [source, target] in grammar::sentences(split).take(count) {
            english += &format!("{source}\n");
            german += &format!("{target}\n");
        }
        self.write(&format!("{name}.en"), english);
        self.write(&format!("{name}.de"), german);
    }

    /// Makes a project as [`Self::new`] does, on a machine with a simulated GPU.
    pub fn with_gpu() -> Self {
        let mut project = Self::new();
        let library = simulator::LIBRARY.as_os_str().into();
        project.variables.insert("PIPE_CUDA_SIMULATOR", library);
        project
    }

    /// Makes a project as [`Self::new`] does, and runs its pipeline once.
    pub fn trained() -> (Self, Report) {
        let project = Self::new();
        let report = project.run("");
        (project, report)
    }

    /// Makes a project as [`Self::new`] does, with other training files.
    pub fn with_train(source: impl AsRef<[u8]>, target: impl AsRef<[u8]>) -> Self {
        let project = Self::new();
        project.write("train.en", source);
        project.write("train.de", target);
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file, and makes the folders above it.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Replaces the first `from` in a file, which must have one.
    pub fn edit(&self, name: &str, from: &str, to: &str) {
        let text = self.read(name);
        assert!(text.contains(from), "{name} has no {from:?}");
        self.write(name, text.replacen(from, to, 1));
    }

    /// Prepares `pipe`, with the words of `line` as its arguments.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_pipe"));
        command.args(line.split_whitespace());
        command
    }

    /// Prepares any program to run in the project, with its output captured.
    pub fn program(&self, name: &str) -> Command {
        let mut command = Command::new(name);
        command.current_dir(self.folder.path());
        for variable in CLEARED_VARIABLES {
            command.env_remove(variable);
        }
        command.envs(&self.variables);
        command.stdin(Stdio::null());
        command.stdout(Stdio::piped());
        command.stderr(Stdio::piped());
        command
    }

    /// Runs `pipe`, with the words of `line` as its arguments.
    pub fn pipe(&self, line: &str) -> Answer {
        Answer::of(&mut self.command(line))
    }

    /// Runs `pipe` with `input` on its stdin.
    pub fn pipe_with_stdin(&self, line: &str, input: impl AsRef<[u8]>) -> Answer {
        let mut child = self.command(line).stdin(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let input = input.as_ref().to_vec();
        // Another thread writes, since the command may fill its stdout before it has read all.
        std::thread::spawn(move || stdin.write_all(&input));
        Answer::new(line, child.wait_with_output().unwrap())
    }

    /// Runs `tiny.toml`, which must succeed.
    #[track_caller]
    pub fn run(&self, options: &str) -> Report {
        self.try_run(options).ok().report()
    }

    /// Runs `tiny.toml`, which may fail.
    pub fn try_run(&self, options: &str) -> Answer {
        Answer::of(&mut self.run_command(options))
    }

    /// Starts `tiny.toml` without waiting for it.
    pub fn start(&self, options: &str) -> Live {
        Live::start(self.run_command(options))
    }

    fn run_command(&self, options: &str) -> Command {
        self.command(&format!("run tiny.toml --json {}", expand(options)))
    }

    /// Runs `tiny.toml` in a new, empty store, so that nothing is cached or resumed.
    pub fn run_uncached(&self, options: &str) -> Report {
        let store = tempfile::tempdir_in(self.folder.path()).unwrap().keep();
        self.run(&format!("{options} --store {}", store.display()))
    }

    /// Plans `tiny.toml`, which must succeed.
    pub fn plan(&self, options: &str) -> Report {
        let line = format!("plan tiny.toml --json {}", expand(options));
        self.pipe(&line).ok().report()
    }

    /// Returns the rows that a query finds. `subject` is a step's name and any options.
    pub fn sql(&self, subject: &str, query: &str) -> Vec<Value> {
        let line = format!("inspect tiny.toml {} --json --sql", expand(subject));
        let answer = Answer::of(self.command(&line).arg(query)).ok();
        answer.json().as_array().unwrap().clone()
    }

    /// Returns the checkpoints and snapshots of all trainings whose names start with `prefix`.
    pub fn saved_entries(&self, prefix: &str) -> Vec<PathBuf> {
        let mut entries = Vec::new();
        for training in list(&self.path("artifacts/shelves")) {
            entries.extend(list(&training));
        }
        entries.retain(|entry| file_name(entry).starts_with(prefix));
        entries
    }

    /// Returns the update of the newest snapshot, or 0 if there is none.
    pub fn saved(&self) -> u64 {
        let mut snapshots = self.saved_entries("state-");
        snapshots.extend(self.saved_entries("final-"));
        let updates = snapshots.iter().filter_map(|path| update_of(path));
        updates.max().unwrap_or(0)
    }
}

fn file_name(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}

/// Reads the number in a snapshot's name, such as `state-000020`.
fn update_of(snapshot: &Path) -> Option<u64> {
    let number = file_name(snapshot).split('-').nth(1)?;
    number.parse().ok()
}

/// Prepares Python to run in the project. `PIPE_TEST_PYTHON` names the interpreter.
pub fn python(project: &Project) -> Command {
    let interpreter = std::env::var_os("PIPE_TEST_PYTHON").unwrap_or("python3".into());
    let mut command = Command::new(interpreter);
    command.current_dir(project.path(""));
    command.env("PYTHONDONTWRITEBYTECODE", "1");
    command
}

/// Puts `--set` before each word that is a setting.
pub fn expand(options: &str) -> String {
    let mut words = Vec::new();
    for word in options.split_whitespace() {
        if word.contains('=') && !word.starts_with('-') {
            words.push("--set");
        }
        words.push(word);
    }
    words.join(" ")
}
