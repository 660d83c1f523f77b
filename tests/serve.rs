//! `pipe serve`, spoken to over loopback.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;

use serde_json::{Value, json};

use crate::documents::{project_with_model, translation_of};
use crate::harness::{Answer, Live, Project, python};

const DOG: &str = "The dog runs.";
const CAT: &str = "A cat sleeps.";
const JSON: &str = "application/json";

struct Served {
    process: Live,
    address: String,
}

struct Response {
    status: u16,
    body: Value,
}

impl Served {
    fn start(project: &Project, options: &str) -> Self {
        let process = Live::start(project.command(&format!("serve --port 0 {options}")));
        process.wait_for("\n");
        let log = process.stderr();
        let port = log
            .strip_prefix("listening on http://127.0.0.1:")
            .expect(&log);
        let address = format!("127.0.0.1:{}", port.trim());
        Self { process, address }
    }

    /// Sends the head of a request, which announces a body of `length` bytes.
    fn begin(&self, method_and_path: &str, content_type: &str, length: usize) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let head = format!(
            "{method_and_path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\
             Content-Type: {content_type}\r\nContent-Length: {length}\r\n\r\n"
        );
        stream.write_all(head.as_bytes()).unwrap();
        stream
    }

    fn send(&self, content_type: &str, body: &str) -> TcpStream {
        let mut stream = self.begin("POST /translate", content_type, body.len());
        stream.write_all(body.as_bytes()).unwrap();
        stream
    }

    fn get(&self, path: &str) -> Response {
        receive(self.begin(&format!("GET {path}"), JSON, 0))
    }

    fn post(&self, body: Value) -> Response {
        receive(self.send(JSON, &body.to_string()))
    }

    /// Sends a request until it has the only place in the queue, and returns its connection.
    fn occupy(&self, body: &Value) -> TcpStream {
        loop {
            let stream = self.send(JSON, &body.to_string());
            if (0..100).any(|_| self.post(request(DOG)).status == 429) {
                return stream;
            }
        }
    }
}

fn receive(mut stream: TcpStream) -> Response {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    let (head, body) = text.split_once("\r\n\r\n").unwrap();
    Response {
        status: head.split(' ').nth(1).unwrap().parse().unwrap(),
        body: serde_json::from_str(body).unwrap(),
    }
}

fn request(q: impl Into<Value>) -> Value {
    json!({"q": q.into(), "source": "en", "target": "de"})
}

fn with(mut body: Value, field: &str, value: &str) -> Value {
    body[field] = value.into();
    body
}

#[test]
fn json_and_forms_get_the_translations_of_translate() {
    let project = project_with_model();
    let [dog, cat] = [DOG, CAT].map(|text| translation_of(&project, text));
    let server = Served::start(&project, "--model tiny.toml --max-length 8");
    let translated = |response: Response| response.body["translatedText"].clone();

    assert_eq!(
        translated(server.post(request(format!("{DOG} {CAT}\n")))),
        format!("{dog} {cat}\n")
    );
    assert_eq!(
        translated(server.post(request([CAT, "", DOG]))),
        json!([cat, "", dog])
    );
    assert_eq!(translated(server.post(request([""; 0]))), json!([]));
    let html = with(
        request(format!("<p>{DOG}</p><pre>{CAT}</pre>")),
        "format",
        "html",
    );
    assert_eq!(
        translated(server.post(html)),
        format!("<p>{dog}</p><pre>{CAT}</pre>")
    );

    let form = "application/x-www-form-urlencoded";
    let post_form = |body: &str| translated(receive(server.send(form, body)));
    assert_eq!(post_form("q=The+dog+runs.&source=auto&target=de"), dog);
    assert_eq!(
        post_form("q=The+dog+runs.&q=1&source=en-US&target=de"),
        json!([dog, "1"])
    );
    let mut parts = String::new();
    for (name, value) in [("q", DOG), ("source", "en"), ("target", "de")] {
        parts += &format!(
            "--edge\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n"
        );
    }
    let multipart = server.send(
        "multipart/form-data; boundary=edge",
        &(parts + "--edge--\r\n"),
    );
    assert_eq!(translated(receive(multipart)), dog);

    let sentences = project.read("train.en");
    let expected = project
        .pipe_with_stdin("translate --model model --max-length 8", &sentences)
        .ok();
    thread::scope(|scope| {
        for (sentence, translation) in sentences.lines().zip(expected.stdout.lines()) {
            let server = &server;
            scope
                .spawn(move || assert_eq!(translated(server.post(request(sentence))), translation));
        }
    });
    assert_eq!(server.process.stderr().lines().count(), 1);
}

#[test]
fn each_pair_of_languages_has_its_model() {
    let project = project_with_model();
    let other = project
        .run("train.seed=2 train.updates=2")
        .folder("average");
    let both = format!("--model model --model {} --max-length 8", other.display());
    project
        .pipe(&format!("serve {both}"))
        .exits(2, &["does not name its languages"]);
    project
        .pipe("serve --model model --model tiny.toml")
        .exits(2, &["two models translate en to de"]);

    let server = Served::start(
        &project,
        &format!("{both} --languages en:de --languages en:fr"),
    );
    let german = server.post(request(DOG)).body;
    let french = server.post(with(request(DOG), "target", "fr")).body;
    assert_eq!(german["translatedText"], translation_of(&project, DOG));
    assert!(french["translatedText"].is_string() && french != german);
    let english = json!({"code": "en", "name": "English", "targets": ["de", "fr"]});
    assert_eq!(server.get("/languages").body[1], english);
    assert_eq!(server.get("/health").body["status"], "ok");
    assert!(server.get("/openapi.json").body["paths"]["/translate"]["post"].is_object());

    let (_, port) = server.address.split_once(':').unwrap();
    project
        .pipe(&format!("serve --model model --port {port}"))
        .exits(2, &["cannot listen"]);
}

#[test]
fn a_wrong_request_gets_its_status_and_a_reason() {
    let project = project_with_model();
    let server = Served::start(&project, "--model model --api-key secret --max-bytes 1000");
    let good = with(request(DOG), "api_key", "secret");
    for (response, status, words) in [
        (server.post(request(DOG)), 403, "api_key"),
        (
            server.post(with(request(DOG), "api_key", "guess")),
            403,
            "api_key",
        ),
        (
            server.post(with(good.clone(), "target", "ja")),
            400,
            "en to ja",
        ),
        (
            server.post(with(good.clone(), "format", "pdf")),
            400,
            "html",
        ),
        (server.post(request(7)), 400, "a string or a list"),
        (server.post(json!({"q": DOG})), 400, "source"),
        (receive(server.send(JSON, "{")), 400, "JSON"),
        // The body is never sent, so this answer does not wait for it.
        (
            receive(server.begin("POST /translate", JSON, 1001)),
            413,
            "1000 bytes",
        ),
        (server.get("/translate"), 405, "another method"),
        (server.get("/detect"), 404, "no such path"),
    ] {
        assert_eq!(response.status, status, "{}", response.body);
        assert!(
            response.body["error"].as_str().unwrap().contains(words),
            "{}",
            response.body
        );
    }
    assert_eq!(server.post(good).status, 200);
}

#[test]
fn a_full_queue_refuses_and_a_client_that_leaves_frees_its_place() {
    let project = project_with_model();
    let options =
        "--model model --max-queue 1 --max-bytes 9000000 --min-length 100 --max-length 100";
    let server = Served::start(&project, options);
    // This would take far longer than the wait below may.
    let endless = server.occupy(&request("A dog.\n".repeat(400_000)));
    drop(endless);
    server
        .process
        .wait_until(|| server.post(request(DOG)).status == 200);
}

#[test]
fn sigterm_finishes_the_open_requests() {
    let project = project_with_model();
    let server = Served::start(
        &project,
        "--model model --max-queue 1 --min-length 30 --max-length 30",
    );
    let open = server.occupy(&request("A dog.\n".repeat(1000)));
    server.process.signal("TERM");
    let response = receive(open);
    assert_eq!(
        response.body["translatedText"]
            .as_str()
            .unwrap()
            .lines()
            .count(),
        1000
    );
    server.process.finish().ok();
}

#[test]
#[ignore = "waits for a timeout"]
fn a_client_that_stalls_is_dropped_and_holds_up_no_other() {
    let project = project_with_model();
    let server = Served::start(&project, "--model model --max-queue 1");
    let mut silent = TcpStream::connect(&server.address).unwrap();
    let without_body = server.begin("POST /translate", JSON, 100);
    assert_eq!(server.post(request(DOG)).status, 200);
    assert_eq!(receive(without_body).status, 408);
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);
}

#[test]
#[ignore = "needs Python with libretranslatepy"]
fn libretranslates_own_client_works() {
    let project = project_with_model();
    let server = Served::start(&project, "--model model --max-length 8 --api-key secret");
    let script = "import json, sys, libretranslatepy\n\
        client = libretranslatepy.LibreTranslateAPI(f'http://{sys.argv[1]}', 'secret')\n\
        print(json.dumps([client.translate(sys.argv[2], 'en', 'de'), client.languages()]))";
    let mut client = python(&project);
    client
        .env("no_proxy", "*")
        .args(["-c", script, &server.address, DOG]);
    let answers = Answer::of(&mut client).ok().json();
    assert_eq!(answers[0], translation_of(&project, DOG));
    assert_eq!(answers[1][1]["targets"], json!(["de"]));
}
