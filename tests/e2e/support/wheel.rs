//! Builds wheels, sound or not.

use std::io::Write;

use base64::Engine;
use sha2::Digest;

use super::Lab;

#[derive(Clone)]
pub struct Wheel {
    stem: String,
    tags: String,
    metadata: String,
    entry_points: String,
    /// Each file's name, its content, and the content that RECORD describes.
    files: Vec<(String, String, Option<String>)>,
}

pub fn sha256(bytes: &[u8]) -> String {
    const_hex::encode(sha2::Sha256::digest(bytes))
}

/// Python for the home that a plugin is being registered for, in a shared gateway too.
pub const PROFILE_HOME: &str = "__import__('hermes_constants').get_hermes_home()";

/// The plugin `notes`. Its `register` runs `body`, then writes its version to `notes.loaded` in the
/// home.
pub fn notes(version: &str, body: &str) -> Wheel {
    let code = format!(
        "import os, pathlib, sys, threading, time\n\
         def register(ctx):\n    HOME = {PROFILE_HOME}\n    {}\n    (HOME / 'notes.loaded').write_text('{version}')\n",
        body.replace('\n', "\n    ")
    );
    Wheel::new("acme-notes", version)
        .plugin("notes", "acme_notes")
        .file("acme_notes/__init__.py", &code)
}

/// The memory provider `recall`. `is_available` is Python.
pub fn memory_provider(version: &str, is_available: &str) -> Wheel {
    let code = format!(
        "import os\nfrom agent.memory_provider import MemoryProvider\n\
         class Recall(MemoryProvider):\n    name = 'recall'\n    def is_available(self): return {is_available}\n\
         \x20   def initialize(self, *args, **options): pass\n    def get_tool_schemas(self): return []\n"
    );
    let wheel = Wheel::new("acme-recall", version).file("acme_recall.py", &code);
    wheel.entry_point("hermes_agent.memory_providers", "recall", "acme_recall")
}

impl Wheel {
    pub fn new(name: &str, version: &str) -> Self {
        Self {
            stem: format!("{}-{version}", name.replace('-', "_")),
            tags: "py3-none-any".into(),
            metadata: format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"),
            entry_points: String::new(),
            files: Vec::new(),
        }
    }

    pub fn plugin(self, name: &str, target: &str) -> Self {
        self.entry_point("hermes_agent.plugins", name, target)
    }

    pub fn entry_point(mut self, group: &str, name: &str, target: &str) -> Self {
        self.entry_points += &format!("[{group}]\n{name} = {target}\n");
        self
    }

    pub fn tags(mut self, tags: &str) -> Self {
        self.tags = tags.into();
        self
    }

    pub fn requires(self, requirement: &str) -> Self {
        self.header("Requires-Dist", requirement)
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.metadata += &format!("{name}: {value}\n");
        self
    }

    pub fn file(self, name: &str, content: &str) -> Self {
        self.file_recorded_as(name, content, Some(content))
    }

    pub fn file_recorded_as(mut self, name: &str, content: &str, recorded: Option<&str>) -> Self {
        self.files.retain(|(other, ..)| other != name);
        self.files
            .push((name.into(), content.into(), recorded.map(Into::into)));
        self
    }

    pub fn file_name(&self) -> String {
        format!("{}-{}.whl", self.stem, self.tags)
    }

    pub fn bytes(&self) -> Vec<u8> {
        let info = |name| format!("{}.dist-info/{name}", self.stem);
        let format = format!(
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {}\n",
            self.tags
        );
        let whole = self
            .clone()
            .file(&info("METADATA"), &self.metadata)
            .file(&info("WHEEL"), &format);
        let whole = whole.file(&info("entry_points.txt"), &self.entry_points);
        let row = |(name, _, recorded): &(String, String, Option<String>)| {
            let hash = base64::prelude::BASE64_URL_SAFE_NO_PAD
                .encode(sha2::Sha256::digest(recorded.as_ref()?));
            Some(format!(
                "{name},sha256={hash},{}\n",
                recorded.as_ref()?.len()
            ))
        };
        let record = whole.files.iter().filter_map(row).collect::<String>() + &info("RECORD,,\n");
        let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        for (name, content, _) in whole.file(&info("RECORD"), &record).files {
            zip.start_file(name, zip::write::SimpleFileOptions::default())
                .unwrap();
            zip.write_all(content.as_bytes()).unwrap();
        }
        zip.finish().unwrap().into_inner()
    }

    /// Saves it in the lab's `wheels` folder, and gives its path.
    pub fn save(&self, lab: &Lab) -> String {
        lab.write(lab.dir.join("wheels").join(self.file_name()), self.bytes())
            .to_str()
            .unwrap()
            .to_owned()
    }
}
