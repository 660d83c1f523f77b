//! Tests the mirror and `--offline`.

use pipe_hash::Digest;

use super::{assert_fetched, checksum, content, empty_server, project_fetching, project_using};
use crate::harness::Answer;

#[test]
fn the_mirror_is_searched_by_name_and_checksum_before_the_network() {
    let server = empty_server();
    let project = project_fetching(&format!("{}/files/data.bin?version=2", server.url));
    let answer = project.try_run("--offline");
    answer.exits(2, &["offline", "PIPE_MIRROR"]);
    let answer = project.try_run("--mirror absent");
    answer.exits(2, &["the mirror", "absent does not exist"]);

    project.write("mirror/a/data.bin", "another file of that name");
    let answer = project.try_run("--offline --mirror mirror");
    answer.exits(2, &["checksum of mirror/a/data.bin"]);

    project.write("mirror/b/deep/data.bin", content());
    let mut command = project.command("run tiny.toml --json");
    command.env("PIPE_MIRROR", "mirror");
    assert_fetched(&Answer::of(&mut command).ok().report());

    // The store makes its files read-only, which must not reach the original through a link.
    let original = project.path("mirror/b/deep/data.bin").metadata().unwrap();
    assert!(!original.permissions().readonly());
    assert_eq!(server.requests(), []);
}

#[test]
fn offline_one_error_lists_every_missing_file_before_any_is_copied() {
    let server = empty_server();
    let url = &server.url;
    let project = project_using(&server);
    project.write("mirror/data", content());
    project.write("mirror/short.tgz", "sho");
    // Each of these files has its own name as its content.
    let setting = |name: &str, bytes: u64| {
        let digest = Digest::of(name);
        format!("download.files.{name}={{url='{url}/{name}.tgz',sha256='{digest}',bytes={bytes}}}")
    };
    let large = setting("large", 2_000_000_000);
    let short = setting("short", 5);
    let options = format!("--offline --mirror mirror {large} {short}");

    let expected = [
        "cannot fetch 2 files (2.0 GB) while offline:\n",
        &format!("\n  - files.large: 2.0 GB, {url}/large.tgz (the mirror has no large.tgz)\n"),
        &format!("\n  - files.short: 5 B, {url}/short.tgz (the checksum of mirror/short.tgz is"),
        "put it in the mirror, mirror",
    ];
    let report = project.try_run(&options).exits(2, &expected).report();
    let error = report.step("download")["error"].as_str().unwrap();
    assert!(error.contains("short.tgz"));
    assert!(project.saved_entries(&checksum()).is_empty());

    project.write("mirror/large.tgz", "large");
    project.write("mirror/short.tgz", "short");
    assert_fetched(&project.run(&options));
    assert_eq!(server.requests(), []);
}
