//! Pipeline files, and their mistakes.

use std::path::Path;

use crate::harness::*;

#[test]
fn mistakes_show_before_any_step_starts() {
    let project = Project::new();
    let cases: &[(&str, &[&str])] = &[
        (
            "train.dropuot=0.2",
            &[
                "--set train.dropuot=0.2",
                "unknown setting",
                "did you mean `dropout`?",
            ],
        ),
        (
            "train.model.head=2",
            &["train.model.head", "did you mean `heads`?"],
        ),
        ("decod.beam=2", &["did you mean `decode`?"]),
        (
            "decode.beam=wide",
            &["decode.beam", "expected a whole number"],
        ),
        ("decode.beam=0", &["decode.beam", "from 1"]),
        ("decode.length_penalty=gnnt", &["did you mean `gnmt`?"]),
        ("train.updates=-1", &["train.updates"]),
        ("train.dropout=1", &["below 1"]),
        ("train.dropout=nan", &["not finite"]),
        (
            "train.model.heads=3",
            &["train.model.heads", "does not divide d_model 16"],
        ),
        ("train.model.layers=9999999999", &["train.model.layers"]),
        (
            "train.keep=2 average.last=3",
            &["average.last", "raise train.keep"],
        ),
        ("bpe.vocab_size=10", &["bpe.vocab_size", "260"]),
        ("score.metrics=['blue']", &["did you mean `bleu`?"]),
        ("bpe.inputs.text=batch", &["a cycle: bpe -> batch -> bpe"]),
        ("decode.inputs.model=decode", &["a cycle: decode -> decode"]),
        ("decode.inputs.model=bpe", &["`bpe` makes no model"]),
        ("decode.inputs.model=train:bset", &["did you mean `best`?"]),
        (
            "decode.inputs.modle=train",
            &["unknown input", "did you mean `model`?"],
        ),
        ("bpe=false", &["batch.inputs.tokenizer", "no step `bpe`"]),
        (
            "corpus.test.own.files=['test.en','absent.de']",
            &["corpus.test.own.files", "absent.de does not exist"],
        ),
        ("corpus.test.own.files=[]", &["names no file"]),
        (
            "corpus.test.own=false",
            &["decode.inputs.text", "named `test`"],
        ),
        ("train.inputs.batches=batch:dev", &["name only the step"]),
        ("train.resources.gpuz=1", &["did you mean `gpus`?"]),
        ("corpus.source=''", &["language code"]),
        ("--set beam", &["STEP.KEY=VALUE"]),
        ("--device cuda", &["CPU only", "--features cuda"]),
        ("--device gpu", &["cuda:N"]),
    ];
    for (options, words) in cases {
        project.try_run(options).exits(2, words);
        assert!(
            list(&project.path("artifacts/records")).is_empty(),
            "{options}"
        );
    }
}

#[test]
fn an_error_names_the_file_and_line_that_wrote_the_setting() {
    let project = Project::new();
    project.write(
        "child.toml",
        "[pipeline]\nextends = 'tiny.toml'\n[train]\nseed = 2\n",
    );
    project.edit("tiny.toml", "warmup", "warmpu");
    project
        .pipe("plan child.toml")
        .exits(2, &["tiny.toml:17: train.warmpu", "did you mean `warmup`?"]);
    project.write("tiny.toml", "[train]\nseed = \n");
    project.pipe("plan child.toml").exits(2, &["tiny.toml:2:"]);
    project.write("tiny.toml", "[pipeline]\nextends = 'child'\n");
    project
        .pipe("plan child.toml")
        .exits(2, &["a cycle", "child.toml"]);
    project.write("TINY.TOML", "");
    project.pipe("plan TINY.TOML").exits(2, &["has no steps"]);
    project
        .pipe("plan dmeo")
        .exits(2, &["did you mean `demo`?"]);
}

#[test]
fn a_child_merges_tables_removes_steps_and_keeps_paths_where_they_were_written() {
    let (project, _) = Project::trained();
    project.write("pipelines/other.en", "One.\n");
    project.write("pipelines/other.de", "Eins.\n");
    let child = "average = false\n[pipeline]\nextends = '../tiny.toml'\n\
                 [corpus]\ntest.more = { files = ['other.en', 'other.de'] }\n\
                 [decode_dev]\nstage = 'decode'\nmax_length = 4\n\
                 inputs = { model = 'train:best', text = 'corpus:dev' }\n";
    project.write("pipelines/child.toml", child);
    let report = project.pipe("run child --json").ok().report();
    assert_eq!(report.ran(), ["corpus", "decode", "decode_dev", "score"]);
    assert_eq!(
        ["decode", "decode_dev"].map(|step| report.metric(step, "sentences")),
        [7.0, 6.0]
    );
    assert!(report.step("score")["metrics"]["sets"]["more"]["chrf"].is_number());
    assert!(
        project
            .pipe("list")
            .ok()
            .stdout
            .contains("pipelines/child.toml")
    );
}

#[test]
fn every_shipped_pipeline_is_built_in_and_plans_anywhere() {
    let project = Project::empty();
    let listed = project.pipe("list --json").ok().json();
    let names: Vec<_> = listed["pipelines"]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| entry["name"].as_str().unwrap())
        .collect();
    let files = list(&Path::new(env!("CARGO_MANIFEST_DIR")).join("pipelines"));
    let mut stems: Vec<_> = files.iter().map(|path| path.file_stem().unwrap()).collect();
    stems.sort();
    assert_eq!(names, stems);
    for licensed in [
        "wsj/02",
        "wsj/10",
        "wsj/21",
        "wsj/22",
        "wsj/23",
        "machine-parsed",
    ] {
        project.write(&format!("{licensed}/a.mrg"), "");
    }
    for name in names {
        assert!(
            project
                .pipe(&format!("plan {name}"))
                .ok()
                .stdout
                .contains("score: waits for decode")
        );
    }
    project.write(
        "pipelines/demo.toml",
        "[pipeline]\nextends = 'demo'\n[bpe]\nvocab_size = 300\n",
    );
    assert_eq!(
        project
            .pipe("run demo --until bpe --json")
            .ok()
            .report()
            .metric("bpe", "vocab_size"),
        300.0
    );
}

#[test]
fn the_demo_learns_to_translate_sentences_that_it_has_not_seen() {
    let project = Project::empty();
    let shown = project.pipe("run demo").exits(0, &["synthetic"]).stdout;
    assert!(
        shown.matches("\n  -> ").count() == 4
            && shown.contains("BLEU")
            && shown.contains("\nmodel: /"),
        "{shown}"
    );
    let report = project.pipe("run demo --json").ok().report();
    assert!(report.metric("score", "bleu") > 80.0, "{shown}");
    let int8 = project
        .pipe("run demo --json --set decode.precision=int8")
        .ok()
        .report();
    assert!(int8.metric("score", "bleu") > report.metric("score", "bleu") - 1.0);
}
