//! Translating paragraphs and files, with their tags, placeholders and terms.

mod files;
mod survival;

use crate::harness::Project;

/// Makes a project whose pipeline has run, with its model exported to the folder `model`.
pub fn project_with_model() -> Project {
    let (project, _) = Project::trained();
    project.pipe("export tiny.toml model").ok();
    project
}

/// Returns the translation of one sentence. The model is poor, so it is kept short.
pub fn translation_of(project: &Project, sentence: &str) -> String {
    translate(project, "", sentence)
        .trim_end_matches('\n')
        .to_owned()
}

fn translate(project: &Project, options: &str, input: &str) -> String {
    let line = format!("translate --model model --max-length 8 {options}");
    project.pipe_with_stdin(&line, input).ok().stdout
}

#[test]
fn sentences_are_translated_singly_and_the_space_around_them_stays() {
    let project = project_with_model();
    let [one, two] =
        ["Dr. Smith sees a dog.", "The cat sleeps!"].map(|text| translation_of(&project, text));
    let document =
        "\u{feff}  Dr. Smith sees a dog.  The cat sleeps!\t\r\n\r\n2024\n- 😀 -\nThe cat sleeps!";
    let expected = format!("\u{feff}  {one}  {two}\t\r\n\r\n2024\n- 😀 -\n{two}");
    assert_eq!(translate(&project, "--document", document), expected);
}

#[test]
fn a_line_of_several_sentences_gets_one_warning() {
    let project = project_with_model();
    let warnings = |input: &str| {
        let answer = project
            .pipe_with_stdin("translate --model model", input)
            .ok();
        answer.stderr.matches("--document").count()
    };
    assert_eq!(
        warnings("Dr. Smith paid Mr. Jones 3.50 in the U.S. today.\n"),
        0
    );
    assert_eq!(
        warnings(&"The dog runs home. The cat sleeps there.\n".repeat(3)),
        1
    );
    assert_eq!(warnings("<?xml version='1.0'?>\n<xliff/>\n"), 1);
}

#[test]
fn each_term_of_a_glossary_is_in_the_output_however_the_table_is_written() {
    let project = project_with_model();
    let terms = "dog\tKöter\nbig cat\tGroßkatze Ω\nAcme\tAcme\n";
    project.write("bare.tsv", terms);
    project.write(
        "roles.csv",
        format!("source\ttarget\n{terms}").replace('\t', ","),
    );
    project.write(
        "languages.csv",
        "de;en\nKöter;dog\nGroßkatze Ω;big cat\nAcme;Acme\n",
    );
    let input = "Dog and big cat work at Acme.\nThe dogs sleep.\n";
    let outputs = [
        "bare.tsv",
        "roles.csv",
        "languages.csv --document",
        "bare.tsv --model model",
    ]
    .map(|options| translate(&project, &format!("--glossary {options}"), input));
    for output in &outputs {
        let (first, second) = output.split_once('\n').unwrap();
        assert!(
            first.contains("Köter") && first.contains("Großkatze Ω"),
            "{output}"
        );
        assert_eq!(first.matches("Acme").count(), 1, "{output}");
        assert_eq!(
            second.trim_end_matches('\n'),
            translation_of(&project, "The dogs sleep.")
        );
    }

    // This folder does not name its languages.
    let folder = project.pipe("path tiny.toml average").ok().stdout;
    for glossary in ["bare.tsv", "roles.csv"] {
        let line = format!("translate --model {folder} --max-length 8 --glossary {glossary}");
        assert_eq!(
            project.pipe_with_stdin(&line, input).ok().stdout,
            outputs[0]
        );
    }
    project.write("words.txt", "dog\ncat\n");
    let refused = project.pipe("translate --model model --glossary words.txt");
    refused.exits(2, &["words.txt", "a glossary is a table"]);
}
