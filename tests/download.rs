//! Tests the `download` stage against servers on the loopback interface.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use pipe_hash::Digest;

use crate::harness::{
    Answer, Live, NONE, Project, Reply, Report, Server, in_repository, list, python,
};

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
fn a_proxy_is_used_for_its_own_scheme_unless_the_host_is_excepted() {
    let server = good_server();
    let proxy = good_server();
    let run_with_proxy = |variable: &str, excepted_host: &str| {
        let project = project_using(&server);
        let mut command = project.command("run tiny.toml");
        command.env(variable, &proxy.url);
        command.env("no_proxy", excepted_host);
        command.env("NO_PROXY", excepted_host);
        Answer::of(&mut command).ok();
    };

    run_with_proxy("http_proxy", "");
    assert_eq!(server.requests().len(), 0);
    assert_eq!(requested_paths(&proxy), [format!("{}/data", server.url)]);

    run_with_proxy("http_proxy", "127.0.0.1");
    assert_eq!(server.requests().len(), 1);
    assert_eq!(proxy.requests().len(), 1);

    run_with_proxy("https_proxy", "");
    assert_eq!(server.requests().len(), 2);
    assert_eq!(proxy.requests().len(), 1);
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

/// Writes a self-signed `certificate.pem` for the loopback address, and its `key.pem`.
fn create_certificate(project: &Project) {
    let arguments = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem \
        -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let mut openssl = Command::new("openssl");
    openssl.args(arguments.split_whitespace());
    openssl.current_dir(project.path(""));
    Answer::of(&mut openssl).ok();
}

#[test]
#[ignore = "needs openssl and Python"]
fn https_trusts_the_systems_certificates_and_no_others() {
    let served = Project::empty();
    served.write("data", content());
    create_certificate(&served);
    // The server prints its URL, and runs until its standard input is closed.
    let mut server = python(&served)
        .arg(in_repository("tests/https_server.py"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut url = String::new();
    let mut server_output = BufReader::new(server.stdout.take().unwrap());
    server_output.read_line(&mut url).unwrap();
    let project = project_fetching(&format!("{}/data", url.trim_end()));

    let stderr = project.try_run("").exits(1, &["certificate"]).stderr;
    assert!(!stderr.contains("trying again"), "{stderr}");

    let mut trusting = project.command("run tiny.toml --json");
    trusting.env("SSL_CERT_FILE", served.path("certificate.pem"));
    assert_fetched(&Answer::of(&mut trusting).ok().report());
    server.wait().unwrap();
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

#[test]
fn sizes_and_retries_are_in_no_key() {
    let server = good_server();
    let project = project_using(&server);
    assert_fetched(&project.run("download.files.data.bytes=7 download.retry_seconds=5"));
    assert_eq!(project.run("").ran(), NONE);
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
