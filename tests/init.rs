//! Tests `pipe init`, and that the pipeline files it writes can be run.

use crate::harness::{Answer, Project, Report, column, list};

const INIT: &str = "init own --source en --target de";

fn run_corpus_step(project: &Project) -> Report {
    project.pipe("run own --until corpus --json").ok().report()
}

fn run_briefly(project: &Project) -> Report {
    let answer = project.pipe("run own --json --set train.updates=5");
    answer.ok().report()
}

#[test]
fn what_init_writes_runs_to_a_score_with_every_row_accounted_for() {
    let project = Project::new();
    let command = format!("{INIT} --train train.en train.de");
    let said = project.pipe(&command).ok().stdout;
    for expected in [
        "train.en and train.de (text): 50 pairs",
        "test: 2 pairs held out",
        "pipe run own",
    ] {
        assert!(said.contains(expected), "{said}");
    }

    let report = run_briefly(&project);
    let rows = ["train", "dev", "test", "dropped"].map(|table| report.metric("corpus", table));
    assert_eq!(rows.iter().sum::<f64>(), 50.0);
    assert!(report.metric("score", "chrf") >= 0.0);
    assert_eq!(report.metric("decode", "sentences"), 2.0);

    let written = project.read("pipelines/own.toml");
    project
        .pipe(&format!("{INIT} --train dev.en dev.de"))
        .exits(2, &["pipelines/own.toml exists"]);
    assert_eq!(project.read("pipelines/own.toml"), written);
    for path in list(&project.path("")) {
        assert!(!path.to_str().unwrap().contains(".pipe-init"));
    }
}

#[test]
fn files_that_stand_alone_become_sets_and_each_dev_set_gets_a_score() {
    let project = Project::new();
    let odd_name = "a \"b\" [1]\\\n$x.v1.csv";
    project.write(odd_name, "English;German\nYes;Ja\n");
    project.write("old/train.jsonl", "{\"en\": \"No\", \"de\": \"Nein\"}\n");
    let test = "--test test.en test.de test.de";
    let dev = "--dev dev.en dev.de old";
    let train = "--train train.de old/*.jsonl train.en";
    let mut init = project.command(&format!("{INIT} {test} {dev} {train}"));
    Answer::of(init.arg(odd_name)).ok();
    let report = run_briefly(&project);

    let mut inspect = project.command("inspect own corpus --json --sql");
    inspect.arg("SELECT DISTINCT \"set\" FROM train ORDER BY 1");
    let training_sets = Answer::of(&mut inspect).ok().json();
    assert_eq!(
        column(training_sets.as_array().unwrap(), "set"),
        ["a__b___1____x", "train"]
    );
    assert_eq!(report.step("corpus")["metrics"]["reasons"]["overlap"], 1);

    let dev_scores = &report.step("score_dev")["metrics"]["sets"];
    let dev_sets: Vec<&String> = dev_scores.as_object().unwrap().keys().collect();
    assert_eq!(dev_sets, ["dev", "old"]);
    let signature = &report.step("score")["runtime"]["signatures"]["bleu"];
    assert!(signature.as_str().unwrap().contains("nrefs:2"));
}

#[test]
fn a_doubt_names_the_flag_that_settles_it_and_writes_nothing() {
    let project = Project::new();
    project.write(
        "three.tsv",
        "Yes\tOui\tJa\nNo\tNon\tNein\nMaybe\tPeut-être\tVielleicht\n",
    );
    let cases: [(&str, &[&str]); 5] = [
        ("three.tsv", &["3 of its 3 columns", "`--columns`"]),
        ("train.en", &["only one side"]),
        (
            "train.en dev.de",
            &["train.en has 50 lines", "dev.de has 6 lines"],
        ),
        ("absent.tmx", &["absent.tmx does not exist"]),
        (
            "three.tsv --encoding latin-99",
            &["--encoding", "windows-1250"],
        ),
    ];
    for (files, words) in cases {
        project
            .pipe(&format!("{INIT} --train {files}"))
            .exits(2, words);
    }
    project
        .pipe("init ../own --source en --target de --train three.tsv")
        .exits(2, &["NAME"]);
    assert!(!project.path("pipelines").exists());

    project
        .pipe(&format!("{INIT} --train three.tsv --columns 1,3"))
        .ok();
    assert_eq!(run_corpus_step(&project).metric("corpus", "train"), 1.0);
}

#[test]
fn a_pipeline_file_means_the_same_however_it_was_saved() {
    let project = Project::new();
    project.write("Grüße.tsv", "a\tb\nc\td\ne\tf\n");
    project.pipe(&format!("{INIT} --train Grüße.tsv")).ok();
    let original = run_corpus_step(&project);

    let text = project.read("pipelines/own.toml").replace('\n', "\r\n");
    let with_bom = format!("\u{feff}{text}");
    let utf16 = with_bom.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let windows_1252 = text.chars().map(|letter| letter as u8).collect();
    let utf8_with_bom = with_bom.into_bytes();
    let carriage_returns_only = text.replace('\n', "").into_bytes();
    for bytes in [utf16, windows_1252, utf8_with_bom, carriage_returns_only] {
        project.write("pipelines/own.toml", bytes);
        run_corpus_step(&project).assert_same_as(&original);
    }
}

#[test]
fn more_hours_give_more_updates_and_too_few_are_refused() {
    let project = Project::new();
    let init = |name: &str, options: &str| {
        project.pipe(&format!(
            "init {name} --source en --target de --train train.en train.de {options}"
        ))
    };
    assert!(init("usual", "").ok().stdout.contains(" 100 updates"));
    assert!(
        init("long", "--hours 100")
            .ok()
            .stdout
            .contains(" 300 updates")
    );
    init("short", "--hours 1e-9").exits(2, &["no model can be trained", "--hours"]);
    init("none", "--hours 0").exits(2, &["above 0"]);
}
