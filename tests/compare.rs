//! Tests `pipe compare`, and the cases in which a metric refuses or warns.

use serde_json::{Value, json};

use crate::harness::{Project, Report, TINY};

/// Returns a project with the reference `ref`, and the systems `good` and `bad`, which get the last
/// word wrong in every fifth and in every second line.
fn project_with_files() -> Project {
    let project = Project::empty();
    for (name, wrong_every) in [("ref", 1000), ("good", 5), ("bad", 2)] {
        let mut text = String::new();
        for number in 1..=200_usize {
            let is_wrong = number.is_multiple_of(wrong_every);
            let last_word = if is_wrong { "<b>|*" } else { "text" };
            text += &format!("this is line {number} of the {last_word}\n");
        }
        project.write(name, text);
    }
    project
}

fn compare(project: &Project, arguments: &str) -> Value {
    let command = format!("compare {arguments} --json");
    project.pipe(&command).ok().json()
}

#[track_caller]
fn assert_near(found: &Value, expected: f64) {
    let found = found.as_f64().unwrap();
    assert!((found - expected).abs() < 1e-9, "{found} is not {expected}");
}

/// Returns the chrF of each seed of one variant.
fn chrf_by_seed(report: &Report, variant: &str) -> Vec<f64> {
    let mut scores = Vec::new();
    for step in report.steps() {
        if step["name"] == "score" && step["variant"] == variant {
            scores.push(step["metrics"]["chrf"].as_f64().unwrap());
        }
    }
    scores
}

#[test]
fn a_worse_file_is_significantly_worse_and_an_equal_one_is_not() {
    let project = project_with_files();
    let found = compare(
        &project,
        "good bad good --ref ref --metric chrf --metric bleu",
    );
    let systems = &found["systems"];
    for metric in ["bleu", "chrf"] {
        let good = &systems[0]["scores"][metric];
        let bad = &systems[1]["scores"][metric];
        let same = &systems[2]["scores"][metric];

        let command = format!("score bad --ref ref --json --metric {metric}");
        let scored_alone = &project.pipe(&command).ok().json()[metric];
        assert_near(&bad["score"], scored_alone["score"].as_f64().unwrap());
        assert_eq!(found["signatures"][metric], scored_alone["signature"]);

        assert!(bad["difference"].as_f64().unwrap() < -3.0);
        assert!(good["p_value"].is_null());
        assert_eq!(bad["p_value"], 1.0 / 1001.0);
        assert_eq!(same["p_value"], 1.0);
    }
    let changed = &systems[1]["changed"];
    assert_ne!(changed[2]["hypothesis"], changed[2]["baseline"]);
    assert!(changed[3].is_null());
    assert_eq!(systems[2]["changed"], json!([]));
}

#[test]
fn names_and_sentences_stay_text_in_every_format() {
    let project = project_with_files();
    project.write("=a_b&c", project.read("bad"));
    let cases: [(&str, &[&str]); 4] = [
        ("table", &["=a_b&c", "of the <b>|*"]),
        ("markdown", &[r"| =a\_b\&c |", r"of the \<b\>\|\* |"]),
        ("latex", &["\n=a\\_b\\&c & ", r" $\pm$ "]),
        ("csv", &["\n'=a_b&c,bleu,1,"]),
    ];
    for (format, expected) in cases {
        let command = format!("compare good =a_b&c --ref ref --format {format}");
        let shown = project.pipe(&command).ok().stdout;
        for text in expected {
            assert!(shown.contains(text), "{text} is not in {shown}");
        }
    }
}

#[test]
fn pipelines_are_compared_with_their_settings_and_seeds() {
    let project = Project::new();
    project.write(
        "tiny.toml",
        format!("{TINY}\n[variants]\ngreedy.decode.beam = 1\nunrun.train.dropout = 0.3\n"),
    );
    let report = project.run("--variant base,greedy --seeds 1,2");

    // A pipeline alone stands for all its variants that have results.
    let found = project
        .pipe("compare tiny.toml --json")
        .exits(0, &["left out tiny.toml:unrun"])
        .json();
    assert_eq!(found["settings"], json!({"decode.beam": [4, 1]}));
    let greedy = &found["systems"][1];
    assert_eq!(greedy["seeds"], json!([1, 2]));
    let scores = chrf_by_seed(&report, "greedy");
    assert_ne!(scores[0], scores[1]);
    let chrf = &greedy["scores"]["chrf"];
    assert_near(&chrf["score"], (scores[0] + scores[1]) / 2.0);
    assert_near(&chrf["spread"], (scores[0] - scores[1]).abs() / 2f64.sqrt());

    // A pipeline does not differ from the file of its own translations.
    let file = report.folder("decode").join("translations.txt");
    let arguments = format!("tiny.toml {} --ref test.de --seeds 1", file.display());
    let mixed = compare(&project, &arguments);
    assert_eq!(mixed["systems"][1]["scores"]["chrf"]["difference"], 0.0);

    project
        .pipe("compare tiny.toml tiny.toml:greedy --seeds 1,3")
        .exits(2, &["no output", "--seeds 3"]);

    // A seed that only the baseline has changes nothing about the other system.
    project.run("--variant base train.seed=7");
    let uneven = compare(&project, "tiny.toml tiny.toml:greedy");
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
    let (project, _) = Project::trained();
    let cases: [(&str, &[&str]); 6] = [
        ("test.de", &["--ref"]),
        ("dev.de --ref dev.de", &["different test sets", "id 0"]),
        ("train.de --ref train.de", &["6 and 50 sentences"]),
        ("train.de --ref test.de", &["50 hypotheses against 6"]),
        (
            "test.de --ref test.de --lowercase",
            &["case:mixed", "case:lc"],
        ),
        ("--step train", &["not a `score` step"]),
    ];
    for (arguments, words) in cases {
        let command = format!("compare tiny.toml {arguments}");
        project.pipe(&command).exits(2, words);
    }
}

#[test]
fn bleu_paper_needs_a_language_and_bleu_warns_of_scripts_without_spaces() {
    let project = Project::new();
    project
        .try_run("score.metrics=['bleu-paper']")
        .exits(2, &["score.language"]);
    let report = project.run("score.metrics=['bleu-paper'] score.language=de-AT");
    let signature = &report.step("score")["runtime"]["signatures"]["bleu-paper"];
    assert!(signature.as_str().unwrap().contains("tok:paper-de|"));
    assert!(!report.stderr.contains("warning: score"));
    project
        .try_run("score.metrics=['bleu-paper'] score.language=fr")
        .exits(0, &["seem to be in another"]);

    project.write("test.de", "猫がとても好きです。\n我喜欢猫。\n".repeat(3));
    project.try_run("").exits(0, &["script without spaces"]);
    project
        .pipe("score test.de --ref test.de")
        .exits(0, &["`tokenize` set to char"]);
    let by_character = project.pipe("score test.de --ref test.de --tokenize char");
    assert_eq!(by_character.ok().stderr, "");
}
