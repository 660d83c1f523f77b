//! `pipe export`, and what other tools make of our files.

use std::fs;

use crate::harness::*;

#[test]
fn an_export_translates_without_the_store_and_its_card_says_how_it_was_made() {
    let project = Project::new();
    project.write(
        "tiny.toml",
        format!("[pipeline]\ndescription = '<b>|[x](y)'\n{TINY}"),
    );
    project
        .pipe("export tiny.toml out")
        .exits(2, &["average has no output"]);
    let report = project.run("");
    fs::create_dir(project.path("out")).unwrap();
    project.pipe("export tiny.toml out").ok();
    assert_eq!(list(&project.path("out")).len(), 4);
    project
        .pipe("export tiny.toml new/best --step train:best")
        .ok();
    project
        .pipe("export tiny.toml out")
        .exits(2, &["not an empty folder"]);
    project
        .pipe("export tiny.toml other --step bpe")
        .exits(2, &["bpe makes no model"]);
    let translate = |model: &str| {
        project
            .feed(
                &format!("translate --model {model}"),
                project.read("test.en"),
            )
            .ok()
            .stdout
    };
    let expected = translate(report.folder("average").to_str().unwrap());
    fs::rename(project.path("artifacts"), project.path("gone")).unwrap();
    assert_eq!(translate("out"), expected);

    let (card, score) = (
        project.read("out/README.md"),
        format!("| chrf | {:.2} | nrefs:1", report.metric("score", "chrf")),
    );
    for part in [
        &score,
        report.step("train")["key"].as_str().unwrap(),
        "train.de",
        "\"warmup\": 10",
        "\\<b\\>\\|\\[x\\]",
    ] {
        assert!(card.contains(part), "{part} is not in {card}");
    }
    assert!(
        project
            .read("new/best/README.md")
            .contains("No step has scored")
    );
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
    let unusual =
        "train.model.positions=learned train.model.scale_attention=false bpe.algorithm=wordpiece";
    for (name, shape) in [
        ("post", ""),
        (
            "pre",
            "train.model.pre_norm=true train.model.decoder_layers=2",
        ),
        ("unusual", unusual),
    ] {
        let options =
            format!("{shape} train.updates=300 train.checkpoint_every=100 train.dropout=0");
        let model = project.run(&options).folder("average");
        project
            .pipe(&format!(
                "export tiny.toml {name} --format ctranslate2 {}",
                expand(&options)
            ))
            .ok();
        let ours = project
            .feed(
                &format!("translate --beam 1 --model {}", model.display()),
                project.read("train.en"),
            )
            .ok()
            .stdout;
        let theirs = Answer::of(
            python(&project)
                .arg(own("tests/ctranslate2_greedy.py"))
                .args([name, "train.en"]),
        )
        .ok()
        .stdout;
        assert_eq!(theirs, ours, "{name}");
        assert!(
            ours.lines()
                .collect::<std::collections::BTreeSet<_>>()
                .len()
                > 25,
            "{ours}"
        );
    }
}

#[test]
#[ignore = "needs Python with TensorBoard"]
fn tensorboard_reads_the_whole_curve_of_a_resumed_training() {
    let project = Project::new();
    project.run("train.updates=7 --tensorboard boards");
    project.edit("tiny.toml", "updates = 20", "updates = 130");
    let report = project.run("--tensorboard boards");
    assert_eq!(project.run("").ran(), NONE);
    let metrics = report.folder("train").join("metrics.parquet");
    Answer::of(
        python(&project)
            .arg(own("tests/read_events.py"))
            .arg("boards/tiny-base/train")
            .arg(metrics),
    )
    .ok();
}
