//! Keeps an author's keys out of a release, which anyone can download and nobody can take back.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::model::problem;
use crate::os::files;
use crate::package::{LARGEST_KEY, Wheel, is_surely_private};

/// `public` names the files that their author has called harmless.
pub fn ensure_no_secrets(
    wheels: &[PathBuf],
    attachments: &[PathBuf],
    public: &[String],
) -> Result<()> {
    let mut private = Vec::new();
    for wheel in wheels {
        private.extend(private_members(wheel)?);
    }
    for path in attachments {
        let name = files::name_of(path);
        if is_private(&name, fs_err::File::open(path)?)? {
            private.push(name);
        }
    }
    private.retain(|name| !public.contains(name));
    if private.is_empty() {
        return Ok(());
    }
    Err(problem(
        format!(
            "the release would publish what look like secrets: {}",
            private.join(", ")
        ),
        "move them out of the project, and build the wheel again; or list a harmless one under `public-files` in release.toml",
    ))
}

fn private_members(wheel: &Path) -> Result<Vec<String>> {
    let mut archive = Wheel::open(wheel)?.archive;
    let mut private = Vec::new();
    for index in 0..archive.len() {
        let member = archive.by_index(index)?;
        let path = member.name()?.into_owned();
        if !member.is_dir() && is_private(&files::name_of(Path::new(&path)), member)? {
            private.push(path);
        }
    }
    Ok(private)
}

fn is_private(name: &str, file: impl Read) -> Result<bool> {
    let mut start = Vec::new();
    file.take(LARGEST_KEY).read_to_end(&mut start)?;
    // A longer file is no key, though a program may have a sample of one in it.
    let is_small = (start.len() as u64) < LARGEST_KEY;
    Ok(is_surely_private(name, if is_small { &start } else { &[] }))
}
