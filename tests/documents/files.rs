//! HTML, XLIFF, and the files that are refused.

use std::fs;

use super::{project_with_model, translation_of};
use crate::harness::{Answer, Project, python, shared};

const DOG: &str = "The dog runs.";
const MARKS: &str = r#"state="needs-review-translation" state-qualifier="mt-suggestion""#;

/// Translates a file, and returns the output.
fn translate_file(project: &Project, name: &str, contents: &str) -> String {
    project.write(name, contents);
    let line = format!("translate --model model --max-length 8 {name} --output out");
    assert_eq!(project.pipe(&line).ok().stdout, "");
    project.read("out")
}

/// Checks that only each `DOG` of a `template` is translated, and not any `KEPT`.
#[track_caller]
fn assert_translates(project: &Project, name: &str, template: &str, expected: &str) {
    let filled = |text: &str, dog: &str| text.replace("DOG", dog).replace("KEPT", DOG);
    let output = translate_file(project, name, &filled(template, DOG));
    assert_eq!(output, filled(expected, &translation_of(project, DOG)));
}

#[test]
fn only_the_text_of_a_page_changes() {
    let page = "<!DOCTYPE html>\r\n<HTML><head><meta charset=UTF-8><title>DOG</title>\
        <script>if (a<b) say('<p>KEPT</p>')</script><style>p { color: red }</style></head>\n\
        <p class='a'  title=\"KEPT\">DOG <b>DOG\r\n DOG</b><br/>DOG<!-- KEPT --><img src=a.png>\
        <p translate=no>KEPT <i>KEPT</i><p>DOG<pre>KEPT</pre>\
        <div translate='no'>KEPT<div>KEPT</div><div translate=yes>DOG</div>KEPT</div>\
        <ul><li class='a notranslate'>KEPT<li>DOG</ul><td>&nbsp;12&#8364;</td><p><code>KEPT</code><unfinished";
    assert_translates(&project_with_model(), "page", page, page);
}

#[test]
fn what_the_model_writes_is_escaped_and_inline_code_is_kept() {
    let project = project_with_model();
    project.write("terms.tsv", "source\ttarget\ndog\t<i>&\n");
    project.write(
        "a.html",
        "<p>The dog calls <code>a&lt;b</code> at https://a.example/?b&amp;c.</p>",
    );
    let output = project
        .pipe("translate --model model a.html --glossary terms.tsv")
        .ok()
        .stdout;
    for part in [
        "&lt;i&gt;&amp;",
        "<code>a&lt;b</code>",
        "https://a.example/?b&amp;c",
    ] {
        assert_eq!(output.matches(part).count(), 1, "{output}");
    }
}

#[test]
fn the_empty_targets_of_xliff_1_are_filled_and_marked() {
    let segment = |id: u32, text: &str| format!("<mrk mtype=\"seg\" mid=\"{id}\">{text}</mrk>");
    let segments = format!("{} {}", segment(1, "DOG"), segment(2, "DOG")).replace("DOG", "KEPT");
    let segmented = format!("<source>KEPT KEPT</source><seg-source>{segments}</seg-source>");
    let inline = "<g id='1'>DOG</g><ph id='2'>&lt;br&gt;</ph>";
    let inline_source = format!("<source>{}</source>", inline.replace("DOG", "KEPT"));
    // Each unit has its start, its old target, and its new one.
    let units = [
        ["><source>KEPT</source>", "", "<target MARKS>DOG</target>"],
        [
            "><source><![CDATA[KEPT]]></source>\n",
            "<target state='new' a='1'/>",
            "<target a=\"1\" MARKS>DOG</target>",
        ],
        [
            "><source>KEPT</source>",
            "<target>Fertig</target>",
            "<target>Fertig</target>",
        ],
        [
            " translate='no'><source>KEPT</source>",
            "<target/>",
            "<target/>",
        ],
        [
            &format!(">{inline_source}"),
            "<target> </target>",
            &format!("<target MARKS>{inline}</target>"),
        ],
        [
            &format!(">{segmented}"),
            &format!(
                "<target>{} {}</target>",
                segment(1, "Fertig"),
                segment(2, "")
            ),
            &format!(
                "<target MARKS>{} {}</target>",
                segment(1, "Fertig"),
                segment(2, "DOG")
            ),
        ],
    ]
    .map(|unit| unit.map(str::to_owned));
    let file = |target_index: usize| {
        let mut text =
            "\u{feff}<?xml version='1.0'?>\n<xliff version='1.2'><file><body>".to_owned();
        for unit in &units {
            text += &format!(
                "<trans-unit{}{}<note>KEPT</note></trans-unit>\n",
                unit[0], unit[target_index]
            );
        }
        text + "<group translate='no'><trans-unit><source>KEPT</source></trans-unit></group></body></file></xliff>"
    };
    assert_translates(
        &project_with_model(),
        "a.xlf",
        &file(1),
        &file(2).replace("MARKS", MARKS),
    );
}

#[test]
fn the_segments_of_xliff_2_get_targets_and_a_state() {
    let source = "<x:source><x:pc id='1'>KEPT</x:pc></x:source>";
    let rest = "<x:ignorable><x:source> </x:source></x:ignorable></x:unit></x:file></x:xliff>";
    let before = format!(
        "<x:xliff srcLang='en'><x:file><x:unit><x:segment state='initial'>{source}</x:segment>{rest}"
    );
    let after = format!(
        "<x:xliff srcLang=\"en\" trgLang=\"de\"><x:file><x:unit>\
         <x:segment state=\"translated\" subState=\"pipe:machine-translation\">{source}\
         <x:target><x:pc id='1'>DOG</x:pc></x:target></x:segment>{rest}"
    );
    assert_translates(&project_with_model(), "a.xml", &before, &after);
}

#[test]
fn another_format_is_refused_by_name_and_no_output_is_touched() {
    let project = project_with_model();
    project.write("out", "earlier");
    let deep = format!("<xliff>{}", "<group>".repeat(100));
    let files: [(&str, &[u8], &str); 11] = [
        ("a.txt", b"%PDF-1.4\n", "a PDF"),
        ("a.docx", b"PK\x03\x04", "an Office document"),
        (
            "a.txt",
            b"1\n00:00:01,000 --> 00:00:02,000\nHi\n",
            "SRT subtitles",
        ),
        ("a.txt", b"<?xml version='1.0'?><tmx><body/></tmx>", "TMX"),
        ("a.html", b"<p><?php echo $a->b; ?></p>", "a template"),
        ("a.md", b"# Title", "Markdown"),
        ("a.txt", b"caf\xe9", "not UTF-8"),
        (
            "a.html",
            b"<meta charset='latin1'>",
            "declares the encoding latin1",
        ),
        (
            "a.xlf",
            b"<xliff><file>\n<body></file></xliff>",
            "line 2: this is not well-formed",
        ),
        ("a.xlf", b"<xliff><file>", "cut short"),
        ("a.xlf", deep.as_bytes(), "nested too deeply"),
    ];
    for (name, contents, words) in files {
        project.write(name, contents);
        project
            .pipe(&format!("translate --model model {name} --output out"))
            .exits(2, &[name, words]);
    }
    project
        .pipe("translate --model model out --output out")
        .exits(2, &["the file to translate"]);
    assert_eq!(project.read("out"), "earlier");
}

/// Removes each `<target>` from an XLIFF file.
fn without_targets(xliff: &str) -> String {
    let xliff = xliff.replace("<target/>", "");
    let mut parts = xliff.split("<target");
    let mut text = parts.next().unwrap().to_owned();
    for part in parts {
        text += part.split_once("</target>").unwrap().1;
    }
    text
}

#[test]
#[ignore = "needs ../shared and Python"]
fn real_data_in_xliff_changes_only_in_its_targets() {
    let project = project_with_model();
    let original = fs::read_to_string(shared("data/formats/191.xlf")).unwrap();
    assert_eq!(translate_file(&project, "full.xlf", &original), original);

    let emptied = without_targets(&original);
    let translated = translate_file(&project, "empty.xlf", &emptied);
    assert_eq!(without_targets(&translated), emptied);
    assert_eq!(translated.matches(MARKS).count(), 12);
    for tag in ["<bpt ", "<ept ", "<ph ", "<mrk "] {
        assert_eq!(
            translated.matches(tag).count(),
            original.matches(tag).count(),
            "{tag}"
        );
    }
    let script = "import xml.etree.ElementTree as tree; tree.parse('out')";
    Answer::of(python(&project).args(["-c", script])).ok();
}

#[test]
fn labels_and_quoted_blocks_are_sentences_of_their_own() {
    let project = project_with_model();
    let [one, two] = ["Red house", "Green tree"].map(|text| translation_of(&project, text));
    for (name, template) in [
        ("a.html", "<a href=a>ONE</a> <a href=b>TWO</a>"),
        ("a.html", "<span>ONE</span><span><b>TWO</b></span>"),
        ("a.txt", "<ul><li>ONE</li><li>TWO</li></ul>"),
        ("a.txt", "ONE<br/>TWO"),
    ] {
        let source = template
            .replace("ONE", "Red house")
            .replace("TWO", "Green tree");
        assert_eq!(
            translate_file(&project, name, &source),
            template.replace("ONE", &one).replace("TWO", &two)
        );
    }
}

#[test]
fn formulas_and_exponents_keep_their_digits() {
    let source = "<p>It has 10<sup>6</sup> cells of C<sub>6</sub>H<sub>12</sub>O and more.</p>";
    let output = translate_file(&project_with_model(), "a.html", source);
    for part in ["<sup>6</sup>", "C<sub>6</sub>H<sub>12</sub>O"] {
        assert_eq!(output.matches(part).count(), 1, "{output}");
    }
}

#[test]
fn xliff_of_other_languages_gets_a_warning_and_a_marked_copy_is_translated() {
    let project = project_with_model();
    let unit = format!(
        "<trans-unit><source>{DOG}</source><target state='new'>{DOG}</target></trans-unit>"
    );
    project.write(
        "a.xlf",
        format!("<xliff><file source-language='en-US' target-language='fr'>{unit}</file></xliff>"),
    );
    let answer = project.pipe("translate --model model a.xlf").ok();
    assert!(
        answer
            .stderr
            .contains("target language is fr, but the model's is de")
    );
    assert!(!answer.stderr.contains("source language"));
    assert_eq!(answer.stdout.matches(DOG).count(), 1);
}
