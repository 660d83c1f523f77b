//! `pipe show`, what `runs` and `status` add to it, and the ways to name a run.

use serde_json::{Value, json};

use crate::harness::{ENDLESS, NONE, Project, Report, TINY, column};

fn show(project: &Project, line: &str) -> Report {
    project.pipe(&format!("show {line} --json")).ok().report()
}

fn id_of(report: &Report) -> &str {
    report.json["id"].as_str().unwrap()
}

#[test]
fn a_run_shows_its_settings_and_why_each_step_ran_even_after_its_files_are_gone() {
    let (project, _) = Project::trained();
    let changed = project.run("decode.beam=2");
    project.run("decode.beam=2");
    std::fs::remove_file(project.path("train.en")).unwrap();

    let shown = show(&project, id_of(&changed));
    assert_eq!(shown.json["status"], "done");
    assert_eq!(shown.json["settings"]["decode"]["beam"], 2);
    assert_eq!(shown.json["settings"]["train"]["label_smoothing"], 0.1);
    assert_eq!(shown.step("train")["status"], "cached");
    let decode = shown.step("decode");
    assert_eq!(decode["status"], "done");
    assert_eq!(decode["reason"], "beam 4 -> 2");
    assert!(decode["seconds"].as_f64().unwrap() > 0.0);
    assert!(decode["bytes"].as_u64().unwrap() > 1000);
    assert_eq!(
        shown.metric("score", "bleu"),
        changed.metric("score", "bleu")
    );

    let text = project
        .pipe(&format!("show {}", id_of(&changed)))
        .ok()
        .stdout;
    for words in ["beam 4 -> 2", "[decode]\nalpha = 0.6", "# bleu = "] {
        assert!(text.contains(words), "{text}");
    }
}

#[test]
fn a_failed_step_keeps_its_error_and_a_run_keeps_its_note() {
    let project = Project::new();
    let failed = project.try_run("train.peak_learning_rate=1e30").report();
    let id = id_of(&failed);
    let shown = show(&project, &format!("{id} --note too-fast"));
    assert_eq!(shown.step("train")["status"], "failed");
    assert_eq!(shown.step("train")["error"], failed.step("train")["error"]);
    assert_eq!(shown.step("decode")["status"], "not run");

    project.try_run("train.peak_learning_rate=1e30");
    assert_eq!(show(&project, id).json["note"], "too-fast");
    assert!(project.pipe("runs").ok().stdout.contains("too-fast"));
    assert!(show(&project, &format!("{id} --note=")).json["note"].is_null());
    assert_eq!(show(&project, "tiny.toml").json["status"], "not run");
    project
        .pipe("show tiny.toml --note early")
        .exits(2, &["has not run"]);
}

#[test]
fn runs_says_what_differs_also_when_a_file_was_edited() {
    let (project, _) = Project::trained();
    project.write("test.de", "x\n".repeat(6));
    project.run("");
    project.edit("tiny.toml", "extra_length = 2", "beam = 2");
    project.run("");

    let listed = project.pipe("runs --json").ok().json();
    let runs = listed["runs"].as_array().unwrap();
    let edit = json!({"decode.beam": 2, "decode.extra_length": null});
    assert_eq!(column(runs, "differs"), [json!({}), json!({}), edit]);
    assert_eq!(column(runs, "other_files"), [false, true, false]);
    assert!(runs[0]["bytes"].as_u64().unwrap() > 50_000);
    let table = project.pipe("runs").ok().stdout;
    assert!(
        table.contains("decode.beam=2 decode.extra_length unset"),
        "{table}"
    );
}

#[test]
fn status_shows_a_local_run_and_no_message_calls_saved_work_not_run() {
    let project = Project::new();
    let live = project.start(ENDLESS);
    live.wait_for("an epoch is");
    let status = |expected: [&str; 3]| {
        let status = project.pipe("status tiny.toml --json").ok().report();
        assert_eq!(column(status.steps(), "status")[2..5], expected);
        assert_eq!(status.step("train")["job"], Value::Null);
    };
    status(["done", "running", "not run"]);
    live.signal("TERM");
    live.finish().exits(75, &[]);
    status(["done", "interrupted", "not run"]);

    let reasons = project.plan(ENDLESS).reasons("train");
    assert!(reasons.starts_with("goes on from update"), "{reasons}");
    let table = project.pipe("status").ok().stdout;
    assert!(
        table.contains("goes on from update") && !table.contains("not run yet"),
        "{table}"
    );
}

#[test]
fn a_variant_or_an_id_stands_wherever_a_pipeline_or_a_model_does() {
    let project = Project::new();
    project.write(
        "tiny.toml",
        format!("{TINY}[variants.wide]\ntrain.model.d_ff = 64\n"),
    );
    let wide = project.pipe("run tiny.toml:wide --json").ok().report();
    assert_eq!(column(wide.steps(), "variant"), ["wide"; 7]);
    let translate = |model: &str| {
        let line = format!("translate --max-length 5 --n-best 1 --model {model}");
        project.pipe_with_stdin(&line, "the dog sleeps\n")
    };
    let expected = translate(wide.folder("average").to_str().unwrap())
        .ok()
        .stdout;

    for (index, name) in ["tiny.toml:wide", id_of(&wide)].into_iter().enumerate() {
        assert_eq!(translate(name).ok().stdout, expected);
        assert_eq!(show(&project, name).json["id"], wide.json["id"]);
        assert_eq!(
            project.pipe(&format!("plan {name} --json")).report().ran(),
            NONE
        );
        for (command, rest) in [
            ("runs", ""),
            ("status", ""),
            ("inspect", "score"),
            ("path", "train"),
            ("report", ""),
            ("push", "shared"),
        ] {
            let answer = project.pipe(&format!("{command} {name} {rest}")).ok();
            assert!(
                answer.stdout.lines().count() > usize::from(command == "runs"),
                "{command}"
            );
        }
        project.pipe(&format!("export {name} out-{index}")).ok();
        project.pipe(&format!("pin {name} --name pin-{index}")).ok();
    }
    assert!(project.path("tiny-wide-report.html").exists());
    translate("tiny.toml").exits(2, &["has no output"]);
    translate("nowhere").exits(2, &["nowhere"]);
    project
        .pipe("plan tiny.toml:wode")
        .exits(2, &["did you mean `wide`"]);
    project
        .pipe("plan tiny.toml:wide --variant base")
        .exits(2, &["both"]);
}

#[test]
fn seeds_leave_a_borrowed_training_alone() {
    let (project, _) = Project::trained();
    let tuning = "[pipeline]\nextends = 'tiny.toml'\n[parent]\npipeline = 'tiny.toml'\n\
                  [train]\nfrom = 'parent'\nmodel = false";
    project.write("tuned.toml", tuning);
    let report = project
        .pipe("run tuned.toml --seeds 2,3 --json")
        .ok()
        .report();
    let trained: Vec<&str> = report
        .ran()
        .into_iter()
        .filter(|name| name.ends_with("train"))
        .collect();
    assert_eq!(trained, ["train", "train"]);
}

#[test]
fn other_tools_names_suggest_ours() {
    let project = Project::new();
    for (theirs, ours) in [
        ("train.lr", "train.peak_learning_rate"),
        ("train.max-tokens", "batch.tokens"),
        ("train.model.hidden_size", "train.model.d_model"),
        ("decode.num_beams", "decode.beam"),
    ] {
        let answer = project.try_run(&format!("{theirs}=1"));
        answer.exits(2, &[&format!("did you mean `{ours}`")]);
    }
}
