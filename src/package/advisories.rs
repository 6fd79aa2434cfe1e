//! Asks a vulnerability database with OSV's API about one version of a package.

use std::collections::BTreeSet;
use std::io::Read;

use anyhow::{Context as _, Result, ensure};
use pep440_rs::Version;
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use super::network::Http;
use crate::model::PackageName;

const ECOSYSTEM: &str = "PyPI";
const LARGEST_ANSWER: u64 = 64 << 20;
const MOST_PAGES: usize = 50;

/// One known vulnerability, under all of its names.
#[derive(Debug, PartialEq, Serialize)]
pub struct Advisory {
    pub id: String,
    pub aliases: BTreeSet<String>,
    pub summary: String,
    /// The first later version without it.
    pub fixed_in: Option<Version>,
}

/// With unknown fields allowed, any server's error in JSON would pass for a clean result.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Page {
    #[serde(default)]
    vulns: Vec<Record>,
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
struct Record {
    id: String,
    #[serde(default)]
    aliases: BTreeSet<String>,
    summary: Option<String>,
    details: Option<String>,
    withdrawn: Option<String>,
    #[serde(default)]
    affected: Vec<Affected>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Affected {
    package: AffectedPackage,
    ranges: Vec<Range>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AffectedPackage {
    name: String,
    ecosystem: String,
}

#[derive(Deserialize)]
struct Range {
    #[serde(rename = "type")]
    kind: String,
    events: Vec<RangeEvent>,
}

#[derive(Deserialize)]
struct RangeEvent {
    fixed: Option<String>,
}

pub fn query(
    http: &Http,
    database: &Url,
    name: &PackageName,
    version: &Version,
) -> Result<Vec<Advisory>> {
    let mut url = database.clone();
    let root = database
        .path()
        .trim_end_matches('/')
        .trim_end_matches("/v1/query");
    url.set_path(&format!("{root}/v1/query"));
    // A build such as 2.1+cpu has the faults of 2.1, and the database knows only that.
    let public_version = version.clone().without_local();
    let mut question = json!({
        "package": { "name": name, "ecosystem": ECOSYSTEM },
        "version": public_version,
    });
    let mut records = Vec::new();
    for _ in 0..MOST_PAGES {
        let response = http.send_json(Method::POST, &url, question.to_string())?;
        ensure!(
            response.status().is_success(),
            "it answered {}",
            response.status()
        );
        let body = std::io::BufReader::new(response.take(LARGEST_ANSWER));
        let page: Page = serde_json::from_reader(body).context("its answer is not OSV's")?;
        records.extend(page.vulns);
        match page.next_page_token.filter(|token| !token.is_empty()) {
            Some(token) => question["page_token"] = token.into(),
            None => return Ok(advisories(records, name, &public_version)),
        }
    }
    anyhow::bail!("its answer has more than {MOST_PAGES} pages")
}

/// The database has one record for each source that tells of a vulnerability.
fn advisories(records: Vec<Record>, name: &PackageName, version: &Version) -> Vec<Advisory> {
    let mut found: Vec<Advisory> = Vec::new();
    for record in records.into_iter().filter(|it| it.withdrawn.is_none()) {
        let fixed_in = record.first_fix(name, version);
        let mut names = record.aliases;
        names.insert(record.id.clone());
        let is_the_same =
            |it: &&mut Advisory| names.contains(&it.id) || !names.is_disjoint(&it.aliases);
        if let Some(known) = found.iter_mut().find(is_the_same) {
            names.remove(&known.id);
            known.aliases.extend(names);
            known.fixed_in = known.fixed_in.take().max(fixed_in);
            continue;
        }
        names.remove(&record.id);
        let text = record.summary.or(record.details).unwrap_or_default();
        found.push(Advisory {
            id: record.id,
            aliases: names,
            summary: text.lines().next().unwrap_or_default().to_owned(),
            fixed_in,
        });
    }
    found
}

impl Record {
    /// A record may be about several packages, and have a fix for each line of releases.
    fn first_fix(&self, name: &PackageName, version: &Version) -> Option<Version> {
        let is_about_it = |affected: &&Affected| {
            let package = &affected.package;
            package.ecosystem == ECOSYSTEM && package.name.parse().ok().as_ref() == Some(name)
        };
        let ranges = self
            .affected
            .iter()
            .filter(is_about_it)
            .flat_map(|it| &it.ranges);
        let events = ranges
            .filter(|it| it.kind != "GIT")
            .flat_map(|it| &it.events);
        let fixes = events.filter_map(|it| it.fixed.as_ref()?.parse::<Version>().ok());
        fixes.filter(|fix| fix > version).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_of_one_fault_are_joined_and_name_the_nearest_fix() {
        let affected = |name: &str, kind: &str, fixes: &[&str]| {
            let events = Vec::from_iter(fixes.iter().map(|it| json!({ "fixed": it })));
            let package = json!({ "name": name, "ecosystem": "PyPI" });
            json!({ "package": package, "ranges": [{ "type": kind, "events": events }] })
        };
        let records = json!([
            { "id": "GHSA-1", "aliases": ["CVE-1"], "summary": "Leaks", "affected": [
                affected("Some_Lib", "ECOSYSTEM", &["1.9", "2.10", "3.1"]),
                affected("other", "ECOSYSTEM", &["2.3"]),
                affected("some-lib", "GIT", &["3"]),
            ] },
            { "id": "PYSEC-1", "aliases": ["CVE-1"] },
            { "id": "GHSA-2", "withdrawn": "2026-01-01T00:00:00Z" },
            { "id": "MAL-1", "details": "Malicious\nand more" },
        ]);
        let found = advisories(
            serde_json::from_value(records).unwrap(),
            &"some-lib".parse().unwrap(),
            &"2.2".parse().unwrap(),
        );
        let expected = json!([
            { "id": "GHSA-1", "aliases": ["CVE-1", "PYSEC-1"], "summary": "Leaks", "fixed_in": "2.10" },
            { "id": "MAL-1", "aliases": [], "summary": "Malicious", "fixed_in": null },
        ]);
        assert_eq!(json!(found), expected);
    }
}
