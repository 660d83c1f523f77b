//! Tests the `command` stage, which runs a user's program.

use std::fs;
use std::path::Path;

use crate::harness::{NONE, Project, TINY, column, list};

/// A step `own` that runs `my script.sh` under `sh`, with the path of its output as `$1`.
const SCRIPT_STEP: &str = "\
[own]
stage = 'command'
run = ['sh', '{script}', '{out}']
files.script = 'my script.sh'
outputs.out = 'out.txt'
";

/// Returns the tiny project with [`SCRIPT_STEP`], followed by `more_settings`.
fn project_with_script(script: &str, more_settings: &str) -> Project {
    let project = Project::new();
    project.write("my script.sh", script);
    project.write("tiny.toml", [TINY, SCRIPT_STEP, more_settings].concat());
    project
}

/// Appends `arguments`, which are TOML strings separated by commas, to those of the script.
fn add_arguments(project: &Project, arguments: &str) {
    project.edit("tiny.toml", "'{out}']", &format!("'{{out}}', {arguments}]"));
}

fn read(folder: &Path, file: &str) -> String {
    fs::read_to_string(folder.join(file)).unwrap()
}

/// Returns the project's training pairs as a TSV file.
fn training_pairs_as_tsv(project: &Project) -> String {
    let sources = project.read("train.en");
    let targets = project.read("train.de");
    let mut table = String::new();
    for (source, target) in sources.lines().zip(targets.lines()) {
        table += &format!("{source}\t{target}\n");
    }
    table
}

#[test]
fn arguments_stay_text_and_the_script_is_in_the_key() {
    let script = r#"printf '%s|' "$2" > "$1"; echo said >&2; touch undeclared"#;
    let project = project_with_script(script, "");
    add_arguments(&project, r#"'$HOME; `id` * "a b" {{x}}'"#);

    let folder = project.run("--until own").folder("own");
    assert_eq!(read(&folder, "out.txt"), r#"$HOME; `id` * "a b" {x}|"#);
    assert_eq!(read(&folder, "log.txt"), "said\n");
    assert_eq!(list(&folder).len(), 2, "an undeclared file is not kept");

    assert_eq!(project.run("--until own").ran(), NONE);
    project.edit("my script.sh", "said", "told");
    assert_eq!(project.run("--until own").ran(), ["own"]);
}

#[test]
fn a_filter_feeds_the_corpus_and_a_metric_joins_the_scores() {
    let more_settings = "
        inputs.text = 'decode:text'
        stdin = 'text'
        stdout = 'out'

        [score.extra]
        mine = 'own'

        [filter]
        stage = 'command'
        run = ['head', '-n', '30', '{raw}']
        files.raw = 'raw.tsv'
        outputs.kept = 'kept.tsv'
        stdout = 'kept'
    ";
    // The metric gives each of the six test sentences its line number as a score.
    let project = project_with_script("awk '{print NR}'", more_settings);
    project.write("raw.tsv", training_pairs_as_tsv(&project));
    let own_files = r#"{ files = ["train.en", "train.de"] }"#;
    project.edit("tiny.toml", own_files, "{ step = 'filter' }");

    let report = project.run("");
    assert_eq!(report.metric("corpus", "train"), 30.0);
    assert_eq!(report.metric("score", "mine"), 3.5);
    let sentences = project.sql("score", "select mine from sentences");
    assert_eq!(column(&sentences, "mine"), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);

    // A single number is the score of the whole test set.
    project.write("my script.sh", "echo 0.5");
    assert_eq!(project.run("").metric("score", "mine"), 0.5);

    for (script, expected) in [
        ("echo 1; echo 2", "2 numbers for 6 sentences"),
        ("echo NaN", "line 1 is no number"),
    ] {
        project.write("my script.sh", script);
        project.try_run("").exits(2, &["extra.mine", expected]);
    }
}

#[test]
fn a_failure_caches_nothing_and_shows_the_log() {
    let script = r#"echo half > "$1"; echo 'out of luck' >&2; exit 3"#;
    let project = project_with_script(script, "");
    let answer = project.try_run("--until own");
    answer.exits(1, &["out of luck", "exit status: 3"]);

    project.write("my script.sh", "true");
    let answer = project.try_run("--until own");
    answer.exits(2, &["wrote no file out.txt"]);

    let answer = project.try_run("--until own own.run=['./absent']");
    answer.exits(2, &["cannot start ./absent"]);
    assert!(list(&project.path("artifacts/records")).is_empty());
}

#[test]
fn a_wrong_name_in_the_settings_is_refused() {
    let project = project_with_script("true", "");
    for (setting, expected) in [
        ("own.run=['{scrip}']", "`script`"),
        ("own.outputs.out=../x", "plain file name"),
        ("own.stdin=out", "stdin"),
    ] {
        project.try_run(setting).exits(2, &[expected]);
    }
}

#[test]
fn a_program_is_keyed_on_all_that_it_can_see_and_may_not_change_it() {
    let project = project_with_script(
        r#"ls "$2/checkpoints" "$3" > "$1""#,
        "inputs.model = 'train'\nfiles.folder = 'data'\n",
    );
    add_arguments(&project, "'{model}', '{folder}'");
    project.write("data/deep/one", "");
    let folder = project.run("--until own").folder("own");
    assert!(read(&folder, "out.txt").contains(":\ndeep\n"));

    // The model stays the same, but the program can also see the checkpoints beside it.
    let report = project.run("--until own train.keep=2");
    assert_eq!(report.ran(), ["train", "own"]);

    let changes_input = r#"sed -i s/layers/LAYERS/ "$2/config.json"; touch "$1""#;
    project.write("my script.sh", changes_input);
    let answer = project.try_run("--until own");
    answer.exits(2, &["changed an input"]);
    let model = project.run("--until train").folder("train");
    assert!(read(&model, "config.json").contains("layers"));

    let answer = project.try_run("own.outputs.other=other score.extra.mine=own");
    answer.exits(2, &["several outputs", "own:other"]);
}

#[test]
fn an_output_that_links_to_a_users_file_is_copied() {
    for link in ["ln", "ln -s"] {
        // The script makes its output a link to the script itself.
        let project = project_with_script(&format!(r#"{link} "$0" "$1""#), "");
        project.run("--until own");
        project.write("my script.sh", "changed");
        project.pipe("verify").ok();
    }
}

/// These tests look into `/proc`.
#[cfg(target_os = "linux")]
mod children {
    use std::fs;

    use super::project_with_script;
    use crate::harness::{Answer, Project, list};

    /// Returns a project whose script starts a child that ignores SIGTERM, writes the child's id to
    /// the file `pid`, and then runs `last_command`.
    fn project_with_child(last_command: &str) -> Project {
        let project = project_with_script("", "");
        let pid_file = project.path("pid").display().to_string();
        let script = format!(
            r#"
            trap 'exit 0' TERM
            touch "$1"
            (trap '' TERM; exec sleep 600) &
            echo $! > {pid_file}.new
            mv {pid_file}.new {pid_file}
            {last_command}
            "#
        );
        project.write("my script.sh", script);
        project
    }

    fn child_is_running(project: &Project) -> bool {
        let pid = project.read("pid");
        let status = fs::read_to_string(format!("/proc/{}/stat", pid.trim()));
        // A zombie, whose state is `Z`, has ended.
        status.is_ok_and(|status| !status.contains(") Z "))
    }

    fn record_count(project: &Project) -> usize {
        list(&project.path("artifacts/records")).len()
    }

    /// Sends `signal` to `pipe` while the script waits, and checks that the child ends and that the
    /// step is not cached.
    fn signal_while_waiting(signal: &str) -> Answer {
        let project = project_with_child("wait");
        let live = project.start("--until own");
        live.wait_until(|| project.path("pid").exists());
        assert!(child_is_running(&project));
        live.signal(signal);
        live.wait_until(|| !child_is_running(&project));
        let answer = live.finish();
        assert_eq!(record_count(&project), 0);
        answer
    }

    #[test]
    fn no_child_outlives_a_step_that_succeeds() {
        let project = project_with_child("");
        let live = project.start("--until own");
        live.wait_until(|| project.path("pid").exists());
        live.wait_until(|| !child_is_running(&project));
        live.finish();
        assert_eq!(record_count(&project), 1);
    }

    #[test]
    fn no_child_outlives_a_step_that_is_interrupted() {
        signal_while_waiting("TERM").exits(75, &[]);
    }

    #[test]
    fn no_child_outlives_a_step_that_is_killed() {
        signal_while_waiting("KILL");
    }
}
