//! The control socket that gateways after 0.19 answer on. It tells what their files do, cannot
//! outlive them, and takes a few requests.

use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use serde_json::{Value, json};

use super::home::Home;

/// The result of one request. `None` if there is no socket, or no answer within `limit`.
#[cfg(unix)]
pub(super) fn ask(home: &Home, verb: &str, parameters: Value, limit: Duration) -> Option<Value> {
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
    stream.set_read_timeout(Some(limit)).ok()?;
    let request = json!({ "verb": verb, "id": 1, "protocol": 1, "params": parameters });
    stream.write_all(format!("{request}\n").as_bytes()).ok()?;
    let line = BufReader::new(stream.take(1 << 20)).lines().next()?.ok()?;
    serde_json::from_str::<Value>(&line)
        .ok()?
        .get("result")
        .cloned()
}

/// There it is a named pipe, whose reads cannot be given a time limit.
#[cfg(windows)]
pub(super) fn ask(_: &Home, _: &str, _: Value, _: Duration) -> Option<Value> {
    None
}

/// Has the running gateway load the plugins that have been turned on in `home`. Hermes calls the
/// `register` of that profile's other plugins again too.
pub fn reload_plugins(gateway_home: &Home, home: &Home, limit: Duration) -> Result<()> {
    let parameters = json!({ "home": home.dir.to_string_lossy() });
    let answer = ask(gateway_home, "reload-plugins", parameters, limit)
        .context("the gateway did not answer")?;
    let why = answer["error"].as_str().unwrap_or("it gave no reason");
    ensure!(answer["reloaded"] == true, "the gateway refused: {why}");
    Ok(())
}

/// How many turns and jobs a restart would cut off now. `None` if this Hermes cannot be asked.
pub fn running_work(home: &Home) -> Option<u32> {
    let answer = ask(home, "active-work", json!({}), Duration::from_secs(1))?;
    let listed = answer["active_work"].as_array().map(|it| it.len() as u64);
    listed
        .max(answer["active_agents"].as_u64())?
        .try_into()
        .ok()
}

/// Has each other gateway of this root look at the profiles again. One that still serves `home`
/// would keep a gateway of that profile's own from starting, for up to 30 seconds.
pub fn rescan_profiles(home: &Home) {
    for other in home.with_siblings().iter().filter(|it| *it != home) {
        ask(other, "rescan-profiles", json!({}), Duration::from_secs(10));
    }
}
