//! The address at which the supervisor answers a monitor.

use std::net::SocketAddr;

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The value of `listen` under `[supervisor]`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, Display,
)]
#[serde(try_from = "String", into = "String")]
pub struct ListenAddress(#[schemars(with = "String")] pub SocketAddr);

impl ListenAddress {
    /// What to do about `exposure`.
    pub const ADVICE: &str = "keep its port behind a firewall, or listen on 127.0.0.1";

    /// A warning, if other machines can reach it.
    pub fn exposure(self) -> Option<String> {
        if self.0.ip().to_canonical().is_loopback() {
            return None;
        }
        Some(format!(
            "listen = \"{self}\" is beyond loopback: whoever reaches it can read the plugins' \
             names, versions and errors, with no login"
        ))
    }
}

crate::model::stored_as_text!(ListenAddress);

impl std::str::FromStr for ListenAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text
            .replace("localhost:", "127.0.0.1:")
            .parse::<SocketAddr>()
        {
            Ok(address) if address.port() != 0 => Ok(Self(address)),
            _ => Err(format!(
                "`{text}` is not an IP address and a port, such as \"127.0.0.1:9464\""
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_address_beyond_loopback_gets_a_warning() {
        for (text, is_exposed) in [
            ("127.0.0.1:9464", Some(false)),
            ("localhost:9464", Some(false)),
            ("[::1]:9464", Some(false)),
            ("[::ffff:127.0.0.1]:9464", Some(false)),
            ("0.0.0.0:9464", Some(true)),
            ("[::]:9464", Some(true)),
            ("192.0.2.1:9464", Some(true)),
            (":9464", None),
            ("9464", None),
            ("127.0.0.1:0", None),
            ("example.org:9464", None),
        ] {
            let address = ListenAddress::try_from(text.to_owned()).ok();
            assert_eq!(
                address.map(|it| it.exposure().is_some()),
                is_exposed,
                "{text}"
            );
        }
    }
}
