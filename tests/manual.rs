//! The generated pages are current, and the guides' commands work.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::harness::*;

const GUIDES: [&str; 11] = [
    "planning",
    "corpus",
    "paper",
    "parsing",
    "experiments",
    "cluster",
    "adapting",
    "programs",
    "deployment",
    "commands",
    "pipelines",
];

fn page(name: &str) -> String {
    fs::read_to_string(own(name)).unwrap()
}

/// Each block of code's language and text.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.split_once('\n'))
}

/// Writes the blocks that start with the name of their file.
fn write_files(project: &Project, page: &str) {
    let named =
        blocks(page).filter_map(|(_, text)| Some((text.strip_prefix("# ")?.lines().next()?, text)));
    named.for_each(|(name, text)| project.write(name, text));
}

#[test]
fn the_reference_and_the_schema_are_what_the_code_gives() {
    for (part, file) in [
        ("reference", "docs/reference.md"),
        ("schema", "docs/pipeline.schema.json"),
    ] {
        assert!(
            Project::empty().pipe(&format!("manual {part}")).ok().stdout == page(file),
            "pipe manual {part} > {file}"
        );
    }
}

#[test]
fn every_link_between_pages_leads_to_a_file_and_a_heading() {
    let pages = list(&own("docs"))
        .into_iter()
        .filter(|path| path.extension().is_some_and(|ending| ending == "md"));
    for path in pages.chain(["README.md", "ARCHITECTURE.md"].map(own)) {
        let text = fs::read_to_string(&path).unwrap();
        for link in text
            .split("](")
            .skip(1)
            .map(|rest| &rest[..rest.find(')').unwrap()])
            .filter(|link| !link.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = fs::read(if file.is_empty() {
                path.clone()
            } else {
                path.with_file_name(file)
            });
            let target =
                String::from_utf8_lossy(&target.unwrap_or_else(|_| panic!("{path:?}: {link}")))
                    .to_lowercase();
            let slug = |line: &str| {
                line.replace(
                    |mark: char| !mark.is_alphanumeric() && !" -".contains(mark),
                    "",
                )
                .trim()
                .replace(' ', "-")
            };
            assert!(
                anchor.is_empty()
                    || target
                        .lines()
                        .any(|line| line.starts_with('#') && slug(line) == anchor),
                "{path:?}: {link}"
            );
        }
    }
}

#[test]
#[ignore = "needs Python with jsonschema"]
fn the_schema_takes_every_shipped_and_documented_pipeline_and_finds_mistakes() {
    let project = Project::empty();
    GUIDES
        .iter()
        .for_each(|guide| write_files(&project, &page(&format!("docs/{guide}.md"))));
    let files = [list(&own("pipelines")), list(&project.path("pipelines"))].concat();
    Answer::of(
        python(&project)
            .args(["tests/check_schema.py", "docs/pipeline.schema.json"].map(own))
            .args(files),
    )
    .ok();
}

/// The files that the guides suppose their reader to have.
fn with_readers_files() -> Project {
    let (project, data) = (Project::new(), |name: &str| {
        fs::read(shared("data").join(name)).unwrap()
    });
    let (sources, targets) = (project.read("train.en"), project.read("train.de"));
    let rows = |row: fn(&str, &str) -> String| {
        sources
            .lines()
            .zip(targets.lines())
            .map(|(en, de)| row(en, de))
            .collect::<String>()
    };
    let unit = |en: &str, de: &str| {
        format!(
            "<tu><tuv xml:lang='en'><seg>{en}!</seg></tuv><tuv xml:lang='de'><seg>{de}!</seg></tuv></tu>"
        )
    };
    project.write(
        "memory.tmx",
        format!("<tmx version='1.4'><body>{}</body></tmx>", rows(unit)),
    );
    project.write("crawl.tsv", rows(|en, de| format!("{en}\t{de}\n")));
    project.write("test.csv", "en,de\nA dog runs.,Ein Hund rennt.\n");
    ["en", "de"].iter().for_each(|side| {
        project.write(
            &format!("crawl.{side}.gz"),
            gzip(project.read(&format!("train.{side}")).as_bytes()),
        )
    });
    ["train", "dev", "test"]
        .iter()
        .for_each(|set| project.write(&format!("{set}.fr"), project.read(&format!("{set}.de"))));
    for (name, original) in [
        ("deu-eng.zip", "tatoeba/deu-eng.zip"),
        ("gold.mrg", "evalb/sample.gld"),
        ("parsed.txt", "evalb/sample.tst"),
    ] {
        project.write(name, data(original));
    }
    project
}

#[test]
#[ignore = "needs ../shared, Slurm, and Python with pyarrow"]
fn real_data_stands_in_for_every_command_of_the_guides() {
    let ((_server, moved), project) = (
        crate::real_data::wmt14_stand_in("de"),
        Cluster::new(with_readers_files(), ""),
    );
    let wrapper = r#"#!/bin/bash
        set -f +B
        more=()
        [[ $1 =~ ^(run|plan|path|inspect|compare|report|export)$ && " $* " != *" --smoke "* ]] && more+=(--smoke)
        [[ $1 != status && $1 != cancel && $2 =~ ^(wmt14|table3) ]] && more+=($MOVED)
        [[ ! $2 =~ ^(wmt14|table3) && $1 == run ]] && more+=(--offline)
        exec "$PIPE" "$@" "${more[@]}""#;
    project.write("bin/pipe", wrapper);
    fs::set_permissions(project.path("bin/pipe"), fs::Permissions::from_mode(0o755)).unwrap();
    let interpreter = PathBuf::from(python(&project).get_program());
    let folders = [
        project.path("bin"),
        interpreter.parent().unwrap().to_owned(),
    ];
    let path = std::env::join_paths(
        folders
            .into_iter()
            .chain(std::env::split_paths(&std::env::var_os("PATH").unwrap())),
    )
    .unwrap();
    let mut count = 0;
    for name in GUIDES
        .iter()
        .map(|guide| format!("docs/{guide}.md"))
        .chain(["README.md".to_owned()])
    {
        let text = page(&name);
        drop(fs::remove_file(project.path("pipelines/mine.toml")));
        write_files(&project, &text);
        for (_, script) in blocks(&text)
            .filter(|(language, script)| *language == "sh" && !script.starts_with("cargo"))
        {
            let mut shell = project.program("bash");
            shell
                .env("PATH", &path)
                .env("PIPE", env!("CARGO_BIN_EXE_pipe"))
                .env("MOVED", expand(&moved))
                .env("PIPE_MIRROR", shared("data"));
            Answer::of(shell.args(["-euo", "pipefail", "-c", script])).ok();
            project.drain();
            count += 1;
        }
    }
    assert!(count > 15);
}
