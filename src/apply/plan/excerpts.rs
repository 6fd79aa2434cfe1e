//! Keeps the rest of a file out of the ledger. Of an `.env` file, whose other keys are secret, and of
//! a long `config.yaml`, it holds only the entries that we changed.

use std::ops::Range;

use similar::{DiffTag, TextDiff};

use crate::edit::{Format, differing_keys, dotenv, is_long_yaml, text, yaml};
use crate::model::Sha256;
use crate::state::{DocumentRecord, Excerpt};

/// The record as it is stored.
pub fn shrink(record: DocumentRecord) -> DocumentRecord {
    if record.excerpt.is_some() {
        return record;
    }
    let Some([base_part, written_part]) = differing_entries(&record) else {
        return record;
    };
    let base = record.base.as_deref().unwrap_or_default();
    let written = record.written.as_deref().unwrap_or_default();
    DocumentRecord {
        excerpt: Some(Excerpt {
            written: Sha256::of(written),
            splices: splices(written, base),
        }),
        base: record.base.as_ref().map(|_| base_part),
        written: record.written.as_ref().map(|_| written_part),
        ..record
    }
}

/// Those of `base`, and those of `written`. `None` if the record is kept whole.
fn differing_entries(record: &DocumentRecord) -> Option<[String; 2]> {
    let [base, written] = [&record.base, &record.written]
        .map(|it| text::without_bom(it.as_deref().unwrap_or_default()));
    if record.format == Format::Env {
        Some([
            dotenv::entries_unlike(base, written),
            dotenv::entries_unlike(written, base),
        ])
    } else if is_long_yaml(record.format, Some(written)) {
        let keys = differing_keys(&record.base, &record.written)?;
        Some([yaml::excerpt(base, &keys)?, yaml::excerpt(written, &keys)?])
    } else {
        None
    }
}

/// The whole record, if the file is still as we wrote it. Otherwise the excerpt has to do: all that
/// it lacks then counts as someone else's addition, which is what it is.
pub fn expand(record: &DocumentRecord, current: Option<&str>) -> DocumentRecord {
    let whole = |excerpt: &Excerpt| {
        let written = current.filter(|text| Sha256::of(text) == excerpt.written)?;
        let mut base = written.to_owned();
        for (range, text) in excerpt.splices.iter().rev() {
            base.get(range.clone())?;
            base.replace_range(range.clone(), text);
        }
        let base = record.base.as_ref().map(|_| base);
        Some(DocumentRecord {
            base,
            written: Some(written.to_owned()),
            excerpt: None,
            ..record.clone()
        })
    };
    record
        .excerpt
        .as_ref()
        .and_then(whole)
        .unwrap_or_else(|| record.clone())
}

/// What turns `from` into `to`. Line ends and a byte order mark count as lines of their own, so
/// that a change to one of those does not bring the entry beside it along.
fn splices(from: &str, to: &str) -> Vec<(Range<usize>, String)> {
    let [old, new] = [from, to].map(pieces);
    let offset = |index: usize| old[..index].iter().map(|piece| piece.len()).sum();
    let diff = TextDiff::configure().diff_slices(&old, &new);
    let changes = diff
        .ops()
        .iter()
        .filter(|change| change.tag() != DiffTag::Equal);
    changes
        .map(|change| {
            (
                offset(change.old_range().start)..offset(change.old_range().end),
                new[change.new_range()].concat(),
            )
        })
        .collect()
}

fn pieces(whole: &str) -> Vec<&str> {
    let body = text::without_bom(whole);
    let mut pieces = vec![&whole[..whole.len() - body.len()]];
    for line in body.split_inclusive('\n') {
        let (content, end) = line.split_at(line.trim_end_matches(['\r', '\n']).len());
        pieces.extend([content, end]);
    }
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_keys_are_left_out_and_the_bytes_come_back() {
        let cases = [
            (Some("MINE=canary\nA=old\n"), "MINE=canary\nA=new\n"),
            (
                Some("A=old\r\nMINE=canary"),
                "A=new\r\nMINE=canary\r\nB=1\r\n",
            ),
            (
                Some("\u{feff}MINE=canary\n# canary too\n"),
                "MINE=canary\n# canary too\nA=new\n",
            ),
            (
                Some("GONE=old\nMINE=\"canary\ncanary\"\n"),
                "MINE=\"canary\ncanary\"\n",
            ),
            (
                Some("A=1\n\n\nMINE=canary\n\nB=2\n"),
                "\n\nMINE=canary\n\nC=3\nD=4\n",
            ),
            (None, "A=new\n"),
        ];
        for (base, written) in cases {
            let base = base.map(str::to_owned);
            let written = Some(written.to_owned());
            let whole = DocumentRecord {
                format: Format::Env,
                base,
                base_mode: None,
                written,
                excerpt: None,
            };
            let stored = shrink(whole.clone());
            assert!(
                !serde_json::to_string(&stored).unwrap().contains("canary"),
                "{:?}",
                whole.written
            );
            assert!(
                expand(&stored, whole.written.as_deref()) == whole,
                "{:?}",
                whole.written
            );
            assert!(expand(&stored, Some("OTHER=1\n")) == stored);
        }
    }
}
