use super::forms::xlsx;
use super::*;

fn columns(names: &[&str]) -> Hints {
    let column = |name: &&str| {
        name.parse()
            .map_or(Column::Name((*name).to_owned()), Column::Number)
    };
    Hints {
        columns: Some(names.iter().map(column).collect()),
        ..Hints::default()
    }
}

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
    for header in headers {
        assert_eq!(
            Trial::new().rows(format!("id,{header},note\n1,Ja,Yes,x\n")),
            ["Yes|Ja"],
            "{header}"
        );
    }
    let regional = Trial {
        languages: ["pt-PT", "pt-BR"],
        ..Trial::new()
    };
    assert_eq!(
        regional.rows("pt_BR,pt_PT\nônibus,autocarro\n"),
        ["autocarro|ônibus"]
    );
    assert_eq!(
        Trial::new().rows("de-AT,de,en\nJänner,Januar,January\n"),
        ["January|Januar"]
    );
    assert_eq!(
        Trial::new().rows("source,ref1,ref2\nHi,Hallo,Servus\n"),
        ["Hi|Hallo|Servus"]
    );
    assert_eq!(
        Trial::new().rows(r#"{"src": "Hi", "references": ["Hallo", "Servus"]}"#),
        ["Hi|Hallo|Servus"]
    );
}

#[test]
fn typed_spaces_comments_and_fences_are_no_part_of_a_row() {
    let (yes, well) = (
        r#"{"en": "Yes", "de": "Ja"}"#,
        r#"{"en": "Well,", "de": "Nun,"}"#,
    );
    for table in [
        "en, de\nYes, Ja\n\"Well,\",\"Nun,\"\n".to_owned(),
        format!("// exported [today], \"as is\n{yes}\n// and\n{well}\n"),
        format!("```json\n[\n{yes}, // first\n{well}\n]\n```"),
    ] {
        assert_eq!(
            Trial::new().rows(&table),
            ["Yes|Ja", "Well,|Nun,"],
            "{table}"
        );
    }
}

#[test]
fn a_column_that_only_has_a_fitting_name_is_passed_over() {
    let tables = [
        "source,source_text,target_text\nted,Yes,Ja\n",
        "source,target,en_len,de_url\nYes,Ja,3,x\n",
        "en_id,en_text,de_id,de_text\n1,Yes,2,Ja\n",
        "Source language,Target language\nEnglish,German\n\nID,Source,Target\n1,Yes,Ja\n2,Well,Nun\n3,Why,Wieso\n",
        "source,text,translation\nted,Yes,Ja\nted,Well,Nun\nted,Why,Wieso\n",
        "lang1,lang2,text1,text2\nen,de,Yes,Ja\nen,de,Well,Nun\nen,de,Why,Wieso\n",
        "0,1\nYes,Ja\n",
        "en,de\r\r\n\u{feff}en,de\nYes,Ja\r\r\n",
        r#"{"source": "ted", "src": "Yes", "tgt": "Ja", "score": NaN}"#,
    ];
    for table in tables {
        assert_eq!(
            Trial::new()
                .rows(table)
                .iter()
                .find(|row| *row != "header")
                .unwrap(),
            "Yes|Ja",
            "{table}"
        );
    }
    let indonesian = Trial {
        languages: ["en", "id"],
        ..Trial::new()
    };
    assert_eq!(
        indonesian.rows("id,English,Indonesian\n1,Hello,Halo\n"),
        ["Hello|Halo"]
    );
    assert_eq!(
        Trial::hinted(columns(&["2", "3"])).rows("id,source,target\n1,Yes,Ja\n"),
        ["Yes|Ja"]
    );
    assert_says(
        &Trial::new().refusal(&[("file", "id,text\n1,Yes\n2,Well\n")]),
        &["1 of its 2 columns"],
    );
    assert_says(
        &Trial::new().refusal(&[("file", r#"{"en": ["a", "b"], "de": ["c", "d"]}"#)]),
        &["is one object"],
    );
}

#[test]
fn surplus_cells_and_stray_quotes_shift_no_text() {
    let (trial, noted) = (Trial::new(), "en\tde\na\tb\nc\td\tcheck this\ne\tf\n");
    assert_eq!(trial.rows(noted), ["a|b", "malformed", "e|f"]);
    assert_says(&trial.notes(), &["1 row of over 2 cells", "`columns`"]);
    assert_eq!(
        Trial::hinted(columns(&["en", "de"])).rows(noted),
        ["a|b", "c|d", "e|f"]
    );
    assert_eq!(
        trial.rows("en;de\na;\"b\nc;d\ne;5\"\n"),
        ["a|\"b", "c|d", "e|5\""]
    );
    let late = format!("en\tde\n{}\"two\nlines\"\tzwei\n", "a\tb\n".repeat(70_000));
    assert_eq!(trial.rows(late)[70_000..], ["two lines|zwei"]);
}

#[test]
fn a_table_of_several_pairs_gives_ours_in_either_direction() {
    let rows = ["a|b", "other_language", "f|e"];
    assert_eq!(
        Trial::new().rows("src_lang,tgt_lang,source,target\nen,de,a,b\nen,fr,c,d\nde,en,e,f\n"),
        rows
    );
    assert_eq!(
        Trial::new().rows("lp,src,ref\nen-de,a,b\nen-fr,c,d\nde-en,e,f\n"),
        rows
    );
}

#[test]
fn what_is_ambiguous_names_the_setting_that_settles_it() {
    let cases: [(&str, &[&str], Hints); 4] = [
        (
            "en,de-AT,de-CH\nYes,Ja,Jo\n",
            &["two columns for de", "`de-AT` and `de-CH`", "`columns`"],
            columns(&["en", "de-at"]),
        ),
        (
            "Yes\tOui\tJa\n",
            &["3 of its 3 columns", "`columns`"],
            columns(&["1", "3"]),
        ),
        (
            "en,fr\nYes,Ja\n",
            &["no columns for en and de", "`en`, `fr`", "`header`"],
            columns(&["1", "2"]),
        ),
        (
            "Yes~Ja\n",
            &["only one side", "`delimiter`"],
            Hints {
                delimiter: Some('~'),
                ..Hints::default()
            },
        ),
    ];
    for (text, words, hints) in cases {
        assert_says(&Trial::new().refusal(&[("file", text)]), words);
        assert_eq!(Trial::hinted(hints).rows(text), ["Yes|Ja"], "{text}");
    }
    assert_says(
        &Trial::hinted(columns(&["left", "rigth"])).refusal(&[("file", "left,right\na,b\n")]),
        &["no column `rigth`", "`right`?"],
    );
    assert_eq!(
        Trial::hinted(Hints {
            header: Some(true),
            ..Hints::default()
        })
        .rows("left,right\na,b\n"),
        ["a|b"]
    );
    assert_eq!(
        Trial::hinted(Hints {
            header: Some(false),
            ..Hints::default()
        })
        .rows("English\tEnglisch\n"),
        ["English|Englisch"]
    );
}

#[test]
fn without_a_header_the_sides_are_told_by_their_content() {
    let credited =
        "1\tGo.\tGeh.\tCC-BY 2.0 #1\n2\tHi.\tHallo!\tCC-BY 2.0 #2\n3\tRun!\tLauf!\tCC-BY 2.0 #3\n";
    assert_eq!(
        Trial::new().rows(credited),
        ["Go.|Geh.", "Hi.|Hallo!", "Run!|Lauf!"]
    );
    let (english, german) = (
        "The committee has not yet decided whether the new rules should apply to all of the member states.",
        "Der Ausschuss hat noch nicht entschieden, ob die neuen Regeln für alle Mitgliedstaaten gelten sollen.",
    );
    for text in [
        format!("{english}\t{german}\n"),
        format!("{german}\t{english}\n"),
    ] {
        assert_eq!(Trial::new().rows(text), [format!("{english}|{german}")]);
    }
    assert_eq!(
        Trial::new().rows("[[\"a\", \"b\"], [\"c\", 4]]"),
        ["a|b", "c|4"]
    );
}

#[test]
fn quotes_in_a_tsv_are_text_unless_a_program_wrote_them() {
    assert_eq!(
        Trial::new().rows("\"Stop\ta\nb\tc\nd\"\te\n\"Hi.\"\t\"Hallo.\"\n"),
        ["\"Stop|a", "b|c", "d\"|e", "\"Hi.\"|\"Hallo.\""]
    );
    assert_eq!(
        Trial::new().rows("\"Say \"\"a\"\"\"\tb\n\"c\n d\"\te\n"),
        ["Say \"a\"|b", "c d|e"]
    );
    assert_eq!(Trial::new().rows("\"en\"\t\"de\"\n\"a\"\t\"b\"\n"), ["a|b"]);
}

#[test]
fn a_broken_row_has_its_reason_and_its_line() {
    let text = "Made by,us\nen,de\na,\"two\nlines\"\n\"open,b\nx, y,z\nalone\nen,de\n\"c\",d\n";
    let rows = Trial::new().read(&[("file", text)]).unwrap();
    assert_eq!(
        brief(&rows),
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
    assert_eq!(
        rows.iter().map(|row| row.line).collect::<Vec<_>>(),
        [1, 3, 5, 6, 7, 8, 9]
    );
    assert_says(
        &Trial {
            for_scoring: true,
            ..Trial::new()
        }
        .refusal(&[("file", text)]),
        &["file:6", "malformed"],
    );

    let rows = Trial::new()
        .read(&[(
            "file",
            "{\"en\":\"a\",\"de\":null}\n\n{\"en\":\"b\n{\"de\":\"c\\nd\",\"en\":1}",
        )])
        .unwrap();
    assert_eq!(brief(&rows), ["missing_side", "malformed", "1|c d"]);
    assert_eq!(
        rows.iter().map(|row| row.line).collect::<Vec<_>>(),
        [1, 3, 4]
    );
    assert_says(
        &Trial::new().refusal(&[("file", "[{\"en\":\"a\",\"de\":\"b\"},\n")]),
        &["never ends"],
    );
}

#[test]
fn typed_spaces_after_the_delimiter_are_no_text() {
    assert_eq!(
        Trial::new().rows("en, de\nYes, \"Ja, doch\"\nNo, Nein\n"),
        ["Yes|Ja, doch", "No|Nein"]
    );
}

#[test]
fn a_workbook_gives_every_sheet_with_a_header() {
    let sheet = |rows: &[[&str; 2]]| {
        rows.iter()
            .map(|row| row.map(str::to_owned))
            .collect::<Vec<_>>()
    };
    let (notes, one, two) = (
        sheet(&[["Made by", "us"]]),
        sheet(&[["Title", ""], ["en", "de"], ["a", "b"]]),
        sheet(&[["de", "en"], ["d", "c"]]),
    );
    let trial = Trial::new();
    let rows = trial
        .read(&[(
            "file",
            xlsx(&[("Notes", &notes), ("One", &one), ("Two", &two)]),
        )])
        .unwrap();
    assert_eq!(
        (brief(&rows), &*rows[0].file, rows[0].line),
        (vec!["a|b".to_owned(), "c|d".to_owned()], "file/One", 3)
    );
    assert_says(&trial.notes(), &["left out the sheet `Notes`"]);
    let unheaded = xlsx(&[("Notes", &notes), ("More", &one[2..])]);
    assert_says(
        &trial.refusal(&[("file", &unheaded)]),
        &["`sheet`", "`Notes`, `More`"],
    );
    assert_eq!(
        Trial::hinted(Hints {
            sheet: Some("More".to_owned()),
            ..Hints::default()
        })
        .rows(unheaded),
        ["a|b"]
    );
}

#[test]
fn other_encodings_are_named_or_asked_for() {
    let (trial, text) = (
        Trial {
            languages: ["en", "ru"],
            ..Trial::new()
        },
        "Good morning\tДоброе утро, дорогие друзья и коллеги\n",
    );
    let bytes = encoding_rs::WINDOWS_1251.encode(text).0;
    assert_says(
        &trial.refusal(&[("file", &bytes)]),
        &["neither Unicode nor Windows-1252", "`encoding`"],
    );
    let stated = Trial {
        hints: Hints {
            encoding: Some("windows-1251".to_owned()),
            ..Hints::default()
        },
        ..trial
    };
    for bytes in [&*bytes, text.as_bytes()] {
        assert_eq!(stated.rows(bytes), [text.trim().replace('\t', "|")]);
    }

    let sparse = [&b"a\tb\n".repeat(50_000)[..], b"c\xe9\td\n"]
        .concat()
        .repeat(2);
    assert_eq!(
        Trial::new()
            .rows(sparse)
            .iter()
            .filter(|row| *row == "invalid_utf8")
            .count(),
        2
    );

    let late = [&b"a\tb\n".repeat(100_000)[..], b"\x93Hi\x94\tGr\xfc\xdfe\n"].concat();
    let trial = Trial::new();
    assert_eq!(trial.rows(late)[100_000], "“Hi”|Grüße");
    assert_says(&trial.notes(), &["read as Windows-1252", "`encoding`"]);
}
