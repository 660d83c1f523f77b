use super::forms::{gzip, tar, zip};
use super::*;

#[test]
fn input_past_a_limit_is_refused() {
    let (long, zeros) = ("x".repeat(9 << 20), gzip(&vec![b'\n'; 1 << 20]).repeat(100));
    let cases: [(Vec<u8>, &str); 9] = [
        (
            format!("en,de\na,{long}").into(),
            "file:2: this record is over 8 MB",
        ),
        (
            format!("[{{\"en\":\"a\",\"de\":\"b\"}},\n{{\"en\":\"{long}").into(),
            "file:2: this record is over 8 MB",
        ),
        (
            format!("<tmx>\n<tu>{}", "<a/>".repeat(3 << 20)).into(),
            "file:2: this record is over 8 MB",
        ),
        (
            format!("<tmx>\n<!--{long}").into(),
            "file:2: this record is over 8 MB",
        ),
        (
            format!("{{\"en\":{}", "[".repeat(100_000)).into(),
            "nested over 64 levels",
        ),
        (
            format!("<tmx>{}", "<a>".repeat(100_000)).into(),
            "nested over 64 levels",
        ),
        (
            (0..7).fold(b"a\tb".to_vec(), |bytes, _| gzip(&bytes)),
            "over 6 layers",
        ),
        (
            (0..7).fold(b"a\tb".to_vec(), |bytes, _| zip(&[("x", &bytes)])),
            "over 6 layers",
        ),
        (
            [gzip(&tar(&[("x", b"a\tb")])), zeros].concat(),
            "unpacks to over 200 times",
        ),
    ];
    for (bytes, words) in cases {
        assert_says(&Trial::new().refusal(&[("file", bytes)]), &[words]);
    }
}

#[test]
fn no_member_is_written_where_its_name_points() {
    let folder = tempfile::tempdir().unwrap();
    let (absolute, relative) = (
        folder.path().join("a.tsv"),
        format!("../{}/b.tsv", folder.path().file_name().unwrap().display()),
    );
    let members = [
        (absolute.to_str().unwrap(), &b"a\tb\n"[..]),
        (&relative, b"c\td\n"),
    ];
    for archive in [tar(&members), zip(&members)] {
        assert_eq!(Trial::new().rows(archive), ["c|d", "a|b"]);
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}
