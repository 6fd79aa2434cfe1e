//! Reads the files of certificates that settings name.

use std::path::Path;

use anyhow::{Context as _, Result};
use reqwest::Certificate;

use super::setting::Setting;
use crate::os::files;

pub fn read_certificates(setting: &Setting) -> Result<Vec<Certificate>> {
    Certificate::from_pem_bundle(&read_pem(setting)?).with_context(|| setting.complaint())
}

/// Of a file, or of all the files in a folder.
pub fn read_pem(setting: &Setting) -> Result<Vec<u8>> {
    let path = Path::new(&setting.value);
    let read = || {
        if !path.is_dir() {
            return fs_err::read(path);
        }
        let contents: Vec<Vec<u8>> = files::list(path)?.iter().flat_map(std::fs::read).collect();
        Ok(contents.join(&b'\n'))
    };
    read().with_context(|| setting.complaint())
}
