//! The answers of the `release` commands that move or show a channel.

use std::collections::BTreeMap;

use jiff::Timestamp;
use pep440_rs::Version;
use serde::Serialize;

use super::answer::Answer;
use super::table::table;
use crate::model::PackageName;
use crate::package::ChannelRecord;
use crate::release::{ChannelMove, Store, folder_url};
use crate::spec::STABLE_TRACK;

#[derive(Serialize)]
struct MoveJson<'a> {
    distribution: &'a PackageName,
    version: &'a Version,
    channel: &'a str,
    folder: &'a str,
    sequence: u64,
    changed: bool,
    from: Option<&'a Version>,
    url: &'a str,
    installer: &'a str,
    out_of_reach: &'a [String],
}

#[derive(Serialize)]
struct StoreJson<'a> {
    distribution: Option<&'a PackageName>,
    channels: BTreeMap<&'a str, ChannelJson<'a>>,
    versions: &'a [Version],
    verified: bool,
}

#[derive(Serialize)]
struct ChannelJson<'a> {
    version: &'a Version,
    folder: &'a str,
    previous: Option<&'a Version>,
    sequence: u64,
    at: Timestamp,
}

/// `out_of_reach` lists what a rollback cannot take back.
pub fn channel_move_answer(store: &Store, moved: &ChannelMove, out_of_reach: &[String]) -> Answer {
    let ChannelMove { record, from, url } = moved;
    let release = &record.release;
    let changed = from.as_ref() != Some(release);
    let story = match from {
        _ if !changed => format!("already points at {}", release.version),
        Some(from) => format!("moved from {} to {}", from.version, release.version),
        None => format!("now points at {}", release.version),
    };
    let installer = match record.channel.as_str() {
        STABLE_TRACK => format!("{url}/install.sh"),
        _ => format!("{}/installer/install.sh", folder_url(url, &release.folder)),
    };
    let mut text = format!(
        "{}: `{}` in {store} {story} ({})\n",
        record.distribution, record.channel, release.folder
    );
    if out_of_reach.is_empty() {
        text += &format!("To install it: curl -fsSL {installer} | sh");
    } else {
        text += &format!("This does not reach:\n  - {}", out_of_reach.join("\n  - "));
    }
    let json = MoveJson {
        distribution: &record.distribution,
        version: &release.version,
        channel: &record.channel,
        folder: &release.folder,
        sequence: record.sequence,
        changed,
        from: from.as_ref().map(|release| &release.version),
        url,
        installer: &installer,
        out_of_reach,
    };
    Answer::done(&json, text)
}

pub fn store_answer(
    store: &Store,
    records: &[ChannelRecord],
    versions: &[Version],
    is_verified: bool,
) -> Answer {
    let mut rows = vec![
        [
            "CHANNEL", "VERSION", "FOLDER", "PREVIOUS", "SEQUENCE", "SINCE",
        ]
        .map(String::from)
        .to_vec(),
    ];
    let mut channels = BTreeMap::new();
    for ChannelRecord {
        channel,
        release,
        previous,
        sequence,
        at,
        ..
    } in records
    {
        let previous = previous.first().map(|release| &release.version);
        rows.push(vec![
            channel.clone(),
            release.version.to_string(),
            release.folder.clone(),
            previous.map_or("-".into(), ToString::to_string),
            sequence.to_string(),
            at.strftime("%Y-%m-%d %H:%M UTC").to_string(),
        ]);
        let json = ChannelJson {
            version: &release.version,
            folder: &release.folder,
            previous,
            sequence: *sequence,
            at: *at,
        };
        channels.insert(channel.as_str(), json);
    }
    let distribution = records.first().map(|record| &record.distribution);
    let mut text = match distribution {
        Some(distribution) => format!("{distribution} in {store}\n{}", table(&rows, "  ")),
        None => format!("Nothing has been published to {store}.\n"),
    };
    if !versions.is_empty() {
        let listed: Vec<String> = versions.iter().map(ToString::to_string).collect();
        text += &format!("Versions: {}\n", listed.join(", "));
    }
    if !is_verified && !records.is_empty() {
        text += "No signature was checked; give --public-key for that.";
    }
    Answer::done(
        &StoreJson {
            distribution,
            channels,
            versions,
            verified: is_verified,
        },
        text,
    )
}
