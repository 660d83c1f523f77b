//! The `command` stage.

use std::fs;

use crate::harness::*;

/// With a step `own` that runs `script` under sh, with the path of its output as `$1`.
fn with_script(script: &str, more: &str) -> Project {
    let project = Project::new();
    project.write("my script.sh", script);
    let step = "[own]\nstage = 'command'\nrun = ['sh', '{script}', '{out}']\nfiles.script = 'my script.sh'\noutputs.out = 'out.txt'\n";
    project.write("tiny.toml", [TINY, step, more].concat());
    project
}

fn is_running(project: &Project) -> bool {
    let state = fs::read_to_string(format!("/proc/{}/stat", project.read("pid").trim()));
    state.is_ok_and(|state| !state.contains(") Z "))
}

#[test]
fn arguments_stay_text_and_the_script_is_in_the_key() {
    let project = with_script(
        "printf '%s|' \"$2\" > \"$1\"; echo said >&2; touch undeclared",
        "",
    );
    project.edit(
        "tiny.toml",
        "'{out}']",
        "'{out}', '$HOME; `id` * \"a b\" {{x}}']",
    );
    let folder = project.run("--until own").folder("own");
    assert_eq!(
        fs::read_to_string(folder.join("out.txt")).unwrap(),
        "$HOME; `id` * \"a b\" {x}|"
    );
    assert_eq!(
        (
            list(&folder).len(),
            fs::read_to_string(folder.join("log.txt")).unwrap().as_str()
        ),
        (2, "said\n")
    );
    assert_eq!(project.run("--until own").ran(), NONE);
    project.edit("my script.sh", "said", "told");
    assert_eq!(project.run("--until own").ran(), ["own"]);
}

#[test]
fn a_filter_feeds_the_corpus_and_a_metric_joins_the_scores() {
    let more = "inputs.text = 'decode:text'\nstdin = 'text'\nstdout = 'out'\n[score.extra]\nmine = 'own'\n\
                [filter]\nstage = 'command'\nrun = ['head', '-n', '30', '{raw}']\nfiles.raw = 'raw.tsv'\n\
                outputs.kept = 'kept.tsv'\nstdout = 'kept'\n";
    let project = with_script("awk '{print NR}'", more);
    let (sources, targets) = (project.read("train.en"), project.read("train.de"));
    project.write(
        "raw.tsv",
        sources
            .lines()
            .zip(targets.lines())
            .map(|(one, other)| format!("{one}\t{other}\n"))
            .collect::<String>(),
    );
    project.edit(
        "tiny.toml",
        "{ files = [\"train.en\", \"train.de\"] }",
        "{ step = 'filter' }",
    );
    let report = project.run("");
    assert_eq!(
        [
            report.metric("corpus", "train"),
            report.metric("score", "mine")
        ],
        [30.0, 3.5]
    );
    assert_eq!(
        column(&project.sql("score", "select mine from sentences"), "mine"),
        [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]
    );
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
    let project = with_script("echo half > \"$1\"; echo 'out of luck' >&2; exit 3", "");
    project
        .try_run("--until own")
        .exits(1, &["out of luck", "exit status: 3"]);
    project.write("my script.sh", "true");
    project
        .try_run("--until own")
        .exits(2, &["wrote no file out.txt"]);
    project
        .try_run("--until own own.run=['./absent']")
        .exits(2, &["cannot start ./absent"]);
    assert!(list(&project.path("artifacts/records")).is_empty());
    for (setting, expected) in [
        ("run=['{scrip}']", "`script`"),
        ("outputs.out=../x", "plain file name"),
        ("stdin=out", "stdin"),
    ] {
        project
            .try_run(&format!("own.{setting}"))
            .exits(2, &[expected]);
    }
}

#[test]
fn a_program_is_keyed_on_all_that_it_can_see_and_may_not_change_it() {
    let project = with_script(
        "ls \"$2/checkpoints\" \"$3\" > \"$1\"",
        "inputs.model = 'train'\nfiles.folder = 'data'\n",
    );
    project.edit("tiny.toml", "'{out}']", "'{out}', '{model}', '{folder}']");
    project.write("data/deep/one", "");
    assert!(
        fs::read_to_string(project.run("--until own").folder("own").join("out.txt"))
            .unwrap()
            .contains(":\ndeep\n")
    );
    assert_eq!(
        project.run("--until own train.keep=2").ran(),
        ["train", "own"]
    );
    project.write(
        "my script.sh",
        "sed -i s/layers/LAYERS/ \"$2/config.json\"; touch \"$1\"",
    );
    project
        .try_run("--until own")
        .exits(2, &["changed an input"]);
    assert!(
        fs::read_to_string(
            project
                .run("--until train")
                .folder("train")
                .join("config.json")
        )
        .unwrap()
        .contains("layers")
    );
    project
        .try_run("own.outputs.other=other score.extra.mine=own")
        .exits(2, &["several outputs", "own:other"]);
}

#[test]
fn an_output_that_links_to_a_users_file_is_copied() {
    for link in ["ln", "ln -s"] {
        let project = with_script(&format!("{link} \"$0\" \"$1\""), "");
        project.run("--until own");
        project.write("my script.sh", "changed");
        project.pipe("verify").ok();
    }
}

#[test]
#[cfg(target_os = "linux")]
fn no_child_outlives_the_step_however_it_ends() {
    for ending in ["exit", "TERM", "KILL"] {
        let project = with_script("", "");
        let (pid, last) = (
            project.path("pid"),
            if ending == "exit" { "" } else { "wait" },
        );
        let child = format!(
            "(trap '' TERM; exec sleep 600) & echo $! > {0}.new; mv {0}.new {0}",
            pid.display()
        );
        project.write(
            "my script.sh",
            format!("trap 'exit 0' TERM; touch \"$1\"; {child}; {last}"),
        );
        let live = project.start("--until own");
        live.wait_until(|| pid.exists());
        if ending != "exit" {
            assert!(is_running(&project));
            live.signal(ending);
        }
        live.wait_until(|| !is_running(&project));
        let answer = live.finish();
        assert_eq!(
            list(&project.path("artifacts/records")).len(),
            usize::from(ending == "exit")
        );
        if ending == "TERM" {
            answer.exits(75, &[]);
        }
    }
}
