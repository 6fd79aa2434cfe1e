//! Chooses among the release tags of Hermes's repository. It does no I/O.

use std::collections::BTreeMap;

use anyhow::Result;
use pep440_rs::{Version, VersionSpecifiers};

use crate::model::problem;

const MOST_LISTED: usize = 5;
/// Hermes also has tags such as `v2026.5.16`, which are dates and no versions.
const FIRST_YEAR: u64 = 2000;

/// The commit of each released version.
pub struct Releases(BTreeMap<Version, String>);

impl Releases {
    pub fn among(tags: BTreeMap<String, String>) -> Self {
        let release = |(tag, commit): (String, String)| {
            let version: Version = tag.parse().ok()?;
            (version.release()[0] < FIRST_YEAR).then_some((version, commit))
        };
        Self(tags.into_iter().filter_map(release).collect())
    }

    /// The newest in the range, with its commit. A pre-release counts only where nothing else fits.
    pub fn newest_in(
        &self,
        range: &VersionSpecifiers,
        address: &str,
    ) -> Result<(&Version, &String)> {
        let fitting = self.0.iter().filter(|(version, _)| range.contains(version));
        fitting
            .max_by_key(|(version, _)| (!version.any_prerelease(), *version))
            .ok_or_else(|| {
                let newest = self
                    .0
                    .keys()
                    .rev()
                    .take(MOST_LISTED)
                    .map(Version::to_string);
                let hint = match Vec::from_iter(newest).join(", ").as_str() {
                    "" => "it has no release tags; name a commit with `rev`".to_owned(),
                    newest => {
                        format!("its newest are {newest}; for a commit with no tag, use `rev`")
                    }
                };
                let range = range.to_string();
                problem(
                    format!("{address} has no Hermes {}", range.trim_start_matches("==")),
                    hint,
                )
            })
    }

    pub fn version_at(&self, commit: &str) -> Option<&Version> {
        self.0
            .iter()
            .rfind(|(_, it)| *it == commit)
            .map(|(version, _)| version)
    }

    /// Nothing signs Hermes's source, so a tag that has moved is the only sign that it was replaced.
    pub fn ensure_unmoved(&self, version: &str, locked: &str) -> Result<()> {
        match version.parse().ok().and_then(|it: Version| self.0.get(&it)) {
            Some(now) if now != locked => Err(problem(
                format!(
                    "the tag of Hermes {version} has moved\nlocked commit {locked}\nnow at commit {now}"
                ),
                format!(
                    "ask its publisher why; then choose one of the two under [hermes], as with `rev = \"{locked}\"`"
                ),
            )),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn releases() -> Releases {
        let tags = [
            "v0.9.0",
            "v0.22.2",
            "v0.22.10",
            "v0.23.0rc1",
            "v2026.5.16",
            "nightly",
        ];
        Releases::among(tags.map(|tag| (tag.into(), format!("at {tag}"))).into())
    }

    #[test]
    fn the_newest_release_in_the_range_is_taken() {
        let cases = [
            ("", Some("0.22.10")),
            ("==0.22.2", Some("0.22.2")),
            ("<0.22", Some("0.9.0")),
            ("==0.23.0rc1", Some("0.23.0rc1")),
            (">=1", None),
        ];
        for (range, expected) in cases {
            let releases = releases();
            let found = releases.newest_in(&range.parse().unwrap(), "origin");
            assert_eq!(
                found.ok().map(|it| it.0.to_string()).as_deref(),
                expected,
                "{range}"
            );
        }
    }

    #[test]
    fn a_tag_that_has_moved_is_refused_and_one_that_is_gone_is_not() {
        assert!(releases().ensure_unmoved("0.22.2", "at v0.22.2").is_ok());
        assert!(releases().ensure_unmoved("0.22.2", "another").is_err());
        assert!(releases().ensure_unmoved("0.21.0", "another").is_ok());
    }
}
