//! Real corpora from `../shared/data`, and Python's tools as oracles.

use std::fs;

use std::collections::BTreeSet;

use pipe_hash::Digest;
use serde_json::Value;

use crate::harness::*;

fn data(path: &str) -> Vec<u8> {
    fs::read(shared("data").join(path)).unwrap()
}

fn lines(bytes: &[u8], range: std::ops::Range<usize>) -> Vec<u8> {
    bytes
        .split_inclusive(|byte| *byte == b'\n')
        .take(range.end)
        .skip(range.start)
        .flatten()
        .copied()
        .collect()
}

const SYSTEMS: [&str; 3] = [
    "newstest2014.uedin-stanford-unconstrained.3539.en-de",
    "newstest2014.eubridge.3497.en-de",
    "newstest2014.rbmt1.0.en-de",
];

fn on_submissions(line: &str) -> Value {
    let mut command =
        Project::empty().command(&format!("{line} --json --ref newstest2014-ref.en-de"));
    Answer::of(command.current_dir(shared("data/wmt14-submissions")))
        .ok()
        .json()
}

#[test]
#[ignore = "needs ../shared"]
fn both_bleus_equal_sacrebleu_and_moses_on_three_wmt14_systems() {
    for (system, [bleu, papers]) in
        SYSTEMS
            .iter()
            .zip([[20.6091, 21.99], [20.5752, 22.10], [13.8945, 14.67]])
    {
        let found = on_submissions(&format!(
            "score {system} --metric bleu --metric bleu-paper --language de"
        ));
        assert!(
            (found["bleu"]["score"].as_f64().unwrap() - bleu).abs() < 5e-5,
            "{found}"
        );
        assert!(
            (found["bleu-paper"]["score"].as_f64().unwrap() - papers).abs() < 0.05,
            "{found}"
        );
    }
}

/// The expected values are those of sacreBLEU 2.6.0's `--paired-bs`, with 10,000 samples.
#[test]
#[ignore = "needs ../shared"]
fn the_bootstrap_agrees_with_sacrebleu() {
    let found = on_submissions(&format!(
        "compare {} --metric bleu --metric chrf --samples 10000",
        SYSTEMS.join(" ")
    ));
    let expected = [
        ("bleu", [0.6146, 0.6009, 0.4923], [0.3310, 0.0001]),
        ("chrf", [0.4569, 0.4581, 0.3969], [0.0765, 0.0001]),
    ];
    for (metric, margins, p_values) in expected {
        let of = |system: usize, name: &str| {
            found["systems"][system]["scores"][metric][name]
                .as_f64()
                .unwrap()
        };
        assert!(
            (0..3).all(|system| (of(system, "margin") / margins[system] - 1.0).abs() < 0.04),
            "{found}"
        );
        assert!(
            (1..3).all(|system| (of(system, "p_value") - p_values[system - 1]).abs() < 0.02),
            "{found}"
        );
    }
}

/// Serves stand-ins for WMT14's archives, and gives the settings that point at them.
pub fn wmt14_stand_in(target: &str) -> (Server, String) {
    let (text, share) = if target == "de" {
        ("europarl-20k/train", 1000)
    } else {
        ("news-commentary-5k/nc-5k", 200)
    };
    let side = |language: &str, [from, to]: [usize; 2]| {
        lines(
            &data(&format!("{text}.{language}")),
            from * share..to * share,
        )
    };
    let corpus = |stem: &str, shares| {
        let [source, other] =
            ["en", target].map(|language| format!("{stem}.{target}-en.{language}"));
        archive(&[
            (&other, side(target, shares)),
            (&source, side("en", shares)),
        ])
    };
    let tests = [("ref", "en"), ("src", target)]
        .map(|(role, side)| (format!("2014-{target}en-{role}.{side}.sgm"), 12));
    let names = tests
        .into_iter()
        .chain(["en", target].map(|language| (format!("2013.{language}"), 10)));
    let dev: Vec<_> = names
        .map(|(name, count)| {
            (
                format!("dev/newstest{name}"),
                lines(&data(&format!("newstest/newstest{name}")), 0..count),
            )
        })
        .collect();
    let mut files = vec![
        ("europarl", corpus("training/europarl-v7", [0, 12])),
        ("commoncrawl", corpus("./commoncrawl", [12, 17])),
        (
            "news_commentary",
            corpus("training/news-commentary-v9", [17, 20]),
        ),
        (
            "dev",
            archive(
                &dev.iter()
                    .map(|(name, text)| (name.as_str(), text.clone()))
                    .collect::<Vec<_>>(),
            ),
        ),
    ];
    if target == "fr" {
        let [en, fr] = ["en", "fr"].map(|language| gzip(&side(language, [22, 24])));
        let giga = archive(&[
            ("giga-fren.release2.fixed.en.gz", en),
            ("giga-fren.release2.fixed.fr.gz", fr),
        ]);
        files.extend([("un", corpus("un/undoc.2000", [20, 22])), ("giga", giga)]);
    }
    let served = files.clone();
    let server = Server::start(move |request, _| {
        Reply::file(
            &served
                .iter()
                .find(|file| request.path[1..] == *file.0)
                .unwrap()
                .1,
            request,
        )
    });
    let moved = files.iter().map(|(name, bytes)| {
        format!(
            "download.files.{name}={{url='{}/{name}',sha256='{}'}}",
            server.url,
            Digest::of(bytes)
        )
    });
    let moved = moved.collect::<Vec<_>>().join(" ");
    (server, moved)
}

#[test]
#[ignore = "needs ../shared"]
fn every_shipped_pipeline_and_variant_passes_a_smoke_test_with_a_model_of_its_own() {
    let ([german, french], mut project) = (["de", "fr"].map(wmt14_stand_in), Project::empty());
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
    project
        .variables
        .insert("PIPE_MIRROR", shared("data").into());
    for file in list(&own("pipelines")) {
        let name = file.file_stem().unwrap().to_str().unwrap();
        let (_, moved) = if name.contains("en-fr") {
            &french
        } else {
            &german
        };
        let options = expand(if name.starts_with("wmt14") {
            moved
        } else {
            "--offline"
        });
        let report = project
            .pipe(&format!("run {name} --smoke --json {options}"))
            .ok()
            .report();
        let of_stage = |stage: &'static str| {
            report
                .steps()
                .iter()
                .filter(move |step| step["stage"] == stage)
        };
        let models: BTreeSet<_> = of_stage("train")
            .filter(|step| step["name"] == "train")
            .map(|step| step["path"].as_str())
            .collect();
        let expected = [
            ("wmt14-ablations", 20),
            ("multi30k-ablations", 12),
            ("multi30k-back-translation", 2),
        ]
        .into_iter()
        .find(|(known, _)| *known == name);
        assert_eq!(
            [models.len(), of_stage("score").count()],
            [expected.map_or(1, |(_, count)| count); 2],
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs ../shared"]
fn the_papers_pipeline_runs_to_a_score_on_archives_with_the_real_names() {
    let (_server, moved) = wmt14_stand_in("de");
    let options = expand(&format!(
        "{moved} train.updates=2 train.checkpoint_every=1 batch.tokens=400"
    ));
    let report = Project::empty()
        .pipe(&format!("run wmt14-en-de --json {options}"))
        .ok()
        .report();
    assert_eq!(
        report.metric("corpus", "train") + report.metric("corpus", "dropped"),
        20_000.0
    );
    assert_eq!(report.metric("train", "parameters"), 63_082_496.0);
    assert!(
        report.metric("decode", "sentences") > 5.0
            && (0.0..5.0).contains(&report.metric("score", "bleu"))
    );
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
    assert_eq!(
        ["dev", "test"].map(|table| report.metric("corpus", table)),
        [2525.0, 3003.0]
    );
}

#[test]
#[ignore = "needs ../shared, and Python with benchmarks/requirements.txt"]
fn pytorch_pyarrow_and_tokenizers_read_what_pipe_writes_and_pipe_reads_pytorchs_model() {
    let project = Project::empty();
    let small = expand("train.updates=30 train.warmup=30 train.model.layers=2 decode.max_length=4");
    let mut run = project.command(&format!("run multi30k --offline --json {small}"));
    let report = Answer::of(run.env("PIPE_MIRROR", shared("data")))
        .ok()
        .report();
    let check = own("tests/open_artifacts.py");
    assert_eq!(
        Answer::of(python(&project).arg(check).arg(report.json.to_string()))
            .ok()
            .stdout,
        "10 tables\n"
    );

    let attended = Answer::of(run.args(["--set", "attention.sentences=1"]))
        .ok()
        .report();
    let folders = ["average", "decode", "attention"].map(|step| attended.folder(step));
    Answer::of(
        python(&project)
            .arg(own("tests/check_attention.py"))
            .args(folders),
    )
    .ok();

    project.write("text.en", lines(&data("newstest/newstest2013.en"), 0..40));
    project.write("text.de", lines(&data("newstest/newstest2013.de"), 0..40));
    let theirs = "text.en text.de --vocab 900 --steps 3 --untimed 1 --warmup 2 --batch-tokens 300 --out theirs";
    Answer::of(
        python(&project)
            .arg(own("benchmarks/peers/torch_train.py"))
            .args(theirs.split(' ')),
    )
    .ok();
    let unusual = expand(
        "train.model.positions=learned train.model.scale_attention=false train.model.pre_norm=true train.model.decoder_layers=1 --until train",
    );
    let unusual = Answer::of(run.args(unusual.split(' '))).ok().report();
    for model in [
        report.folder("average"),
        unusual.folder("train"),
        project.path("theirs"),
    ] {
        let oracle = Answer::of(
            python(&project)
                .arg(own("benchmarks/peers/torch_score.py"))
                .arg(&model)
                .args(["text.en", "text.de"]),
        );
        let (expected, found) = (
            oracle.ok().stdout,
            project
                .pipe(&format!(
                    "rescore --model {} text.en text.de",
                    model.display()
                ))
                .ok()
                .stdout,
        );
        assert_eq!(found.lines().count(), 40);
        for (found, expected) in found.lines().zip(expected.lines()) {
            assert!(
                (found.parse::<f64>().unwrap() - expected.parse::<f64>().unwrap()).abs() < 0.01,
                "{found} {expected}"
            );
        }
    }
}
