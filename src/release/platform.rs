//! The platforms that a release has binaries for.

use std::str::FromStr;

use anyhow::Result;
use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Each name, and the tag of its wheels.
const KNOWN: [(&str, &str); 5] = [
    ("darwin-arm64", "macosx_11_0_arm64"),
    ("darwin-x64", "macosx_10_12_x86_64"),
    ("linux-arm64", "manylinux_2_17_aarch64"),
    ("linux-x64", "manylinux_2_17_x86_64"),
    ("win32-x64", "win_amd64"),
];

/// A system and a processor, such as `linux-x64`.
#[derive(
    Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, Display,
)]
#[serde(try_from = "String", into = "String")]
#[display("{}", KNOWN[*_0].0)]
pub struct TargetPlatform(usize);

impl TargetPlatform {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..KNOWN.len()).map(Self)
    }

    pub fn of_this_program() -> Option<Self> {
        use std::env::consts::{ARCH, OS};
        let system = OS.replace("macos", "darwin").replace("windows", "win32");
        format!(
            "{system}-{}",
            ARCH.replace("x86_64", "x64").replace("aarch64", "arm64")
        )
        .parse()
        .ok()
    }

    pub fn wheel_tag(self) -> &'static str {
        KNOWN[self.0].1
    }

    /// Whether a wheel with this platform tag is for this system and processor, in any version.
    pub fn takes(self, tag: &str) -> bool {
        let (systems, processors): (&[&str], &[&str]) = match KNOWN[self.0].0 {
            "darwin-arm64" => (&["macosx"], &["arm64", "universal2"]),
            "darwin-x64" => (&["macosx"], &["x86_64", "universal2", "intel"]),
            "linux-arm64" => (&["manylinux", "musllinux", "linux"], &["aarch64"]),
            "linux-x64" => (&["manylinux", "musllinux", "linux"], &["x86_64"]),
            _ => (&["win"], &["amd64"]),
        };
        tag == "any"
            || (systems.iter().any(|system| tag.starts_with(system))
                && processors.iter().any(|processor| tag.ends_with(processor)))
    }

    pub fn program(self, name: &str) -> String {
        let is_windows = KNOWN[self.0].0.starts_with("win32");
        let ending = if is_windows { ".exe" } else { "" };
        format!("{name}{ending}")
    }

    /// The name under which a release carries hermesctl for its installers.
    pub fn carried_hermesctl(self) -> String {
        self.program(&format!("hermesctl-{self}"))
    }
}

impl FromStr for TargetPlatform {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unknown = || {
            format!(
                "`{text}` is not one of the platforms {}",
                KNOWN.map(|(name, _)| name).join(", ")
            )
        };
        KNOWN
            .iter()
            .position(|(name, _)| *name == text)
            .map(Self)
            .ok_or_else(unknown)
    }
}

crate::model::stored_as_text!(TargetPlatform);
