//! Tests the `download` stage against servers on the loopback interface.

mod connection;
mod display;
mod mirror;
mod retries;
mod transfer;

use std::fs;

use pipe_hash::Digest;

use crate::harness::{Project, Reply, Report, Server};

/// Returns the 800,000 bytes of the file that the tests download. No part of it repeats.
fn content() -> Vec<u8> {
    (0..200_000u32).flat_map(u32::to_le_bytes).collect()
}

fn checksum() -> String {
    Digest::of(content()).to_string()
}

/// Returns a project with one step, which downloads [`content`] from `url` under the name `data`.
fn project_fetching(url: &str) -> Project {
    let project = Project::empty();
    let file = format!("{{ url = '{url}', sha256 = '{}' }}", checksum());
    project.write("tiny.toml", format!("[download]\nfiles.data = {file}\n"));
    project
}

/// Returns a project that downloads [`content`] from the path `/data` of `server`.
fn project_using(server: &Server) -> Project {
    project_fetching(&format!("{}/data", server.url))
}

/// Starts a server that answers every request with [`content`].
fn good_server() -> Server {
    Server::start(|request, _| Reply::file(&content(), request))
}

/// Starts a server that answers every request with "not found".
fn empty_server() -> Server {
    Server::start(|_, _| Reply::new(404, b""))
}

/// Returns `reply` with only the first `bytes` of its body, although it still promises all.
fn cut_after(bytes: usize, mut reply: Reply) -> Reply {
    reply.body.truncate(bytes);
    reply
}

/// Returns `reply` with only the first `bytes` of its body, after which the server stays silent.
fn stall_after(bytes: usize, reply: Reply) -> Reply {
    Reply {
        stalls: true,
        ..cut_after(bytes, reply)
    }
}

fn too_many_requests(retry_after: &str) -> Reply {
    Reply {
        headers: format!("Retry-After: {retry_after}\r\n"),
        ..Reply::new(429, b"")
    }
}

fn requested_paths(server: &Server) -> Vec<String> {
    let requests = server.requests();
    requests.into_iter().map(|request| request.path).collect()
}

/// Returns the first byte that each request has asked for.
fn requested_offsets(server: &Server) -> Vec<usize> {
    let requests = server.requests();
    requests.into_iter().map(|request| request.from).collect()
}

fn fetched_file(report: &Report) -> Vec<u8> {
    fs::read(report.folder("download").join("data")).unwrap()
}

#[track_caller]
fn assert_fetched(report: &Report) {
    assert_eq!(fetched_file(report), content());
}

#[test]
fn every_built_in_file_has_a_size_and_an_https_url() {
    let project = Project::empty();
    for (pipeline, file_count) in [
        ("wmt14-en-fr", 6),
        ("multi30k", 6),
        ("multi30k-en-fr", 6),
        ("multi30k-tiny", 6),
        ("craft-parsing", 97),
    ] {
        let answer = project.pipe(&format!("run {pipeline} --offline"));
        let stderr = answer.exits(2, &["B) while offline"]).stderr;
        let listed = stderr.matches("B, https://").count();
        assert_eq!(listed, file_count, "{pipeline}");
    }
    let answer = project.pipe("run wmt14-en-de --offline");
    answer.exits(2, &["4 files (1.7 GB)", "files.europarl: 657.6 MB"]);
}
