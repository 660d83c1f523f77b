//! Quotes, spaces and broken rows in TSV and CSV.

use super::reader::{TestReader, assert_says, line_numbers, summarize};

#[test]
fn typed_spaces_after_the_delimiter_are_no_text() {
    let reader = TestReader::new();
    let table = "en, de\nYes, \"Ja, doch\"\nNo, Nein\n";
    assert_eq!(reader.rows(table), ["Yes|Ja, doch", "No|Nein"]);
    let table = "en, de\nYes, Ja\n\"Well,\",\"Nun,\"\n";
    assert_eq!(reader.rows(table), ["Yes|Ja", "Well,|Nun,"]);
}

#[test]
fn a_row_with_surplus_cells_is_malformed_unless_the_columns_are_set() {
    let table = "en\tde\na\tb\nc\td\tcheck this\ne\tf\n";
    let reader = TestReader::new();
    assert_eq!(reader.rows(table), ["a|b", "malformed", "e|f"]);
    assert_says(&reader.notes(), &["1 row of over 2 cells", "`columns`"]);
    let reader = TestReader::new().columns(&["en", "de"]);
    assert_eq!(reader.rows(table), ["a|b", "c|d", "e|f"]);
}

#[test]
fn stray_quotes_stay_in_their_text_and_join_no_rows() {
    let reader = TestReader::new();
    let table = "en;de\na;\"b\nc;d\ne;5\"\n";
    assert_eq!(reader.rows(table), ["a|\"b", "c|d", "e|5\""]);
    let table = "en;de\n\"Stop,\" she said.;„Halt“, sagte sie.\n";
    assert_eq!(
        reader.rows(table),
        ["\"Stop,\" she said.|„Halt“, sagte sie."]
    );
}

#[test]
fn quotes_in_a_tsv_are_text_unless_a_program_wrote_them() {
    let reader = TestReader::new();
    let prose = "\"Stop\ta\nb\tc\nd\"\te\n\"Hi.\"\t\"Hallo.\"\n";
    assert_eq!(
        reader.rows(prose),
        ["\"Stop|a", "b|c", "d\"|e", "\"Hi.\"|\"Hallo.\""]
    );
    let doubled = "\"Say \"\"a\"\"\"\tb\n\"c\n d\"\te\n";
    assert_eq!(reader.rows(doubled), ["Say \"a\"|b", "c d|e"]);
    let all_enclosed = "\"en\"\t\"de\"\n\"a\"\t\"b\"\n";
    assert_eq!(reader.rows(all_enclosed), ["a|b"]);
}

#[test]
fn the_first_quoted_cell_of_a_tsv_may_come_late() {
    let table = format!("en\tde\n{}\"two\nlines\"\tzwei\n", "a\tb\n".repeat(70_000));
    assert_eq!(TestReader::new().rows(table)[70_000..], ["two lines|zwei"]);
}

#[test]
fn a_broken_row_has_its_reason_and_its_line() {
    let table = "Made by,us\nen,de\na,\"two\nlines\"\n\"open,b\nx, y,z\nalone\nen,de\n\"c\",d\n";
    let rows = TestReader::new().read_one(table);
    assert_eq!(
        summarize(&rows),
        [
            "header",
            "a|two lines",
            "\"open|b",
            "malformed",
            "alone|",
            "header",
            "c|d"
        ]
    );
    assert_eq!(line_numbers(&rows), [1, 3, 5, 6, 7, 8, 9]);
    let error = TestReader::new().for_scoring().error(table);
    assert_says(&error, &["file:6", "malformed"]);
}
