//! `--sweep`, `--halve`, and the table that ranks variants.

use serde_json::{Value, json};

use crate::harness::{NONE, Project, Report, TINY, column, contents};

const RATES: &str = "--sweep=train.peak_learning_rate=1e-4,1e-3,1e-2,3e-2";
const DROPOUTS: &str = "--sweep=train.dropout=0,0.3";

fn ranked(report: &Report, field: &str) -> Vec<Value> {
    column(
        report.json["ranking"]["variants"].as_array().unwrap(),
        field,
    )
}

fn trainings(report: &Report) -> Vec<&Value> {
    let steps = report.steps().iter();
    steps.filter(|step| step["name"] == "train").collect()
}

fn updates_run(report: &Report) -> u64 {
    let updates = |step: &&Value| step["metrics"]["updates_run"].as_u64().unwrap_or(0);
    trainings(report).iter().map(updates).sum()
}

#[test]
fn a_sweep_runs_its_grid_and_ranks_it_on_the_dev_set_alone() {
    let project = Project::new();
    let sweep = format!("{DROPOUTS} --sweep=train.peak_learning_rate=1e-4,1e-2");
    let report = project.run(&sweep);
    assert_eq!(report.json["ranking"]["metric"], "dev_perplexity");
    assert_eq!(ranked(&report, "rank"), [1, 2, 3, 4]);
    let mut by_perplexity = trainings(&report);
    let perplexity = |step: &Value| step["metrics"]["dev_perplexity"].as_f64().unwrap();
    by_perplexity.sort_by(|one, other| perplexity(one).total_cmp(&perplexity(other)));
    let expected: Vec<Value> = by_perplexity
        .iter()
        .map(|step| step["variant"].clone())
        .collect();
    assert_eq!(ranked(&report, "variant"), expected);

    project.write("test.de", "x\n".repeat(6));
    assert_eq!(ranked(&project.run(&sweep), "variant"), expected);
    let table = project.pipe(&format!("run tiny.toml {sweep}")).ok().stdout;
    assert!(table.contains("ranked by dev perplexity:"), "{table}");

    // A point is the same run as its settings, and other commands know it by its name.
    let point = "train.dropout=0.3+train.peak_learning_rate=0.01";
    let straight = project.run("train.dropout=0.3");
    assert_eq!(straight.ran(), NONE);
    let path = project.pipe(&format!("path tiny.toml:{point} train")).ok();
    assert_eq!(path.stdout.trim(), straight.step("train")["path"]);
    let compared = project.pipe("compare tiny.toml --json").ok().json();
    assert!(compared["systems"].as_array().unwrap().len() >= 4);
}

#[test]
fn a_file_has_its_own_sweep_over_each_variant() {
    let project = Project::new();
    let more = "[variants.wide]\ntrain.model.d_ff = 64\n[sweep]\ntrain.warmup = [5, 10]\n";
    project.write("tiny.toml", format!("{TINY}{more}"));
    let variants = |options: &str| {
        let mut variants = column(project.plan(options).steps(), "variant");
        variants.dedup();
        json!(variants)
    };
    let all = [
        "train.warmup=5",
        "train.warmup=10",
        "wide+train.warmup=5",
        "wide+train.warmup=10",
    ];
    assert_eq!(variants(""), json!(all));
    assert_eq!(variants("--variant wide"), json!(all[2..]));
    assert_eq!(variants("--variant=wide+train.warmup=5"), json!([all[2]]));
    assert_eq!(variants("train.warmup=7"), json!([null, "wide"]));
    assert_eq!(variants("sweep=false"), json!([null, "wide"]));
    assert_eq!(
        variants("--variant base --sweep=train.warmup=3"),
        json!(["train.warmup=3"])
    );

    project.write("tiny.toml", format!("{TINY}[sweep]\nstage = 'score'\n"));
    assert_eq!(project.plan("").step("sweep")["stage"], "score");
}

#[test]
fn a_wrong_sweep_is_explained_before_anything_runs() {
    let project = Project::new();
    let many = (0..40)
        .map(|value| value.to_string())
        .collect::<Vec<_>>()
        .join(",");
    for (options, words) in [
        ("--sweep=train.dropout", "a list of values"),
        ("--sweep=dropout=0.1", "a step's setting"),
        ("--sweep=train.dropout=0.1,2", "variant train.dropout=2"),
        ("--sweep=train.lr=0.1,0.2", "`train.peak_learning_rate`"),
        (
            "--sweep=train.dropout=0.1,0.2 train.dropout=0",
            "both --set and --sweep",
        ),
        (
            &format!("--sweep=train.seed={many} --sweep=train.keep={many}"),
            "over 1,000 points",
        ),
        (
            "--sweep=decode.beam=1,2 --halve --until train",
            "cannot be used with",
        ),
        ("sweep.train.dropout=0.1", "[sweep]"),
    ] {
        project.try_run(options).exits(2, &[words]);
    }
    assert!(!project.path("artifacts").exists());
}

#[test]
fn the_ranking_says_when_its_order_means_little() {
    let project = Project::new();
    let beams = project.run("--sweep=decode.beam=1,2");
    assert_eq!(ranked(&beams, "rank"), [1, 1]);
    assert!(beams.stderr.contains("decode.inputs.text=corpus:dev"));
    let on_dev = project.run("--sweep=decode.beam=1,2 decode.inputs.text=corpus:dev");
    assert_eq!(ranked(&on_dev, "dev"), {
        let scores = on_dev.steps().iter().filter(|step| step["name"] == "score");
        let mut scores: Vec<Value> = scores.map(|step| step["metrics"]["bleu"].clone()).collect();
        scores.sort_by(|one, other| other.as_f64().unwrap().total_cmp(&one.as_f64().unwrap()));
        scores
    });
    assert_eq!(ranked(&on_dev, "test"), [json!({}), json!({})]);

    let vocabularies = project.run("--sweep=bpe.vocab_size=300,400 --until train");
    assert!(vocabularies.stderr.contains("different vocabularies"));
    let without_dev = project.run("--sweep=train.warmup=5,10 corpus.dev=false");
    assert_eq!(ranked(&without_dev, "rank"), [Value::Null, Value::Null]);
    project
        .try_run("--sweep=train.warmup=5,10 corpus.dev=false --halve")
        .exits(2, &["needs a dev set"]);
}

#[test]
fn halving_computes_no_update_twice_and_its_winner_has_the_bytes_of_a_straight_run() {
    let project = Project::new();
    // The rounds end at updates 3, 6 and 12, none of which is a checkpoint of the whole training.
    let sweep = format!("{RATES} {DROPOUTS} train.updates=24 --halve");
    let report = project.run(&sweep);
    assert_eq!(updates_run(&report), 8 * 3 + 4 * 3 + 2 * 6 + 12);
    assert_eq!(ranked(&report, "updates"), [24, 12, 6, 6, 3, 3, 3, 3]);

    let winner = &ranked(&report, "variant")[0];
    let settings = winner.as_str().unwrap().replace('+', " ");
    let straight = project.run_uncached(&format!("{settings} train.updates=24"));
    for step in ["train", "score"] {
        let last = report
            .steps()
            .iter()
            .rfind(|one| one["name"] == step)
            .unwrap();
        let folder = last["path"].as_str().unwrap().as_ref();
        assert_eq!(contents(folder), contents(&straight.folder(step)));
    }
    let again = project.run(&sweep);
    assert_eq!(again.ran(), NONE);
    assert_eq!(again.json["ranking"], report.json["ranking"]);
}

#[test]
fn an_interrupted_halving_resumes() {
    let project = Project::new();
    let sweep = format!("{RATES} train.updates=400 train.checkpoint_every=50 --halve");
    let live = project.start(&sweep);
    live.wait_for("1/2 of their updates");
    live.signal("TERM");
    let first = live.finish().exits(75, &[]).report();
    assert!(first.json["ranking"].is_null());

    let second = project.run(&sweep);
    assert!(updates_run(&second) <= 2 * 100 + 200);
    let straight = project.run_uncached(&sweep);
    assert_eq!(second.json["ranking"], straight.json["ranking"]);
}

#[test]
fn a_point_that_diverges_is_dropped_and_the_others_go_on() {
    let project = Project::new();
    let sweep = "--sweep=train.peak_learning_rate=0.01,1e30 --halve";
    let report = project.try_run(sweep).exits(1, &["NaN"]).report();
    assert_eq!(ranked(&report, "rank"), [json!(1), Value::Null]);
    assert_eq!(ranked(&report, "updates")[0], 20);
}

#[test]
fn variants_run_side_by_side_to_the_same_bytes_and_share_their_first_steps() {
    let project = Project::new();
    let report = project.run(&format!("{RATES} --jobs 3"));
    assert_eq!(
        report.ran().iter().filter(|name| **name == "bpe").count(),
        1
    );
    assert!(
        report
            .stderr
            .contains("train.peak_learning_rate=0.01: train")
    );
    let in_turn = project.run_uncached(RATES);
    assert_eq!(report.json["ranking"], in_turn.json["ranking"]);
    assert_eq!(
        column(report.steps(), "key"),
        column(in_turn.steps(), "key")
    );
}

#[test]
fn each_gpu_takes_one_variant() {
    let mut project = Project::with_gpu();
    project.variables.insert("SIMULATED_CARDS", "2".into());
    for device in ["cuda:0,1", "auto"] {
        let options = format!("{DROPOUTS} train.updates=10 --until train --device {device}");
        let report = project.run_uncached(&format!("{options} --jobs 2"));
        let mut gpus = Vec::new();
        for step in trainings(&report) {
            assert_eq!(step["runtime"]["ranks"], 1);
            gpus.push(step["runtime"]["gpu"].as_u64().unwrap());
        }
        gpus.sort_unstable();
        assert_eq!(gpus, [0, 1]);
    }
}

#[test]
fn halving_refuses_variants_that_share_a_training() {
    let answer = Project::new().try_run("--sweep=decode.beam=1,2 --halve");
    answer.exits(2, &["decode.beam=1", "the same training"]);
}
