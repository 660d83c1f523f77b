use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::Stdio;
use std::time::{Duration, Instant};

use pipe_hash::Digest;

use crate::harness::*;

fn content() -> Vec<u8> {
    (0..200_000u32).flat_map(u32::to_le_bytes).collect()
}

fn fetching(url: &str) -> Project {
    let project = Project::empty();
    project.write(
        "tiny.toml",
        format!(
            "[download]\nfiles.data = {{ url = '{url}', sha256 = '{}' }}\n",
            Digest::of(content())
        ),
    );
    project
}

fn assert_fetched(report: &Report) {
    assert_eq!(
        std::fs::read(report.folder("download").join("data")).unwrap(),
        content()
    );
}

#[test]
fn follows_redirects_and_is_keyed_by_checksum() {
    let server = Server::start(|request, _| match request.path.as_str() {
        "/old" => Reply::redirect("/new"),
        "/new" => Reply::file(&content(), request),
        _ => Reply::new(200, b"more"),
    });
    let project = fetching(&format!("{}/old", server.url));
    assert_fetched(&project.run(""));
    assert_eq!(
        project
            .run(&format!("download.files.data.url={}/moved", server.url))
            .ran(),
        NONE
    );
    project.run(&format!(
        "download.files.more={{url='{}/more',sha256='{}'}}",
        server.url,
        Digest::of("more")
    ));
    assert_eq!(
        server
            .requests()
            .iter()
            .map(|request| &request.path)
            .collect::<Vec<_>>(),
        ["/old", "/new", "/more"]
    );
}

#[test]
fn half_a_file_an_empty_one_and_an_error_page_are_never_published() {
    let server = Server::start(|request, earlier| match earlier {
        0 => Reply {
            length: content().len() as u64,
            ..Reply::new(200, &content()[..400_000])
        },
        1 => Reply::new(200, b""),
        2 | 3 => Reply::new(200, b"<html>Sorry</html>"),
        _ => Reply::file(&content(), request),
    });
    let project = fetching(&format!("{}/data", server.url));
    project.try_run("").exits(
        2,
        &[
            "wrong checksum",
            &Digest::of("<html>Sorry</html>").to_string(),
        ],
    );
    assert!(list(&project.path("artifacts/objects")).is_empty());
    assert_fetched(&project.run(""));
}

#[test]
fn a_broken_transfer_goes_on_where_it_stopped_even_in_the_next_run() {
    let server = Server::start(|request, earlier| match earlier {
        0 | 1 => Reply {
            body: content()[request.from..][..100_000].to_vec(),
            ..Reply::file(&content(), request)
        },
        2 => Reply::new(503, b""),
        _ => Reply::file(&content(), request),
    });
    let project = fetching(&format!("{}/data", server.url));
    project
        .try_run("download.retry_seconds=0")
        .exits(1, &["503", "run again"]);
    assert_fetched(&project.run(""));
    assert_eq!(
        [1, 3].map(|number| server.requests()[number].from),
        [100_000, 200_000]
    );
    assert_eq!(project.shelved(&Digest::of(content()).to_string()).len(), 1);
}

#[test]
fn a_kill_costs_only_the_last_piece() {
    let large = content().repeat(90);
    let (digest, served) = (Digest::of(&large), large.clone());
    let server = Server::start(move |request, earlier| match earlier {
        0 => Reply {
            body: served[..68 << 20].to_vec(),
            stalls: true,
            ..Reply::file(&served, request)
        },
        _ => Reply::file(&served, request),
    });
    let (project, pinned) = (
        fetching(&format!("{}/data", server.url)),
        format!("download.files.data.sha256='{digest}'"),
    );
    let live = project.start(&pinned);
    live.wait_until(|| project.shelved(&format!("{digest}.partial")).len() == 2);
    live.kill();
    assert!(std::fs::read(project.run(&pinned).folder("download").join("data")).unwrap() == large);
    assert!(
        server.requests()[1].from >= 64 << 20 && project.shelved(&digest.to_string()).len() == 1
    );
}

#[test]
fn a_server_that_ignores_a_range_or_sends_another_part_does_no_harm() {
    let server = Server::start(|request, earlier| match earlier {
        0 | 2 => Reply {
            body: content()[..100_000].to_vec(),
            ..Reply::file(&content(), request)
        },
        1 => Reply {
            headers: "Content-Range: bytes 7-799999/800000\r\n".to_owned(),
            ..Reply::new(206, &content()[7..])
        },
        _ => Reply::new(200, &content()),
    });
    assert_fetched(&fetching(&format!("{}/data", server.url)).run(""));
    assert_eq!(
        server
            .requests()
            .iter()
            .map(|request| request.from)
            .collect::<Vec<_>>(),
        [0, 100_000, 0, 100_000]
    );
}

#[test]
fn retry_after_is_waited_for_unless_it_is_too_long() {
    let start = Instant::now();
    let server = Server::start(move |request, _| {
        let busy = |wait: &str| Reply {
            headers: format!("Retry-After: {wait}\r\n"),
            ..Reply::new(429, b"")
        };
        match request.path.as_str() {
            "/closed" => busy("Fri, 01 Jan 2100 00:00:00 GMT"),
            _ if start.elapsed() < Duration::from_secs(2) => busy("2"),
            _ => Reply::file(&content(), request),
        }
    });
    assert_fetched(&fetching(&format!("{}/data", server.url)).run(""));
    assert!(server.requests().len() <= 2);
    fetching(&format!("{}/closed", server.url))
        .try_run("")
        .exits(1, &["429", "asks to wait"]);
}

#[test]
fn fallbacks_are_tried_in_turn_and_change_no_key() {
    let server = Server::start(|request, _| match request.path.as_str() {
        "/gone" => Reply::new(404, b""),
        "/wrong" => Reply::new(200, b"other bytes"),
        _ => Reply::file(&content(), request),
    });
    let (project, url) = (fetching(&format!("{}/gone", server.url)), &server.url);
    project
        .try_run(&format!("download.files.data.fallbacks=['{url}/wrong']"))
        .exits(2, &["404", "wrong checksum"]);
    assert_fetched(&project.run(&format!(
        "download.files.data.fallbacks=['{url}/wrong','{url}/data']"
    )));
    assert_eq!(project.run("").ran(), NONE);
}

#[test]
fn a_stall_times_out_and_a_signal_ends_it_at_once() {
    let server = Server::start(|request, earlier| match earlier {
        0 | 2 => Reply {
            body: content()[..1000].to_vec(),
            stalls: true,
            ..Reply::file(&content(), request)
        },
        _ => Reply::file(&content(), request),
    });
    let url = format!("{}/data", server.url);
    let patient = fetching(&url);
    let report = patient.run("download.stall_seconds=1");
    assert_fetched(&report);
    assert!(
        report.stderr.contains("nothing arrived for 1.0 s") && server.requests()[1].from == 1000
    );

    let project = fetching(&url);
    let live = project.start("download.stall_seconds=80000");
    while server.requests().len() < 3 {
        std::thread::sleep(Duration::from_millis(10));
    }
    live.signal("TERM");
    live.finish().exits(75, &["interrupted"]);
}

#[test]
fn a_proxy_is_used_for_its_own_scheme_unless_the_host_is_excepted() {
    let [server, proxy] =
        [(); 2].map(|()| Server::start(|request, _| Reply::file(&content(), request)));
    let url = format!("{}/data", server.url);
    let through = |variable: &str, excepted: &str| {
        let project = fetching(&url);
        let mut run = project.command("run tiny.toml");
        Answer::of(
            run.env(variable, &proxy.url)
                .env("no_proxy", excepted)
                .env("NO_PROXY", excepted),
        )
        .ok();
        [server.requests().len(), proxy.requests().len()]
    };
    assert_eq!(through("http_proxy", ""), [0, 1]);
    assert_eq!(proxy.requests()[0].path, url);
    assert_eq!(
        [
            through("http_proxy", "127.0.0.1"),
            through("https_proxy", "")
        ],
        [[1, 1], [2, 1]]
    );
}

#[test]
fn a_file_without_a_checksum_gets_the_line_to_paste() {
    let server = Server::start(|request, _| {
        if request.path == "/data" {
            Reply::file(&content(), request)
        } else {
            Reply::new(200, b"new")
        }
    });
    let project = fetching(&format!("{}/data", server.url));
    project.run("");
    let (unpinned, line) = (
        format!("download.files.new.url={}/new", server.url),
        format!("sha256 = \"{}\"", Digest::of("new")),
    );
    project
        .try_run(&format!("{unpinned} --offline"))
        .exits(2, &["files.new has no `sha256`", "offline"]);
    project
        .try_run(&unpinned)
        .exits(2, &["without a checksum", "files.new", &line]);
    project.run(&format!(
        "{unpinned} download.files.new.{} --offline",
        line.replace(' ', "")
    ));
}

#[test]
#[ignore = "needs openssl and Python"]
fn https_trusts_the_systems_certificates_and_no_others() {
    let project = Project::empty();
    project.write("data", content());
    let certificate = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem -subj /CN=test \
                       -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    Answer::of(
        std::process::Command::new("openssl")
            .args(certificate.split_whitespace())
            .current_dir(project.path("")),
    )
    .ok();
    let mut server = python(&project);
    let mut server = server
        .arg(own("tests/https_server.py"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let url = BufReader::new(server.stdout.take().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    let client = fetching(&format!("{url}/data"));
    let refused = client.try_run("").exits(1, &["certificate"]);
    assert!(
        !refused.stderr.contains("trying again"),
        "{}",
        refused.stderr
    );
    let mut trusting = client.command("run tiny.toml --json");
    assert_fetched(
        &Answer::of(trusting.env("SSL_CERT_FILE", project.path("certificate.pem")))
            .ok()
            .report(),
    );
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
    fetching(&format!("{}/absent", server.url))
        .try_run("")
        .exits(2, &["/absent answered 404"]);
    fetching(&format!("{}/huge", server.url))
        .try_run("")
        .exits(1, &["needs at least", "free"]);
    fetching("data.txt")
        .try_run("")
        .exits(2, &["tiny.toml:2", "not an http or https URL"]);
}

#[test]
fn the_mirror_is_searched_by_name_and_checksum_before_the_network() {
    let server = Server::start(|_, _| Reply::new(404, b""));
    let project = fetching(&format!("{}/files/data.bin?version=2", server.url));
    project
        .try_run("--offline")
        .exits(2, &["offline", "PIPE_MIRROR"]);
    project
        .try_run("--mirror absent")
        .exits(2, &["the mirror", "absent does not exist"]);
    project.write("mirror/a/data.bin", "another file of that name");
    project
        .try_run("--offline --mirror mirror")
        .exits(2, &["checksum of mirror/a/data.bin"]);
    project.write("mirror/b/deep/data.bin", content());
    assert_fetched(
        &Answer::of(
            project
                .command("run tiny.toml --json")
                .env("PIPE_MIRROR", "mirror"),
        )
        .ok()
        .report(),
    );
    assert!(
        !project
            .path("mirror/b/deep/data.bin")
            .metadata()
            .unwrap()
            .permissions()
            .readonly()
    );
    assert_eq!(server.requests(), []);
}

#[test]
fn a_busy_server_is_tried_until_the_time_for_retries_is_over() {
    let server = Server::start(|request, earlier| match earlier {
        0..6 => Reply::new([429, 500, 502, 503, 504, 408][earlier], b""),
        _ if request.path == "/down" => Reply::new(503, b""),
        _ => Reply::file(&content(), request),
    });
    // Three URLs share the six failures, which keeps the pauses short.
    let url = &server.url;
    let project = fetching(&format!("{url}/a"));
    let report = project.run(&format!(
        "download.files.data.fallbacks=['{url}/b','{url}/c']"
    ));
    assert_fetched(&report);
    let paths: Vec<_> = server
        .requests()
        .into_iter()
        .map(|request| request.path)
        .collect();
    assert_eq!(paths, ["/a", "/b", "/c", "/a", "/b", "/c", "/a"]);
    assert!(
        report.stderr.contains("and for up to 10 min"),
        "{}",
        report.stderr
    );

    let down = fetching(&format!("{url}/down"));
    down.try_run("download.retry_seconds=2")
        .exits(1, &["503", "trying again in", "run again"]);
    down.try_run("download.retry_seconds=-1")
        .exits(2, &["retry_seconds", "must be from 0"]);
}

#[test]
fn a_refused_connection_is_tried_until_the_server_is_back_or_a_signal_comes() {
    // No other test listens on this loopback address, so the port stays free.
    let address = TcpListener::bind("127.0.0.2:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let project = fetching(&format!("http://{address}/data"));
    let interrupted = project.start("");
    interrupted.wait_for("trying again in 16 s");
    interrupted.signal("TERM");
    interrupted.finish().exits(75, &["refused", "interrupted"]);

    let patient = project.start("");
    patient.wait_for("trying again in");
    let _server = Server::start_at(&address.to_string(), |request, _| {
        Reply::file(&content(), request)
    });
    assert_fetched(&patient.finish().ok().report());
}

#[test]
fn an_unknown_host_fails_at_once_with_the_list_of_missing_files() {
    // No label of a name may be this long, so the resolver refuses it without asking a name server.
    let host = format!("http://{}.invalid", "x".repeat(70));
    let project = fetching(&format!("{host}/data"));
    let more = format!(
        "download.files.more={{url='{host}/more',sha256='{}',bytes=4}}",
        Digest::of("more")
    );
    let answer = project.try_run(&more).exits(
        1,
        &[
            &format!("\n  - files.more: 4 B, {host}/more\n"),
            "PIPE_MIRROR",
        ],
    );
    assert!(!answer.stderr.contains("trying"), "{}", answer.stderr);
}

#[test]
fn offline_one_error_lists_every_missing_file_before_any_is_copied() {
    let server = Server::start(|_, _| Reply::new(404, b""));
    let url = &server.url;
    let project = fetching(&format!("{url}/data"));
    project.write("mirror/data", content());
    project.write("mirror/short.tgz", "sho");
    let file = |name: &str, bytes: u64| {
        format!(
            "download.files.{name}={{url='{url}/{name}.tgz',sha256='{}',bytes={bytes}}}",
            Digest::of(name)
        )
    };
    let options = format!(
        "--offline --mirror mirror {} {}",
        file("large", 2_000_000_000),
        file("short", 5)
    );
    let answer = project.try_run(&options).exits(
        2,
        &[
            "cannot fetch 2 files (2.0 GB) while offline:\n",
            &format!("\n  - files.large: 2.0 GB, {url}/large.tgz (the mirror has no large.tgz)\n"),
            &format!(
                "\n  - files.short: 5 B, {url}/short.tgz (the checksum of mirror/short.tgz is"
            ),
            "put it in the mirror, mirror",
        ],
    );
    assert!(
        answer.report().step("download")["error"]
            .as_str()
            .unwrap()
            .contains("short.tgz")
    );
    assert!(
        project
            .shelved(&Digest::of(content()).to_string())
            .is_empty()
    );

    project.write("mirror/large.tgz", "large");
    project.write("mirror/short.tgz", "short");
    assert_fetched(&project.run(&options));
    assert_eq!(server.requests(), []);
}

#[test]
fn sizes_and_retries_are_in_no_key() {
    let server = Server::start(|request, _| Reply::file(&content(), request));
    let project = fetching(&format!("{}/data", server.url));
    assert_fetched(&project.run("download.files.data.bytes=7 download.retry_seconds=5"));
    assert_eq!(project.run("").ran(), NONE);
}

#[test]
fn every_built_in_file_has_a_size_and_an_https_url() {
    let project = Project::empty();
    let mut listed = 0;
    for name in [
        "wmt14-en-fr",
        "multi30k",
        "multi30k-en-fr",
        "multi30k-tiny",
        "craft-parsing",
    ] {
        let answer = project
            .pipe(&format!("run {name} --offline"))
            .exits(2, &["B) while offline"]);
        listed += answer.stderr.matches("B, https://").count();
    }
    assert_eq!(listed, 6 + 6 + 6 + 6 + 97);
    project
        .pipe("run wmt14-en-de --offline")
        .exits(2, &["4 files (1.7 GB)", "files.europarl: 657.6 MB"]);
}

#[test]
#[ignore = "needs util-linux's script"]
fn a_terminal_shows_the_bytes_and_the_time_left_of_all_files_together() {
    let server = Server::start(|request, _| match request.path.as_str() {
        "/data" => Reply::file(&content(), request),
        _ => Reply {
            body: content()[..100_000].to_vec(),
            stalls: true,
            ..Reply::file(&content(), request)
        },
    });
    let project = fetching(&format!("{}/data", server.url));
    let file = |name: &str| {
        format!(
            "files.{name} = {{ url = '{}/{name}', sha256 = '{}', bytes = 800_000 }}",
            server.url,
            Digest::of(name)
        )
    };
    project.edit(
        "tiny.toml",
        "[download]",
        &format!("[download]\n{}\n{}", file("second"), file("third")),
    );
    let mut terminal = project.program("script");
    terminal.args([
        "--quiet",
        "--flush",
        "--command",
        "exec \"$PIPE\" run tiny.toml",
        "screen.txt",
    ]);
    terminal
        .env("PIPE", env!("CARGO_BIN_EXE_pipe"))
        .env("TERM", "xterm")
        .stdout(Stdio::null());
    project.write("screen.txt", "");
    let live = Live::start(terminal);
    live.wait_until(|| {
        let screen = String::from_utf8_lossy(&std::fs::read(project.path("screen.txt")).unwrap())
            .into_owned();
        screen
            .split_once("900.0 kB/2.4 MB, second, ")
            .is_some_and(|(_, rest)| rest.contains(" left"))
    });
    assert_eq!(server.requests().len(), 2);
}
