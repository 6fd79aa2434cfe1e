//! A small HTTP server on loopback that can also misbehave.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, LazyLock, Mutex};

use super::Value;

pub enum Reply {
    Ok(Vec<u8>),
    Page(String),
    Status(u16),
    /// A status of 429, with these seconds in `Retry-After`.
    Busy(u32),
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
    /// `answer` gets the request's head, with any body after an empty line, and the number of requests before it.
    pub fn start(answer: impl Fn(&str, usize) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head = read_request(&stream);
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
                    Reply::Busy(seconds) => {
                        let fields = format!("Retry-After: {seconds}\r\nContent-Length: 0");
                        let _ = write!(stream, "HTTP/1.1 429 -\r\n{fields}\r\n\r\n");
                        requests.push(head);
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

    /// The bodies of the requests that had one.
    pub fn bodies(&self) -> Vec<String> {
        let requests = self.requests.lock().unwrap();
        let bodies = requests.iter().filter_map(|it| it.split_once("\n\n"));
        bodies.map(|(_, body)| body.to_owned()).collect()
    }

    /// Those bodies as JSON.
    pub fn messages(&self) -> Vec<Value> {
        self.bodies()
            .iter()
            .map(|body| serde_json::from_str(body).unwrap())
            .collect()
    }

    /// Each notification so far, as `event subject`, with `over` after a recovery.
    pub fn notifications(&self) -> Vec<String> {
        let short = |message: &Value| {
            let [event, subject] = ["event", "subject"].map(|key| message[key].as_str().unwrap());
            let end = if message["recovered"] == true {
                " over"
            } else {
                ""
            };
            format!("{event} {subject}{end}")
        };
        self.messages().iter().map(short).collect()
    }

    #[track_caller]
    pub fn wait_for_notification(&self, short: &str) {
        super::wait_until(&format!("`{short}` has come"), || {
            self.notifications().iter().any(|it| it == short)
        });
    }

    /// One that takes whatever it is sent.
    pub fn webhook() -> Self {
        Self::start(|_, _| Reply::Status(200))
    }

    /// The table that has it notified.
    pub fn notify_table(&self) -> String {
        format!("[[notify]]\nwebhook = \"{}\"\n", self.url)
    }
}

fn read_request(stream: &TcpStream) -> String {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let size = head.iter().find_map(|line| {
        line.to_lowercase()
            .strip_prefix("content-length: ")?
            .parse()
            .ok()
    });
    let mut body = String::new();
    let _ = reader.take(size.unwrap_or(0)).read_to_string(&mut body);
    if body.is_empty() {
        head.join("\n")
    } else {
        format!("{}\n\n{body}", head.join("\n"))
    }
}

/// A loopback address that nothing listens at.
pub fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .to_string()
}

/// A client that goes through no proxy.
pub fn http_client() -> reqwest::blocking::Client {
    #[expect(deprecated, reason = "it is the provider that hermesctl is built with")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::blocking::Client::builder()
        .no_proxy()
        .build()
        .unwrap()
}

/// The status and the body. `None` if nothing answers.
pub fn http_get(url: &str) -> Option<(u16, String)> {
    static CLIENT: LazyLock<reqwest::blocking::Client> = LazyLock::new(http_client);
    let response = CLIENT.get(url).send().ok()?;
    Some((response.status().as_u16(), response.text().ok()?))
}
