//! `compare`, and the metrics' own refusals.

use serde_json::json;

use crate::harness::*;

/// A reference, and systems that get its last word wrong in every 5th and every 2nd line.
fn with_files() -> Project {
    let project = Project::empty();
    for (name, every) in [("ref", 1000), ("good", 5), ("bad", 2)] {
        let line = |number: usize| {
            format!(
                "this is line {number} of the {}\n",
                if number.is_multiple_of(every) {
                    "<b>|*"
                } else {
                    "text"
                }
            )
        };
        project.write(name, (1..=200).map(line).collect::<String>());
    }
    project
}

#[test]
fn a_worse_file_is_significantly_worse_and_an_equal_one_is_not() {
    let project = with_files();
    let found = project
        .pipe("compare good bad good --ref ref --json --metric chrf --metric bleu")
        .ok()
        .json();
    for metric in ["bleu", "chrf"] {
        let alone = project
            .pipe(&format!("score bad --ref ref --json --metric {metric}"))
            .ok()
            .json();
        let [good, bad, same] = [0, 1, 2].map(|system| &found["systems"][system]["scores"][metric]);
        assert!(
            (bad["score"].as_f64().unwrap() - alone[metric]["score"].as_f64().unwrap()).abs()
                < 1e-9
        );
        assert_eq!(found["signatures"][metric], alone[metric]["signature"]);
        assert!(bad["difference"].as_f64() < Some(-3.0) && good["p_value"].is_null());
        assert_eq!([&bad["p_value"], &same["p_value"]], [1.0 / 1001.0, 1.0]);
    }
    let changed = &found["systems"][1]["changed"];
    assert!(changed[2]["hypothesis"] != changed[2]["baseline"] && changed[3].is_null());
    assert_eq!(found["systems"][2]["changed"], json!([]));
}

#[test]
fn names_and_sentences_stay_text_in_every_format() {
    let project = with_files();
    project.write("=a_b&c", project.read("bad"));
    let shown = |format: &str| {
        project
            .pipe(&format!("compare good =a_b&c --ref ref --format {format}"))
            .ok()
            .stdout
    };
    assert!(shown("table").contains("=a_b&c") && shown("table").contains("of the <b>|*"));
    assert!(
        shown("markdown").contains("| =a\\_b\\&c |")
            && shown("markdown").contains("of the \\<b\\>\\|\\* |")
    );
    assert!(shown("latex").contains("\n=a\\_b\\&c & ") && shown("latex").contains(" $\\pm$ "));
    assert!(shown("csv").contains("\n'=a_b&c,bleu,1,"));
}

#[test]
fn pipelines_are_compared_with_their_settings_and_seeds() {
    let project = Project::new();
    project.write(
        "tiny.toml",
        format!("{TINY}\n[variants]\ngreedy.decode.beam = 1\nunrun.train.dropout = 0.3\n"),
    );
    let report = project.run("--variant base,greedy --seeds 1,2");
    let found = project
        .pipe("compare tiny.toml --json")
        .exits(0, &["left out tiny.toml:unrun"])
        .json();
    assert_eq!(found["settings"], json!({"decode.beam": [4, 1]}));
    let scores = report
        .steps()
        .iter()
        .filter(|step| step["name"] == "score" && step["variant"] == "greedy");
    let scores: Vec<_> = scores
        .map(|step| step["metrics"]["chrf"].as_f64().unwrap())
        .collect();
    let (greedy, near) = (
        &found["systems"][1],
        |found: &serde_json::Value, wanted: f64| (found.as_f64().unwrap() - wanted).abs() < 1e-9,
    );
    assert!(greedy["seeds"] == json!([1, 2]) && scores[0] != scores[1]);
    assert!(near(
        &greedy["scores"]["chrf"]["score"],
        (scores[0] + scores[1]) / 2.0
    ));
    assert!(near(
        &greedy["scores"]["chrf"]["spread"],
        (scores[0] - scores[1]).abs() / 2f64.sqrt()
    ));

    let file = report.folder("decode").join("translations.txt");
    let mixed = project
        .pipe(&format!(
            "compare tiny.toml {} --ref test.de --seeds 1 --json",
            file.display()
        ))
        .ok()
        .json();
    assert_eq!(mixed["systems"][1]["scores"]["chrf"]["difference"], 0.0);
    project
        .pipe("compare tiny.toml tiny.toml:greedy --seeds 1,3")
        .exits(2, &["no output", "--seeds 3"]);
    project.run("--variant base train.seed=7");
    let uneven = project
        .pipe("compare tiny.toml tiny.toml:greedy --json")
        .ok()
        .json();
    assert_eq!(uneven["systems"][0]["seeds"], json!([1, 2, 7]));
    assert_eq!(uneven["systems"][1]["scores"], greedy["scores"]);
    project
        .pipe("compare tiny.toml --lowercase")
        .exits(2, &["--set score."]);
    project
        .pipe("compare tiny.toml tiny.toml:unrun")
        .exits(2, &["--variant unrun"]);
}

#[test]
fn other_test_sets_and_signatures_are_refused() {
    let project = Project::trained().0;
    project
        .pipe("compare tiny.toml test.de")
        .exits(2, &["--ref"]);
    project
        .pipe("compare tiny.toml dev.de --ref dev.de")
        .exits(2, &["different test sets", "line 1"]);
    project
        .pipe("compare tiny.toml train.de --ref train.de")
        .exits(2, &["6 and 50 sentences"]);
    project
        .pipe("compare tiny.toml train.de --ref test.de")
        .exits(2, &["50 hypotheses against 6"]);
    project
        .pipe("compare tiny.toml test.de --ref test.de --lowercase")
        .exits(2, &["case:mixed", "case:lc"]);
    project
        .pipe("compare tiny.toml --step train")
        .exits(2, &["not a `score` step"]);
}

#[test]
fn bleu_paper_needs_a_language_and_bleu_warns_of_scripts_without_spaces() {
    let project = Project::new();
    project
        .try_run("score.metrics=['bleu-paper']")
        .exits(2, &["score.language"]);
    let report = project.run("score.metrics=['bleu-paper'] score.language=de-AT");
    assert!(
        report.step("score")["runtime"]["signatures"]["bleu-paper"]
            .as_str()
            .unwrap()
            .contains("tok:paper-de|")
    );
    assert!(!report.stderr.contains("warning"));
    project
        .try_run("score.metrics=['bleu-paper'] score.language=fr")
        .exits(0, &["seem to be in another"]);
    project.write("test.de", "猫がとても好きです。\n我喜欢猫。\n".repeat(3));
    project.try_run("").exits(0, &["script without spaces"]);
    project
        .pipe("score test.de --ref test.de")
        .exits(0, &["`tokenize` set to char"]);
    assert_eq!(
        project
            .pipe("score test.de --ref test.de --tokenize char")
            .ok()
            .stderr,
        ""
    );
}
