//! Input that would fill the memory or the disk, or write outside the scratch folder.

use super::containers::{gzip, tar, zip};
use super::reader::{TestReader, assert_says};

#[test]
fn a_record_that_is_too_large_is_refused() {
    let long = "x".repeat(9 << 20);
    for text in [
        format!("en,de\na,{long}"),
        format!("[{{\"en\":\"a\",\"de\":\"b\"}},\n{{\"en\":\"{long}"),
        format!("<tmx>\n<tu>{}", "<a/>".repeat(3 << 20)),
        format!("<tmx>\n<!--{long}"),
    ] {
        let error = TestReader::new().error(text);
        assert_says(&error, &["file:2: this record is over 8 MB"]);
    }
}

#[test]
fn deep_nesting_is_refused() {
    for text in [
        format!("{{\"en\":{}", "[".repeat(100_000)),
        format!("<tmx>{}", "<a>".repeat(100_000)),
    ] {
        assert_says(&TestReader::new().error(text), &["nested over 64 levels"]);
    }
}

#[test]
fn too_many_layers_are_refused() {
    let mut gzipped = b"a\tb".to_vec();
    let mut zipped = b"a\tb".to_vec();
    for _ in 0..7 {
        gzipped = gzip(&gzipped);
        zipped = zip(&[("x", &zipped)]);
    }
    for bytes in [gzipped, zipped] {
        assert_says(&TestReader::new().error(bytes), &["over 6 layers"]);
    }
}

#[test]
fn a_file_that_expands_too_far_is_refused() {
    let mut bytes = gzip(&tar(&[("x", b"a\tb")]));
    bytes.extend(gzip(&vec![b'\n'; 1 << 20]).repeat(100));
    assert_says(
        &TestReader::new().error(bytes),
        &["unpacks to over 200 times"],
    );
}

#[test]
fn no_member_is_written_where_its_name_points() {
    let folder = tempfile::tempdir().unwrap();
    let folder_name = folder.path().file_name().unwrap().display();
    let absolute = folder.path().join("a.tsv");
    let relative = format!("../{folder_name}/b.tsv");
    let members: [(&str, &[u8]); 2] = [
        (absolute.to_str().unwrap(), b"a\tb\n"),
        (&relative, b"c\td\n"),
    ];
    for archive in [tar(&members), zip(&members)] {
        assert_eq!(TestReader::new().rows(archive), ["c|d", "a|b"]);
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}
