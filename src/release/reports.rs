//! Reads the reports on one release.
//!
//! Anyone can write where they lie. So the reader lists and reads only so much, and takes only what
//! a machine in the rollout could have sent.

use std::collections::BinaryHeap;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use pep440_rs::Version;

use super::object::Limits;
use super::store::Store;
use super::tally::Tally;
use crate::edit::versioned;
use crate::model::{Percent, Sha256};
use crate::package::{HomeId, Report};

const LIMITS: Limits = Limits {
    names: 250_000,
    size: 1024,
    time: Duration::from_secs(300),
};
/// Of more reports than this, a random sample is read.
const MOST_READS: usize = 5000;

/// `reach` is how far the release has been rolled out.
pub fn count_reports(store: &Store, version: &Version, reach: Percent) -> Result<Tally> {
    count_within(store, version, reach, LIMITS, MOST_READS)
}

fn count_within(
    store: &Store,
    version: &Version,
    reach: Percent,
    limits: Limits,
    most_reads: usize,
) -> Result<Tally> {
    let mut tally = Tally::default();
    // The sample is those with the lowest salted hashes, so no choice of name gets into it.
    let salt = HomeId::random()?;
    let mut sample = BinaryHeap::new();
    let is_whole = store.visit(&version.to_string(), limits, |name, size| {
        let id = name
            .strip_suffix(".json")
            .and_then(|id| HomeId::try_from(id.to_owned()).ok());
        if size > limits.size || id.is_none_or(|id| id.place(version) >= reach.get()) {
            tally.ignored += 1;
            return;
        }
        tally.machines += 1;
        sample.push((
            Sha256::of(format!("{salt}{name}")),
            format!("{version}/{name}"),
        ));
        if sample.len() > most_reads {
            sample.pop();
        }
    })?;
    let paths: Vec<String> = sample.into_iter().map(|(_, path)| path).collect();
    let mut unread = 0;
    for (path, bytes) in paths.iter().zip(store.read_small(&paths, limits)) {
        match bytes.map(|bytes| versioned::parse::<Report>(&bytes, Path::new(path))) {
            Some(Ok(report)) if report.path() == *path => tally.add(&report),
            Some(_) => {
                tally.machines -= 1;
                tally.ignored += 1;
            }
            None => unread += 1,
        }
    }
    tally.partial = !is_whole || unread * 10 > paths.len();
    Ok(tally)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::package::ReleaseOutcome;

    #[test]
    fn the_reader_stops_at_its_limits_and_says_so() {
        let folder = tempfile::tempdir().unwrap();
        let version: Version = "2.0".parse().unwrap();
        std::fs::create_dir(folder.path().join("2.0")).unwrap();
        for number in 0..50 {
            let report = Report {
                id: format!("{number:032x}").try_into().unwrap(),
                version: version.clone(),
                hermes: "0.19.0".into(),
                platform: None,
                outcome: ReleaseOutcome::Passed,
            };
            std::fs::write(
                folder.path().join(report.path()),
                versioned::render(&report).unwrap(),
            )
            .unwrap();
        }
        let store = Store::folder(folder.path().to_owned());
        for (names, most_reads, expected) in [
            (50, 50, (50, 50, false)),
            (50, 20, (50, 20, false)),
            (30, 50, (30, 30, true)),
        ] {
            let limits = Limits { names, ..LIMITS };
            let tally = count_within(&store, &version, Percent::ALL, limits, most_reads).unwrap();
            assert_eq!((tally.machines, tally.passed, tally.partial), expected);
        }
    }
}
