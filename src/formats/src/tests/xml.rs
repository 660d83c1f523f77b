use super::*;

#[test]
fn tmx_drops_codes_and_keeps_their_text() {
    let text = r#"<?xml version="1.0" encoding="ISO-8859-2"?><!DOCTYPE tmx SYSTEM "tmx14.dtd"><tmx><body>
        <tu><tuv lang="EN-US"><seg>Press <bpt i="1">&lt;b&gt;</bpt><hi>OK</hi><ept i="1">&lt;/b&gt;</ept>&#33;</seg></tuv>
            <tuv xml:lang="fr"><seg>non</seg></tuv>
            <tuv xml:lang="de"><note>no</note><seg>
                AT&T <![CDATA[<3]]>
                ?</seg></tuv></tu>
        <tu><tuv xml:lang="en"><seg>alone</seg></tuv></tu></body></tmx>"#;
    let rows = Trial::new()
        .read(&[(
            "file",
            encoding_rs::ISO_8859_2
                .encode(&text.replace("?</", "Łódź</"))
                .0,
        )])
        .unwrap();
    assert_eq!(brief(&rows), ["Press OK!|AT&T <3 Łódź", "missing_side"]);
    assert_eq!([rows[0].line, rows[1].line], [2, 7]);
    let other = Trial {
        languages: ["en", "es"],
        ..Trial::new()
    };
    assert_says(
        &other.refusal(&[("file", text)]),
        &["no unit in both en and es", "`EN-US`, `de`, `en`, `fr`"],
    );
    assert_says(
        &Trial::new().refusal(&[("file", &text[..text.len() - 13])]),
        &["file:1", "<body> is never closed"],
    );
}

#[test]
fn xliff_of_both_versions_and_directions() {
    let first = r#"<xliff><file source-language="de" target-language="en">
        <trans-unit><source>Ja<ph>{0}</ph></source><target><g>Yes</g></target><alt-trans><target>Yep</target></alt-trans></trans-unit>
        <group translate="no"><trans-unit><source>x</source><target>x</target></trans-unit></group>
        <trans-unit><source>Nein</source></trans-unit></file>
        <file source-language="de" target-language="fr"><trans-unit><source>Ja</source><target>Oui</target></trans-unit></file></xliff>"#;
    assert_eq!(
        Trial::new().rows(first),
        [
            "Yes|Ja",
            "not_to_translate",
            "missing_side",
            "other_language"
        ]
    );
    let second = r#"<x:xliff xmlns:x="urn:x" srcLang="en" trgLang="de"><x:file><x:unit>
        <x:segment><x:source>a <x:pc>b</x:pc></x:source><x:target>c</x:target></x:segment>
        <x:segment><x:source>d</x:source><x:target>e</x:target></x:segment></x:unit></x:file></x:xliff>"#;
    assert_eq!(Trial::new().rows(second), ["a b|c", "d|e"]);
}

#[test]
fn placeholders_part_words_and_unfinished_text_is_left_out() {
    let text = r#"<xliff><file><trans-unit><source>one<x id="1"/>two</source>
        <target><mrk mtype="x-sdl-deleted">alt</mrk><mrk mtype="x-sdl-added">neu</mrk></target></trans-unit>
        <trans-unit><source>a</source><target state="needs-translation">a</target></trans-unit></file></xliff>"#;
    assert_eq!(Trial::new().rows(text), ["one two|neu", "missing_side"]);
}

#[test]
fn wmt_xml_matches_references_by_id() {
    let text = r#"<dataset><doc><src lang="en"><seg id="1">a</seg><seg id="2">b</seg><seg id="3">c</seg></src>
        <ref lang="de"><seg id="2">B</seg><seg id="1">A</seg></ref><ref lang="fr"><seg id="3">non</seg></ref>
        <ref lang="de"><seg id="1">Ä</seg></ref><hyp lang="de"><seg id="3">no</seg></hyp></doc></dataset>"#;
    assert_eq!(Trial::new().rows(text), ["a|A|Ä", "b|B", "missing_side"]);
    assert_eq!(
        Trial {
            languages: ["de", "en"],
            ..Trial::new()
        }
        .rows(text),
        ["A|a", "B|b", "missing_side"]
    );
}

#[test]
fn no_entity_is_fetched_or_expanded() {
    let own = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&own, "outside").unwrap();
    let entities = format!(
        "<!ENTITY a 'long'><!ENTITY b '&a;&a;'><!ENTITY c SYSTEM 'file://{}'>",
        own.path().display()
    );
    let text = format!(
        "<!DOCTYPE tmx [{entities}]><tmx><tu><tuv lang='en'><seg>&b;</seg></tuv><tuv lang='de'><seg>&c;</seg></tuv></tu></tmx>"
    );
    let rows = Trial::new().read(&[("file", text)]).unwrap();
    assert_eq!(
        (&*rows[0].source, &*rows[0].target, rows[0].fault),
        ("&b;", "&c;", Some(Fault::Malformed))
    );
}
