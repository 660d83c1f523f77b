//! TMX, XLIFF and WMT's XML.

use super::reader::{TestReader, assert_says, line_numbers, summarize};
use crate::Fault;

const TMX: &str = r#"<?xml version="1.0" encoding="ISO-8859-2"?><!DOCTYPE tmx SYSTEM "tmx14.dtd"><tmx><body>
    <tu><tuv lang="EN-US"><seg>Press <bpt i="1">&lt;b&gt;</bpt><hi>OK</hi><ept i="1">&lt;/b&gt;</ept>&#33;</seg></tuv>
        <tuv xml:lang="fr"><seg>non</seg></tuv>
        <tuv xml:lang="de"><note>no</note><seg>
            AT&T <![CDATA[<3]]>
            ?</seg></tuv></tu>
    <tu><tuv xml:lang="en"><seg>alone</seg></tuv></tu></body></tmx>"#;

#[test]
fn tmx_drops_inline_codes_and_follows_its_declared_encoding() {
    let text = TMX.replace("?</", "Łódź</");
    let (bytes, _, _) = encoding_rs::ISO_8859_2.encode(&text);
    let rows = TestReader::new().read_one(bytes);
    assert_eq!(summarize(&rows), ["Press OK!|AT&T <3 Łódź", "missing_side"]);
    assert_eq!(line_numbers(&rows), [2, 7]);
}

#[test]
fn tmx_of_other_languages_is_refused_with_a_list_of_them() {
    let error = TestReader::new().languages("en", "es").error(TMX);
    assert_says(
        &error,
        &["no unit in both en and es", "`EN-US`, `de`, `en`, `fr`"],
    );
}

#[test]
fn xml_that_is_cut_short_is_refused() {
    let error = TestReader::new().error(TMX.trim_end_matches("</body></tmx>"));
    assert_says(&error, &["file:1", "<body> is never closed"]);
}

#[test]
fn xliff_1_is_read_in_either_direction() {
    let text = r#"<xliff>
        <file source-language="de" target-language="en">
            <trans-unit>
                <source>Ja<ph>{0}</ph></source><target><g>Yes</g></target>
                <alt-trans><target>Yep</target></alt-trans>
            </trans-unit>
            <group translate="no">
                <trans-unit><source>x</source><target>x</target></trans-unit>
            </group>
            <trans-unit><source>Nein</source></trans-unit>
        </file>
        <file source-language="de" target-language="fr">
            <trans-unit><source>Ja</source><target>Oui</target></trans-unit>
        </file></xliff>"#;
    let expected = [
        "Yes|Ja",
        "not_to_translate",
        "missing_side",
        "other_language",
    ];
    assert_eq!(TestReader::new().rows(text), expected);
}

#[test]
fn xliff_2_gives_a_row_for_each_segment() {
    let text = r#"<x:xliff xmlns:x="urn:x" srcLang="en" trgLang="de"><x:file><x:unit>
        <x:segment><x:source>a <x:pc>b</x:pc></x:source><x:target>c</x:target></x:segment>
        <x:segment><x:source>d</x:source><x:target>e</x:target></x:segment>
        </x:unit></x:file></x:xliff>"#;
    assert_eq!(TestReader::new().rows(text), ["a b|c", "d|e"]);
}

#[test]
fn placeholders_separate_words_and_unfinished_text_is_left_out() {
    let text = r#"<xliff><file>
        <trans-unit>
            <source>one<x id="1"/>two</source>
            <target><mrk mtype="x-sdl-deleted">alt</mrk><mrk mtype="x-sdl-added">neu</mrk></target>
        </trans-unit>
        <trans-unit><source>a</source><target state="needs-translation">a</target></trans-unit>
        </file></xliff>"#;
    assert_eq!(
        TestReader::new().rows(text),
        ["one two|neu", "missing_side"]
    );
}

#[test]
fn wmt_xml_matches_references_by_id() {
    let text = r#"<dataset><doc>
        <src lang="en"><seg id="1">a</seg><seg id="2">b</seg><seg id="3">c</seg></src>
        <ref lang="de"><seg id="2">B</seg><seg id="1">A</seg></ref>
        <ref lang="fr"><seg id="3">non</seg></ref>
        <ref lang="de"><seg id="1">Ä</seg></ref>
        <hyp lang="de"><seg id="3">no</seg></hyp>
        </doc></dataset>"#;
    assert_eq!(
        TestReader::new().rows(text),
        ["a|A|Ä", "b|B", "missing_side"]
    );
    let reversed = TestReader::new().languages("de", "en");
    assert_eq!(reversed.rows(text), ["A|a", "B|b", "missing_side"]);
}

#[test]
fn no_entity_is_fetched_or_expanded() {
    let outside = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&outside, "outside").unwrap();
    let path = outside.path().display();
    let entities =
        format!("<!ENTITY a 'long'><!ENTITY b '&a;&a;'><!ENTITY c SYSTEM 'file://{path}'>");
    let unit = "<tu><tuv lang='en'><seg>&b;</seg></tuv><tuv lang='de'><seg>&c;</seg></tuv></tu>";
    let rows = TestReader::new().read_one(format!("<!DOCTYPE tmx [{entities}]><tmx>{unit}</tmx>"));
    assert_eq!(rows[0].source, "&b;");
    assert_eq!(rows[0].target, "&c;");
    assert_eq!(rows[0].fault, Some(Fault::Malformed));
}
