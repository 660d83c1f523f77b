//! Real corpora from `../shared/data`, and Python's tools as oracles.

use std::fs;

use pipe_contract::Digest;

use crate::harness::*;

fn data(path: &str) -> Vec<u8> {
    fs::read(shared("data").join(path)).unwrap()
}

fn lines(bytes: &[u8], range: std::ops::Range<usize>) -> Vec<u8> {
    bytes.split_inclusive(|byte| *byte == b'\n').take(range.end).skip(range.start).flatten().copied().collect()
}

#[test]
#[ignore = "needs ../shared"]
fn bleu_equals_sacrebleu_on_three_wmt14_systems() {
    for (system, bleu) in
        [("uedin-stanford-unconstrained.3539", 20.6091), ("eubridge.3497", 20.5752), ("rbmt1.0", 13.8945)]
    {
        let mut command =
            Project::empty().command(&format!("score --json --ref newstest2014-ref.en-de newstest2014.{system}.en-de"));
        let found = Answer::of(command.current_dir(shared("data/wmt14-submissions"))).ok().json();
        assert!((found["bleu"]["score"].as_f64().unwrap() - bleu).abs() < 5e-5, "{found}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn the_papers_pipeline_runs_to_a_score_on_archives_with_the_real_names() {
    let europarl = |language: &str, range| lines(&data(&format!("europarl-20k/train.{language}")), range);
    let corpus = |stem: &str, range: std::ops::Range<usize>| {
        let (de, en) = (format!("{stem}.de-en.de"), format!("{stem}.de-en.en"));
        archive(&[(&de, europarl("de", range.clone())), (&en, europarl("en", range))])
    };
    let sgml = |name: &str| lines(&data(&format!("newstest/newstest2014-deen-{name}.sgm")), 0..12);
    let dev = archive(&[
        ("dev/newstest2013.en", lines(&data("newstest/newstest2013.en"), 0..10)),
        ("dev/newstest2013.de", lines(&data("newstest/newstest2013.de"), 0..10)),
        ("dev/newstest2014-deen-ref.en.sgm", sgml("ref.en")),
        ("dev/newstest2014-deen-src.de.sgm", sgml("src.de")),
    ]);
    let files = [
        ("europarl", corpus("training/europarl-v7", 0..12_000)),
        ("commoncrawl", corpus("./commoncrawl", 12_000..17_000)),
        ("news_commentary", corpus("training/news-commentary-v9", 17_000..20_000)),
        ("dev", dev),
    ];
    let served = files.clone();
    let server = Server::start(move |request, _| {
        Reply::file(&served.iter().find(|file| request.path[1..] == *file.0).unwrap().1, request)
    });
    let moved = files.map(|(name, bytes)| {
        format!("download.files.{name}={{url='{}/{name}',sha256='{}'}}", server.url, Digest::of(bytes))
    });
    let options = expand(&format!("{} train.updates=2 train.checkpoint_every=1 batch.tokens=400", moved.join(" ")));
    let report = Project::empty().pipe(&format!("run wmt14-en-de --json {options}")).ok().report();
    assert_eq!(report.metric("corpus", "train") + report.metric("corpus", "dropped"), 20_000.0);
    assert_eq!(report.metric("train", "parameters"), 63_082_496.0);
    assert!(report.metric("decode", "sentences") > 5.0 && (0.0..5.0).contains(&report.metric("score", "bleu")));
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
    assert_eq!(["dev", "test"].map(|table| report.metric("corpus", table)), [2525.0, 3003.0]);
}

#[test]
#[ignore = "needs ../shared, and Python with benchmarks/requirements.txt"]
fn pytorch_pyarrow_and_tokenizers_read_what_pipe_writes_and_pipe_reads_pytorchs_model() {
    let project = Project::empty();
    let small = expand("train.updates=30 train.warmup=30 train.model.layers=2 decode.max_length=4");
    let mut run = project.command(&format!("run multi30k --offline --json {small}"));
    let report = Answer::of(run.env("PIPE_MIRROR", shared("data"))).ok().report();
    let check = own("tests/open_artifacts.py");
    assert_eq!(Answer::of(python(&project).arg(check).arg(report.json.to_string())).ok().stdout, "10 tables\n");

    project.write("text.en", lines(&data("newstest/newstest2013.en"), 0..40));
    project.write("text.de", lines(&data("newstest/newstest2013.de"), 0..40));
    let theirs = "text.en text.de --vocab 900 --steps 3 --untimed 1 --warmup 2 --batch-tokens 300 --out theirs";
    Answer::of(python(&project).arg(own("benchmarks/peers/torch_train.py")).args(theirs.split(' '))).ok();
    for model in [report.folder("average"), project.path("theirs")] {
        let oracle = Answer::of(
            python(&project).arg(own("benchmarks/peers/torch_score.py")).arg(&model).args(["text.en", "text.de"]),
        );
        let (expected, found) = (
            oracle.ok().stdout,
            project.pipe(&format!("rescore --model {} text.en text.de", model.display())).ok().stdout,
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
