//! What a plugin's folder needs, from the places where Hermes itself looks.

use anyhow::Result;
use pep440_rs::VersionSpecifiers;
use pep508_rs::{Requirement, VersionOrUrl};
use serde_json::Value;

use crate::hermes::{DEPENDENCY_KEYS, HERMES_PACKAGE};
use crate::model::{Reporter, problem};
use crate::spec::{as_text, parse_toml};

/// As lines of a wheel's metadata. `about` is its `plugin.yaml`.
pub fn headers(
    about: &Value,
    pyproject: Option<String>,
    report: &dyn Reporter,
) -> Result<Vec<String>> {
    // Such a plugin has a Python of its own, and its packages are for that one.
    let is_external = about["python_runtime"]
        .as_str()
        .is_some_and(|runtime| runtime.trim().eq_ignore_ascii_case("external"));
    let pyproject = if is_external { None } else { pyproject };
    let pyproject: Value = parse_toml(&pyproject.unwrap_or_default(), "pyproject.toml")?;
    let project = &pyproject["project"];
    let lists = match project.get("dependencies") {
        _ if is_external => Vec::new(),
        Some(own) => vec![own],
        None => DEPENDENCY_KEYS.iter().map(|key| &about[key]).collect(),
    };
    let hermes = about["requires_hermes"]
        .as_str()
        .map(str::trim)
        .map(|range| {
            format!(
                "{HERMES_PACKAGE}{}{range}",
                if range.starts_with(char::is_numeric) {
                    ">="
                } else {
                    ""
                }
            )
        });
    let mut lines = Vec::new();
    for need in lists
        .into_iter()
        .filter_map(Value::as_array)
        .flatten()
        .map(as_text)
        .chain(hermes)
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
            _ => lines.push(format!("Requires-Dist: {requirement}")),
        }
    }
    let python = project["requires-python"]
        .as_str()
        .and_then(|range| range.parse::<VersionSpecifiers>().ok());
    lines.extend(python.map(|range| format!("Requires-Python: {range}")));
    Ok(lines)
}
