//! Pipeline files: `extends`, the built-in pipelines, and the errors for mistakes.

use crate::harness::{Project, in_repository, list};

/// Options with a mistake in them, each with the phrases that its error must have.
const MISTAKES: &[(&str, &[&str])] = &[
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

#[test]
fn mistakes_show_before_any_step_starts() {
    let project = Project::new();
    for (options, phrases) in MISTAKES {
        project.try_run(options).exits(2, phrases);
        let records = list(&project.path("artifacts/records"));
        assert!(records.is_empty(), "{options}");
    }
}

#[test]
fn an_error_names_the_file_and_line_that_wrote_the_setting() {
    let project = Project::new();
    let child = "[pipeline]\nextends = 'tiny.toml'\n[train]\nseed = 2\n";
    project.write("child.toml", child);
    let plan = |pipeline: &str| project.pipe(&format!("plan {pipeline}"));

    project.edit("tiny.toml", "warmup", "warmpu");
    plan("child.toml").exits(2, &["tiny.toml:17: train.warmpu", "did you mean `warmup`?"]);

    project.write("tiny.toml", "[train]\nseed = \n");
    plan("child.toml").exits(2, &["tiny.toml:2:"]);

    project.write("tiny.toml", "[pipeline]\nextends = 'child'\n");
    plan("child.toml").exits(2, &["a cycle", "child.toml"]);

    project.write("TINY.TOML", "");
    plan("TINY.TOML").exits(2, &["has no steps"]);
    plan("dmeo").exits(2, &["did you mean `demo`?"]);
}

#[test]
fn a_child_merges_tables_removes_steps_and_keeps_paths_where_they_were_written() {
    const CHILD: &str = "
average = false

[pipeline]
extends = '../tiny.toml'

[corpus]
test.more = { files = ['other.en', 'other.de'] }

[decode_dev]
stage = 'decode'
max_length = 4
inputs = { model = 'train:best', text = 'corpus:dev' }
";
    let (project, _) = Project::trained();
    project.write("pipelines/other.en", "One.\n");
    project.write("pipelines/other.de", "Eins.\n");
    project.write("pipelines/child.toml", CHILD);

    let report = project.pipe("run child --json").ok().report();
    assert_eq!(report.ran(), ["corpus", "decode", "decode_dev", "score"]);
    assert_eq!(report.metric("decode", "sentences"), 7.0);
    assert_eq!(report.metric("decode_dev", "sentences"), 6.0);
    assert!(report.step("score")["metrics"]["sets"]["more"]["chrf"].is_number());

    let listed = project.pipe("list").ok().stdout;
    assert!(listed.contains("pipelines/child.toml"));
}

#[test]
fn every_shipped_pipeline_is_built_in_and_plans_anywhere() {
    let project = Project::empty();
    let listed = project.pipe("list --json").ok().json();
    let mut names = Vec::new();
    for pipeline in listed["pipelines"].as_array().unwrap() {
        names.push(pipeline["name"].as_str().unwrap());
    }
    let files = list(&in_repository("pipelines"));
    let mut stems: Vec<_> = files.iter().map(|path| path.file_stem().unwrap()).collect();
    stems.sort();
    assert_eq!(names, stems);

    // The parsing pipelines read licensed data, which the user has to supply.
    for folder in [
        "wsj/02",
        "wsj/10",
        "wsj/21",
        "wsj/22",
        "wsj/23",
        "machine-parsed",
    ] {
        project.write(&format!("{folder}/a.mrg"), "");
    }
    for name in names {
        let plan = project.pipe(&format!("plan {name}")).ok().stdout;
        assert!(plan.contains("score: waits for decode"), "{plan}");
    }
}

#[test]
fn a_local_pipeline_can_extend_the_built_in_one_that_it_hides() {
    let project = Project::empty();
    let local = "[pipeline]\nextends = 'demo'\n[bpe]\nvocab_size = 300\n";
    project.write("pipelines/demo.toml", local);
    let report = project.pipe("run demo --until bpe --json").ok().report();
    assert_eq!(report.metric("bpe", "vocab_size"), 300.0);
}

#[test]
fn the_demo_learns_to_translate_sentences_that_it_has_not_seen() {
    let project = Project::empty();
    let shown = project.pipe("run demo").exits(0, &["synthetic"]).stdout;
    let examples = shown.matches("\n  -> ").count();
    assert_eq!(examples, 4, "{shown}");
    assert!(shown.contains("BLEU"), "{shown}");
    assert!(shown.contains("\nmodel: /"), "{shown}");

    let bleu_with = |options: &str| {
        let answer = project.pipe(&format!("run demo --json {options}"));
        answer.ok().report().metric("score", "bleu")
    };
    let bleu = bleu_with("");
    assert!(bleu > 80.0, "{shown}");
    assert!(bleu_with("--set decode.precision=int8") > bleu - 1.0);
}
