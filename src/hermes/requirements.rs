//! What a plugin's `plugin.yaml` requires of Hermes, where Hermes enforces that.

use pep440_rs::{Version, VersionSpecifier};
use serde_json::Value;

use super::entry::Entry;
use super::host::Host;
use super::kinds::Kind;

/// Why this Hermes would refuse the plugin, in words that follow its name.
pub fn unmet(entry: &Entry, host: &Host) -> Option<String> {
    let text_of = |key: &str| match entry.about.get(key)? {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    };
    let version = host.version();
    if let Some(range) = text_of("requires_hermes")
        && host.features.checks_requires_hermes
        && !is_in_range(version, &range)
    {
        let range = range.escape_debug();
        return Some(format!("requires Hermes {range}, and this is {version}"));
    }
    if let Some(shape) = unknown_shape(entry, host) {
        return Some(format!("is {shape}, which Hermes {version} does not load"));
    }
    let newest = host.features.newest_manifest?;
    let format = text_of("manifest_version")?;
    let is_known = format.trim().parse::<u64>().is_ok_and(|it| it <= newest);
    (!is_known).then(|| {
        let format = format.escape_debug();
        format!("has manifest_version {format}, and this Hermes knows only up to {newest}")
    })
}

/// What the plugin is, if this Hermes would pass over all of it.
fn unknown_shape(entry: &Entry, host: &Host) -> Option<String> {
    let parts = &entry.parts;
    let known = &host.features;
    if let Some(slot) = entry.kind.slot() {
        let is_found = known.folder_providers.contains(&entry.kind);
        return (!is_found).then(|| format!("a {} in a folder", slot.noun));
    }
    if entry.kind != Kind::Files || parts.dashboard.is_some() || parts.has_desktop_part {
        return None;
    }
    if parts.is_portable {
        (!known.loads_portable_plugins).then(|| "a plugin.json package".into())
    } else {
        (!known.loads_languages).then(|| "a language pack".into())
    }
}

/// As Hermes reads it: a bare version is a minimum, only the numbers count, and what does not
/// parse holds.
pub fn is_in_range(version: &str, range: &str) -> bool {
    let Ok(version) = version.parse::<Version>() else {
        return true;
    };
    range.split(',').map(str::trim).all(|clause| {
        let bound = clause.trim_start_matches(['<', '>', '=', '!']);
        let operator = Some(&clause[..clause.len() - bound.len()]).filter(|it| !it.is_empty());
        let Ok(bound) = bound.trim().parse::<Version>() else {
            return true;
        };
        format!("{}{}", operator.unwrap_or(">="), bound.only_release())
            .parse::<VersionSpecifier>()
            .map_or(true, |it| it.contains(&version.only_release()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_read_as_hermes_reads_it() {
        let cases = [
            ("0.22.2", "0.20", true),
            ("0.22.2", "0.23", false),
            ("0.22.2", ">=0.20, <0.22", false),
            ("0.22.2", "!= 0.22.2", false),
            ("0.22.2.post1", "==0.22.2", true),
            ("0.23.0rc1", ">=v0.23", true),
            ("0.22.2", "soon", true),
            ("unknown", ">=99", true),
        ];
        for (version, range, expected) in cases {
            assert_eq!(is_in_range(version, range), expected, "{version} {range}");
        }
    }
}
