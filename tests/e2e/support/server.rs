//! A small HTTP server on loopback that can also misbehave.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

pub enum Reply {
    Ok(Vec<u8>),
    Page(String),
    Status(u16),
    /// Promises all the bytes and sends half.
    CutOff(Vec<u8>),
    /// Declares this size and sends nothing.
    Declares(u64),
}

pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// `answer` gets the request's head, and the number of requests before it.
    pub fn start(answer: impl Fn(&str, usize) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let head = lines.collect::<Vec<_>>().join("\n");
                let mut requests = requests.lock().unwrap();
                let (status, size, body) = match answer(&head, requests.len()) {
                    Reply::Ok(body) => (200, body.len() as u64, body),
                    Reply::Page(text) => (200, text.len() as u64, text.into_bytes()),
                    Reply::Status(status) => (status, 0, Vec::new()),
                    Reply::CutOff(body) => (200, body.len() as u64, body[..body.len() / 2].to_vec()),
                    Reply::Declares(size) => (200, size, Vec::new()),
                };
                let fields = format!("Content-Length: {size}\r\nContent-Type: text/html\r\nConnection: close");
                let _ = write!(stream, "HTTP/1.1 {status} -\r\n{fields}\r\n\r\n");
                let _ = stream.write_all(if head.starts_with("HEAD") { &[] } else { &body });
                requests.push(head);
            }
        });
        server
    }

    pub fn request_count(&self) -> usize {
        self.requests.lock().unwrap().len()
    }
}
