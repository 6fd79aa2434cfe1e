//! Embeds `manifests/*.toml`, so that adding a built-in plugin takes no Rust.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=manifests");
    let variable = |name| PathBuf::from(env::var_os(name).expect("cargo sets it"));
    let mut rows = Vec::new();
    for item in fs::read_dir(variable("CARGO_MANIFEST_DIR").join("manifests"))? {
        let path = item?.path();
        if let Some(name) = path
            .file_name()
            .and_then(|name| name.to_str()?.strip_suffix(".toml"))
        {
            rows.push(format!("({name:?}, include_str!({path:?}))"));
        }
    }
    rows.sort();
    fs::write(
        variable("OUT_DIR").join("manifests.rs"),
        format!("[{}]", rows.join(", ")),
    )
}
