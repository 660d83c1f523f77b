//! The generated pages are current, the links lead somewhere, and the guides' commands work.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::harness::{Answer, Cluster, Project, expand, gzip, in_repository, list, python, shared};
use crate::wmt14::Wmt14Server;

/// The pages whose `sh` blocks are run, in this order and in one folder.
const GUIDES: [&str; 17] = [
    "docs/tutorial.md",
    "docs/planning.md",
    "docs/corpus.md",
    "docs/recipes.md",
    "docs/paper.md",
    "docs/parsing.md",
    "docs/experiments.md",
    "docs/sharing.md",
    "docs/cluster.md",
    "docs/adapting.md",
    "docs/pretrained.md",
    "docs/programs.md",
    "docs/deployment.md",
    "docs/documents.md",
    "docs/commands.md",
    "docs/pipelines.md",
    "README.md",
];

/// Stands in for `pipe` in the guides. It makes each run a smoke test, and keeps it off the
/// network.
const WRAPPER: &str = r#"#!/bin/bash
set -f +B
more=()
if [[ $1 =~ ^(run|plan|path|inspect|compare|report|export|show|push)$ && " $* " != *" --smoke "* ]]; then
    more+=(--smoke)
fi
if [[ $2 =~ ^(wmt14|table3) ]]; then
    [[ $1 == status || $1 == cancel ]] || more+=($WMT14_SETTINGS)
elif [[ $1 == run ]]; then
    more+=(--offline)
fi
exec "$PIPE" "$@" "${more[@]}"
"#;

fn page(name: &str) -> String {
    fs::read_to_string(in_repository(name)).unwrap()
}

/// A fenced block of code in a page.
struct Block<'a> {
    language: &'a str,
    text: &'a str,
}

fn blocks(page: &str) -> Vec<Block<'_>> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|block| block.split_once('\n'))
        .map(|(language, text)| Block { language, text })
        .collect()
}

/// Writes each block of a page whose first line is `# NAME` to the file of that name.
fn write_files(project: &Project, page: &str) {
    for block in blocks(page) {
        let first_line = block.text.lines().next().unwrap_or_default();
        if let Some(name) = first_line.strip_prefix("# ") {
            project.write(name, block.text);
        }
    }
}

#[test]
fn the_reference_and_the_schema_are_what_the_code_gives() {
    for (part, file) in [
        ("reference", "docs/reference.md"),
        ("schema", "docs/pipeline.schema.json"),
    ] {
        let generated = Project::empty().pipe(&format!("manual {part}")).ok().stdout;
        assert!(generated == page(file), "pipe manual {part} > {file}");
    }
}

/// Returns the targets of a page's links that stay within the repository.
fn local_links(page: &str) -> Vec<&str> {
    let mut links = Vec::new();
    for rest in page.split("](").skip(1) {
        let (link, _) = rest.split_once(')').unwrap();
        if !link.contains("://") {
            links.push(link);
        }
    }
    links
}

/// Returns the anchor that GitHub gives a heading.
fn anchor_of(heading: &str) -> String {
    let mut words = heading.to_lowercase();
    words.retain(|character| character.is_alphanumeric() || " -".contains(character));
    words.trim().replace(' ', "-")
}

fn assert_link_works(path: &Path, link: &str) {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() {
        path.to_owned()
    } else {
        path.with_file_name(file)
    };
    assert!(target.is_file(), "{path:?}: {link}");
    if !anchor.is_empty() {
        let text = fs::read_to_string(target).unwrap();
        let headings = text.lines().filter(|line| line.starts_with('#'));
        let mut anchors = headings.map(anchor_of);
        assert!(anchors.any(|found| found == anchor), "{path:?}: {link}");
    }
}

#[test]
fn every_link_between_pages_leads_to_a_file_and_a_heading() {
    let mut pages = list(&in_repository("docs"));
    pages.extend(list(&in_repository("")));
    pages.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    for path in pages {
        let text = fs::read_to_string(&path).unwrap();
        for link in local_links(&text) {
            assert_link_works(&path, link);
        }
    }
}

#[test]
#[ignore = "needs Python with jsonschema"]
fn the_schema_takes_every_shipped_and_documented_pipeline_and_finds_mistakes() {
    let project = Project::empty();
    for guide in GUIDES {
        write_files(&project, &page(guide));
    }
    let mut check = python(&project);
    check.arg(in_repository("tests/check_schema.py"));
    check.arg(in_repository("docs/pipeline.schema.json"));
    check.args(list(&in_repository("pipelines")));
    check.args(list(&project.path("pipelines")));
    Answer::of(&mut check).ok();
}

/// Makes a project with the files that the guides suppose their reader to have.
fn project_with_readers_files() -> Project {
    let project = Project::new();
    let english = project.read("train.en");
    let german = project.read("train.de");

    let mut units = String::new();
    let mut rows = String::new();
    for (source, target) in english.lines().zip(german.lines()) {
        units += &format!(
            "<tu><tuv xml:lang='en'><seg>{source}!</seg></tuv>\
             <tuv xml:lang='de'><seg>{target}!</seg></tuv></tu>"
        );
        rows += &format!("{source}\t{target}\n");
    }
    let memory = format!("<tmx version='1.4'><body>{units}</body></tmx>");
    project.write("memory.tmx", memory);
    project.write("crawl.tsv", rows);
    project.write("crawl.en.gz", gzip(english.as_bytes()));
    project.write("crawl.de.gz", gzip(german.as_bytes()));
    project.write("test.csv", "en,de\nA dog runs.,Ein Hund rennt.\n");

    for set in ["train", "dev", "test"] {
        project.write(&format!("{set}.fr"), project.read(&format!("{set}.de")));
    }
    for (name, original) in [
        ("deu-eng.zip", "tatoeba/deu-eng.zip"),
        ("gold.mrg", "evalb/sample.gld"),
        ("parsed.txt", "evalb/sample.tst"),
    ] {
        project.write(name, fs::read(shared("data").join(original)).unwrap());
    }
    project
}

/// Writes the wrapper, and returns a `PATH` that finds it and the tests' Python first.
fn install_wrapper(project: &Project) -> OsString {
    project.write("bin/pipe", WRAPPER);
    let executable = fs::Permissions::from_mode(0o755);
    fs::set_permissions(project.path("bin/pipe"), executable).unwrap();

    let interpreter = PathBuf::from(python(project).get_program());
    let python_folder = interpreter.parent().unwrap().to_owned();
    let mut folders = vec![project.path("bin"), python_folder];
    folders.extend(env::split_paths(&env::var_os("PATH").unwrap()));
    env::join_paths(folders).unwrap()
}

#[test]
#[ignore = "needs ../shared, the Hub, Slurm, and Python with pyarrow and DuckDB"]
fn real_data_stands_in_for_every_command_of_the_guides() {
    let server = Wmt14Server::start("de");
    let mut project = project_with_readers_files();
    let path = install_wrapper(&project);
    let variables = [
        ("PIPE", env!("CARGO_BIN_EXE_pipe").into()),
        ("PIPE_MIRROR", shared("data").into()),
        ("WMT14_SETTINGS", expand(&server.settings).into()),
        ("PATH", path),
    ];
    project.variables.extend(variables);
    let cluster = Cluster::new(project, "");

    let mut script_count = 0;
    for guide in GUIDES {
        let text = page(guide);
        // Several guides start a pipeline of this name, and `init` replaces no file.
        let _ = fs::remove_file(cluster.path("pipelines/mine.toml"));
        write_files(&cluster, &text);
        for block in blocks(&text) {
            if block.language != "sh" || block.text.starts_with("cargo") {
                continue;
            }
            let mut shell = cluster.program("bash");
            shell.args(["-euo", "pipefail", "-c", block.text]);
            Answer::of(&mut shell).ok();
            cluster.drain();
            script_count += 1;
        }
    }
    assert!(script_count > 15);
}
