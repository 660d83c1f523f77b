//! Languages match by BCP 47, and a script is never mixed or swapped in silence.

use super::reader::{TestReader, assert_says};
use crate::Language;

fn reader(target: &'static str) -> TestReader {
    TestReader::new().languages("en", target)
}

/// Returns a TMX file with a unit for each list of labels. A variant's text is its label.
fn memory(units: &[&[&str]]) -> String {
    let mut text = "<tmx><body>".to_owned();
    for labels in units {
        text += "<tu><tuv lang='en'><seg>a</seg></tuv>";
        for label in *labels {
            text += &format!("<tuv lang='{label}'><seg>{label}</seg></tuv>");
        }
        text += "</tu>";
    }
    text + "</body></tmx>"
}

#[test]
fn another_script_is_never_taken() {
    let text = memory(&[&["zh-TW", "zh-CN"], &["zh-SG", "zh-Hant"], &["zh-HK"]]);
    for simplified in ["zh-CN", "zh-Hans", "zh", "cmn"] {
        let rows = reader(simplified).rows(&text);
        assert_eq!(rows, ["a|zh-CN", "a|zh-SG", "missing_side"]);
    }
    assert_eq!(
        reader("zh-TW").rows(&text),
        ["a|zh-TW", "a|zh-Hant", "a|zh-HK"]
    );
    assert_says(&reader("sr").error(memory(&[&["sr-Latn"]])), &["`sr-Latn`"]);
}

#[test]
fn a_label_that_leaves_the_script_open_is_the_last_choice_and_gets_a_warning() {
    let reader = reader("zh-TW");
    assert_eq!(reader.rows(memory(&[&["zh", "zh-Hant"]])), ["a|zh-Hant"]);
    assert_eq!(reader.notes(), "");
    assert_eq!(reader.rows("en\tzh\na\tb\n"), ["a|b"]);
    assert_says(&reader.notes(), &["`zh` was read as zh-tw", "Hans"]);
}

#[test]
fn other_codes_of_a_language_are_found() {
    for (wanted, label) in [
        ("no", "nb"),
        ("nb", "no-NO"),
        ("no", "nob_Latn"),
        ("ru", "rus_Cyrl"),
        ("ko", "kor_Hang"),
        ("ar", "arb_Arab"),
        ("he", "iw"),
        ("zh-TW", "Chinese (Traditional)"),
    ] {
        let rows = reader(wanted).rows(memory(&[&["nn", "fr", label]]));
        assert_eq!(rows, [format!("a|{label}")]);
    }
}

#[test]
fn files_are_paired_by_their_scripts() {
    let flores = [
        ("dev/eng_Latn.dev", "a\n"),
        ("dev/zho_Hans.dev", "simplified\n"),
        ("dev/zho_Hant.dev", "traditional\n"),
        ("test/eng_Latn.test", "b\n"),
        ("test/zho_Hans.test", "simplified\n"),
        ("test/zho_Hant.test", "traditional\n"),
    ];
    for (target, script) in [("zh", "simplified"), ("zh-TW", "traditional")] {
        let rows = reader(target).in_folder().rows_of(&flores);
        assert_eq!(rows, [format!("a|{script}"), format!("b|{script}")]);
    }
    let wrong_script = [("x_en.txt", "a\n"), ("x_zh_TW.txt", "b\n")];
    let error = reader("zh-CN").in_folder().error_of(&wrong_script);
    assert_says(&error, &["x_en.txt holds one side"]);
}

#[test]
fn the_identifier_does_not_judge_a_script_that_it_lacks() {
    let serbian = "Vlada je juče saopštila da će novi most preko reke biti otvoren krajem godine.";
    assert_eq!(Language::new("sr-Latn").matches(serbian), None);
    assert_eq!(Language::new("sr").matches(serbian), None);
    assert_eq!(Language::new("ja").matches("東京都知事選挙結果発表"), None);
    assert_eq!(
        Language::new("de").matches("東京都知事選挙結果発表"),
        Some(false)
    );
}

#[test]
fn norwegians_other_code_counts_only_where_nothing_fits_better() {
    let numbered = "No,source,target\n1,Good morning to you.,God morgen til deg.\n";
    assert_eq!(
        reader("nb").rows(numbered),
        ["Good morning to you.|God morgen til deg."]
    );

    let files = [("a.en", "a"), ("a.nb", "nb"), ("a.no", "no")];
    assert_eq!(reader("no").in_folder().rows_of(&files), ["a|no"]);
    assert_eq!(reader("no").in_folder().rows_of(&files[..2]), ["a|nb"]);
}

#[test]
fn a_header_that_names_another_script_is_refused() {
    for header in [
        "sentence_eng_Latn,sentence_zho_Hant",
        "English,Chinese (Hong Kong)",
        "text_en,text_zh_TW",
    ] {
        let error = reader("zh").error(format!("{header}\nGood morning.,早安。\n"));
        assert_says(&error, &["no columns for en and zh"]);
    }
}
