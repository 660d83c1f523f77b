//! Fails the real program at its writes, syncs and renames, through the library in `faults.c`.

use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use pipe_hash::{Digest, Random};

use crate::harness::*;

/// Every stage, two checkpoints and two decoded parts.
const SMALL: &str = "--threads 1 --offline --mirror . train.updates=4 train.checkpoint_every=2 decode.save_every=3 decode.max_length=3";

struct Rig(Project);

impl Rig {
    fn new() -> Self {
        let project = Project::new();
        let sha256 = Digest::of(project.read("dev.en"));
        project.edit(
            "tiny.toml",
            "[bpe]",
            &format!("[download]\nfiles.a = {{ url = 'http://127.0.0.1/dev.en', sha256 = '{sha256}' }}\n[bpe]"),
        );
        project.write("faults.c", include_str!("faults.c"));
        let mut compiler = Command::new("cc");
        Answer::of(
            compiler
                .args("-shared -fPIC -Wall -Werror -o faults.so faults.c -ldl".split(' '))
                .current_dir(project.path("")),
        )
        .ok();
        // Files this old have their digests remembered, so every run makes the same calls.
        std::thread::sleep(std::time::Duration::from_millis(2100));
        Self(project)
    }

    fn command(&self, line: &str, store: &str, (fault, at): (&str, usize)) -> Command {
        let (mut command, store) = (
            self.0.command(line),
            fs::canonicalize(self.0.path("")).unwrap().join(store),
        );
        command
            .env("PIPE_STORE", &store)
            .env("FAULT_ROOT", &store)
            .env("LD_PRELOAD", self.0.path("faults.so"));
        command.env("FAULT", fault).env("FAULT_AT", at.to_string());
        command
    }

    fn run(&self, store: &str, fault: (&str, usize)) -> Command {
        self.command(
            &format!("run tiny.toml --json {}", expand(SMALL)),
            store,
            fault,
        )
    }

    /// Fails a run at each chosen call. Returns how often the next run then resumed `train`, and `decode`.
    fn sweep(&self, fault: &str, choose: impl Fn(Vec<usize>) -> Vec<usize>) -> [usize; 2] {
        let straight = Answer::of(
            self.run(&format!("straight-{fault}"), ("none", 0))
                .env("FAULT_COUNT", "count"),
        )
        .ok()
        .report();
        let (calls, resumed) = (
            choose((1..=self.0.read("count").parse().unwrap()).collect()),
            [0, 0].map(AtomicUsize::new),
        );
        let check = |at: &usize| {
            let store = format!("{fault}-{at}");
            let failed = Answer::of(&mut self.run(&store, (fault, *at)));
            match (fault, failed.code) {
                ("crash", None) | ("term", Some(0 | 75)) => {}
                ("full", Some(1))
                    if failed.stderr.contains("No space left")
                        && failed.stderr.contains("pipe gc") => {}
                _ => panic!("{failed:#?}"),
            }
            Answer::of(&mut self.command("verify", &store, ("none", 0))).ok();
            let states = list(&self.0.path(&store).join("shelves"))
                .iter()
                .flat_map(|shelf| list(shelf))
                .collect::<Vec<_>>();
            let has = |name: &str| {
                states
                    .iter()
                    .any(|entry| entry.to_str().unwrap().contains(name))
            };
            let next = Answer::of(&mut self.run(&store, ("none", 0))).ok().report();
            next.assert_same_as(&straight);
            assert!(
                next.updates_run()
                    <= if has("/final-4-") {
                        0
                    } else if has("/state-2-") {
                        2
                    } else {
                        4
                    },
                "{fault} at {at}"
            );
            assert!(list(&self.0.path(&store).join("tmp")).is_empty());
            for (count, step) in resumed.iter().zip(["train", "decode"]) {
                count.fetch_add(
                    usize::from(next.step(step)["status"] == "resumed"),
                    Ordering::Relaxed,
                );
            }
            fs::remove_dir_all(self.0.path(&store)).unwrap();
        };
        std::thread::scope(|threads| {
            calls
                .chunks(calls.len().div_ceil(2))
                .for_each(|half| drop(threads.spawn(|| half.iter().for_each(check))));
        });
        println!("{fault}: {} calls", calls.len());
        resumed.map(AtomicUsize::into_inner)
    }
}

#[test]
fn a_sample_of_crashes_full_disks_and_signals_loses_nothing() {
    let rig = Rig::new();
    for (seed, fault) in (0..).zip(["crash", "full", "term"]) {
        let one_in_ten = |calls: Vec<usize>| {
            let mut random = Random::keyed(&[seed]);
            calls.chunks(10).map(|calls| *random.pick(calls)).collect()
        };
        assert!(
            rig.sweep(fault, one_in_ten)
                .iter()
                .all(|resumed| *resumed > 0),
            "{fault}"
        );
    }
}

#[test]
#[ignore = "takes minutes"]
fn a_crash_or_a_full_disk_at_every_call_loses_nothing() {
    let rig = Rig::new();
    for fault in ["crash", "full"] {
        assert!(
            rig.sweep(fault, |calls| calls)
                .iter()
                .all(|resumed| *resumed > 0),
            "{fault}"
        );
    }
}

#[test]
fn without_locks_or_hard_links_runs_are_still_right() {
    let rig = Rig::new();
    let straight = Answer::of(&mut rig.run("straight", ("none", 0)))
        .ok()
        .report();
    for lacking in ["locks", "links"] {
        let runs: Vec<_> = (0..6)
            .map(|_| Live::start(rig.run(lacking, (lacking, 0))))
            .collect();
        runs.into_iter()
            .for_each(|run| run.finish().ok().report().assert_same_as(&straight));
        for command in ["gc", "verify"] {
            Answer::of(&mut rig.command(command, lacking, (lacking, 0))).ok();
        }
        assert_eq!(
            Answer::of(&mut rig.run(lacking, (lacking, 0)))
                .ok()
                .report()
                .ran(),
            NONE
        );
    }
}
