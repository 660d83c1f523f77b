//! The warning of misaligned stretches, and the `rescore` stage with `drop_worst`.

use std::ops::Range;

use pipe_hash::Random;
use serde_json::{Value, json};

use crate::harness::{NONE, Project, Report, TINY, column, shared};

/// Writes 2,000 pairs of like lengths, except that the targets of the `shifted` rows are one row late.
fn project_with_shift(shifted: Range<usize>) -> Project {
    let mut random = Random::keyed(&[1]);
    let lengths: Vec<usize> = (0..=2000).map(|_| 2 + random.below(30)).collect();
    let mut sources = String::new();
    let mut targets = String::new();
    for row in 0..2000 {
        let partner = row + usize::from(shifted.contains(&row));
        let extra_words = random.below(3);
        sources += &format!("{row} {}\n", "word ".repeat(lengths[row]));
        targets += &format!(
            "{partner} {}\n",
            "Wort ".repeat(lengths[partner] + extra_words)
        );
    }
    Project::with_train(sources, targets)
}

/// Returns the first and the last line of each stretch.
fn stretches(report: &Report) -> Vec<[u64; 2]> {
    let found = report.step("corpus")["metrics"]["misaligned"].as_array();
    let lines = |one: &Value| ["first_line", "last_line"].map(|end| one[end].as_u64().unwrap());
    found.into_iter().flatten().map(lines).collect()
}

#[test]
fn a_shifted_stretch_is_named_by_its_lines_and_gives_no_held_out_pair() {
    let project = project_with_shift(700..1000);
    let options = "corpus.test.own=false corpus.test.held.hold_out=400";
    let report = project.run(&format!("{options} --until corpus"));
    let [[first, last]] = stretches(&report)[..] else {
        panic!("{}", report.stderr);
    };
    assert!(
        first.abs_diff(701) <= 5 && last.abs_diff(1000) <= 5,
        "{first} to {last}"
    );
    assert_eq!(
        report.stderr.matches("of train.en seem misaligned").count(),
        1
    );

    let query = format!("SELECT line FROM test WHERE line BETWEEN {first} AND {last}");
    assert_eq!(project.sql(&format!("corpus {options}"), &query).len(), 0);
    assert_eq!(report.metric("corpus", "test"), 400.0);
}

#[test]
fn an_aligned_file_raises_no_alarm_and_a_wholly_shifted_one_does() {
    let aligned = project_with_shift(0..0).run("--until corpus");
    assert_eq!(stretches(&aligned).len(), 0);
    let project = project_with_shift(0..2000);
    let [[first, last]] = stretches(&project.run("--until corpus"))[..] else {
        panic!("expected one stretch");
    };
    assert!(first < 10 && last > 1990);
    let held_out = project.try_run("corpus.test.held.hold_out=100");
    held_out.exits(2, &["seems misaligned", "cannot hold out"]);
}

#[test]
#[ignore = "needs ../shared"]
fn real_data_has_one_misaligned_stretch_and_clean_corpora_have_none() {
    let project = Project::empty();
    let read = |languages: [&str; 2], files: &[&str], more: &str| {
        let [source, target] = languages;
        let paths = json!(
            files
                .iter()
                .map(|file| shared("data").join(file))
                .collect::<Vec<_>>()
        );
        let text = format!(
            "[corpus]\nsource = '{source}'\ntarget = '{target}'\ntrain.a.files = {paths}\n"
        );
        project.write("tiny.toml", text + more);
        project.run("")
    };
    let memory = read(
        ["en", "fr"],
        &["formats/all.en-fr.tmx"],
        "test.a.hold_out = 153",
    );
    let [[first, last]] = stretches(&memory)[..] else {
        panic!("{}", memory.stderr);
    };
    assert!(
        first.abs_diff(2769) <= 12 && last.abs_diff(4410) <= 12,
        "{first} to {last}"
    );
    let inside = project.sql(
        "corpus",
        "SELECT line FROM test WHERE line BETWEEN 2769 AND 4410",
    );
    assert_eq!(inside.len(), 0);

    for (languages, files) in [
        (
            ["en", "de"],
            ["multi30k/train.en.gz", "multi30k/train.de.gz"],
        ),
        (
            ["en", "de"],
            ["europarl-20k/train.en", "europarl-20k/train.de"],
        ),
        (["ja", "en"], ["kftt/train.ja.xz", "kftt/train.en.xz"]),
        (["en", "ja"], ["kftt/train.en.xz", "kftt/train.ja.xz"]),
    ] {
        assert_eq!(
            stretches(&read(languages, &files, "")),
            Vec::<[u64; 2]>::new(),
            "{files:?}"
        );
    }
}

const FILTER: &str = "
[rescore]

[filtered]
stage = 'corpus'
source = 'en'
target = 'de'
train.scored = { step = 'rescore', drop_worst = 0.2 }
";

#[test]
fn corpus_drops_the_pairs_that_a_model_scores_worst() {
    let project = Project::new();
    project.write("tiny.toml", format!("{TINY}{FILTER}"));
    let report = project.run("");
    assert_eq!(
        report.step("filtered")["metrics"]["reasons"],
        json!({"low_score": 10})
    );
    let worst = project.sql("", "SELECT * FROM rescore_pairs ORDER BY score LIMIT 10");
    let dropped = project.sql("", "SELECT source FROM filtered_dropped");
    assert!(
        column(&worst, "source")
            .iter()
            .all(|one| column(&dropped, "source").contains(one))
    );

    let line = worst[0]["line"].as_u64().unwrap() as usize;
    let by_command = project
        .pipe("rescore --model tiny.toml train.en train.de")
        .ok()
        .stdout;
    let expected: f64 = by_command.lines().nth(line - 1).unwrap().parse().unwrap();
    assert!((worst[0]["log_prob"].as_f64().unwrap() - expected).abs() < 1e-3);

    assert_eq!(project.run("").ran(), NONE);
    assert_eq!(
        project.run("filtered.train.scored.drop_worst=0.5").ran(),
        ["filtered"]
    );
    for (setting, words) in [
        ("filtered.train.scored.drop_worst=1", "below 1"),
        ("corpus.train.own.drop_worst=0.1", "one `rescore` step"),
        ("filtered.train.scored.step=corpus:train", "has no scores"),
    ] {
        project.try_run(setting).exits(2, &[words]);
    }
}
