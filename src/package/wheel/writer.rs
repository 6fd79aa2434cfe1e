//! Writes a wheel with its `RECORD`. The same files give the same bytes, on any day and any system.

use std::collections::BTreeMap;
use std::io::{Cursor, Write};

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use zip::write::SimpleFileOptions;

use crate::model::Sha256;
use crate::os::files;

/// A wheel that is being put together in memory.
#[derive(Clone)]
pub struct WheelWriter {
    dist_info: String,
    /// Each file's content, and whether it is executable.
    pub files: BTreeMap<String, (Vec<u8>, bool)>,
}

impl WheelWriter {
    pub fn new(dist_info: String) -> Self {
        Self {
            dist_info,
            files: BTreeMap::new(),
        }
    }

    /// A pure wheel with nothing in it yet. `headers` are more lines for its `METADATA`.
    pub fn pure(name: &str, version: &str, headers: impl Iterator<Item = String>) -> Self {
        let mut wheel = Self::new(format!("{}-{version}.dist-info", name.replace('-', "_")));
        let headers: String = headers.map(|line| line + "\n").collect();
        wheel.describe(
            "METADATA",
            format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{headers}"),
        );
        wheel.describe(
            "WHEEL",
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n".into(),
        );
        wheel
    }

    /// Sets a file in the `.dist-info` folder.
    pub fn describe(&mut self, name: &str, text: String) {
        self.files.insert(
            format!("{}/{name}", self.dist_info),
            (text.into_bytes(), false),
        );
    }

    pub fn finish(mut self) -> Result<Vec<u8>> {
        let record_path = format!("{}/RECORD", self.dist_info);
        self.files.retain(|name, _| !name.starts_with(&record_path));
        let mut record = csv::Writer::from_writer(Vec::new());
        for (name, (bytes, _)) in &self.files {
            let hash = format!(
                "sha256={}",
                BASE64_URL_SAFE_NO_PAD.encode(Sha256::of(bytes).as_bytes())
            );
            record.write_record([name, &hash, &bytes.len().to_string()])?;
        }
        record.write_record([&record_path, "", ""])?;
        self.files
            .insert(record_path, (record.into_inner()?, false));

        let (metadata, code): (Vec<_>, Vec<_>) = self
            .files
            .iter()
            .partition(|(name, _)| name.starts_with(&self.dist_info));
        let options = SimpleFileOptions::default()
            .last_modified_time(zip::DateTime::default())
            .system(zip::System::Unix);
        let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for (name, (bytes, is_executable)) in code.into_iter().chain(metadata) {
            archive.start_file(
                name,
                options.unix_permissions(if *is_executable {
                    files::EXECUTABLE
                } else {
                    files::READABLE
                }),
            )?;
            archive.write_all(bytes)?;
        }
        Ok(archive.finish()?.into_inner())
    }
}
