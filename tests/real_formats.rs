//! Real files of every format, from `../shared/data`.

use crate::harness::*;

/// Through `init` and `corpus`.
fn prepare(languages: [&str; 2], files: &[&str]) -> (Project, Report) {
    let (project, [source, target]) = (Project::empty(), languages);
    let mut init = project.command(&format!(
        "init own --source {source} --target {target} --train"
    ));
    Answer::of(init.args(files.iter().map(|file| shared("data").join(file)))).ok();
    let report = project.pipe("run own --until corpus --json").ok().report();
    (project, report)
}

#[test]
#[ignore = "needs ../shared"]
fn real_data_gives_its_published_counts() {
    let newstest2014 = |pair: &str, side: &str| format!("newstest/newstest2014-{pair}-{side}.sgm");
    let sgml = [
        ("de", "src", "ref"),
        ("de", "ref", "src"),
        ("fr", "src", "ref"),
        ("fr", "ref", "src"),
    ]
    .map(|(language, one, other)| {
        let pair = format!("{language}en");
        (
            language,
            [
                newstest2014(&pair, &format!("{one}.en")),
                newstest2014(&pair, &format!("{other}.{language}")),
            ],
        )
    });
    let mut cases = vec![
        ("fr", vec!["formats/all.en-fr.tmx"], 3071, None),
        ("fr", vec!["formats/en-fr.txt.zip"], 98, None),
        (
            "ja",
            vec!["formats/191.xlf"],
            40,
            Some(("not_to_translate", 27)),
        ),
        ("ro", vec!["formats/sample.json"], 10, None),
        (
            "ha",
            vec!["formats/sample-src-ref.xml"],
            1005,
            Some(("missing_side", 5)),
        ),
        ("de", vec!["tatoeba/deu-eng.zip"], 169_197, None),
        ("de", vec!["newstest/newstest2009.*"], 2525, None),
        ("de", vec!["newstest/newstest2013.*"], 3000, None),
        (
            "fr",
            vec!["newstest/newstest2013.en", "newstest/newstest2013.fr"],
            3000,
            None,
        ),
        ("fr", vec!["news-commentary-5k"], 5000, None),
    ];
    cases.extend(["de", "fr", "cs"].map(|target| {
        (
            target,
            vec!["formats/multi30k-2016.parquet"],
            3000,
            Some(("other_language", 2000)),
        )
    }));
    cases.extend(sgml.iter().map(|(target, files)| {
        (
            *target,
            files.iter().map(String::as_str).collect(),
            3003,
            None,
        )
    }));
    for (target, files, rows, reason) in cases {
        let report = prepare(["en", target], &files).1;
        let metrics = &report.step("corpus")["metrics"];
        let found: u64 = ["train", "dev", "test", "dropped"]
            .iter()
            .map(|table| metrics[table].as_u64().unwrap())
            .sum();
        assert_eq!(found, rows, "{files:?}");
        let faults = [
            "invalid_utf8",
            "malformed",
            "missing_side",
            "other_language",
            "not_to_translate",
            "header",
        ];
        let faults = faults
            .into_iter()
            .filter_map(|fault| Some((fault, metrics["reasons"][fault].as_u64()?)));
        assert_eq!(Vec::from_iter(faults), Vec::from_iter(reason), "{files:?}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn real_data_without_a_header_is_read_in_either_direction() {
    for (languages, source) in [(["en", "de"], "Run!"), (["de", "en"], "Lauf!")] {
        let (project, _) = prepare(languages, &["tatoeba/deu-eng.zip"]);
        let mut inspect = project.command("inspect own corpus --json --sql");
        assert_eq!(
            Answer::of(inspect.arg("SELECT source FROM train WHERE line = 3"))
                .ok()
                .json()[0]["source"],
            source
        );
    }
}

#[test]
#[ignore = "needs ../shared"]
fn real_data_of_europarl_has_under_a_tenth_padding() {
    let (project, _) = prepare(["en", "de"], &["europarl-20k"]);
    project.pipe("run own --until batch").ok();
    let share = project.pipe("inspect own batch --json").ok().json()["statistics"]["padding_share"]
        .as_f64()
        .unwrap();
    assert!((0.01..0.1).contains(&share), "{share}");
}
