//! Tests that a transfer resumes and that only a whole, correct file is published.

use pipe_hash::Digest;

use super::{
    assert_fetched, checksum, content, cut_after, fetched_file, project_fetching, project_using,
    requested_offsets, requested_paths, stall_after,
};
use crate::harness::{NONE, Reply, Server, list};

#[test]
fn follows_redirects_and_is_keyed_by_checksum() {
    let server = Server::start(|request, _| match request.path.as_str() {
        "/old" => Reply::redirect("/new"),
        "/new" => Reply::file(&content(), request),
        _ => Reply::new(200, b"more"),
    });
    let url = &server.url;
    let project = project_fetching(&format!("{url}/old"));
    assert_fetched(&project.run(""));

    let moved = project.run(&format!("download.files.data.url={url}/moved"));
    assert_eq!(moved.ran(), NONE);

    // Adding a file fetches only that one.
    let digest = Digest::of("more");
    project.run(&format!(
        "download.files.more={{url='{url}/more',sha256='{digest}'}}"
    ));
    assert_eq!(requested_paths(&server), ["/old", "/new", "/more"]);
}

#[test]
fn half_a_file_an_empty_one_and_an_error_page_are_never_published() {
    const ERROR_PAGE: &str = "<html>Sorry</html>";
    let server = Server::start(|request, earlier_requests| match earlier_requests {
        0 => cut_after(400_000, Reply::new(200, &content())),
        1 => Reply::new(200, b""),
        2 | 3 => Reply::new(200, ERROR_PAGE.as_bytes()),
        _ => Reply::file(&content(), request),
    });
    let project = project_using(&server);
    let found = Digest::of(ERROR_PAGE).to_string();
    project.try_run("").exits(2, &["wrong checksum", &found]);
    assert!(list(&project.path("artifacts/objects")).is_empty());
    assert_fetched(&project.run(""));
}

#[test]
fn a_broken_transfer_resumes_where_it_stopped_even_in_the_next_run() {
    let server = Server::start(|request, earlier_requests| match earlier_requests {
        0 | 1 => cut_after(100_000, Reply::file(&content(), request)),
        2 => Reply::new(503, b""),
        _ => Reply::file(&content(), request),
    });
    let project = project_using(&server);
    let answer = project.try_run("download.retry_seconds=0");
    answer.exits(1, &["503", "run again"]);
    assert_fetched(&project.run(""));

    let offsets = requested_offsets(&server);
    assert_eq!(offsets[1], 100_000);
    assert_eq!(offsets[3], 200_000);
    let saved = project.saved_entries(&checksum());
    assert_eq!(saved.len(), 1, "the whole file replaces its segments");
}

#[test]
fn a_kill_costs_only_the_last_segment() {
    // The server stalls after two segments of 32 MiB and a part of the third.
    let large = content().repeat(90);
    let served = large.clone();
    let server = Server::start(move |request, earlier_requests| match earlier_requests {
        0 => stall_after(68 << 20, Reply::file(&served, request)),
        _ => Reply::file(&served, request),
    });
    let project = project_using(&server);
    let digest = Digest::of(&large);
    let options = format!("download.files.data.sha256='{digest}'");

    let live = project.start(&options);
    live.wait_until(|| project.saved_entries(&format!("{digest}.partial")).len() == 2);
    live.kill();

    // `assert_eq` would print both files.
    assert!(fetched_file(&project.run(&options)) == large);
    assert!(requested_offsets(&server)[1] >= 64 << 20);
    assert_eq!(project.saved_entries(&digest.to_string()).len(), 1);
}

#[test]
fn a_server_that_ignores_a_range_or_sends_another_part_does_no_harm() {
    let server = Server::start(|request, earlier_requests| match earlier_requests {
        0 | 2 => cut_after(100_000, Reply::file(&content(), request)),
        1 => Reply {
            headers: "Content-Range: bytes 7-799999/800000\r\n".to_owned(),
            ..Reply::new(206, &content()[7..])
        },
        _ => Reply::new(200, &content()),
    });
    assert_fetched(&project_using(&server).run(""));
    assert_eq!(requested_offsets(&server), [0, 100_000, 0, 100_000]);
}

#[test]
fn a_file_without_a_checksum_gets_the_line_to_paste() {
    let server = Server::start(|request, _| match request.path.as_str() {
        "/data" => Reply::file(&content(), request),
        _ => Reply::new(200, b"new"),
    });
    let project = project_using(&server);
    project.run("");

    let unpinned = format!("download.files.new.url={}/new", server.url);
    let answer = project.try_run(&format!("{unpinned} --offline"));
    answer.exits(2, &["files.new has no `sha256`", "offline"]);

    let line = format!("sha256 = \"{}\"", Digest::of("new"));
    let answer = project.try_run(&unpinned);
    answer.exits(2, &["without a checksum", "files.new", &line]);

    // The file has been kept, so pinning it needs no network.
    let pin = format!("download.files.new.{}", line.replace(' ', ""));
    project.run(&format!("{unpinned} {pin} --offline"));
}

#[test]
fn a_missing_or_oversized_file_is_refused() {
    let server = Server::start(|request, _| match request.path.as_str() {
        "/huge" => Reply {
            length: 1 << 60,
            ..Reply::new(200, b"")
        },
        _ => Reply::new(404, b""),
    });
    let absent = project_fetching(&format!("{}/absent", server.url));
    absent.try_run("").exits(2, &["/absent answered 404"]);

    let huge = project_fetching(&format!("{}/huge", server.url));
    huge.try_run("").exits(1, &["needs at least", "free"]);

    let answer = project_fetching("data.txt").try_run("");
    answer.exits(2, &["tiny.toml:2", "not an http or https URL"]);
}
