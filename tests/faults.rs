//! Makes the real program fail at its writes, syncs and renames, through the library in `faults.c`.

use std::fs;
use std::process::Command;
use std::thread;
use std::time::Duration;

use pipe_hash::{Digest, Random};

use crate::harness::{Answer, ENDLESS, Live, NONE, Project, Report, expand, list};

/// The options of a short run that has every stage, two checkpoints and two decoded parts.
const SHORT_RUN: &str = "--threads 1 --offline --mirror . train.updates=4 \
                         train.checkpoint_every=2 decode.save_every=3 decode.max_length=3";

/// The store remembers the digest of a file once it has been unchanged for two seconds.
const SETTLING_TIME: Duration = Duration::from_millis(2100);

/// What `faults.c` does to the program. A number is that of the call, among those that change the
/// store, at which the fault begins.
#[derive(Clone, Copy, Debug)]
enum Fault {
    None,
    Crash(usize),
    FullDisk(usize),
    Sigterm(usize),
    NoLocks,
    NodeLocalLocks,
    NoHardLinks,
}

impl Fault {
    /// Returns the value of the variable `FAULT`.
    fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Crash(_) => "crash",
            Self::FullDisk(_) => "full",
            Self::Sigterm(_) => "term",
            Self::NoLocks => "locks",
            Self::NodeLocalLocks => "local",
            Self::NoHardLinks => "links",
        }
    }

    /// Returns the value of the variable `FAULT_AT`.
    fn call(self) -> usize {
        match self {
            Self::Crash(call) | Self::FullDisk(call) | Self::Sigterm(call) => call,
            Self::None | Self::NoLocks | Self::NodeLocalLocks | Self::NoHardLinks => 0,
        }
    }

    /// Returns whether a run that met this fault ended as it should.
    fn explains(self, answer: &Answer) -> bool {
        match self {
            Self::Crash(_) => answer.code.is_none(),
            // A late signal finds nothing left to stop.
            Self::Sigterm(_) => matches!(answer.code, Some(0 | 75)),
            Self::FullDisk(_) => {
                answer.code == Some(1)
                    && answer.stderr.contains("No space left")
                    && answer.stderr.contains("pipe gc")
            }
            Self::None | Self::NoLocks | Self::NodeLocalLocks | Self::NoHardLinks => {
                answer.code == Some(0)
            }
        }
    }
}

/// A project whose commands run with `faults.c` preloaded.
struct FaultyProject {
    project: Project,
    /// A run without any fault, whose results all others must reach.
    straight: Report,
    /// The numbers of all the calls by which that run changed its store.
    calls: Vec<usize>,
}

impl FaultyProject {
    fn new() -> Self {
        let project = Project::new();
        let sha256 = Digest::of(project.read("dev.en"));
        let download = format!(
            "[download]\nfiles.a = {{ url = 'http://127.0.0.1/dev.en', sha256 = '{sha256}' }}"
        );
        project.edit("tiny.toml", "[bpe]", &format!("{download}\n[bpe]"));

        project.write("faults.c", include_str!("faults.c"));
        let mut compiler = project.program("cc");
        compiler.args("-shared -fPIC -Wall -Werror -o faults.so faults.c -ldl".split(' '));
        Answer::of(&mut compiler).ok();

        // Every run then remembers the files' digests, and so makes the same calls.
        thread::sleep(SETTLING_TIME);
        let mut counting_run = run_command(&project, "straight", Fault::None);
        counting_run.env("FAULT_COUNT", "count");
        let straight = Answer::of(&mut counting_run).ok().report();
        let count: usize = project.read("count").parse().unwrap();
        Self {
            project,
            straight,
            calls: (1..=count).collect(),
        }
    }

    fn pipe(&self, line: &str, store: &str, fault: Fault) -> Answer {
        Answer::of(&mut command(&self.project, line, store, fault))
    }

    fn run(&self, store: &str, fault: Fault) -> Answer {
        Answer::of(&mut run_command(&self.project, store, fault))
    }

    /// Checks the recovery from a fault at each of the `calls`, on two threads. Some of the
    /// recoveries must resume the training, and some the decoding.
    fn check_recoveries(&self, fault_at: fn(usize) -> Fault, calls: &[usize]) {
        let recover_at = |calls: &[usize]| -> Vec<Report> {
            let faults = calls.iter().map(|&call| fault_at(call));
            faults.map(|fault| self.check_recovery(fault)).collect()
        };
        let (first_half, second_half) = calls.split_at(calls.len() / 2);
        let recoveries = thread::scope(|threads| {
            let other_thread = threads.spawn(|| recover_at(second_half));
            let mut recoveries = recover_at(first_half);
            recoveries.extend(other_thread.join().unwrap());
            recoveries
        });

        let fault = fault_at(0).name();
        println!("{fault}: {} calls", calls.len());
        for step in ["train", "decode"] {
            let resumed = |recovery: &Report| recovery.step(step)["status"] == "resumed";
            assert!(recoveries.iter().any(resumed), "{step} after {fault}");
        }
    }

    /// Lets a run in a new store meet a fault, and checks that the next run loses nothing. Returns
    /// the report of that next run.
    fn check_recovery(&self, fault: Fault) -> Report {
        let store = format!("{}-{}", fault.name(), fault.call());
        let failed = self.run(&store, fault);
        assert!(fault.explains(&failed), "{failed:#?}");
        // The earliest faults come before the store exists.
        if self.project.path(&store).join("store.json").exists() {
            self.pipe("verify", &store, Fault::None).ok();
        }

        let updates_left = self.unsaved_updates(&store);
        let recovery = self.run(&store, Fault::None).ok().report();
        recovery.assert_same_as(&self.straight);
        assert!(recovery.updates_run() <= updates_left, "{fault:?}");

        let store = self.project.path(&store);
        assert!(list(&store.join("tmp")).is_empty());
        fs::remove_dir_all(store).unwrap();
        recovery
    }

    /// Returns how many of the four updates come after the newest snapshot in a store.
    fn unsaved_updates(&self, store: &str) -> u64 {
        let mut entries = Vec::new();
        for saved_state in list(&self.project.path(store).join("shelves")) {
            entries.extend(list(&saved_state));
        }
        let has_entry = |prefix: &str| {
            let mut names = entries.iter().map(|entry| entry.file_name().unwrap());
            names.any(|name| name.to_str().unwrap().starts_with(prefix))
        };
        if has_entry("final-4-") {
            0
        } else if has_entry("state-2-") {
            2
        } else {
            4
        }
    }
}

/// Returns a command that meets `fault` in the store of the given name.
fn command(project: &Project, line: &str, store: &str, fault: Fault) -> Command {
    // `faults.c` compares this path with those that the kernel reports, which hold no links.
    let store = fs::canonicalize(project.path("")).unwrap().join(store);
    let mut command = project.command(line);
    command
        .env("PIPE_STORE", &store)
        .env("LD_PRELOAD", project.path("faults.so"))
        .env("FAULT_ROOT", &store)
        .env("FAULT", fault.name())
        .env("FAULT_AT", fault.call().to_string());
    command
}

fn run_command(project: &Project, store: &str, fault: Fault) -> Command {
    let line = format!("run tiny.toml --json {}", expand(SHORT_RUN));
    command(project, &line, store, fault)
}

#[test]
fn a_sample_of_crashes_full_disks_and_signals_loses_nothing() {
    let faulty = FaultyProject::new();
    let faults = [Fault::Crash, Fault::FullDisk, Fault::Sigterm];
    for (seed, fault_at) in faults.into_iter().enumerate() {
        let mut random = Random::keyed(&[seed as u64]);
        let mut one_in_ten = Vec::new();
        for ten_calls in faulty.calls.chunks(10) {
            one_in_ten.push(*random.pick(ten_calls));
        }
        faulty.check_recoveries(fault_at, &one_in_ten);
    }
}

#[test]
#[ignore = "takes minutes"]
fn a_crash_or_a_full_disk_at_every_call_loses_nothing() {
    let faulty = FaultyProject::new();
    faulty.check_recoveries(Fault::Crash, &faulty.calls);
    faulty.check_recoveries(Fault::FullDisk, &faulty.calls);
}

#[test]
fn without_locks_or_hard_links_runs_are_still_right() {
    const SIMULTANEOUS_RUNS: usize = 6;
    let faulty = FaultyProject::new();
    for fault in [Fault::NoLocks, Fault::NoHardLinks] {
        let store = fault.name();
        let mut runs = Vec::new();
        for _ in 0..SIMULTANEOUS_RUNS {
            runs.push(Live::start(run_command(&faulty.project, store, fault)));
        }
        for run in runs {
            run.finish().ok().report().assert_same_as(&faulty.straight);
        }
        faulty.pipe("gc", store, fault).ok();
        faulty.pipe("verify", store, fault).ok();
        assert_eq!(faulty.run(store, fault).ok().report().ran(), NONE);
    }
}

#[test]
#[ignore = "needs the right to make a UTS namespace"]
fn a_live_lease_survives_commands_on_another_host_with_node_local_locks() {
    let faulty = FaultyProject::new();
    let project = &faulty.project;
    let options = expand(&format!(
        "{ENDLESS} --until train train.snapshot_minutes=0.001"
    ));
    let line = format!("run tiny.toml {options}");
    let training = Live::start(command(project, &line, "artifacts", Fault::NodeLocalLocks));
    training.wait_until(|| project.saved() > 0);
    let leases = list(&project.path("artifacts/tmp"));
    assert_eq!(leases.len(), 1);

    let on_login_node = |line: &str| {
        let pipe = command(project, line, "artifacts", Fault::NodeLocalLocks);
        let mut unshare = project.program("unshare");
        unshare.args(["--map-root-user", "--uts", "sh", "-c"]);
        unshare.args([r#"hostname login-node && exec env "$@""#, "sh"]);
        // The variables reach only pipe, since the library splits writes, which `unshare` must not.
        for (name, value) in pipe.get_envs() {
            if let Some(value) = value {
                unshare.arg(format!("{}={}", name.display(), value.display()));
            }
        }
        unshare.arg(pipe.get_program()).args(pipe.get_args());
        Answer::of(&mut unshare).ok()
    };
    on_login_node("gc");
    on_login_node("verify");
    let runs = on_login_node("runs --json").json();
    assert_eq!(runs["runs"][0]["status"], "running");

    assert_eq!(list(&project.path("artifacts/tmp")), leases);
    training.signal("TERM");
    training.finish().exits(75, &["saved"]);
}
