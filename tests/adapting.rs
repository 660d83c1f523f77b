//! Fine-tuning, steps of other pipelines, and corpora that steps make.

use std::fs;

use crate::harness::*;

/// A fine-tuning of `parent` on the test set, as `tuned.toml`.
fn child(project: &Project, parent: &str) {
    let rest = "[corpus.train.own]\nfiles = ['test.en', 'test.de']\n[train]\nfrom = 'pretrained'\nupdates = 10\nmodel = false";
    project.write(
        "tuned.toml",
        format!("bpe = false\n[pipeline]\nextends = 'tiny.toml'\n[pretrained]\n{parent}\n{rest}"),
    );
}

fn tune(project: &Project, options: &str) -> Answer {
    project.pipe(&format!("run tuned.toml --json {}", expand(options)))
}

/// The names of the tensors that differ between two models.
fn changed(one: &std::path::Path, other: &std::path::Path) -> Vec<String> {
    let [one, other] =
        [one, other].map(|folder| fs::read(folder.join("model.safetensors")).unwrap());
    let [one, other] =
        [&one, &other].map(|bytes| safetensors::SafeTensors::deserialize(bytes).unwrap());
    one.iter()
        .filter(|(name, own)| other.tensor(name).unwrap().data() != own.data())
        .map(|(name, _)| name.into())
        .collect()
}

#[test]
fn ten_updates_from_a_parent_at_a_hundred_are_ten_with_a_fresh_optimiser_and_best_score() {
    let project = Project::new();
    project.edit("tiny.toml", "updates = 20", "updates = 100");
    let parent = project.run("");
    child(&project, "pipeline = 'tiny.toml'\nstep = 'train'");
    let tuned = tune(&project, "train.peak_learning_rate=0.05")
        .ok()
        .report();
    assert_eq!(
        tuned.ran(),
        ["corpus", "batch", "train", "average", "decode", "score"]
    );
    assert_eq!(
        [tuned.metric("train", "updates"), tuned.updates_run() as f64],
        [10.0; 2]
    );
    assert!(tuned.metric("train", "dev_perplexity") > parent.metric("train", "dev_perplexity"));
    assert!(tuned.metric("train", "best_update") <= 10.0);

    // Adam's first step moves each value by the rate, which the parent's moments would not.
    let first = tune(&project, "train.updates=1 average.last=1")
        .ok()
        .report()
        .folder("train");
    let [before, after] = [parent.folder("train"), first]
        .map(|folder| fs::read(folder.join("model.safetensors")).unwrap());
    let last = |bytes: &[u8]| f32::from_le_bytes(*bytes.last_chunk().unwrap());
    assert!(((last(&after) - last(&before)).abs() - 0.001).abs() < 1e-6);
}

#[test]
fn a_folder_a_step_and_another_pipeline_give_one_fine_tuning_which_resumes() {
    let (project, _) = Project::trained();
    child(&project, "pipeline = 'tiny.toml'");
    let straight = tune(&project, "").ok().report();
    project.pipe("export tiny.toml exported").ok();
    child(&project, "folder = 'exported'");
    assert_eq!(tune(&project, "").ok().report().ran(), ["pretrained"]);
    tune(&project, "--store other train.updates=7").ok();
    let resumed = tune(&project, "--store other").ok().report();
    assert_eq!(
        (resumed.updates_run(), contents(&resumed.folder("train"))),
        (3, contents(&straight.folder("train")))
    );

    let again = "[again]\nstage = 'train'\nfrom = 'train:best'\nupdates = 2\n";
    project.write("tiny.toml", [TINY, again].concat());
    assert_eq!(project.run("").ran(), ["again"]);
}

#[test]
fn a_fine_tuning_can_be_borrowed_and_rewired_in_turn() {
    let (project, _) = Project::trained();
    child(&project, "pipeline = 'tiny.toml'");
    let tuned = tune(&project, "").ok().report();
    project.write(
        "next.toml",
        "[pipeline]\nextends = 'tuned.toml'\n[pretrained]\npipeline = 'tuned.toml'",
    );
    let next = |options: &str| {
        project.pipe(&format!(
            "run next.toml --json --until pretrained {}",
            expand(options)
        ))
    };
    assert_eq!(
        next("").ok().report().folder("pretrained"),
        tuned.folder("average")
    );
    let rewired = next("pretrained-train.from=pretrained-pretrained-train")
        .ok()
        .report();
    assert_eq!(rewired.ran(), ["pretrained-train", "pretrained"]);
    next("pretrained.pipeline=demo").exits(2, &["in a file"]);
    project.pipe("export tiny.toml exported").ok();
    project.edit(
        "next.toml",
        "pipeline = 'tuned.toml'",
        "pipeline = false\nfolder = 'exported'",
    );
    assert_eq!(next("").ok().report().ran(), ["pretrained"]);
}

#[test]
fn frozen_parts_keep_their_bits_under_weight_decay_on_every_engine() {
    let (project, parent) = Project::trained();
    child(&project, "pipeline = 'tiny.toml'");
    for engine in ["fused", "portable"] {
        let options = format!(
            "train.freeze=['embeddings','encoder'] train.weight_decay=0.1 --engine {engine} --force train"
        );
        let changed = changed(
            &parent.folder("average"),
            &tune(&project, &options).ok().report().folder("train"),
        );
        assert!(
            changed.len() == 26 && changed.iter().all(|name| name.starts_with("decoder.")),
            "{changed:?}"
        );
    }
    tune(&project, "train.freeze=['encoder.layers.1']").exits(2, &["no part \"encoder.layers.1\""]);
    project
        .try_run("train.freeze=['shared','encoder','decoder']")
        .exits(2, &["train.freeze", "nothing"]);
}

#[test]
fn a_fine_tuning_that_does_not_fit_its_parent_is_refused() {
    let (project, _) = Project::trained();
    child(&project, "pipeline = 'tiny.toml'");
    tune(&project, "train.model.layers=3")
        .exits(2, &["differs from its parent's", "model = false"]);
    tune(&project, "bpe.vocab_size=300")
        .exits(2, &["another tokenizer than its parent's", "bpe = false"]);
    tune(&project, "train.from=pretraned").exits(2, &["train.from", "`pretrained`"]);
    for (parent, expected) in [
        ("folder = 'absent'", "absent/config.json"),
        ("pipeline = 'tuned.toml'", "a cycle"),
        ("pipeline = 'multi30'", "tuned.toml:5: pretrained.pipeline"),
        ("pipeline = 'tiny.toml'\nstep = 'avrage'", "`average`"),
    ] {
        child(&project, parent);
        tune(&project, "").exits(2, &[expected]);
    }
}

#[test]
fn translations_become_a_corpus_in_either_direction() {
    let project = Project::new();
    project.write("mono", "skipped\nthe dog\n\nthe cat, too\nleft out\n");
    let steps = "[mono]\nstage = 'corpus'\nsource = 'en'\ntarget = 'none'\nclean.identical = true\n\
                 train.text = { files = ['mono'], skip = 1, limit = 3 }\n\
                 [forward]\nstage = 'decode'\ninputs.text = 'mono:train'\nmax_length = 4\n\
                 [mixed]\nstage = 'corpus'\nsource = 'de'\ntarget = 'en'\n\
                 train.a = { step = 'forward', reverse = true, tag = '<BT>', weight = 0.5 }\n\
                 train.b = { step = 'corpus:dev', reverse = true, limit = 1 }\ntest.distilled = { step = 'forward' }\n";
    project.write("tiny.toml", [TINY, steps].concat());
    project.run("");
    let found = column(
        &project.sql("forward", "select hypothesis from translations"),
        "hypothesis",
    );
    let mixed = project.sql("mixed", "select source, target, weight from train");
    assert_eq!(
        column(&mixed, "target"),
        [
            "the dog",
            "the cat, too",
            project.read("dev.en").lines().next().unwrap()
        ]
    );
    assert_eq!(
        mixed[1]["source"],
        format!("<BT> {}", found[1].as_str().unwrap())
    );
    assert_eq!(column(&mixed, "weight"), [0.5, 0.5, 1.0]);
    assert_eq!(
        column(&project.sql("mixed", "select target from test"), "target"),
        found
    );

    project.write(
        "tiny.toml",
        [TINY, &steps.replace("forward", "renamed")].concat(),
    );
    assert_eq!(project.run("").ran(), NONE);
    for (slip, expected) in [
        ("mixed.train.a.step=average", "is a folder"),
        ("mono.train.text.skip=5", "none of its 5 rows"),
        ("batch.inputs.text=mono:train", "every target is empty"),
        ("score.inputs.translations=renamed", "no references"),
    ] {
        project.try_run(slip).exits(2, &[expected]);
    }
}

#[test]
fn samples_follow_their_seed_and_not_their_shards() {
    let (project, _) = Project::trained();
    let text = |options: &str| {
        let folder = project
            .run(&format!("{options} --force decode"))
            .folder("decode");
        fs::read_to_string(folder.join("translations.txt")).unwrap()
    };
    let sampled = text("decode.sample={}");
    assert_eq!(
        text("decode.sample={} decode.save_every=2 --threads 1"),
        sampled
    );
    assert_ne!(text("decode.sample.seed=2"), sampled);
    assert_eq!(text("decode.sample.top_k=1"), text("decode.beam=1"));
}

#[test]
fn an_ensemble_and_n_best_lists_work_as_steps_and_as_commands() {
    let (project, report) = Project::trained();
    let listed = "decode.n_best=3 decode.ensemble=['train:best']";
    project.run(listed);
    let rows = project.sql(
        &format!("decode {listed}"),
        "select hypothesis from n_best order by id, rank",
    );
    let [average, best] = [
        report.folder("average"),
        report.folder("train").join("best"),
    ];
    let models = format!("--model {} --model {}", average.display(), best.display());
    let source = project.read("test.en").lines().next().unwrap().to_owned();
    let fixed = project
        .feed(
            &format!("translate {models} --n-best 3 --max-length 5"),
            format!("{source}\n\n"),
        )
        .ok()
        .stdout;
    let fields: Vec<Vec<_>> = fixed
        .lines()
        .map(|line| line.split(" ||| ").collect())
        .collect();
    assert_eq!(
        fields.iter().map(|line| line[0]).collect::<Vec<_>>(),
        ["0", "0", "0", "1"]
    );
    assert!(fields[..3].is_sorted_by_key(|line| -line[3].parse::<f64>().unwrap()));
    let first = project.sql(
        &format!("decode {listed}"),
        "select hypothesis from translations",
    );
    assert_eq!(
        (rows.len(), rows.iter().step_by(3).cloned().collect()),
        (18, first)
    );

    project
        .try_run("decode.n_best=5")
        .exits(2, &["n_best", "beam"]);
    let other = project
        .run("bpe.vocab_size=300 --until average")
        .folder("average");
    project
        .pipe(&format!("translate {models} --model {}", other.display()))
        .exits(2, &["differ in vocabulary"]);
}
