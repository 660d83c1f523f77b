use super::forms::{tar, zip};
use super::*;

fn listed(files: &[(&str, &str)]) -> Result<Vec<String>> {
    Trial {
        are_named: false,
        ..Trial::new()
    }
    .read(files)
    .map(|rows| brief(&rows))
}

#[test]
fn sides_are_paired_by_their_names() {
    let names = [
        ["x.de-en.en", "x.de-en.de"],
        ["x.en.gz", "x.de.gz"],
        ["en/x.txt", "de/x.txt"],
        ["x_eng.txt", "x_deu.txt"],
        ["English.txt", "German.txt"],
        ["x.en-US", "x.de-DE"],
        ["src/x.src", "src/x.tgt"],
    ];
    for [source, target] in names {
        let files = [
            (target, "B\n"),
            (source, "b\n"),
            ("z.de", "Z\n"),
            ("z.en", "z\n"),
            ("x.de-en.fr", "non\n"),
        ];
        assert_eq!(listed(&files).unwrap(), ["b|B", "z|Z"], "{source}");
    }
    assert_eq!(
        listed(&[("license_terms.tsv", "a\tA\n"), ("LICENSE.txt", "b\tB\n")]).unwrap(),
        ["a|A"]
    );
    assert_eq!(
        listed(&[("t-deen-ref.en.sgm", "a\n"), ("t-deen-src.de.sgm", "A\n")]).unwrap(),
        ["a|A"]
    );
    assert_says(
        &listed(&[("a.en", "a\n"), ("a.de", "A\n"), ("b.en", "b\n")])
            .unwrap_err()
            .message,
        &["b.en holds one side"],
    );
    assert_says(
        &listed(&[("one", "a\n"), ("two", "A\n")])
            .unwrap_err()
            .message,
        &["found no pairs"],
    );
}

#[test]
fn two_named_files_are_source_and_target_unless_both_are_tables() {
    let read = |files: &[(&str, &str)]| brief(&Trial::new().read(files).unwrap());
    assert_eq!(read(&[("x.de", "a\n"), ("x.en", "b\n")]), ["a|b"]);
    assert_eq!(read(&[("x", "a\tb\n"), ("y", "c\td\n")]), ["a\tb|c\td"]);
    assert_eq!(
        read(&[("x", "{\"a\":1}\n"), ("y", "source, target\n")]),
        ["{\"a\":1}|source, target"]
    );
    assert_eq!(
        read(&[("x.csv.en", "a, b\n"), ("x.csv.de", "c, d\n")]),
        ["a, b|c, d"]
    );
    assert_eq!(
        read(&[("x", "<xliff> is a tag\n"), ("y", "%PDF-1.4 is\n")]),
        ["<xliff> is a tag|%PDF-1.4 is"]
    );
    assert_eq!(
        read(&[("x", "en,de\na,b\n"), ("y", "c\td\ne\tf\n")]),
        ["a|b", "c|d", "e|f"]
    );
    let stated = Trial::hinted(Hints {
        delimiter: Some(';'),
        ..Hints::default()
    });
    assert_eq!(
        brief(&stated.read(&[("x", "a; b\nc\n"), ("y", "d\ne\n")]).unwrap()),
        ["a; b|d", "c|e"]
    );
    assert_eq!(
        read(&[("x.tsv", "a\tb\n"), ("y.tsv", "c\td\n")]),
        ["a|b", "c|d"]
    );
    assert_eq!(
        read(&[("x", "en,de\na,b\n"), ("y", "{\"en\":\"c\",\"de\":\"d\"}")]),
        ["a|b", "c|d"]
    );
}

#[test]
fn further_files_of_a_test_set_are_references() {
    let (files, scoring) = (
        [("t.en", "a\n"), ("t.de", "b\n"), ("t2.de", "c\n")],
        Trial {
            for_scoring: true,
            ..Trial::new()
        },
    );
    assert_eq!(brief(&scoring.read(&files).unwrap()), ["a|b|c"]);
    assert_says(&Trial::new().refusal(&files), &["t2.de holds one side"]);
    assert_says(
        &scoring.refusal(&[files[0], files[1], ("t2.de", "c\nd\n")]),
        &["t.de has 1 line", "t2.de has 2 lines"],
    );
}

#[test]
fn an_opus_package_gives_its_two_sides_and_says_what_it_left_out() {
    let members: [(&str, &[u8]); 5] = [
        ("C.de-en.de", b"Ja\n"),
        ("C.de-en.en", b"Yes\n"),
        ("C.de-en.ids", b"a\tb\tc\n"),
        ("LICENSE", b"free"),
        ("C.de-en.xml", b"<?xml version='1.0'?><cesAlign/>"),
    ];
    let trial = Trial::new();
    let rows = trial
        .read(&[("all.tar", tar(&[("opus.zip", &zip(&members))]))])
        .unwrap();
    assert_eq!(
        (brief(&rows), &*rows[0].file),
        (vec!["Yes|Ja".to_owned()], "all.tar/opus.zip/C.de-en.en")
    );
    assert_says(&trial.notes(), &["left out all.tar/opus.zip/C.de-en.xml"]);
}
