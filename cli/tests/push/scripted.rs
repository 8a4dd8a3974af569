//! An HTTP server on loopback that gives the answers of a script, and keeps the requests.

use std::collections::{BTreeMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

#[derive(Clone)]
pub enum Answer {
    /// A status, with any headers on further lines, and a body.
    With(&'static str, &'static [u8]),
    HangUp,
    Silence,
}

pub const OK: Answer = Answer::With("200 OK", b"");

#[derive(Clone)]
pub struct Request {
    pub line: String,
    /// Names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
    pub time: Instant,
}

pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// After the script, every answer is a success.
    pub fn start(script: &[Answer]) -> Self {
        let mut script = VecDeque::from(script.to_vec());
        Self::answering(move |_| script.pop_front().unwrap_or(OK))
    }

    pub fn answering(mut judge: impl FnMut(&Request) -> Answer + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let kept = requests.clone();
        std::thread::spawn(move || {
            let mut unanswered = Vec::new();
            for mut stream in listener.incoming().map(Result::unwrap) {
                let request = read_request(&stream);
                let answer = judge(&request);
                kept.lock().unwrap().push(request);
                match answer {
                    Answer::With(head, body) => {
                        let (head, len) = (head.replace('\n', "\r\n"), body.len());
                        let head = format!(
                            "HTTP/1.1 {head}\r\nConnection: close\r\nContent-Length: {len}\r\n\r\n"
                        );
                        _ = stream.write_all(&[head.as_bytes(), body].concat());
                    }
                    Answer::HangUp => {}
                    Answer::Silence => unanswered.push(stream),
                }
            }
        });
        Self { url, requests }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

fn read_request(stream: &TcpStream) -> Request {
    let mut input = BufReader::new(stream);
    let mut lines = input.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    let line = lines.next().unwrap();
    let header = |line: String| {
        line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into()))
    };
    let headers: BTreeMap<_, String> = lines.filter_map(header).collect();
    let mut body = vec![0; headers["content-length"].parse().unwrap()];
    input.read_exact(&mut body).unwrap();
    Request { line, headers, body, time: Instant::now() }
}
