//! A key covers all the user's files that a step can read, and each file is read once.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use crate::harness::{NONE, Project, archive};

/// Returns a project whose corpus reads one entry of `files`.
fn reading(files: &str) -> Project {
    let project = Project::empty();
    let set = format!("train.a = {{ files = ['{files}'] }}");
    project.write(
        "tiny.toml",
        format!("[corpus]\nsource = 'en'\ntarget = 'de'\n{set}"),
    );
    project.write("data/first.tsv", "en\tde\na dog\tein Hund\n");
    project
}

/// Returns a project whose one step runs a shell script, with `$0` as the folder `data`.
fn running(script: &str) -> Project {
    let project = Project::empty();
    let step = format!(
        "[c]\nstage = 'command'\nrun = ['sh', '-c', '{script}', '{{d}}']\n\
         files.d = 'data'\noutputs.o = 'o'\nstdout = 'o'"
    );
    project.write("tiny.toml", step);
    project.write("data/plain", "A");
    project
}

fn write_with_raw_name(project: &Project, name: &[u8], contents: &str) {
    fs::write(project.path("data").join(OsStr::from_bytes(name)), contents).unwrap();
}

fn training_pairs(project: &Project) -> f64 {
    project.run("").metric("corpus", "train")
}

#[test]
fn names_that_are_not_utf8_stay_apart() {
    for files in ["data", "data/*"] {
        let project = reading(files);
        write_with_raw_name(&project, b"M\xfc.en", "one\n");
        write_with_raw_name(&project, b"M\xfc.de", "eins\n");
        write_with_raw_name(&project, b"M\xf6.en", "two\n");
        write_with_raw_name(&project, b"M\xf6.de", "zwei\n");
        assert_eq!(training_pairs(&project), 3.0);
        let rows = project.sql("corpus", "SELECT target FROM train WHERE source = 'two'");
        assert_eq!(rows[0]["target"], "zwei");

        for name in [b"M\xfc.en", b"M\xf6.en"] {
            write_with_raw_name(&project, name, "edited\n");
            assert_eq!(project.run("").ran(), ["corpus"]);
        }
    }
}

#[test]
fn links_do_not_repeat_a_file() {
    for files in ["data", "data/**/*.tsv", "data/**"] {
        let project = reading(files);
        project.write("data/v2/second.tsv", "en\tde\na cat\teine Katze\n");
        symlink(".", project.path("data/loop")).unwrap();
        symlink(".", project.path("data/other-loop")).unwrap();
        symlink("v2", project.path("data/current")).unwrap();
        symlink("first.tsv", project.path("data/latest.tsv")).unwrap();
        assert_eq!(training_pairs(&project), 2.0, "{files}");
    }
}

#[test]
fn only_a_real_store_is_left_out_of_a_folder() {
    let project = reading("data");
    project.write(
        "data/ui/store.json",
        r#"{"en": "a shop", "de": "ein Laden"}"#,
    );
    let options = "--store data/results";
    assert_eq!(project.run(options).metric("corpus", "train"), 2.0);
    assert_eq!(project.run(options).ran(), NONE);
}

#[test]
fn two_different_members_of_one_name_are_refused() {
    let project = reading("a.tgz");
    let member = |row: &str| ("x.tsv", format!("en\tde\n{row}\n").into_bytes());
    project.write("a.tgz", archive(&[member("a\tb"), member("c\td")]));
    let answer = project.try_run("");
    answer.exits(2, &["two different files named", "x.tsv"]);

    project.write("a.tgz", archive(&[member("a\tb"), member("a\tb")]));
    assert_eq!(training_pairs(&project), 1.0);
}

#[test]
fn a_programs_key_covers_the_hidden_files_of_its_folder() {
    let project = running("cat $0/.env");
    for value in ["1", "2"] {
        project.write("data/.env", value);
        let output = project.run("").folder("c").join("o");
        assert_eq!(fs::read_to_string(output).unwrap(), value);
    }
}

#[test]
fn an_edit_that_is_undone_during_the_step_is_seen() {
    let project = running("sleep 0.05; printf B > $0/plain; cat $0/plain; printf A > $0/plain");
    let answer = project.try_run("");
    answer.exits(2, &["plain changed while it was being read"]);
}
