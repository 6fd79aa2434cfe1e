//! `.env` files, split into entries by python-dotenv's grammar, since that is what Hermes reads
//! them with.

use std::ops::Range;

use anyhow::{Result, bail};
use serde_json::Value;

use super::text;
use crate::model::problem;
use crate::os::Environment;

struct Entry<'a> {
    key: &'a str,
    /// `None` for a key with no `=`.
    value: Option<String>,
    /// Where the value is spelt, quotes included.
    spelling: Range<usize>,
    /// Its whole lines, with their end.
    lines: Range<usize>,
}

/// Text that python-dotenv will not expand. It expands `${X}` even in single quotes, and has no
/// escape for it but to produce the `$` from a default value.
pub fn literal(text: &str) -> String {
    text.replace("${", "${:-$}{")
}

/// The opposite of `literal`.
pub fn from_literal(text: &str) -> String {
    text.replace("${:-$}{", "${")
}

/// Sets the file's variables in `env`, expanded as Hermes would see them.
pub fn load(tree: &Value, env: &mut Environment) {
    for (name, value) in tree.as_object().into_iter().flatten() {
        let Some(mut rest) = value.as_str() else {
            continue;
        };
        let mut expanded = String::new();
        while let Some((before, (reference, after))) = rest
            .split_once("${")
            .and_then(|(a, b)| Some((a, b.split_once('}')?)))
        {
            let (variable, default) = reference.split_once(":-").unwrap_or((reference, ""));
            expanded.extend([before, env.get(variable).unwrap_or(default)]);
            rest = after;
        }
        env.set(name, expanded + rest);
    }
}

/// The lines of each entry in `text` whose key has another value in `other`, or none.
pub fn entries_unlike(text: &str, other: &str) -> String {
    let ours = read(text);
    let theirs = read(other);
    let differing = entries(text)
        .into_iter()
        .filter(|entry| ours.get(entry.key) != theirs.get(entry.key));
    differing
        .map(|entry| format!("{}\n", text[entry.lines].trim_end_matches(['\r', '\n'])))
        .collect()
}

pub(super) fn read(text: &str) -> Value {
    Value::Object(
        entries(text)
            .into_iter()
            .map(|entry| (entry.key.to_owned(), entry.value.into()))
            .collect(),
    )
}

pub(super) fn rewrite(text: &str, tree: &Value, earlier: &str) -> Result<String> {
    let (text, earlier) = (text::without_bom(text), text::without_bom(earlier));
    let present = entries(text);
    let earlier_entries = entries(earlier);
    let wanted = tree.as_object().cloned().unwrap_or_default();
    let as_earlier = |key: &str, value: &Value| {
        earlier_entries
            .iter()
            .rfind(|entry| entry.key == key)
            .filter(|entry| entry.value.as_deref() == value.as_str())
    };
    let current = read(text);
    let ending = text::line_ending(text);
    let mut edited = String::new();
    let mut done = 0;
    for entry in &present {
        // Of duplicates the last one counts, so that is the one to change.
        let counts = || {
            present
                .iter()
                .rfind(|other| other.key == entry.key)
                .is_some_and(|last| last.lines == entry.lines)
        };
        let (range, replacement) = match wanted.get(entry.key) {
            None => (entry.lines.clone(), String::new()),
            Some(value) if *value == current[entry.key] || !counts() => continue,
            Some(Value::Null) => (entry.lines.clone(), format!("{}{ending}", entry.key)),
            Some(value) => {
                let spelling = match as_earlier(entry.key, value) {
                    Some(old) => earlier[old.spelling.clone()].to_owned(),
                    None => spell(entry.key, value)?,
                };
                let equals = if entry.value.is_none() { "=" } else { "" };
                let gap = if text[entry.spelling.end..].starts_with('#') {
                    " "
                } else {
                    ""
                };
                (entry.spelling.clone(), format!("{equals}{spelling}{gap}"))
            }
        };
        edited.extend([&text[done..range.start], &replacement]);
        done = range.end;
    }
    edited.push_str(&text[done..]);
    for (key, value) in wanted.iter().filter(|(key, _)| current.get(key).is_none()) {
        if !edited.is_empty() && !edited.ends_with(['\n', '\r']) {
            edited.push_str(ending);
        }
        match as_earlier(key, value) {
            Some(old) => edited.push_str(earlier[old.lines.clone()].trim_end_matches(['\r', '\n'])),
            None => edited.push_str(&format!("{key}={}", spell(key, value)?)),
        }
        edited.push_str(ending);
    }
    if read(&edited) != *tree {
        return Err(problem(
            "an unclosed quote in it would swallow the new lines",
            "close that quote and try again",
        ));
    }
    Ok(edited)
}

/// Always one line, and as plain as it can be: Hermes has a second, simpler reader, and people
/// source the file.
fn spell(key: &str, value: &Value) -> Result<String> {
    let value = value.as_str().unwrap_or_default();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-.,:/@%+=".contains(c);
    if value.chars().all(is_plain) {
        return Ok(value.to_owned());
    }
    // python-dotenv takes a backslash before the closing quote for an escape, even a doubled one.
    if value.ends_with('\\') {
        if value.contains(['\n', '\r', '#'])
            || value.starts_with(|c: char| c.is_whitespace() || "'\"".contains(c))
        {
            bail!(
                "python-dotenv cannot read the value of {key}: it needs quotes, and \
                 ends in a backslash"
            );
        }
        return Ok(value.to_owned());
    }
    if !value.contains(['\'', '\n', '\r']) && !value.contains("\\\\") {
        return Ok(format!("'{value}'"));
    }
    Ok(format!(
        "\"{}\"",
        value
            .replace('\\', "\\\\")
            .replace('"', "\\\"")
            .replace('\n', "\\n")
            .replace('\r', "\\r")
    ))
}

fn entries(text: &str) -> Vec<Entry<'_>> {
    let mut cursor = Cursor { text, at: 0 };
    let mut entries = Vec::new();
    while !cursor.rest().is_empty() {
        let start = cursor.at;
        let binding = cursor.binding();
        // Like python-dotenv, pass over what is left of a comment, or of a line that makes no
        // sense.
        cursor.take_while(|c| !is_line_end(c));
        let _ = cursor.eat("\r\n") || cursor.eat("\n") || cursor.eat("\r");
        entries.extend(binding.map(|entry| Entry {
            lines: start..cursor.at,
            ..entry
        }));
    }
    entries
}

fn is_line_end(c: char) -> bool {
    c == '\n' || c == '\r'
}

struct Cursor<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Cursor<'a> {
    fn binding(&mut self) -> Option<Entry<'a>> {
        self.blanks();
        if self
            .rest()
            .strip_prefix("export")
            .is_some_and(|rest| rest.starts_with([' ', '\t']))
        {
            self.eat("export");
            self.blanks();
        }
        let key = match self
            .rest()
            .strip_prefix('\'')
            .and_then(|rest| rest.split_once('\''))
        {
            Some((key, _)) if !key.is_empty() => {
                self.at += key.len() + 2;
                key
            }
            _ if self.rest().starts_with('\'') => return None,
            _ => self.take_while(|c| !c.is_whitespace() && c != '=' && c != '#'),
        };
        if key.is_empty() {
            return None;
        }
        let mut value = None;
        let mut spelling = self.at..self.at;
        self.blanks();
        if self.eat("=") {
            self.blanks();
            let start = self.at;
            value = Some(self.value()?);
            spelling = start..self.at;
        }
        self.blanks();
        let ends_well = self.rest().is_empty() || self.rest().starts_with(['#', '\n', '\r']);
        ends_well.then_some(Entry {
            key,
            value,
            spelling,
            lines: 0..0,
        })
    }

    fn value(&mut self) -> Option<String> {
        let rest = self.rest();
        let Some(quote) = rest.chars().next().filter(|c| matches!(c, '\'' | '"')) else {
            let line = rest.split(is_line_end).next()?;
            let comment = line
                .match_indices('#')
                .map(|(at, _)| at)
                .find(|at| line[..*at].ends_with(char::is_whitespace));
            let value = line[..comment.unwrap_or(line.len())].trim_end();
            self.at += value.len();
            return Some(value.to_owned());
        };
        // The first quote with no backslash before it closes the value; failing that, the last
        // quote does.
        let body = &rest[1..];
        let mut quotes = body.match_indices(quote).map(|(at, _)| at);
        let end = quotes
            .find(|at| !body[..*at].ends_with('\\'))
            .or_else(|| body.rfind(quote))?;
        self.at += end + 2;
        Some(unescape(
            &body[..end].replace("\r\n", "\n").replace('\r', "\n"),
            quote,
        ))
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn eat(&mut self, expected: &str) -> bool {
        let found = self.rest().starts_with(expected);
        self.at += if found { expected.len() } else { 0 };
        found
    }

    fn take_while(&mut self, keep: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let taken = &rest[..rest.find(|c| !keep(c)).unwrap_or(rest.len())];
        self.at += taken.len();
        taken
    }

    fn blanks(&mut self) {
        self.take_while(|c| c.is_whitespace() && !is_line_end(c));
    }
}

fn unescape(body: &str, quote: char) -> String {
    let (codes, meanings) = if quote == '"' {
        ("\\'\"abfnrtv", "\\'\"\x07\x08\x0c\n\r\t\x0b")
    } else {
        ("\\'", "\\'")
    };
    let mut chars = body.chars().peekable();
    let mut value = String::new();
    while let Some(c) = chars.next() {
        let escape = match chars.peek() {
            Some(next) if c == '\\' => codes.find(*next),
            _ => None,
        };
        match escape {
            Some(index) => {
                chars.next();
                value.push_str(&meanings[index..=index]);
            }
            None => value.push(c),
        }
    }
    value
}
