//! Tests what a terminal shows during a download.

use std::fs;
use std::process::Stdio;

use pipe_hash::Digest;

use super::{content, project_using, stall_after};
use crate::harness::{Live, Reply, Server};

#[test]
#[ignore = "needs util-linux's script"]
fn a_terminal_shows_the_bytes_and_the_time_left_of_all_files_together() {
    let server = Server::start(|request, _| match request.path.as_str() {
        "/data" => Reply::file(&content(), request),
        _ => stall_after(100_000, Reply::file(&content(), request)),
    });
    let project = project_using(&server);
    let mut pipeline = project.read("tiny.toml");
    for name in ["second", "third"] {
        let url = format!("{}/{name}", server.url);
        let digest = Digest::of(name);
        pipeline +=
            &format!("files.{name} = {{ url = '{url}', sha256 = '{digest}', bytes = 800_000 }}\n");
    }
    project.write("tiny.toml", pipeline);

    // `script` gives `pipe` a terminal, and records what is drawn on it.
    project.write("screen.txt", "");
    let mut terminal = project.program("script");
    terminal
        .args(["--quiet", "--flush", "--command"])
        .args(["exec \"$PIPE\" run tiny.toml", "screen.txt"])
        .env("PIPE", env!("CARGO_BIN_EXE_pipe"))
        .env("TERM", "xterm")
        .stdout(Stdio::null());
    let live = Live::start(terminal);
    live.wait_until(|| {
        let screen = fs::read(project.path("screen.txt")).unwrap();
        String::from_utf8_lossy(&screen)
            .split_once("900.0 kB/2.4 MB, second, ")
            .is_some_and(|(_, rest)| rest.contains(" left"))
    });
    assert_eq!(server.requests().len(), 2);
}
