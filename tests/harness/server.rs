//! An HTTP server on loopback that can misbehave as real hosts do.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub path: String,
    /// The first byte that a `Range` header asks for, or 0.
    pub from: usize,
}

pub struct Reply {
    pub status: u16,
    /// More header lines, each ending in `\r\n`.
    pub headers: String,
    /// The `Content-Length`, which may differ from the body's length.
    pub length: u64,
    pub body: Vec<u8>,
    /// Whether the server keeps the connection open in silence after the body.
    pub stalls: bool,
}

impl Reply {
    pub fn new(status: u16, body: &[u8]) -> Self {
        Self {
            status,
            headers: String::new(),
            length: body.len() as u64,
            body: body.to_vec(),
            stalls: false,
        }
    }

    /// Returns what a good server answers when it is asked for a file of these bytes.
    pub fn file(bytes: &[u8], request: &Request) -> Self {
        let status = if request.from > 0 { 206 } else { 200 };
        Self::new(status, &bytes[request.from..])
    }

    pub fn redirect(to: &str) -> Self {
        Self {
            headers: format!("Location: {to}\r\n"),
            ..Self::new(302, b"")
        }
    }

    fn send(&self, mut stream: TcpStream) -> io::Result<()> {
        let head = format!(
            "HTTP/1.1 {} X\r\nContent-Length: {}\r\nConnection: close\r\n{}\r\n",
            self.status, self.length, self.headers
        );
        stream.write_all(head.as_bytes())?;
        stream.write_all(&self.body)?;
        if self.stalls {
            // This returns when the client gives up and closes the connection.
            stream.read_to_end(&mut Vec::new())?;
        }
        Ok(())
    }
}

/// An HTTP server on loopback, which runs until the tests end.
pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// Starts a server on a free port. `answer` gets a request and the number of earlier ones.
    pub fn start(answer: impl Fn(&Request, usize) -> Reply + Send + Sync + 'static) -> Self {
        Self::start_at("127.0.0.1:0", answer)
    }

    /// Starts a server that listens on `address`.
    pub fn start_at(
        address: &str,
        answer: impl Fn(&Request, usize) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let requests = Arc::clone(&server.requests);
        thread::spawn(move || serve(&listener, &requests, answer));
        server
    }

    /// Returns the requests so far, in order.
    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

fn serve(
    listener: &TcpListener,
    requests: &Mutex<Vec<Request>>,
    answer: impl Fn(&Request, usize) -> Reply + Sync,
) {
    let answer = &answer;
    thread::scope(|scope| {
        for (earlier, stream) in listener.incoming().flatten().enumerate() {
            let request = read_request(&stream);
            requests.lock().unwrap().push(request.clone());
            // Each reply has a thread, so that one that stalls does not hold up the next.
            scope.spawn(move || answer(&request, earlier).send(stream));
        }
    });
}

fn read_request(stream: &TcpStream) -> Request {
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
    let request_line = lines.next().unwrap_or_default();
    let path = request_line.split(' ').nth(1).unwrap_or_default();
    let mut from = 0;
    for header in lines.take_while(|line| !line.is_empty()) {
        if let Some(range) = header.to_lowercase().strip_prefix("range: bytes=") {
            from = range.trim_end_matches('-').parse().unwrap_or(0);
        }
    }
    Request {
        path: path.to_owned(),
        from,
    }
}
