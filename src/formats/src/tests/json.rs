//! Comments and broken records in JSON.

use super::reader::{TestReader, assert_says, line_numbers, summarize};

#[test]
fn comments_and_markdown_fences_are_no_records() {
    let yes = r#"{"en": "Yes", "de": "Ja"}"#;
    let well = r#"{"en": "Well,", "de": "Nun,"}"#;
    for text in [
        format!("// exported [today], \"as is\n{yes}\n// and\n{well}\n"),
        format!("```json\n[\n{yes}, // first\n{well}\n]\n```"),
    ] {
        assert_eq!(
            TestReader::new().rows(&text),
            ["Yes|Ja", "Well,|Nun,"],
            "{text}"
        );
    }
}

#[test]
fn a_broken_line_has_its_reason_and_its_number() {
    let text = "{\"en\":\"a\",\"de\":null}\n\n{\"en\":\"b\n{\"de\":\"c\\nd\",\"en\":1}";
    let rows = TestReader::new().read_one(text);
    assert_eq!(summarize(&rows), ["missing_side", "malformed", "1|c d"]);
    assert_eq!(line_numbers(&rows), [1, 3, 4]);
}

#[test]
fn an_array_is_read_on_after_a_record_that_is_not_json() {
    let text = r#"[
        {"en": "a", "de": "b", "score": NaN},
        {"en": "c", "de": d},
        {"en": "e", "de": "f"}
    ]"#;
    assert_eq!(TestReader::new().rows(text), ["a|b", "malformed", "e|f"]);
}

#[test]
fn an_array_that_is_cut_short_is_refused() {
    let error = TestReader::new().error("[{\"en\":\"a\",\"de\":\"b\"},\n");
    assert_says(&error, &["never ends"]);
}

#[test]
fn an_object_of_columns_is_refused() {
    let error = TestReader::new().error(r#"{"en": ["a", "b"], "de": ["c", "d"]}"#);
    assert_says(&error, &["is one object"]);
}
