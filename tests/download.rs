use pipe_contract::Digest;

use crate::harness::*;

fn content() -> Vec<u8> {
    (0..200_000u32).flat_map(u32::to_le_bytes).collect()
}

fn fetching(url: &str) -> Project {
    let project = Project::empty();
    project.write(
        "tiny.toml",
        format!("[download]\nfiles.data = {{ url = '{url}', sha256 = '{}' }}\n", Digest::of(content())),
    );
    project
}

fn assert_fetched(report: &Report) {
    assert_eq!(std::fs::read(report.folder("download").join("data")).unwrap(), content());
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
    assert_eq!(project.run(&format!("download.files.data.url={}/moved", server.url)).ran(), NONE);
    project.run(&format!("download.files.more={{url='{}/more',sha256='{}'}}", server.url, Digest::of("more")));
    assert_eq!(server.requests().iter().map(|request| &request.path).collect::<Vec<_>>(), ["/old", "/new", "/more"]);
}

#[test]
fn half_a_file_an_empty_one_and_an_error_page_are_never_published() {
    let server = Server::start(|request, earlier| match earlier {
        0 => Reply { length: content().len() as u64, ..Reply::new(200, &content()[..400_000]) },
        1 => Reply::new(200, b""),
        2 | 3 => Reply::new(200, b"<html>Sorry</html>"),
        _ => Reply::file(&content(), request),
    });
    let project = fetching(&format!("{}/data", server.url));
    project.try_run("").exits(2, &["wrong checksum", &Digest::of("<html>Sorry</html>").to_string()]);
    assert!(list(&project.path("artifacts/objects")).is_empty());
    assert_fetched(&project.run(""));
}

#[test]
fn a_broken_transfer_goes_on_where_it_stopped_even_in_the_next_run() {
    let server = Server::start(|request, earlier| match earlier {
        0 | 1 => Reply { body: content()[request.from..][..100_000].to_vec(), ..Reply::file(&content(), request) },
        2..=4 => Reply::new(503, b""),
        _ => Reply::file(&content(), request),
    });
    let project = fetching(&format!("{}/data", server.url));
    project.try_run("").exits(1, &["503", "run again"]);
    assert_fetched(&project.run(""));
    assert_eq!([1, 5].map(|number| server.requests()[number].from), [100_000, 200_000]);
    assert_eq!(project.shelved(&Digest::of(content()).to_string()).len(), 1);
}

#[test]
fn a_missing_or_oversized_file_is_refused() {
    let server = Server::start(|request, _| match request.path.as_str() {
        "/huge" => Reply { length: 1 << 60, ..Reply::new(200, b"") },
        _ => Reply::new(404, b""),
    });
    fetching(&format!("{}/absent", server.url)).try_run("").exits(2, &["/absent answered 404"]);
    fetching(&format!("{}/huge", server.url)).try_run("").exits(1, &["needs at least", "free"]);
    fetching("data.txt").try_run("").exits(2, &["tiny.toml:2", "not an http or https URL"]);
}

#[test]
fn the_mirror_is_searched_by_name_and_checksum_before_the_network() {
    let server = Server::start(|_, _| Reply::new(404, b""));
    let project = fetching(&format!("{}/files/data.bin?version=2", server.url));
    project.try_run("--offline").exits(2, &["offline", "PIPE_MIRROR"]);
    project.try_run("--mirror absent").exits(2, &["the mirror", "absent does not exist"]);
    project.write("mirror/a/data.bin", "another file of that name");
    project.try_run("--offline --mirror mirror").exits(2, &["checksum of mirror/a/data.bin"]);
    project.write("mirror/b/deep/data.bin", content());
    assert_fetched(&Answer::of(project.command("run tiny.toml --json").env("PIPE_MIRROR", "mirror")).ok().report());
    assert!(!project.path("mirror/b/deep/data.bin").metadata().unwrap().permissions().readonly());
    assert_eq!(server.requests(), []);
}
