//! A catalog with one entry on each line, so that a search parses only the lines that have its words.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use regex::bytes::RegexBuilder;
use serde_json::{Value, json};

use super::document;
use crate::edit::atomic;
use crate::model::Sha256;
use crate::os::Stamp;

const BUFFER: usize = 256 << 10;

/// The index, read up to its first entry. It begins with the stamp of the catalog, and is made again if that differs.
pub fn of(catalog: &Path, folder: &Path) -> Result<impl BufRead + use<>> {
    let path = folder.join(Sha256::of(catalog.as_os_str().as_encoded_bytes()).name());
    let head = format!("{}\n", json!(Stamp::from(&fs_err::metadata(catalog)?)));
    let open = || {
        let mut index = BufReader::with_capacity(BUFFER, File::open(&path)?);
        let mut first = String::new();
        index.read_line(&mut first)?;
        anyhow::ensure!(first == head, "it is of another catalog");
        Ok(index)
    };
    open().or_else(|_| {
        fs_err::create_dir_all(folder)?;
        let mut file = BufWriter::new(tempfile::NamedTempFile::new_in(folder)?);
        let mut written = file.write_all(head.as_bytes());
        document::read(
            catalog,
            Some(&mut |entry| {
                if written.is_ok() {
                    written = writeln!(file, "{entry}");
                }
            }),
        )?;
        written?;
        let file = file.into_inner().map_err(|error| error.into_error())?;
        file.as_file().sync_all()?;
        atomic::persist(file, &path)?;
        open()
    })
}

pub fn each_entry(
    mut index: impl BufRead,
    words: &[String],
    on_entry: &mut dyn FnMut(Value),
) -> Result<()> {
    // JSON spells some other characters in a way of its own.
    let plain = words.iter().filter(|it| {
        it.chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    });
    let patterns: Vec<_> = plain
        .flat_map(|it| {
            RegexBuilder::new(&regex::escape(it))
                .case_insensitive(true)
                .build()
        })
        .collect();
    let mut line = Vec::new();
    while index.read_until(b'\n', &mut line)? > 0 {
        if patterns.iter().all(|it| it.is_match(&line)) {
            on_entry(serde_json::from_slice(&line)?);
        }
        line.clear();
    }
    Ok(())
}
