//! Files that are not UTF-8, or not all of it.

use super::reader::{TestReader, assert_says};

#[test]
fn another_script_is_refused_until_its_encoding_is_named() {
    let text = "Good morning\tДоброе утро, дорогие друзья и коллеги\n";
    let (cyrillic, _, _) = encoding_rs::WINDOWS_1251.encode(text);
    let reader = TestReader::new().languages("en", "ru");
    assert_says(
        &reader.error(&cyrillic),
        &["neither Unicode nor Windows-1252", "`encoding`"],
    );

    let reader = reader.encoding("windows-1251");
    for bytes in [&*cyrillic, text.as_bytes()] {
        assert_eq!(reader.rows(bytes), [text.trim().replace('\t', "|")]);
    }
}

#[test]
fn rare_bad_bytes_in_ascii_are_damage() {
    let mut half = b"a\tb\n".repeat(50_000);
    half.extend(b"c\xe9\td\n");
    let rows = TestReader::new().rows(half.repeat(2));
    assert_eq!(rows.iter().filter(|row| *row == "invalid_utf8").count(), 2);
}

#[test]
fn windows_1252_is_recognised_after_much_ascii_and_reported() {
    let mut bytes = b"a\tb\n".repeat(100_000);
    bytes.extend(b"\x93Hi\x94\tGr\xfc\xdfe\n");
    let reader = TestReader::new();
    assert_eq!(reader.rows(bytes)[100_000], "“Hi”|Grüße");
    assert_says(&reader.notes(), &["read as Windows-1252", "`encoding`"]);
}
