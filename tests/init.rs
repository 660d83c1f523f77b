use crate::harness::*;

const INIT: &str = "init own --source en --target de";

fn corpus(project: &Project) -> Report {
    project.pipe("run own --until corpus --json").ok().report()
}

#[test]
fn what_init_writes_runs_to_a_score_with_every_row_accounted_for() {
    let project = Project::new();
    let said = project
        .pipe(&format!("{INIT} --train train.en train.de"))
        .ok()
        .stdout;
    assert!(
        [
            "train.en and train.de (text): 50 pairs",
            "test: 2 pairs held out",
            "pipe run own"
        ]
        .iter()
        .all(|words| said.contains(words)),
        "{said}"
    );
    let report = project
        .pipe("run own --json --set train.updates=5")
        .ok()
        .report();
    assert_eq!(
        ["train", "dev", "test", "dropped"]
            .map(|table| report.metric("corpus", table))
            .iter()
            .sum::<f64>(),
        50.0
    );
    assert!(report.metric("score", "chrf") >= 0.0 && report.metric("decode", "sentences") == 2.0);

    let written = project.read("pipelines/own.toml");
    project
        .pipe(&format!("{INIT} --train dev.en dev.de"))
        .exits(2, &["pipelines/own.toml exists"]);
    assert_eq!(project.read("pipelines/own.toml"), written);
    assert!(
        list(&project.path(""))
            .iter()
            .all(|path| !path.to_str().unwrap().contains(".pipe-init"))
    );
}

#[test]
fn files_that_stand_alone_become_sets_and_each_dev_set_gets_a_score() {
    let project = Project::new();
    let odd = "a \"b\" [1]\\\n$x.v1.csv";
    project.write(odd, "English;German\nYes;Ja\n");
    project.write("old/train.jsonl", "{\"en\": \"No\", \"de\": \"Nein\"}\n");
    let mut command = project.command(&format!(
        "{INIT} --test test.en test.de test.de --dev dev.en dev.de old --train train.de old/*.jsonl train.en"
    ));
    Answer::of(command.arg(odd)).ok();
    let report = project
        .pipe("run own --json --set train.updates=5")
        .ok()
        .report();
    let sets = project
        .command("inspect own corpus --json --sql")
        .arg("SELECT DISTINCT \"set\" FROM train ORDER BY 1")
        .output();
    assert_eq!(
        column(
            Answer::new("inspect", sets.unwrap())
                .ok()
                .json()
                .as_array()
                .unwrap(),
            "set"
        ),
        ["a__b___1____x", "train"]
    );
    assert_eq!(report.step("corpus")["metrics"]["reasons"]["overlap"], 1);
    assert_eq!(
        Vec::from_iter(
            report.step("score_dev")["metrics"]["sets"]
                .as_object()
                .unwrap()
                .keys()
        ),
        ["dev", "old"]
    );
    assert!(
        report.step("score")["runtime"]["signatures"]["bleu"]
            .as_str()
            .unwrap()
            .contains("nrefs:2")
    );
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
    assert_eq!(corpus(&project).metric("corpus", "train"), 1.0);
}

#[test]
fn a_pipeline_file_means_the_same_however_it_was_saved() {
    let project = Project::new();
    project.write("Grüße.tsv", "a\tb\nc\td\ne\tf\n");
    project.pipe(&format!("{INIT} --train Grüße.tsv")).ok();
    let (first, text) = (
        corpus(&project),
        project.read("pipelines/own.toml").replace('\n', "\r\n"),
    );
    let utf16 = format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let windows_1252 = text.chars().map(|letter| letter as u8).collect();
    for bytes in [
        utf16,
        windows_1252,
        format!("\u{feff}{text}").into_bytes(),
        text.replace('\n', "").into_bytes(),
    ] {
        project.write("pipelines/own.toml", bytes);
        corpus(&project).assert_same_as(&first);
    }
}
