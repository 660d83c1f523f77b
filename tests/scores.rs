//! `pipe score` agrees with sacreBLEU, in its figures and in its warnings.

use serde_json::Value;

use crate::harness::{Answer, Project, shared};

fn score(hypotheses: &str, references: &str, options: &str) -> Answer {
    let project = Project::empty();
    project.write("hyp", hypotheses);
    project.write("ref", references);
    project.pipe(&format!("score --json --ref ref hyp {options}"))
}

#[track_caller]
fn assert_score(scores: &Value, metric: &str, expected: f64) {
    let found = scores[metric]["score"].as_f64().unwrap();
    assert!((found - expected).abs() < 1e-9, "{metric}: {found}");
}

const ALL_METRICS: &str = "--metric bleu --metric chrf --metric chrf++ --metric ter";

#[test]
fn separator_controls_are_white_space() {
    let answer = score("a b c d\u{1c}e\u{1f}f\n", "a b c d e f\n", ALL_METRICS);
    let scores = answer.ok().json();
    for metric in ["bleu", "chrf", "chrf++"] {
        assert_score(&scores, metric, 100.0);
    }
    assert_score(&scores, "ter", 0.0);
}

#[test]
fn ter_counts_a_shift_as_one_edit() {
    let answer = score("c d a b\n", "A b c d\n", "--metric ter");
    assert_score(&answer.ok().json(), "ter", 25.0);
}

#[test]
fn tokenised_hypotheses_get_a_warning_from_a_hundred_lines_on() {
    for (lines, is_warned) in [(99, false), (100, true)] {
        let text = "A dog .\n".repeat(lines);
        let answer = score(&text, &text, "").ok();
        assert_eq!(answer.stderr.contains("tokenised period"), is_warned);
    }
}

#[test]
fn surplus_blank_lines_at_the_end_are_ignored() {
    let answer = score("a b c d\n", "a b c d\n\n \n", "");
    assert_score(&answer.ok().json(), "bleu", 100.0);
    score("a\n", "a\n\nb\n", "").exits(2, &["1 hypotheses against 3"]);
}

#[test]
fn a_broken_reference_tree_is_named_by_file_and_line() {
    let trees = "(S (X a))\n(S (X a) b)\n";
    score(trees, trees, "--metric brackets").exits(2, &["ref:2", "no tree"]);
}

#[test]
fn compare_takes_pipes() {
    let project = Project::empty();
    let script = r#"exec "$0" compare --ref <(echo a b c d) <(echo a b c d) <(echo a b c e)"#;
    let mut shell = project.program("bash");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_pipe")]);
    assert!(Answer::of(&mut shell).ok().stdout.contains("100.00"));
}

#[test]
#[ignore = "needs ../shared"]
fn real_data_gives_wmt22s_official_chinese_scores() {
    let folder = shared("data/wmt22");
    let folder = folder.display();
    let line = format!(
        "score --json --tokenize zh --metric bleu --metric chrf \
         --ref {folder}/en-zh.ref.A.zh.gz {folder}/en-zh.Online-W.zh.gz"
    );
    let scores = Project::empty().pipe(&line).ok().json();
    assert_score(&scores, "bleu", 44.79923745508976);
    assert_score(&scores, "chrf", 41.08528084337021);
    let signature = scores["bleu"]["signature"].as_str().unwrap();
    assert!(signature.contains("|tok:zh|"));
}
