//! The faults in a manifest that its types cannot catch, each with its line and column.

use std::ops::Range;

use anyhow::Result;
use serde_json::Value as Json;
use toml_edit::{Document, Item, TableLike, Value};

use super::check::Test;
use super::effect::Edit;
use super::format::Manifest;
use super::input::InputType;
use super::template::{Piece, VERBATIM, WELL_KNOWN, as_text, pieces, split_term};
use crate::edit::Rule;
use crate::model::{problem, suggest};
use crate::spec::parse::place;

/// A secret may go into a file or a command, but not into a path or a message, where it would be
/// seen.
const MAY_HOLD_SECRETS: [&str; 10] = [
    "set", "default", "add", "remove", "upsert", "text", "command", "undo", "http", "equals",
];

struct Validator<'a> {
    manifest: &'a Manifest,
    text: &'a str,
    name: &'a str,
    known: Vec<&'a str>,
}

pub fn validate(manifest: &Manifest, text: &str, name: &str) -> Result<()> {
    let document = Document::parse(text)?;
    let declared = manifest
        .inputs
        .keys()
        .chain(manifest.values.iter().map(|value| &value.name))
        .map(String::as_str);
    let validator = Validator {
        manifest,
        text,
        name,
        known: declared.chain(WELL_KNOWN).collect(),
    };
    validator.table(document.as_table(), &mut Vec::new())?;
    if manifest.package.name.as_str().is_empty() {
        return Err(validator.fault(
            document["package"]["name"].span(),
            "`name` is empty",
            "give the distribution's name",
        ));
    }
    let span = |section: &str, index: usize| document.get(section)?.get(index)?.span();
    match faults(manifest).next() {
        Some((section, index, what)) => {
            Err(validator.fault(span(section, index), what, "see the guide to manifests"))
        }
        None => validator.inputs(&document),
    }
}

/// The section, the position in it, and what is wrong there.
fn faults(manifest: &Manifest) -> impl Iterator<Item = (&'static str, usize, &'static str)> {
    fn each<T>(
        section: &'static str,
        items: &[T],
        fault: impl Fn(&T) -> Option<&'static str>,
    ) -> Vec<(&'static str, usize, &'static str)> {
        items
            .iter()
            .enumerate()
            .filter_map(|(index, item)| Some((section, index, fault(item)?)))
            .collect()
    }
    let edit = |edit: &Edit, section: &str| match edit.rule() {
        None => Some("give exactly one of set, default, unset, add, remove, upsert and rewrite"),
        _ if edit.file.is_some() != (section == "json") => {
            Some("`file` is for [[json]], which needs it")
        }
        _ if edit.key.split('.').any(str::is_empty) => Some("`key` has an empty part"),
        Some(Rule::Rewrite { pattern, .. }) if regex_lite::Regex::new(&pattern).is_err() => {
            Some("`pattern` is not a regular expression")
        }
        Some(Rule::Add(_) | Rule::Remove(_) | Rule::Upsert(_)) if section == "env" => {
            Some("a variable is not a list")
        }
        _ => None,
    };
    let no_command = "`run` needs a program, or `-m` and a module";
    let is_empty = |run: &[String]| run.is_empty() || run == ["-m"];
    let sections = [
        each("config", &manifest.config, |entry| edit(entry, "config")),
        each("env", &manifest.env, |entry| edit(entry, "env")),
        each("json", &manifest.json, |entry| edit(entry, "json")),
        each("files", &manifest.files, |file| {
            (file.text.is_some() == file.from.is_some()).then_some("give either `text` or `from`")
        }),
        each("binaries", &manifest.binaries, |binary| {
            (binary.checksums.is_some() != binary.platforms.is_empty())
                .then_some("give either `checksums` or `platforms`")
        }),
        each("requires", &manifest.requires, |required| {
            required.any.is_empty().then_some("`any` needs a program")
        }),
        each("steps", &manifest.steps, |step| {
            step.undo
                .iter()
                .chain([&step.command])
                .any(|invocation| is_empty(&invocation.run))
                .then_some(no_command)
        }),
        each("checks", &manifest.checks, |check| match &check.test {
            Test::Json(field) if field.equals.is_none() => Some("a json test needs `equals`"),
            Test::Log { good: None, bad } if bad.is_empty() => {
                Some("a log test needs `good` or `bad`")
            }
            Test::Command(command) if is_empty(&command.run) => Some(no_command),
            _ => None,
        }),
    ];
    sections.into_iter().flatten()
}

impl<'a> Validator<'a> {
    fn inputs(&self, document: &Document<&str>) -> Result<()> {
        for (name, input) in &self.manifest.inputs {
            let is_flag = |name: &str| {
                name.starts_with(|c: char| c.is_ascii_lowercase())
                    && name
                        .chars()
                        .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
            };
            let default = input
                .default
                .as_ref()
                .filter(|default| !matches!(default, Json::String(text) if text.contains('{')));
            let what = if !is_flag(name) || !input.flag.as_deref().is_none_or(is_flag) {
                "an input's name and flag are lower-case letters, digits and dashes"
            } else if WELL_KNOWN.contains(&name.as_str()) {
                "this name is already one that every manifest has"
            } else if default.is_some_and(|default| input.kind.parse(&as_text(default)).is_err()) {
                "its default is not of its type"
            } else if (input.secret && input.kind != InputType::String)
                || (input.verifies && input.kind != InputType::Boolean)
            {
                "a secret is a string, and `verifies` is for a boolean"
            } else {
                continue;
            };
            let span = document["inputs"]
                .as_table_like()
                .and_then(|inputs| inputs.key(name)?.span());
            return Err(self.fault(span, what, "see the guide to manifests"));
        }
        Ok(())
    }

    fn table<'t>(&self, table: &'t dyn TableLike, keys: &mut Vec<&'t str>) -> Result<()> {
        for (key, item) in table.iter() {
            keys.push(key);
            match item {
                Item::Value(value) => self.value(value, keys)?,
                Item::Table(inner) => self.table(inner, keys)?,
                Item::ArrayOfTables(tables) => tables
                    .iter()
                    .try_for_each(|inner| self.table(inner, keys))?,
                Item::None => {}
            }
            keys.pop();
        }
        Ok(())
    }

    fn value<'t>(&self, value: &'t Value, keys: &mut Vec<&'t str>) -> Result<()> {
        let key = keys.last().copied().unwrap_or_default();
        let (text, is_condition) = match value {
            Value::Array(items) => return items.iter().try_for_each(|item| self.value(item, keys)),
            Value::InlineTable(inner) => return self.table(inner, keys),
            Value::String(text) if matches!(key, "when" | "required") => (text.value(), true),
            Value::String(text) if !VERBATIM.contains(&key) => (text.value(), false),
            _ => return Ok(()),
        };
        let in_braces = pieces(text).into_iter().filter_map(|piece| match piece {
            Piece::Name(name) => Some(name),
            Piece::Text(_) => None,
        });
        for name in in_braces.chain(is_condition.then(|| split_term(text).0)) {
            if !self.known.contains(&name) {
                let meant = suggest(name, self.known.iter().copied())
                    .map(|meant| format!("did you mean `{meant}`?"));
                let hint = meant.unwrap_or_else(|| {
                    format!(
                        "declare it under [inputs], or use one of: {}",
                        self.known.join(", ")
                    )
                });
                return Err(self.fault(value.span(), &format!("unknown name `{name}`"), &hint));
            }
            let is_secret = self
                .manifest
                .inputs
                .get(name)
                .is_some_and(|input| input.secret);
            if is_secret
                && !is_condition
                && !keys[1..].iter().any(|key| MAY_HOLD_SECRETS.contains(key))
            {
                return Err(self.fault(
                    value.span(),
                    &format!("the secret `{name}` would be shown here"),
                    "use it only in values and commands",
                ));
            }
        }
        Ok(())
    }

    fn fault(&self, span: Option<Range<usize>>, what: &str, hint: &str) -> anyhow::Error {
        let place = place(self.text, span.map_or(0, |span| span.start));
        problem(format!("{}, {place}: {what}", self.name), hint)
    }
}
