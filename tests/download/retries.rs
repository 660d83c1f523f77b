//! Tests how a download waits, tries again and turns to other URLs.

use std::net::TcpListener;
use std::thread;
use std::time::{Duration, Instant};

use pipe_hash::Digest;

use super::{
    assert_fetched, content, good_server, project_fetching, project_using, requested_offsets,
    requested_paths, stall_after, too_many_requests,
};
use crate::harness::{NONE, Reply, Server};

#[test]
fn retry_after_is_waited_for_unless_it_is_too_long() {
    let start = Instant::now();
    let server = Server::start(move |request, _| {
        if request.path == "/closed" {
            too_many_requests("Fri, 01 Jan 2100 00:00:00 GMT")
        } else if start.elapsed() < Duration::from_secs(2) {
            too_many_requests("2")
        } else {
            Reply::file(&content(), request)
        }
    });
    assert_fetched(&project_using(&server).run(""));
    assert!(server.requests().len() <= 2);

    let closed = project_fetching(&format!("{}/closed", server.url));
    closed.try_run("").exits(1, &["429", "asks to wait"]);
}

#[test]
fn fallbacks_are_tried_in_turn_and_change_no_key() {
    let server = Server::start(|request, _| match request.path.as_str() {
        "/gone" => Reply::new(404, b""),
        "/wrong" => Reply::new(200, b"other bytes"),
        _ => Reply::file(&content(), request),
    });
    let url = &server.url;
    let project = project_fetching(&format!("{url}/gone"));

    let all_bad = format!("download.files.data.fallbacks=['{url}/wrong']");
    let answer = project.try_run(&all_bad);
    answer.exits(2, &["404", "wrong checksum"]);

    let last_good = format!("download.files.data.fallbacks=['{url}/wrong','{url}/data']");
    assert_fetched(&project.run(&last_good));
    assert_eq!(project.run("").ran(), NONE);
}

#[test]
fn a_stall_times_out_and_a_signal_ends_it_at_once() {
    let server = Server::start(|request, earlier_requests| match earlier_requests {
        0 | 2 => stall_after(1000, Reply::file(&content(), request)),
        _ => Reply::file(&content(), request),
    });
    let timed_out = project_using(&server);
    let report = timed_out.run("download.stall_seconds=1");
    assert_fetched(&report);
    assert!(report.stderr.contains("nothing arrived for 1.0 s"));
    assert_eq!(requested_offsets(&server)[1], 1000);

    let interrupted = project_using(&server);
    let live = interrupted.start("download.stall_seconds=80000");
    while server.requests().len() < 3 {
        thread::sleep(Duration::from_millis(10));
    }
    live.signal("TERM");
    live.finish().exits(75, &["interrupted"]);
}

#[test]
fn a_busy_server_is_tried_until_the_time_for_retries_is_over() {
    const BUSY_STATUSES: [u16; 6] = [429, 500, 502, 503, 504, 408];
    let server = Server::start(|request, earlier_requests| {
        if let Some(&status) = BUSY_STATUSES.get(earlier_requests) {
            Reply::new(status, b"")
        } else if request.path == "/down" {
            Reply::new(503, b"")
        } else {
            Reply::file(&content(), request)
        }
    });
    // Three URLs share the six failures, which keeps the pauses short.
    let url = &server.url;
    let project = project_fetching(&format!("{url}/a"));
    let fallbacks = format!("download.files.data.fallbacks=['{url}/b','{url}/c']");
    let report = project.run(&fallbacks);
    assert_fetched(&report);
    let paths = requested_paths(&server);
    assert_eq!(paths, ["/a", "/b", "/c", "/a", "/b", "/c", "/a"]);
    let stderr = report.stderr;
    assert!(stderr.contains("and for up to 10 min"), "{stderr}");

    let down = project_fetching(&format!("{url}/down"));
    let answer = down.try_run("download.retry_seconds=2");
    answer.exits(1, &["503", "trying again in", "run again"]);
    let answer = down.try_run("download.retry_seconds=-1");
    answer.exits(2, &["retry_seconds", "must be from 0"]);
}

#[test]
fn a_refused_connection_is_tried_until_the_server_is_back_or_a_signal_comes() {
    // No other test listens on this loopback address, so the port stays free.
    let listener = TcpListener::bind("127.0.0.2:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    drop(listener);
    let project = project_fetching(&format!("http://{address}/data"));

    let interrupted = project.start("");
    interrupted.wait_for("trying again in 16 s");
    interrupted.signal("TERM");
    interrupted.finish().exits(75, &["refused", "interrupted"]);

    let retrying = project.start("");
    retrying.wait_for("trying again in");
    let _server = Server::start_at(&address, |request, _| Reply::file(&content(), request));
    assert_fetched(&retrying.finish().ok().report());
}

#[test]
fn an_unknown_host_fails_at_once_with_the_list_of_missing_files() {
    // No label of a name may be this long, so the resolver refuses it without asking a name server.
    let host = format!("http://{}.invalid", "x".repeat(70));
    let project = project_fetching(&format!("{host}/data"));
    let digest = Digest::of("more");
    let more = format!("download.files.more={{url='{host}/more',sha256='{digest}',bytes=4}}");

    let list_item = format!("\n  - files.more: 4 B, {host}/more\n");
    let answer = project.try_run(&more);
    let stderr = answer.exits(1, &[&list_item, "PIPE_MIRROR"]).stderr;
    assert!(!stderr.contains("trying"), "{stderr}");
}

#[test]
fn sizes_and_retries_are_in_no_key() {
    let server = good_server();
    let project = project_using(&server);
    assert_fetched(&project.run("download.files.data.bytes=7 download.retry_seconds=5"));
    assert_eq!(project.run("").ran(), NONE);
}
