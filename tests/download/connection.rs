//! Tests downloads through a proxy and over HTTPS.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use super::{
    assert_fetched, content, good_server, project_fetching, project_using, requested_paths,
};
use crate::harness::{Answer, Project, in_repository, python};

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
