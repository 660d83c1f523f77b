//! An exit code tells the truth, whatever becomes of stdout and however a signal arrives.

use std::io;

use crate::harness::{Answer, ENDLESS, Live, Project, expand, flip_a_bit};

/// Runs `pipe` with a stdout whose reader has gone.
fn with_closed_stdout(project: &Project, line: &str) -> Answer {
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    Answer::of(project.command(line).stdout(writer))
}

#[test]
fn a_closed_stdout_skips_no_work_and_hides_no_failure() {
    let project = Project::new();
    let variants = "[score]\n[variants.a]\ntrain.seed = 2\n[variants.b]\ntrain.seed = 3";
    project.edit("tiny.toml", "[score]", variants);
    with_closed_stdout(&project, "run tiny.toml").ok();
    let report = project.run("");
    assert!(report.ran().is_empty());

    let diverging = "run tiny.toml --json --set train.peak_learning_rate=1e30";
    with_closed_stdout(&project, diverging).exits(1, &["NaN"]);
    flip_a_bit(&report.folder("decode").join("translations.parquet"));
    with_closed_stdout(&project, "verify").exits(1, &["damaged"]);
}

#[test]
fn a_signal_that_arrives_twice_saves_and_so_does_a_hang_up() {
    for signals in ["TERM TERM", "HUP HUP"] {
        let project = Project::new();
        // The tests may themselves run under `nohup`, which their children would inherit.
        let mut env = project.program("env");
        env.args([
            "--default-signal",
            env!("CARGO_BIN_EXE_pipe"),
            "run",
            "tiny.toml",
        ]);
        env.args(expand(ENDLESS).split(' '));
        let live = Live::start(env);
        live.wait_for("an epoch is");
        let script = format!(
            "sleep 0.2; for s in {signals}; do kill -s $s {}; done; :",
            live.id()
        );
        Answer::of(project.program("sh").args(["-c", &script])).ok();
        live.finish().exits(75, &["saved"]);
        assert!(project.saved() > 0, "{signals}");
    }
}

#[test]
fn under_nohup_a_hang_up_is_ignored() {
    let project = Project::new();
    let options = expand(&format!("{ENDLESS} train.snapshot_minutes=0.001"));
    let mut nohup = project.program("nohup");
    nohup.args([env!("CARGO_BIN_EXE_pipe"), "run", "tiny.toml"]);
    nohup.args(options.split(' '));
    let live = Live::start(nohup);
    live.wait_until(|| project.saved() > 0);

    live.signal("HUP");
    for _ in 0..3 {
        let saved = project.saved();
        live.wait_until(|| project.saved() > saved);
    }
    assert_eq!(live.kill().code, None);
}

#[test]
fn a_failed_json_command_prints_one_document() {
    let project = Project::new();
    for (line, words) in [
        ("run nothing --json", "nothing"),
        ("plan tiny.toml --json --set train.nope=1", "nope"),
        ("runs --json --no-such-flag", "--no-such-flag"),
        ("inspect gone.parquet --format json", "gone.parquet"),
        ("score --json --ref gone.txt", "gone.txt"),
    ] {
        let document = project.pipe(line).exits(2, &[words]).json();
        assert!(
            document["error"].as_str().unwrap().contains(words),
            "{line}"
        );
        assert_eq!(document["exit_code"], 2);
    }
}

#[test]
fn a_store_that_does_not_exist_is_an_error_unless_a_command_could_make_it() {
    let project = Project::new();
    for line in [
        "runs",
        "status",
        "verify",
        "gc --dry-run",
        "path tiny.toml train",
        "report tiny.toml",
        "compare tiny.toml",
    ] {
        let answer = project.pipe(&format!("{line} --store typo"));
        answer.exits(2, &["there is no store at", "typo"]);
    }
    project.pipe("plan tiny.toml --store typo").ok();
    assert!(!project.path("typo").exists());
}
