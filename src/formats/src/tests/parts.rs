//! Which files of a set are read together.

use super::containers::{tar, zip};
use super::reader::{TestReader, assert_says, summarize};

#[test]
fn sides_in_a_folder_are_paired_by_their_names() {
    let reader = TestReader::new().in_folder();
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
        assert_eq!(reader.rows_of(&files), ["b|B", "z|Z"], "{source}");
    }
    let only_files = [("t-deen-ref.en.sgm", "a\n"), ("t-deen-src.de.sgm", "A\n")];
    assert_eq!(reader.rows_of(&only_files), ["a|A"]);
}

#[test]
fn a_licence_in_a_folder_is_passed_over() {
    let files = [("license_terms.tsv", "a\tA\n"), ("LICENSE.txt", "b\tB\n")];
    assert_eq!(TestReader::new().in_folder().rows_of(&files), ["a|A"]);
}

#[test]
fn a_folder_whose_files_do_not_pair_up_is_refused() {
    let reader = TestReader::new().in_folder();
    let error = reader.error_of(&[("a.en", "a\n"), ("a.de", "A\n"), ("b.en", "b\n")]);
    assert_says(&error, &["b.en holds one side"]);
    let error = reader.error_of(&[("one", "a\n"), ("two", "A\n")]);
    assert_says(&error, &["found no pairs"]);
}

#[test]
fn two_named_files_are_source_and_target() {
    let reader = TestReader::new();
    let cases = [
        ([("x.de", "a\n"), ("x.en", "b\n")], "a|b"),
        ([("x", "a\tb\n"), ("y", "c\td\n")], "a\tb|c\td"),
        (
            [("x", "{\"a\":1}\n"), ("y", "source, target\n")],
            "{\"a\":1}|source, target",
        ),
        (
            [("x.csv.en", "a, b\n"), ("x.csv.de", "c, d\n")],
            "a, b|c, d",
        ),
        (
            [("x", "<xliff> is a tag\n"), ("y", "%PDF-1.4 is\n")],
            "<xliff> is a tag|%PDF-1.4 is",
        ),
    ];
    for (files, row) in cases {
        assert_eq!(reader.rows_of(&files), [row]);
    }
    let files = [("x", "a; b\nc\n"), ("y", "d\ne\n")];
    assert_eq!(reader.delimiter(';').rows_of(&files), ["a; b|d", "c|e"]);
}

#[test]
fn two_named_tables_are_read_one_after_the_other() {
    let reader = TestReader::new();
    let files = [("x", "en,de\na,b\n"), ("y", "c\td\ne\tf\n")];
    assert_eq!(reader.rows_of(&files), ["a|b", "c|d", "e|f"]);
    let files = [("x.tsv", "a\tb\n"), ("y.tsv", "c\td\n")];
    assert_eq!(reader.rows_of(&files), ["a|b", "c|d"]);
    let files = [("x", "en,de\na,b\n"), ("y", r#"{"en":"c","de":"d"}"#)];
    assert_eq!(reader.rows_of(&files), ["a|b", "c|d"]);
}

#[test]
fn further_files_of_a_test_set_are_references() {
    let mut files = [("t.en", "a\n"), ("t.de", "b\n"), ("t2.de", "c\n")];
    let test_set = TestReader::new().for_scoring();
    assert_eq!(test_set.rows_of(&files), ["a|b|c"]);
    let training_set = TestReader::new();
    assert_says(&training_set.error_of(&files), &["t2.de holds one side"]);

    files[2] = ("t2.de", "c\nd\n");
    assert_says(
        &test_set.error_of(&files),
        &["t.de has 1 line", "t2.de has 2 lines"],
    );
}

#[test]
fn an_opus_package_gives_its_two_sides_and_says_what_it_left_out() {
    let package = zip(&[
        ("C.de-en.de", b"Ja\n"),
        ("C.de-en.en", b"Yes\n"),
        ("C.de-en.ids", b"a\tb\tc\n"),
        ("LICENSE", b"free"),
        ("C.de-en.xml", b"<?xml version='1.0'?><cesAlign/>"),
    ]);
    let archive = tar(&[("opus.zip", &package)]);
    let reader = TestReader::new();
    let rows = reader.read(&[("all.tar", archive)]).unwrap();
    assert_eq!(summarize(&rows), ["Yes|Ja"]);
    assert_eq!(&*rows[0].file, "all.tar/opus.zip/C.de-en.en");
    assert_says(&reader.notes(), &["left out all.tar/opus.zip/C.de-en.xml"]);
}
