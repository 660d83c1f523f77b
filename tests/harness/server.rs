use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub path: String,
    /// The first byte of a `Range`.
    pub from: usize,
}

pub struct Reply {
    pub status: u16,
    pub headers: String,
    /// What the server says that it will send.
    pub length: u64,
    pub body: Vec<u8>,
    /// Whether it then keeps the connection open in silence.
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

    /// What a good server answers.
    pub fn file(bytes: &[u8], request: &Request) -> Self {
        Self::new(
            if request.from > 0 { 206 } else { 200 },
            &bytes[request.from..],
        )
    }

    pub fn redirect(to: &str) -> Self {
        Self {
            headers: format!("Location: {to}\r\n"),
            ..Self::new(302, b"")
        }
    }
}

/// An HTTP server on loopback.
pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// `answer` also gets the number of earlier requests.
    pub fn start(answer: impl Fn(&Request, usize) -> Reply + Send + Sync + 'static) -> Self {
        Self::start_at("127.0.0.1:0", answer)
    }

    /// Starts a server that listens on `address`.
    pub fn start_at(
        address: &str,
        answer: impl Fn(&Request, usize) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let answer = Arc::new(answer);
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let requests = Arc::clone(&server.requests);
        std::thread::spawn(move || {
            for (earlier, mut stream) in listener.incoming().flatten().enumerate() {
                let (request, answer) = (read_request(&stream), Arc::clone(&answer));
                requests.lock().unwrap().push(request.clone());
                std::thread::spawn(move || {
                    let Reply {
                        status,
                        headers,
                        length,
                        body,
                        stalls,
                    } = answer(&request, earlier);
                    write!(
                        stream,
                        "HTTP/1.1 {status} X\r\nContent-Length: {length}\r\nConnection: close\r\n{headers}\r\n"
                    )
                    .and_then(|()| stream.write_all(&body))
                    .and_then(|()| if stalls { stream.read(&mut [0]) } else { Ok(0) })
                });
            }
        });
        server
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

fn read_request(stream: &TcpStream) -> Request {
    let lines: Vec<_> = BufReader::new(stream)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let from = lines.iter().find_map(|line| {
        line.to_lowercase()
            .strip_prefix("range: bytes=")?
            .trim_end_matches('-')
            .parse()
            .ok()
    });
    let path = lines
        .first()
        .and_then(|line| line.split(' ').nth(1))
        .unwrap_or_default();
    Request {
        path: path.to_owned(),
        from: from.unwrap_or(0),
    }
}
