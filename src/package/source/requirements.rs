//! What a plugin's folder needs, from the places where Hermes itself looks.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use pep440_rs::VersionSpecifiers;
use pep508_rs::{ExtraName, Requirement, VersionOrUrl};
use serde_json::Value;

use crate::hermes::{DEPENDENCY_KEYS, HERMES_PACKAGE};
use crate::model::{Reporter, problem};
use crate::spec::{as_text, parse_toml};

/// As lines of a wheel's metadata. `about` is its `plugin.yaml`.
pub fn headers(
    about: &Value,
    pyproject: Option<String>,
    extras: &BTreeSet<ExtraName>,
    report: &dyn Reporter,
) -> Result<Vec<String>> {
    // Such a plugin has a Python of its own, and its packages are for that one.
    let is_external = about["python_runtime"]
        .as_str()
        .is_some_and(|runtime| runtime.trim().eq_ignore_ascii_case("external"));
    let pyproject = if is_external { None } else { pyproject };
    let pyproject: Value = parse_toml(&pyproject.unwrap_or_default(), "pyproject.toml")?;
    let project = &pyproject["project"];
    let mut lists = match project.get("dependencies") {
        _ if is_external => Vec::new(),
        Some(own) => vec![own],
        None => DEPENDENCY_KEYS.iter().map(|key| &about[key]).collect(),
    };
    let offered = project["optional-dependencies"].as_object();
    let offered = offered.into_iter().flatten();
    let offered: BTreeMap<ExtraName, &Value> = offered
        .filter_map(|(name, list)| Some((name.parse().ok()?, list)))
        .collect();
    for extra in extras {
        let list = offered.get(extra);
        lists.push(list.ok_or_else(|| unknown_extra("it", extra, offered.keys()))?);
    }
    // Hermes passes over a range that it cannot read.
    let hermes = about["requires_hermes"].as_str().and_then(|range| {
        let is_bare = range.trim().starts_with(char::is_numeric);
        let operator = if is_bare { ">=" } else { "" };
        let need = format!("{HERMES_PACKAGE}{operator}{}", range.trim());
        need.parse::<Requirement>().ok()
    });
    let mut lines = Vec::new();
    for need in lists
        .into_iter()
        .filter_map(Value::as_array)
        .flatten()
        .map(as_text)
    {
        let requirement: Requirement = need.parse().map_err(|_| {
            problem(
                format!("its dependency `{need}` is not a name with a range of versions"),
                "tell its author",
            )
        })?;
        match requirement.version_or_url {
            Some(VersionOrUrl::Url(_)) => report.warn(&format!(
                "the dependency {} is named by a URL, and is not installed",
                requirement.name
            )),
            // Hermes's installer passes over this one, and goes by `requires_hermes`.
            _ if requirement.name.as_ref() == HERMES_PACKAGE => {}
            _ => lines.push(format!("Requires-Dist: {requirement}")),
        }
    }
    lines.extend(hermes.map(|requirement| format!("Requires-Dist: {requirement}")));
    let python = project["requires-python"]
        .as_str()
        .and_then(|range| range.parse::<VersionSpecifiers>().ok());
    lines.extend(python.map(|range| format!("Requires-Python: {range}")));
    Ok(lines)
}

pub fn unknown_extra<'a>(
    subject: &str,
    extra: &ExtraName,
    offered: impl Iterator<Item = &'a ExtraName>,
) -> anyhow::Error {
    let offered: Vec<&str> = offered.map(AsRef::as_ref).collect();
    let hint = if offered.is_empty() {
        "remove `extras`; `with` adds any package".into()
    } else {
        format!("choose from: {}", offered.join(", "))
    };
    problem(format!("{subject} has no extra `{extra}`"), hint)
}
