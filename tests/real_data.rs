//! Real corpora from `../shared/data`, with sacreBLEU's figures and PyTorch as oracles.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::harness::{Answer, Project, Report, expand, in_repository, list, python, shared};
use crate::wmt14::{Wmt14Server, data_lines};

/// Three English-German systems of WMT14.
const SYSTEMS: [&str; 3] = [
    "newstest2014.uedin-stanford-unconstrained.3539.en-de",
    "newstest2014.eubridge.3497.en-de",
    "newstest2014.rbmt1.0.en-de",
];

fn data(path: &str) -> Vec<u8> {
    fs::read(shared("data").join(path)).unwrap()
}

/// Runs `score` or `compare` in the folder of the systems, against their reference.
fn on_submissions(line: &str) -> Value {
    let line = format!("{line} --json --ref newstest2014-ref.en-de");
    let mut command = Project::empty().command(&line);
    command.current_dir(shared("data/wmt14-submissions"));
    Answer::of(&mut command).ok().json()
}

#[test]
#[ignore = "needs ../shared"]
fn both_bleus_equal_sacrebleu_and_moses_on_three_wmt14_systems() {
    let cases = [
        (SYSTEMS[0], 20.6091, 21.99),
        (SYSTEMS[1], 20.5752, 22.10),
        (SYSTEMS[2], 13.8945, 14.67),
    ];
    for (system, sacrebleu, moses) in cases {
        let line = format!("score {system} --metric bleu --metric bleu-paper --language de");
        let found = on_submissions(&line);
        let bleu = found["bleu"]["score"].as_f64().unwrap();
        let paper_bleu = found["bleu-paper"]["score"].as_f64().unwrap();
        assert!((bleu - sacrebleu).abs() < 5e-5, "{found}");
        assert!((paper_bleu - moses).abs() < 0.05, "{found}");
    }
}

/// The expected values are those of sacreBLEU 2.6.0's `--paired-bs`, with 10,000 samples.
#[test]
#[ignore = "needs ../shared"]
fn the_bootstrap_agrees_with_sacrebleu() {
    let systems = SYSTEMS.join(" ");
    let line = format!("compare {systems} --metric bleu --metric chrf --samples 10000");
    let found = on_submissions(&line);
    let cases = [
        ("bleu", [0.6146, 0.6009, 0.4923], [0.3310, 0.0001]),
        ("chrf", [0.4569, 0.4581, 0.3969], [0.0765, 0.0001]),
    ];
    for (metric, margins, p_values) in cases {
        let figure = |system: usize, name: &str| {
            let scores = &found["systems"][system]["scores"];
            scores[metric][name].as_f64().unwrap()
        };
        for (system, expected) in margins.iter().enumerate() {
            let ratio = figure(system, "margin") / expected;
            assert!((ratio - 1.0).abs() < 0.04, "{found}");
        }
        // The first system is the baseline, and has no p-value.
        for (system, expected) in (1..).zip(p_values) {
            let p_value = figure(system, "p_value");
            assert!((p_value - expected).abs() < 0.02, "{found}");
        }
    }
}

/// Puts parsed articles where the parsing pipelines expect the Penn Treebank.
fn write_treebank(project: &Project) {
    let folders = [
        "wsj/02",
        "wsj/10",
        "wsj/21",
        "wsj/22",
        "wsj/23",
        "machine-parsed",
    ];
    for (folder, article) in folders.iter().zip(list(&shared("data/craft"))) {
        project.write(&format!("{folder}/trees.mrg"), fs::read(article).unwrap());
    }
}

/// Checks that a run trained or imported `count` different models, and scored as many.
fn assert_models(report: &Report, count: usize, pipeline: &str) {
    let mut models = BTreeSet::new();
    let mut score_count = 0;
    for step in report.steps() {
        let is_training = step["stage"] == "train" && step["name"] == "train";
        if is_training || step["stage"] == "pretrained" {
            models.insert(step["path"].as_str());
        }
        if step["stage"] == "score" {
            score_count += 1;
        }
    }
    assert_eq!(models.len(), count, "{pipeline}");
    assert_eq!(score_count, count, "{pipeline}");
}

#[test]
#[ignore = "needs ../shared, and the Hub"]
fn every_shipped_pipeline_and_variant_passes_a_smoke_test_with_a_model_of_its_own() {
    let german = Wmt14Server::start("de");
    let french = Wmt14Server::start("fr");
    let mut project = Project::empty();
    let mirror = shared("data");
    project.variables.insert("PIPE_MIRROR", mirror.into());
    write_treebank(&project);
    // The runs below are offline, so the public model is fetched first.
    project.pipe("run t5-small-en-de --until pretrained").ok();

    for file in list(&in_repository("pipelines")) {
        let name = file.file_stem().unwrap().to_str().unwrap();
        let options = if name.starts_with("wmt14-en-fr") {
            expand(&french.settings)
        } else if name.starts_with("wmt14") {
            expand(&german.settings)
        } else {
            "--offline".to_owned()
        };
        let answer = project.pipe(&format!("run {name} --smoke --json {options}"));
        let model_count = match name {
            "wmt14-ablations" => 20,
            "multi30k-ablations" => 12,
            "multi30k-back-translation" => 2,
            _ => 1,
        };
        assert_models(&answer.ok().report(), model_count, name);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn the_papers_pipeline_runs_to_a_score_on_archives_with_the_real_names() {
    let server = Wmt14Server::start("de");
    let short = "train.updates=2 train.checkpoint_every=1 batch.tokens=400";
    let options = expand(&format!("{} {short}", server.settings));
    let answer = Project::empty().pipe(&format!("run wmt14-en-de --json {options}"));
    let report = answer.ok().report();

    let pairs = report.metric("corpus", "train") + report.metric("corpus", "dropped");
    assert_eq!(pairs, 20_000.0);
    assert_eq!(report.metric("train", "parameters"), 63_082_496.0);
    assert!(report.metric("decode", "sentences") > 5.0);
    assert!((0.0..5.0).contains(&report.metric("score", "bleu")));
}

#[test]
#[ignore = "needs ../shared"]
fn the_full_test_set_has_every_segment() {
    let project = Project::new();
    project.write("test.en", data("newstest/newstest2014-deen-ref.en.sgm"));
    project.write("test.de", data("newstest/newstest2014-deen-src.de.sgm"));
    project.write("dev.en", data("newstest/newstest2009.en"));
    project.write("dev.de", data("newstest/newstest2009.de"));
    let report = project.run("--until corpus");
    assert_eq!(report.metric("corpus", "dev"), 2525.0);
    assert_eq!(report.metric("corpus", "test"), 3003.0);
}

/// Runs `multi30k` with a small model and a short training.
fn run_small_multi30k(project: &Project, options: &str) -> Report {
    let small = "train.updates=30 train.warmup=30 train.model.layers=2 decode.max_length=4";
    let options = expand(&format!("{small} {options}"));
    let mut command = project.command(&format!("run multi30k --offline --json {options}"));
    command.env("PIPE_MIRROR", shared("data"));
    Answer::of(&mut command).ok().report()
}

/// Checks that `rescore` and PyTorch give the pairs of `text.en` and `text.de` the same scores.
fn assert_same_scores_as_pytorch(project: &Project, model: &Path) {
    let mut oracle = python(project);
    oracle.arg(in_repository("benchmarks/peers/torch_score.py"));
    oracle.arg(model).args(["text.en", "text.de"]);
    let expected = Answer::of(&mut oracle).ok().stdout;

    let line = format!("rescore --model {} text.en text.de", model.display());
    let found = project.pipe(&line).ok().stdout;
    assert_eq!(found.lines().count(), 40);
    for (found, expected) in found.lines().zip(expected.lines()) {
        let found: f64 = found.parse().unwrap();
        let expected: f64 = expected.parse().unwrap();
        assert!((found - expected).abs() < 0.01, "{found} {expected}");
    }
}

#[test]
#[ignore = "needs ../shared, and Python with benchmarks/requirements.txt"]
fn pytorch_pyarrow_and_tokenizers_read_what_pipe_writes_and_pipe_reads_pytorchs_model() {
    let project = Project::empty();
    let report = run_small_multi30k(&project, "");
    let mut open_artifacts = python(&project);
    open_artifacts.arg(in_repository("tests/open_artifacts.py"));
    open_artifacts.arg(report.json.to_string());
    assert_eq!(Answer::of(&mut open_artifacts).ok().stdout, "10 tables\n");

    let with_attention = run_small_multi30k(&project, "attention.sentences=1");
    let mut check_attention = python(&project);
    check_attention.arg(in_repository("tests/check_attention.py"));
    for step in ["average", "decode", "attention"] {
        check_attention.arg(with_attention.folder(step));
    }
    Answer::of(&mut check_attention).ok();

    project.write("text.en", data_lines("newstest/newstest2013.en", 0..40));
    project.write("text.de", data_lines("newstest/newstest2013.de", 0..40));
    assert_same_scores_as_pytorch(&project, &report.folder("average"));

    let unusual = run_small_multi30k(
        &project,
        "train.model.positions=learned train.model.scale_attention=false \
         train.model.pre_norm=true train.model.decoder_layers=1 --until train",
    );
    assert_same_scores_as_pytorch(&project, &unusual.folder("train"));

    let arguments = "text.en text.de --vocab 900 --steps 3 --untimed 1 --warmup 2 \
                     --batch-tokens 300 --out theirs";
    let mut train_in_pytorch = python(&project);
    train_in_pytorch.arg(in_repository("benchmarks/peers/torch_train.py"));
    train_in_pytorch.args(arguments.split(' '));
    Answer::of(&mut train_in_pytorch).ok();
    assert_same_scores_as_pytorch(&project, &project.path("theirs"));
}
