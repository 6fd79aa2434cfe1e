//! A small HTTP server on a thread of its own, which no client can hold up.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::pages::Pages;

/// Past this the oldest is closed, so that idle clients cannot keep a monitor out.
const MOST_CONNECTIONS: usize = 64;
/// The least that hyper takes.
const LONGEST_HEAD: usize = 8192;
const HEAD_LIMIT: Duration = Duration::from_secs(5);
const CONNECTION_LIMIT: Duration = Duration::from_secs(30);
/// Accepting fails at once, and again, while this process has no descriptor to spare.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

/// It serves until it is dropped.
pub struct Server {
    _running: oneshot::Sender<()>,
}

impl Server {
    pub fn start(address: SocketAddr, pages: Pages) -> io::Result<Self> {
        let listener = std::net::TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let listener = {
            let _inside = runtime.enter();
            TcpListener::from_std(listener)?
        };
        let (running, stopped) = oneshot::channel();
        runtime.spawn(accept(listener, Arc::new(pages)));
        std::thread::Builder::new().spawn(move || runtime.block_on(stopped))?;
        Ok(Self { _running: running })
    }
}

async fn accept(listener: TcpListener, pages: Arc<Pages>) {
    let mut connections: VecDeque<JoinHandle<()>> = VecDeque::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            continue;
        };
        connections.retain(|it| !it.is_finished());
        if connections.len() >= MOST_CONNECTIONS
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
        }
        connections.push_back(tokio::spawn(converse(stream, pages.clone())));
        // A client that has sent its request is answered before a flood can push it out.
        tokio::task::yield_now().await;
    }
}

async fn converse(stream: TcpStream, pages: Arc<Pages>) {
    let service = service_fn(|request| respond(request, pages.clone()));
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_LIMIT)
        .max_buf_size(LONGEST_HEAD)
        .keep_alive(false)
        // A client such as `nc` closes its side once it has sent the request.
        .half_close(true)
        .serve_connection(TokioIo::new(stream), service);
    let _ = tokio::time::timeout(CONNECTION_LIMIT, connection).await;
}

async fn respond(
    request: Request<Incoming>,
    pages: Arc<Pages>,
) -> Result<Response<String>, Infallible> {
    let page = pages.answer(request.method(), request.uri()).await;
    let mut response = Response::new(page.body);
    *response.status_mut() = page.status;
    for (name, value) in [
        (CONTENT_TYPE, page.content_type),
        (CACHE_CONTROL, "no-store"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    Ok(response)
}
