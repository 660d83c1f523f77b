//! Translators' files are read rightly, or refused by name.

use super::containers::zip;
use super::reader::{TestReader, assert_says};
use super::writers::resaved;

fn rows_of_units(units: &str) -> Vec<String> {
    let text = format!("<xliff><file>{units}</file></xliff>");
    let rows = TestReader::new().rows(&text);
    for copy in resaved(text.as_bytes()) {
        assert_eq!(TestReader::new().rows(copy), rows);
    }
    rows
}

#[test]
fn memoqs_tracked_deletions_are_left_out() {
    let unit = r#"<trans-unit><source>shut</source><target><mrk mtype="x-mq-tc"
        mq:tctype="del">offen</mrk><mrk mtype="x-mq-tc" mq:tctype="ins">zu</mrk></target>
        </trans-unit>"#;
    assert_eq!(rows_of_units(unit), ["shut|zu"]);
}

#[test]
fn a_half_translated_unit_is_split_and_a_whole_one_is_not() {
    let unit = |second: &str| {
        format!(
            "<trans-unit><source>a b</source>\
             <seg-source><mrk mtype='seg' mid='1'>a</mrk> <mrk mtype='seg' mid='2'>b</mrk></seg-source>\
             <target><g><mrk mtype='seg' mid='1'>A</mrk></g> {second}</target></trans-unit>"
        )
    };
    assert_eq!(
        rows_of_units(&unit("<mrk mtype='seg' mid='2'>B</mrk>")),
        ["a b|A B"]
    );
    for untranslated in ["", "<mrk mtype='seg' mid='2'/>"] {
        assert_eq!(rows_of_units(&unit(untranslated)), ["a|A", "missing_side"]);
    }
}

#[test]
fn drafts_are_dropped() {
    let units = "<trans-unit><source>a</source><target state='new'>a</target></trans-unit>
        <unit>
            <segment state='initial'><source>b</source><target>b</target></segment>
            <segment state='final'><source>c</source><target>C</target></segment>
        </unit>";
    assert_eq!(rows_of_units(units), ["draft", "draft", "c|C"]);
}

#[test]
fn a_placeholder_for_one_character_becomes_that_character() {
    for (placeholder, expected) in [
        ("<ph dataRef='d'/>", "isn't"),
        ("<ph>&amp;rsquo;</ph>", "isn’t"),
        ("<x equiv-text='&apos;'/>", "isn't"),
        ("<ph>1</ph>", "isn t"),
        ("<ph>&lt;br/&gt;</ph>", "isn t"),
    ] {
        let unit = format!(
            "<unit><originalData><data id='d'>&amp;#39;</data></originalData>\
             <segment><source>isn{placeholder}t</source><target>x</target></segment></unit>"
        );
        assert_eq!(rows_of_units(&unit), [format!("{expected}|x")]);
    }
}

#[test]
fn subtitles_gettext_and_wordfast_are_refused_by_name() {
    for (text, name) in [
        ("1\n00:00:00,000 --> 00:00:01,000\nHello\n", "SRT"),
        ("WEBVTT\n\n00:00.000 --> 00:01.000\nHello\n", "WebVTT"),
        ("# A note\nmsgid \"a\"\nmsgstr \"b\"\n", "gettext"),
        ("%20200101~1010\t%User\t%Wordfast TM\nx\ty\tz\n", "Wordfast"),
    ] {
        for copy in resaved(text.as_bytes()) {
            assert_says(&TestReader::new().error(&copy), &[name]);
            let two_sides = [("a.en", &copy), ("a.de", &copy)];
            assert_says(&TestReader::new().error_of(&two_sides), &[name]);
        }
    }
}

#[test]
fn every_pair_in_the_lists_of_json_documents_is_read() {
    let talks = r#"[{"id": 0, "turns": [{"en": "a", "de": "A"}]},
        {"id": 1, "turns": [{"en": "b", "de": "B"}, {"en": "c"}, {"en": "d", "de": "D"}]}]"#;
    let expected = ["a|A", "b|B", "missing_side", "d|D"];
    assert_eq!(TestReader::new().rows(talks), expected);
    let first_turn = TestReader::new().columns(&["turns.1.en", "turns.1.de"]);
    assert_eq!(first_turn.rows(talks), expected);

    let nested = r#"{"books": [{"pages": [{"src": "a", "tgt": "A"}, {"src": "b", "tgt": "B"}]}]}"#;
    assert_eq!(TestReader::new().rows(nested), ["a|A", "b|B"]);
}

#[test]
fn trailing_commas_in_json_lines_lose_no_row() {
    let text = r#"{"en": "a", "de": "A"}
        {"en": "b", "de": "B"},
        {"en": "c", "de": "C",}"#;
    assert_eq!(TestReader::new().rows(text), ["a|A", "b|B", "c|C"]);
}

#[test]
fn a_zip_file_with_two_members_of_one_name_is_refused() {
    let mut bytes = zip(&[("1.tsv", b"en\tde\na\tb\n"), ("2.tsv", b"en\tde\nc\td\n")]);
    while let Some(offset) = memchr::memmem::find(&bytes, b"2.tsv") {
        bytes[offset] = b'1';
    }
    assert_says(
        &TestReader::new().error(bytes),
        &["two different files named 1.tsv"],
    );
}

#[test]
fn a_list_that_holds_no_pairs_is_not_read_as_if_it_did() {
    let chat = r#"{"messages": [{"content": "a"}, {"content": "A"}]}"#;
    let reader = TestReader::new().columns(&["messages.1.content", "messages.2.content"]);
    assert_eq!(reader.rows(chat), ["a|A"]);

    let aligned = r#"{"first": "a", "second": "A", "align": [{"src": 0, "tgt": 1}]}"#;
    let reader = TestReader::new().columns(&["first", "second"]);
    assert_eq!(reader.rows(aligned), ["a|A"]);
}

#[test]
fn lists_of_different_names_give_one_table() {
    let text = r#"{"d1": [{"en": "a", "de": "A"}], "d2": [{"en": "b", "de": "B"}]}"#;
    assert_eq!(TestReader::new().rows(text), ["a|A", "b|B"]);
}

#[test]
fn columns_that_would_lose_the_rest_of_a_list_are_refused() {
    let reader = TestReader::new().columns(&["en.1", "de.1"]);
    let error = reader.error(r#"{"en": ["a", "b"], "de": ["A", "B"]}"#);
    assert_says(&error, &["only the first entry of each list `en`"]);
}

#[test]
fn sentences_that_start_like_subtitles_are_read() {
    for text in ["WEBVTT is a format.", "12:30:00, 13:00:00 are the times"] {
        let rows = TestReader::new().rows_of(&[("a.en", text), ("a.de", "b")]);
        assert_eq!(rows, [format!("{text}|b")]);
    }
}
