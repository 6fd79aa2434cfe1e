//! Reading files that people write.

use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use encoding_rs::UTF_8;
use regex_lite::{Captures, Regex};

use crate::model::problem;
use crate::os::if_present;

pub const BOM: &str = "\u{feff}";
const MAX_SIZE: u64 = 4 << 20;

/// The file's text, or `None` if there is no file. UTF-8 keeps its byte order mark. UTF-16 needs one,
/// and loses it.
pub fn read(path: &Path) -> Result<Option<String>> {
    read_up_to(path, MAX_SIZE)
}

/// Like `read`, with a higher size limit: a file of ours, such as the ledger, may hold two copies
/// of other files.
pub fn read_own(path: &Path) -> Result<Option<String>> {
    read_up_to(path, MAX_SIZE * 64)
}

fn read_up_to(path: &Path, limit: u64) -> Result<Option<String>> {
    let Some(file) = if_present(fs_err::File::open(path))? else {
        return Ok(None);
    };
    let mut bytes = Vec::with_capacity(file.metadata()?.len().min(limit) as usize + 1);
    file.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        let what = format!(
            "{} is larger than the limit of {} MiB",
            path.display(),
            limit >> 20
        );
        return Err(problem(what, "check that it is the right file"));
    }
    let (text, encoding, is_malformed) = UTF_8.decode(&bytes);
    // Hermes and its plugins read these as UTF-8, whatever their mark says.
    let is_misread = encoding != UTF_8
        && path
            .extension()
            .is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|it| ending == *it));
    let flaws = [
        (is_misread && !text.is_empty()).then_some(0),
        text.find('\0'),
        is_malformed
            .then(|| text.find(char::REPLACEMENT_CHARACTER))
            .flatten(),
    ];
    if let Some(at) = flaws.into_iter().flatten().min() {
        let line = text[..at].matches('\n').count() + 1;
        return Err(problem(
            format!("{} is not UTF-8 text (line {line})", path.display()),
            "save it as UTF-8, not as UTF-16 (\"Unicode\") or Latin-1",
        ));
    }
    let mark = if bytes.starts_with(BOM.as_bytes()) {
        BOM
    } else {
        ""
    };
    Ok(Some([mark, &text].concat()))
}

pub fn without_bom(text: &str) -> &str {
    text.strip_prefix(BOM).unwrap_or(text)
}

/// Names what pasting leaves in a faulty line, such as a character that is hard to see or looks
/// like another.
pub fn oddity(line: &str) -> String {
    let name = |c| match c {
        '\u{a0}' | '\u{202f}' | '\u{3000}' => {
            Some("a no-break or wide space, which only looks like a space")
        }
        '\u{200b}' | '\u{feff}' => Some("an invisible character"),
        '“' | '”' | '‘' | '’' => Some("curly quotes, where straight ones are needed"),
        '\r' => Some("a carriage return with no line feed"),
        '\t' if line.starts_with('\t') => Some("a tab at its start"),
        _ => None,
    };
    let fence = line
        .starts_with("```")
        .then_some("a Markdown fence, as when it was pasted from a chat");
    fence
        .or(line.chars().find_map(name))
        .map(|name| format!(" (the line has {name})"))
        .unwrap_or_default()
}

/// Replaces each `@NAME@` of a template in one pass, so that a value is never taken for a name.
pub fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let value_of = |found: &Captures| {
        values
            .iter()
            .find(|(name, _)| *name == &found[1])
            .map_or(&found[0], |(_, value)| value)
            .to_owned()
    };
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("@([A-Z_]+)@").expect("a valid pattern"));
    NAME.replace_all(template, value_of).into_owned()
}

pub fn line_ending(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}

/// Gives `edited` the byte order mark and the line ends of `original`.
pub fn styled_like(original: &str, edited: &str) -> String {
    let bom = if original.starts_with(BOM) { BOM } else { "" };
    format!(
        "{bom}{}",
        without_bom(edited)
            .replace("\r\n", "\n")
            .replace('\n', line_ending(original))
    )
}

/// A unified diff of one file. `None` if the two sides are the same.
pub fn diff(name: &str, old: &[u8], new: &[u8]) -> Option<String> {
    (old != new).then(
        || match (std::str::from_utf8(old), std::str::from_utf8(new)) {
            (Ok(old), Ok(new)) => {
                let lines = similar::TextDiff::configure()
                    .timeout(std::time::Duration::from_secs(1))
                    .diff_lines(old, new);
                lines
                    .unified_diff()
                    .context_radius(1)
                    .header(name, name)
                    .to_string()
            }
            _ => format!("{name} is not text, and differs\n"),
        },
    )
}
