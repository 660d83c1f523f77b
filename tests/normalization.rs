//! Text is treated the same in training, validation, scoring and use.

use std::fs;

use serde_json::Value;

use crate::harness::{Answer, NONE, Project, list};

const NFC: &str = "corpus.clean.normalize=nfc";

fn translate(project: &Project, options: &str, text: &str) -> Answer {
    let model = project.run(options).folder("average");
    let line = format!("translate --n-best 1 --model {}", model.display());
    project.pipe_with_stdin(&line, text).ok()
}

/// Returns each line of an n-best list without its number.
fn without_numbers(n_best: &str) -> Vec<&str> {
    let lines = n_best.lines();
    lines.map(|line| line.split_once(' ').unwrap().1).collect()
}

#[test]
fn dev_and_test_sets_are_normalised_too() {
    let project = Project::new();
    project.write("test.en", "Cafe\u{301}\n");
    project.write("test.de", "Mu\u{308}ller\n");
    project.run(&format!("{NFC} --until corpus"));
    let rows = project.sql(&format!("corpus {NFC}"), "SELECT * FROM test");
    assert_eq!(rows[0]["source"], "Café");
    assert_eq!(rows[0]["target"], "Müller");
}

#[test]
fn a_model_in_use_normalises_as_its_corpus_did_or_else_warns() {
    let project = Project::new();
    let text = "The café\nThe cafe\u{301}\nThe\u{a0}ca\u{ad}fé\u{200b}\n";

    let answer = translate(&project, "corpus.clean.normalize=nmt_nfc", text);
    let lines = without_numbers(&answer.stdout);
    assert_eq!(lines, [lines[0]; 3]);
    assert!(!answer.stderr.contains("normalise"), "{answer:?}");

    let answer = translate(&project, "", text);
    answer.exits(0, &["line 3 has a no-break space (U+00A0)"]);
}

/// Turns the store's records into those of the first release, which had no checksum.
fn remove_checksums(project: &Project) {
    for path in list(&project.path("artifacts/records")) {
        let mut record: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        record.as_object_mut().unwrap().remove("checksum").unwrap();
        fs::write(path, record.to_string()).unwrap();
    }
}

#[test]
fn a_training_of_the_first_release_stays_cached_with_its_tokenizer() {
    // Without a normalizer, `bpe` has the key that the first release gave it.
    let project = Project::new();
    project.run(&format!("{NFC} bpe.normalize=false"));
    assert_eq!(project.plan(NFC).step("bpe")["status"], "run");

    remove_checksums(&project);
    assert_eq!(project.run(NFC).ran(), NONE);

    let forced = project.run(&format!("{NFC} --force bpe"));
    let tokenizer = fs::read_to_string(forced.folder("bpe").join("tokenizer.json")).unwrap();
    assert!(tokenizer.contains(r#""type": "NFC""#));
    assert_eq!(project.run(NFC).folder("bpe"), forced.folder("bpe"));
}

#[test]
fn dev_bleu_is_counted_as_the_score_step_counts() {
    let project = Project::new();
    let greedy_on_dev = "train.updates=60 train.dev_bleu=true decode.beam=1 decode.extra_length=50 \
                         decode.inputs.text=corpus:dev decode.inputs.model=train";
    let by_words = project.run(greedy_on_dev);
    let by_characters = project.run(&format!("{greedy_on_dev} score.tokenize=char"));

    let dev_bleu = by_characters.metric("train", "dev_bleu");
    assert!((dev_bleu - by_characters.metric("score", "bleu")).abs() < 1e-4);
    assert!(dev_bleu > by_words.metric("train", "dev_bleu"));
    assert_eq!(by_characters.updates_run(), 0);
}

#[test]
fn without_dev_bleu_the_tokenizer_of_a_score_does_not_touch_the_training() {
    let (project, _) = Project::trained();
    assert_eq!(project.run("score.tokenize=char").ran(), ["score"]);
}
