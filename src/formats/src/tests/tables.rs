//! How the header and the two sides are found in a table.

use super::reader::{TestReader, assert_says, summarize};
use super::writers::xlsx;

#[test]
fn columns_are_found_by_code_name_or_role() {
    let headers = [
        "de,en",
        "DE-de,en_US",
        "German,English",
        "Deutsch,ENGLISH",
        "deu_Latn,eng_Latn",
        "ger,eng",
        "text_de,text_en",
        "German (Germany),Source (English)",
        "target,source",
        "Target text, Source text",
        "tgt,src",
        "translation,en",
        "translation.de,translation.en",
    ];
    let reader = TestReader::new();
    for header in headers {
        let table = format!("id,{header},note\n1,Ja,Yes,x\n");
        assert_eq!(reader.rows(table), ["Yes|Ja"], "{header}");
    }
}

#[test]
fn the_column_that_names_a_language_most_plainly_wins() {
    let regional = TestReader::new().languages("pt-PT", "pt-BR");
    assert_eq!(
        regional.rows("pt_BR,pt_PT\nônibus,autocarro\n"),
        ["autocarro|ônibus"]
    );
    let table = "de-AT,de,en\nJänner,Januar,January\n";
    assert_eq!(TestReader::new().rows(table), ["January|Januar"]);
}

#[test]
fn reference_columns_give_several_references() {
    for table in [
        "source,ref1,ref2\nHi,Hallo,Servus\n",
        r#"{"src": "Hi", "references": ["Hallo", "Servus"]}"#,
    ] {
        assert_eq!(TestReader::new().rows(table), ["Hi|Hallo|Servus"]);
    }
}

#[test]
fn a_column_that_only_has_a_fitting_name_is_passed_over() {
    let tables = [
        "source,source_text,target_text\nted,Yes,Ja\n",
        "source,target,en_len,de_url\nYes,Ja,3,x\n",
        "en_id,en_text,de_id,de_text\n1,Yes,2,Ja\n",
        "Source language,Target language\nEnglish,German\n\n\
         ID,Source,Target\n1,Yes,Ja\n2,Well,Nun\n3,Why,Wieso\n",
        "source,text,translation\nted,Yes,Ja\nted,Well,Nun\nted,Why,Wieso\n",
        "lang1,lang2,text1,text2\nen,de,Yes,Ja\nen,de,Well,Nun\nen,de,Why,Wieso\n",
        "0,1\nYes,Ja\n",
        "en,de\r\r\n\u{feff}en,de\nYes,Ja\r\r\n",
        r#"{"source": "ted", "src": "Yes", "tgt": "Ja", "score": NaN}"#,
    ];
    for table in tables {
        let rows = TestReader::new().rows(table);
        let first_pair = rows.iter().find(|row| *row != "header").unwrap();
        assert_eq!(first_pair, "Yes|Ja", "{table}");
    }

    let indonesian = TestReader::new().languages("en", "id");
    assert_eq!(
        indonesian.rows("id,English,Indonesian\n1,Hello,Halo\n"),
        ["Hello|Halo"]
    );
    let by_number = TestReader::new().columns(&["2", "3"]);
    assert_eq!(by_number.rows("id,source,target\n1,Yes,Ja\n"), ["Yes|Ja"]);
    let error = TestReader::new().error("id,text\n1,Yes\n2,Well\n");
    assert_says(&error, &["1 of its 2 columns"]);
}

#[test]
fn a_table_of_several_language_pairs_gives_the_requested_one_in_either_direction() {
    for table in [
        "src_lang,tgt_lang,source,target\nen,de,a,b\nen,fr,c,d\nde,en,e,f\n",
        "lp,src,ref\nen-de,a,b\nen-fr,c,d\nde-en,e,f\n",
    ] {
        assert_eq!(
            TestReader::new().rows(table),
            ["a|b", "other_language", "f|e"]
        );
    }
}

/// Asserts that a `table` is refused with the `phrases`, and that the reader `told` more reads it.
#[track_caller]
fn assert_is_settled(table: &str, phrases: &[&str], told: TestReader) {
    assert_says(&TestReader::new().error(table), phrases);
    assert_eq!(told.rows(table), ["Yes|Ja"], "{table}");
}

#[test]
fn what_is_ambiguous_names_the_setting_that_settles_it() {
    assert_is_settled(
        "en,de-AT,de-CH\nYes,Ja,Jo\n",
        &["two columns for de", "`de-AT` and `de-CH`", "`columns`"],
        TestReader::new().columns(&["en", "de-at"]),
    );
    assert_is_settled(
        "Yes\tOui\tJa\n",
        &["3 of its 3 columns", "`columns`"],
        TestReader::new().columns(&["1", "3"]),
    );
    assert_is_settled(
        "en,fr\nYes,Ja\n",
        &["no columns for en and de", "`en`, `fr`", "`header`"],
        TestReader::new().columns(&["1", "2"]),
    );
    assert_is_settled(
        "Yes~Ja\n",
        &["only one side", "`delimiter`"],
        TestReader::new().delimiter('~'),
    );
}

#[test]
fn a_misspelt_column_gets_a_suggestion() {
    let reader = TestReader::new().columns(&["left", "rigth"]);
    let error = reader.error("left,right\na,b\n");
    assert_says(&error, &["no column `rigth`", "`right`?"]);
}

#[test]
fn the_setting_header_overrules_the_guess() {
    let with_header = TestReader::new().header(true);
    assert_eq!(with_header.rows("left,right\na,b\n"), ["a|b"]);
    let without_header = TestReader::new().header(false);
    assert_eq!(
        without_header.rows("English\tEnglisch\n"),
        ["English|Englisch"]
    );
}

#[test]
fn without_a_header_the_sides_are_told_by_their_content() {
    let reader = TestReader::new();
    let credited =
        "1\tGo.\tGeh.\tCC-BY 2.0 #1\n2\tHi.\tHallo!\tCC-BY 2.0 #2\n3\tRun!\tLauf!\tCC-BY 2.0 #3\n";
    assert_eq!(
        reader.rows(credited),
        ["Go.|Geh.", "Hi.|Hallo!", "Run!|Lauf!"]
    );

    let english = "The committee has not yet decided whether the new rules should apply to all of \
                   the member states.";
    let german = "Der Ausschuss hat noch nicht entschieden, ob die neuen Regeln für alle \
                  Mitgliedstaaten gelten sollen.";
    for table in [
        format!("{english}\t{german}\n"),
        format!("{german}\t{english}\n"),
    ] {
        assert_eq!(reader.rows(table), [format!("{english}|{german}")]);
    }
    assert_eq!(reader.rows(r#"[["a", "b"], ["c", 4]]"#), ["a|b", "c|4"]);
}

#[test]
fn a_workbook_gives_every_sheet_with_a_header() {
    let workbook = xlsx(&[
        ("Notes", &[["Made by", "us"]]),
        ("One", &[["Title", ""], ["en", "de"], ["a", "b"]]),
        ("Two", &[["de", "en"], ["d", "c"]]),
    ]);
    let reader = TestReader::new();
    let rows = reader.read_one(workbook);
    assert_eq!(summarize(&rows), ["a|b", "c|d"]);
    assert_eq!(&*rows[0].file, "file/One");
    assert_eq!(rows[0].line, 3);
    assert_says(&reader.notes(), &["left out the sheet `Notes`"]);
}

#[test]
fn of_several_sheets_without_a_header_the_user_must_choose_one() {
    let workbook = xlsx(&[("Notes", &[["Made by", "us"]]), ("More", &[["a", "b"]])]);
    let error = TestReader::new().error(&workbook);
    assert_says(&error, &["`sheet`", "`Notes`, `More`"]);
    assert_eq!(TestReader::new().sheet("More").rows(workbook), ["a|b"]);
}
