//! The same checks as on a folder, against `rclone serve s3` on loopback.

use std::env;
use std::fs;
use std::net::{TcpListener, TcpStream};

use super::{LARGE, assert_pushes_at_once_are_safe, assert_shares_a_run, copy};
use crate::harness::{Live, Project, contents};

/// Returns a project whose variables lead to a server with the bucket `team`, and that server.
///
/// `PIPE_TEST_RCLONE` names the program.
fn project_with_server() -> (Project, Live) {
    let mut project = Project::new();
    fs::create_dir_all(project.path("buckets/team")).unwrap();
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let mut command = project.program(&env::var("PIPE_TEST_RCLONE").unwrap_or("rclone".into()));
    command.args([
        "serve",
        "s3",
        "buckets",
        "--auth-key",
        "user,secret",
        "--config",
        "",
    ]);
    command.args(["--addr", &address.to_string()]);
    let server = Live::start(command);
    server.wait_until(|| TcpStream::connect(address).is_ok());
    project.variables.extend([
        ("AWS_ENDPOINT_URL", format!("http://{address}").into()),
        ("AWS_ACCESS_KEY_ID", "user".into()),
        ("AWS_SECRET_ACCESS_KEY", "secret".into()),
        ("AWS_REGION", "us-east-1".into()),
    ]);
    (project, server)
}

#[test]
#[ignore = "needs rclone"]
fn a_bucket_shares_a_run() {
    let (project, _server) = project_with_server();
    assert_shares_a_run(&project, "s3://team/our/models");
    assert!(project.path("buckets/team/our/models/remote.json").exists());
}

#[test]
#[ignore = "needs rclone"]
fn two_pushes_to_a_bucket_at_once_are_safe() {
    let (project, _server) = project_with_server();
    assert_pushes_at_once_are_safe(&project, "s3://team");
}

#[test]
#[ignore = "needs rclone"]
fn a_push_to_a_bucket_that_is_killed_resumes() {
    let (project, _server) = project_with_server();
    project.write("large.toml", LARGE);
    project.pipe("run large.toml").ok();
    let live = Live::start(project.command("push large.toml s3://team"));
    live.wait_until(|| project.path("buckets/team/files").exists());
    live.kill();
    project.pipe("push large.toml s3://team").ok();
    copy(&project, "pull s3://team --store second");
    let objects = |store: &str| contents(&project.path(store).join("objects"));
    assert_eq!(objects("second"), objects("artifacts"));
}

#[test]
#[ignore = "needs rclone"]
fn a_refusal_or_a_server_that_is_down_is_an_error_and_nothing_is_computed() {
    let (mut project, server) = project_with_server();
    project
        .try_run("--remote s3://absent")
        .exits(1, &["s3://absent", "AWS_"]);
    project
        .variables
        .insert("AWS_SECRET_ACCESS_KEY", "another-secret".into());
    let refused = project.try_run("--remote s3://team").exits(1, &["AWS_"]);
    assert!(!refused.stderr.contains("another-secret"));
    server.kill();
    project
        .try_run("--remote s3://team")
        .exits(1, &["s3://team"]);
    assert!(!project.path("artifacts/objects").exists());
}
