//! Embeds `manifests/*.toml`, so that adding a built-in plugin takes no Rust.
//!
//! Each file's first line is a comment that says what the plugin is for. It is kept apart from the
//! manifest, since any change to a manifest's text ends the holds on its plugin.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=manifests");
    let variable = |name| PathBuf::from(env::var_os(name).expect("cargo sets it"));
    let mut files = BTreeMap::new();
    for item in fs::read_dir(variable("CARGO_MANIFEST_DIR").join("manifests"))? {
        let path = item?.path();
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        if let Some(name) = file_name.strip_suffix(".toml") {
            files.insert(name.to_owned(), fs::read_to_string(&path)?);
        }
    }
    let (mut manifests, mut summaries, mut as_json) = (Vec::new(), Vec::new(), Vec::new());
    for (name, text) in &files {
        let parts = text
            .strip_prefix("# ")
            .and_then(|text| text.split_once('\n'));
        let (summary, manifest) = parts.expect("a built-in manifest begins with its summary");
        manifests.push((name, manifest));
        summaries.push(summary);
        let tree: serde_json::Value = toml::from_str(manifest).map_err(io::Error::other)?;
        as_json.push(tree.to_string());
    }
    let out = variable("OUT_DIR");
    fs::write(out.join("manifests.rs"), format!("{manifests:?}"))?;
    fs::write(out.join("as_json.rs"), format!("{as_json:?}"))?;
    fs::write(out.join("summaries.rs"), format!("{summaries:?}"))
}
