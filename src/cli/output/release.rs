//! The answers of the `release` commands that move a channel.

use std::collections::BTreeMap;

use pep440_rs::Version;
use serde::Serialize;

use super::answer::Answer;
use crate::model::{PackageName, Percent};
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
    percent: Percent,
    /// The other channels that moved with it.
    carried: &'a [String],
}

#[derive(Serialize)]
struct YankJson<'a> {
    version: &'a Version,
    yanked: bool,
    /// Where each channel that had it points now.
    channels: BTreeMap<&'a str, &'a Version>,
}

const NON_FOLLOWERS: &str =
    "machines that do not follow the channel, until they run `hermesctl update` or the installer";

/// `out_of_reach` lists what a rollback cannot take back.
pub fn channel_move_answer(store: &Store, moved: &ChannelMove, out_of_reach: &[String]) -> Answer {
    let ChannelMove {
        record,
        from,
        url,
        carried,
        ..
    } = moved;
    let release = &record.release;
    let changed = from.as_ref() != Some(release);
    let installer = match record.channel.as_str() {
        STABLE_TRACK => format!("{url}/install.sh"),
        _ => format!("{}/installer/install.sh", folder_url(url, &release.folder)),
    };
    let mut text = move_lines(store, moved);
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
        percent: Percent::ALL,
        carried,
    };
    Answer::done(&json, text)
}

pub fn rollback_answer(store: &Store, moved: &ChannelMove) -> Answer {
    let record = &moved.record;
    let mut out_of_reach = Vec::new();
    if moved.was_staged {
        out_of_reach.push(NON_FOLLOWERS.into());
    } else if let Some(version) = &record.withdrawn {
        out_of_reach.push(format!(
            "a copy of {} {version} on a package index such as PyPI: yank it there",
            record.distribution
        ));
        out_of_reach.push(NON_FOLLOWERS.into());
    }
    channel_move_answer(store, moved, &out_of_reach)
}

pub fn yank_answer(
    store: &Store,
    version: &Version,
    is_yanked: bool,
    moves: &[ChannelMove],
) -> Answer {
    let mut text: String = moves.iter().map(|moved| move_lines(store, moved)).collect();
    text += &if is_yanked {
        format!(
            "{version} is yanked in {store}, and cannot be published or promoted again.\n\
             This does not reach a copy on a package index, or machines that pin that version."
        )
    } else {
        format!("{version} is no longer yanked in {store}.")
    };
    let channels = moves
        .iter()
        .map(|it| (it.record.channel.as_str(), &it.record.release.version));
    let json = YankJson {
        version,
        yanked: is_yanked,
        channels: channels.collect(),
    };
    Answer::done(&json, text)
}

fn move_lines(store: &Store, moved: &ChannelMove) -> String {
    let record = &moved.record;
    let release = &record.release;
    let story = match &moved.from {
        Some(from) if from == release => format!("already points at {}", release.version),
        Some(from) if moved.was_staged => {
            format!(
                "has withdrawn its rollout of {}, and is all at {}",
                from.version, release.version
            )
        }
        Some(from) => format!("moved from {} to {}", from.version, release.version),
        None => format!("now points at {}", release.version),
    };
    format!(
        "{}: `{}` in {store} {story} ({})\n",
        record.distribution, record.channel, release.folder
    ) + &carried_lines(&moved.carried)
}

pub(super) fn carried_lines(channels: &[String]) -> String {
    channels
        .iter()
        .map(|channel| format!("`{channel}` has moved with it.\n"))
        .collect()
}
