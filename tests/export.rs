//! Tests `pipe export`, and what other tools make of our files.

use std::collections::BTreeSet;
use std::fs;

use crate::harness::{Answer, NONE, Project, TINY, expand, in_repository, list, python};

/// Returns what `pipe translate` with `options` makes of one of the project's files.
fn translate(project: &Project, options: &str, file: &str) -> String {
    let command = format!("translate {options}");
    project
        .pipe_with_stdin(&command, project.read(file))
        .ok()
        .stdout
}

#[test]
fn an_export_translates_without_the_store_and_its_model_card_says_how_it_was_made() {
    let project = Project::new();
    project.write(
        "tiny.toml",
        format!("[pipeline]\ndescription = '<b>|[x](y)'\n{TINY}"),
    );
    project.run("--until corpus");
    project
        .pipe("export tiny.toml out")
        .exits(2, &["average has no output"]);

    let report = project.run("");
    fs::create_dir(project.path("out")).unwrap();
    project.pipe("export tiny.toml out").ok();
    assert_eq!(list(&project.path("out")).len(), 5);
    project
        .pipe("export tiny.toml new/best --step train:best")
        .ok();
    project
        .pipe("export tiny.toml out")
        .exits(2, &["not an empty folder"]);
    project
        .pipe("export tiny.toml other --step bpe")
        .exits(2, &["bpe makes no model"]);

    let stored_model = format!("--model {}", report.folder("average").display());
    let expected = translate(&project, &stored_model, "test.en");
    fs::rename(project.path("artifacts"), project.path("gone")).unwrap();
    assert_eq!(translate(&project, "--model out", "test.en"), expected);

    let model_card = project.read("out/README.md");
    let score = format!("| chrf | {:.2} | nrefs:1", report.metric("score", "chrf"));
    let key = report.step("train")["key"].as_str().unwrap();
    let escaped_description = r"\<b\>\|\[x\]";
    for part in [
        &score,
        key,
        "train.de",
        "\"warmup\": 10",
        escaped_description,
    ] {
        assert!(model_card.contains(part), "{part} is not in {model_card}");
    }
    let unscored_model_card = project.read("new/best/README.md");
    assert!(unscored_model_card.contains("No step has scored"));
}

#[test]
fn what_ctranslate2_cannot_hold_is_refused_by_name_and_leaves_nothing() {
    let project = Project::new();
    project.run("train.model.d_k=4");
    let before = list(&project.path(""));
    project
        .pipe("export tiny.toml out --format ctranslate2 --set train.model.d_k=4")
        .exits(2, &["`d_k`"]);
    assert_eq!(list(&project.path("")), before);
}

#[test]
#[ignore = "needs Python with CTranslate2 and tokenizers"]
fn ctranslate2_gives_our_greedy_output() {
    let project = Project::new();
    let pre_norm = "train.model.pre_norm=true train.model.decoder_layers=2";
    let unusual =
        "train.model.positions=learned train.model.scale_attention=false bpe.algorithm=wordpiece";
    for (name, settings) in [("post", ""), ("pre", pre_norm), ("unusual", unusual)] {
        let options =
            format!("{settings} train.updates=300 train.checkpoint_every=100 train.dropout=0");
        let model = project.run(&options).folder("average");
        let export = format!("export tiny.toml {name} --format ctranslate2 {options}");
        project.pipe(&expand(&export)).ok();

        let greedy = format!("--beam 1 --model {}", model.display());
        let ours = translate(&project, &greedy, "train.en");
        let mut ctranslate2 = python(&project);
        ctranslate2.arg(in_repository("tests/ctranslate2_greedy.py"));
        ctranslate2.args([name, "train.en"]);
        assert_eq!(Answer::of(&mut ctranslate2).ok().stdout, ours, "{name}");

        // Agreement would prove little if the model wrote the same for every source.
        let distinct: BTreeSet<&str> = ours.lines().collect();
        assert!(distinct.len() > 25, "{ours}");
    }
}

#[test]
#[ignore = "needs Python with CTranslate2"]
fn ctranslate2_gives_our_greedy_output_with_a_shortlist() {
    let project = Project::new();
    let options = "train.updates=300 train.checkpoint_every=100 train.dropout=0 \
        shortlist.frequent=40 shortlist.per_token=4 decode.beam=1 decode.max_length=60";
    let report = project.run(options);
    let export = format!("export tiny.toml short --format ctranslate2 {options}");
    project.pipe(&expand(&export)).ok();

    let model = report.folder("average");
    let shortlist = report.folder("shortlist").join("shortlist.json");
    let greedy = format!("--beam 1 --max-length 60 --model {}", model.display());
    let limited = format!("{greedy} --shortlist={}", shortlist.display());
    let ours = translate(&project, &limited, "train.en");
    assert_ne!(ours, translate(&project, &greedy, "train.en"));

    let mut ctranslate2 = python(&project);
    ctranslate2.arg(in_repository("tests/pretrained/model_card.py"));
    ctranslate2.args(["short", "train.en"]);
    assert_eq!(Answer::of(&mut ctranslate2).ok().stdout, ours);
}

#[test]
#[ignore = "needs Python with TensorBoard"]
fn tensorboard_reads_the_whole_curve_of_a_resumed_training() {
    let project = Project::new();
    project.run("train.updates=7 --tensorboard boards");
    project.edit("tiny.toml", "updates = 20", "updates = 130");
    let report = project.run("--tensorboard boards");
    assert_eq!(project.run("").ran(), NONE);

    let mut read_events = python(&project);
    read_events.arg(in_repository("tests/read_events.py"));
    read_events.arg("boards/tiny-base/train");
    read_events.arg(report.folder("train").join("metrics.parquet"));
    Answer::of(&mut read_events).ok();
}
