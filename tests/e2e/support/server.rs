//! A small HTTP server on loopback that can also misbehave.

use std::io::{BufRead, BufReader, Read, Write};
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
    /// Sends the head, and then nothing until the client gives up.
    Stalls,
    /// Sends a byte now and then, for ever.
    Drips,
    /// Declares no size, and never ends.
    Endless,
}

pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// `answer` gets the request's head, and the number of requests before it.
    pub fn start(answer: impl Fn(&str, usize) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty());
                let head = lines.collect::<Vec<_>>().join("\n");
                let mut requests = requests.lock().unwrap();
                let (status, size, body) = match answer(&head, requests.len()) {
                    Reply::Stalls => {
                        let _ = stream
                            .write_all(b"HTTP/1.1 200 -\r\nContent-Length: 9\r\n\r\n")
                            .and_then(|()| stream.read(&mut [0]));
                        requests.push(head);
                        continue;
                    }
                    Reply::Drips => {
                        requests.push(head);
                        let _ = stream.write_all(b"HTTP/1.1 200 -\r\n\r\n");
                        std::thread::spawn(move || {
                            while stream.write_all(b"x").is_ok() {
                                std::thread::sleep(std::time::Duration::from_millis(200));
                            }
                        });
                        continue;
                    }
                    Reply::Endless => {
                        let _ = stream.write_all(b"HTTP/1.1 200 -\r\n\r\n");
                        let block = vec![0; 1 << 20];
                        while stream.write_all(&block).is_ok() {}
                        continue;
                    }
                    Reply::Ok(body) => (200, body.len() as u64, body),
                    Reply::Page(text) => (200, text.len() as u64, text.into_bytes()),
                    Reply::Status(status) => (status, 0, Vec::new()),
                    Reply::CutOff(body) => {
                        (200, body.len() as u64, body[..body.len() / 2].to_vec())
                    }
                    Reply::Declares(size) => (200, size, Vec::new()),
                };
                let fields = format!(
                    "Content-Length: {size}\r\nContent-Type: text/html\r\nConnection: close"
                );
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
