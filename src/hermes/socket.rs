//! The control socket that gateways after 0.19 answer on. It tells what their files do, but cannot
//! outlive them.

use serde_json::Value;

use super::home::Home;

#[cfg(unix)]
pub fn identify(home: &Home) -> Option<Value> {
    use std::io::{BufRead, BufReader, Read, Write};
    use std::os::unix::net::UnixStream;

    // A socket whose path would be too long lies elsewhere.
    let elsewhere = || {
        UnixStream::connect(
            std::fs::read_to_string(home.dir.join("gateway.sock.path"))
                .ok()?
                .trim(),
        )
        .ok()
    };
    let mut stream = UnixStream::connect(home.dir.join("gateway.sock"))
        .ok()
        .or_else(elsewhere)?;
    stream
        .set_read_timeout(Some(std::time::Duration::from_secs(2)))
        .ok()?;
    stream
        .write_all(b"{\"verb\":\"identify\",\"id\":1,\"protocol\":1}\n")
        .ok()?;
    let line = BufReader::new(stream.take(1 << 20)).lines().next()?.ok()?;
    serde_json::from_str::<Value>(&line)
        .ok()?
        .get("result")
        .cloned()
}

/// There it is a named pipe, whose reads cannot be given a time limit.
#[cfg(windows)]
pub fn identify(_: &Home) -> Option<Value> {
    None
}
