//! Fine-tuning, steps of other pipelines, and corpora that steps make.

use std::fs;
use std::path::Path;

use safetensors::SafeTensors;

use crate::harness::{Answer, NONE, Project, Report, TINY, column, contents, expand};

/// Writes `tuned.toml`, a fine-tuning on the test set. `pretrained` holds the settings that name
/// its parent.
fn write_fine_tuning(project: &Project, pretrained: &str) {
    let pipeline = format!(
        "bpe = false\n\
         [pipeline]\n\
         extends = 'tiny.toml'\n\
         [pretrained]\n\
         {pretrained}\n\
         [corpus.train.own]\n\
         files = ['test.en', 'test.de']\n\
         [train]\n\
         from = 'pretrained'\n\
         updates = 10\n\
         model = false"
    );
    project.write("tuned.toml", pipeline);
}

/// Runs `tuned.toml`, whether or not it succeeds.
fn try_fine_tune(project: &Project, options: &str) -> Answer {
    project.pipe(&format!("run tuned.toml --json {}", expand(options)))
}

/// Runs `tuned.toml`, and checks that it succeeds.
#[track_caller]
fn fine_tune(project: &Project, options: &str) -> Report {
    try_fine_tune(project, options).ok().report()
}

fn weights_file(model: &Path) -> Vec<u8> {
    fs::read(model.join("model.safetensors")).unwrap()
}

/// Returns the value that a model's file of weights ends with.
fn last_weight(model: &Path) -> f32 {
    f32::from_le_bytes(*weights_file(model).last_chunk().unwrap())
}

/// Returns the names of the tensors that differ between two models.
fn changed_tensors(one: &Path, other: &Path) -> Vec<String> {
    let one_file = weights_file(one);
    let other_file = weights_file(other);
    let one = SafeTensors::deserialize(&one_file).unwrap();
    let other = SafeTensors::deserialize(&other_file).unwrap();
    let mut names = Vec::new();
    for (name, tensor) in one.iter() {
        if other.tensor(name).unwrap().data() != tensor.data() {
            names.push(name.to_owned());
        }
    }
    names
}

#[test]
fn ten_updates_from_a_parent_at_a_hundred_are_ten_with_a_fresh_optimiser_and_best_score() {
    let project = Project::new();
    project.edit("tiny.toml", "updates = 20", "updates = 100");
    let parent = project.run("");
    write_fine_tuning(&project, "pipeline = 'tiny.toml'\nstep = 'train'");
    let tuned = fine_tune(&project, "train.peak_learning_rate=0.05");
    assert_eq!(
        tuned.ran(),
        ["corpus", "batch", "train", "average", "decode", "score"]
    );
    assert_eq!(tuned.metric("train", "updates"), 10.0);
    assert_eq!(tuned.updates_run(), 10);
    assert!(tuned.metric("train", "dev_perplexity") > parent.metric("train", "dev_perplexity"));
    assert!(tuned.metric("train", "best_update") <= 10.0);

    // Adam's first step moves each value by the rate, which the parent's moments would not.
    let one_update = fine_tune(&project, "train.updates=1 average.last=1");
    let moved = last_weight(&one_update.folder("train")) - last_weight(&parent.folder("train"));
    assert!((moved.abs() - 0.001).abs() < 1e-6);
}

#[test]
fn a_folder_a_step_and_another_pipeline_give_one_fine_tuning_which_resumes() {
    let (project, _) = Project::trained();
    write_fine_tuning(&project, "pipeline = 'tiny.toml'");
    let straight = fine_tune(&project, "");
    project.pipe("export tiny.toml exported").ok();
    write_fine_tuning(&project, "folder = 'exported'");
    assert_eq!(fine_tune(&project, "").ran(), ["pretrained"]);

    fine_tune(&project, "--store other train.updates=7");
    let resumed = fine_tune(&project, "--store other");
    assert_eq!(resumed.updates_run(), 3);
    assert_eq!(
        contents(&resumed.folder("train")),
        contents(&straight.folder("train"))
    );

    let again = "[again]\nstage = 'train'\nfrom = 'train:best'\nupdates = 2\n";
    project.write("tiny.toml", [TINY, again].concat());
    assert_eq!(project.run("").ran(), ["again"]);
}

#[test]
fn a_fine_tuning_can_be_imported_and_rewired_in_turn() {
    let (project, _) = Project::trained();
    write_fine_tuning(&project, "pipeline = 'tiny.toml'");
    let tuned = fine_tune(&project, "");
    project.write(
        "next.toml",
        "[pipeline]\nextends = 'tuned.toml'\n[pretrained]\npipeline = 'tuned.toml'",
    );
    let run_next = |options: &str| {
        let options = expand(options);
        project.pipe(&format!(
            "run next.toml --json --until pretrained {options}"
        ))
    };
    let imported = run_next("").ok().report();
    assert_eq!(imported.folder("pretrained"), tuned.folder("average"));
    let rewired = run_next("pretrained-train.from=pretrained-pretrained-train")
        .ok()
        .report();
    assert_eq!(rewired.ran(), ["pretrained-train", "pretrained"]);
    run_next("pretrained.pipeline=demo").exits(2, &["in a file"]);

    project.pipe("export tiny.toml exported").ok();
    project.edit(
        "next.toml",
        "pipeline = 'tuned.toml'",
        "pipeline = false\nfolder = 'exported'",
    );
    assert_eq!(run_next("").ok().report().ran(), ["pretrained"]);
}

#[test]
fn frozen_parts_keep_their_bits_under_weight_decay_on_every_engine() {
    let (project, parent) = Project::trained();
    write_fine_tuning(&project, "pipeline = 'tiny.toml'");
    let settings = "train.freeze=['embeddings','encoder'] train.weight_decay=0.1";
    for engine in ["fused", "portable"] {
        let tuned = fine_tune(
            &project,
            &format!("{settings} --engine {engine} --force train"),
        );
        let changed = changed_tensors(&parent.folder("average"), &tuned.folder("train"));
        assert_eq!(changed.len(), 26, "{changed:?}");
        assert!(
            changed.iter().all(|name| name.starts_with("decoder.")),
            "{changed:?}"
        );
    }
    try_fine_tune(&project, "train.freeze=['encoder.layers.1']")
        .exits(2, &["no part \"encoder.layers.1\""]);
    project
        .try_run("train.freeze=['shared','encoder','decoder']")
        .exits(2, &["train.freeze", "nothing"]);
}

#[test]
fn a_fine_tuning_that_does_not_fit_its_parent_is_refused() {
    let (project, _) = Project::trained();
    write_fine_tuning(&project, "pipeline = 'tiny.toml'");
    try_fine_tune(&project, "train.model.layers=3")
        .exits(2, &["differs from its parent's", "model = false"]);
    try_fine_tune(&project, "bpe.vocab_size=300")
        .exits(2, &["another tokenizer than its parent's", "bpe = false"]);
    try_fine_tune(&project, "train.from=pretraned").exits(2, &["train.from", "`pretrained`"]);
    for (pretrained, message) in [
        ("folder = 'absent'", "absent/config.json"),
        ("pipeline = 'tuned.toml'", "a cycle"),
        ("pipeline = 'multi30'", "tuned.toml:5: pretrained.pipeline"),
        ("pipeline = 'tiny.toml'\nstep = 'avrage'", "`average`"),
    ] {
        write_fine_tuning(&project, pretrained);
        try_fine_tune(&project, "").exits(2, &[message]);
    }
}

/// Steps that translate monolingual text, and make a corpus of the result in both directions.
const BACK_TRANSLATION: &str = "
[mono]
stage = 'corpus'
source = 'en'
target = 'none'
clean.identical = true
train.text = { files = ['mono'], skip = 1, limit = 3 }

[forward]
stage = 'decode'
inputs.text = 'mono:train'
max_length = 4

[mixed]
stage = 'corpus'
source = 'de'
target = 'en'
train.a = { step = 'forward', reverse = true, tag = '<BT>', weight = 0.5 }
train.b = { step = 'corpus:dev', reverse = true, limit = 1 }
test.distilled = { step = 'forward' }
";

#[test]
fn translations_become_a_corpus_in_either_direction() {
    let project = Project::new();
    project.write("mono", "skipped\nthe dog\n\nthe cat, too\nleft out\n");
    project.write("tiny.toml", [TINY, BACK_TRANSLATION].concat());
    project.run("");
    let decoded = project.sql("forward", "select hypothesis from translations");
    let hypotheses = column(&decoded, "hypothesis");

    let train = project.sql("mixed", "select source, target, weight from train");
    let dev_sources = project.read("dev.en");
    let first_dev_source = dev_sources.lines().next().unwrap();
    assert_eq!(
        column(&train, "target"),
        ["the dog", "the cat, too", first_dev_source]
    );
    assert_eq!(
        train[1]["source"],
        format!("<BT> {}", hypotheses[1].as_str().unwrap())
    );
    assert_eq!(column(&train, "weight"), [0.5, 0.5, 1.0]);
    let test = project.sql("mixed", "select target from test");
    assert_eq!(column(&test, "target"), hypotheses);

    let renamed = BACK_TRANSLATION.replace("forward", "renamed");
    project.write("tiny.toml", [TINY, &renamed].concat());
    assert_eq!(project.run("").ran(), NONE);
    for (mistake, message) in [
        ("mixed.train.a.step=average", "is a folder"),
        ("mono.train.text.skip=5", "none of its 5 rows"),
        ("batch.inputs.text=mono:train", "every target is empty"),
        ("score.inputs.translations=renamed", "no references"),
    ] {
        project.try_run(mistake).exits(2, &[message]);
    }
}

#[test]
fn samples_follow_their_seed_and_not_their_shards() {
    let (project, _) = Project::trained();
    let decode = |options: &str| {
        let report = project.run(&format!("{options} --force decode"));
        fs::read_to_string(report.folder("decode").join("translations.txt")).unwrap()
    };
    let sampled = decode("decode.sample={}");
    assert_eq!(
        decode("decode.sample={} decode.save_every=2 --threads 1"),
        sampled
    );
    assert_ne!(decode("decode.sample.seed=2"), sampled);
    assert_eq!(decode("decode.sample.top_k=1"), decode("decode.beam=1"));
}

#[test]
fn an_ensemble_and_n_best_lists_work_as_steps() {
    let (project, _) = Project::trained();
    let settings = "decode.n_best=3 decode.ensemble=['train:best']";
    project.run(settings);
    let step = format!("decode {settings}");
    let n_best = project.sql(&step, "select hypothesis from n_best order by id, rank");
    assert_eq!(n_best.len(), 18);
    let first_of_each: Vec<_> = n_best.into_iter().step_by(3).collect();
    assert_eq!(
        first_of_each,
        project.sql(&step, "select hypothesis from translations")
    );

    project
        .try_run("decode.n_best=5")
        .exits(2, &["n_best", "beam"]);
}

#[test]
fn an_ensemble_and_n_best_lists_work_as_commands() {
    let (project, report) = Project::trained();
    let average = report.folder("average");
    let best = report.folder("train").join("best");
    let translate = format!(
        "translate --model {} --model {}",
        average.display(),
        best.display()
    );
    let sources = project.read("test.en");
    let sentence_and_blank_line = format!("{}\n\n", sources.lines().next().unwrap());
    let command = format!("{translate} --n-best 3 --max-length 5");
    let n_best = project
        .pipe_with_stdin(&command, sentence_and_blank_line)
        .ok()
        .stdout;

    // The first field of a line is its sentence's number, and the fourth is its score.
    let lines: Vec<Vec<_>> = n_best
        .lines()
        .map(|line| line.split(" ||| ").collect())
        .collect();
    let sentence_numbers: Vec<_> = lines.iter().map(|fields| fields[0]).collect();
    assert_eq!(sentence_numbers, ["0", "0", "0", "1"]);
    assert!(lines[..3].is_sorted_by_key(|fields| -fields[3].parse::<f64>().unwrap()));

    let other = project
        .run("bpe.vocab_size=300 --until average")
        .folder("average");
    project
        .pipe(&format!("{translate} --model {}", other.display()))
        .exits(2, &["differ in vocabulary"]);
}
