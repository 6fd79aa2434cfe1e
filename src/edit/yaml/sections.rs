//! A long YAML text as its top-level keys, so that the few that we change can be handled alone.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::Result;

use super::read::{Section, read};
use crate::edit::text;
use crate::model::Sha256;

/// A text in which one short line stands for each run of sections that are out of focus. The editor
/// needs forty times the room of what it is given.
pub struct Abridged<'a> {
    pub text: String,
    /// Each such line, and what it stands for.
    gaps: Vec<(String, &'a str)>,
}

impl<'a> Abridged<'a> {
    pub fn new(whole: &'a str, sections: &[Section]) -> Self {
        let mut runs: Vec<Range<usize>> = Vec::new();
        for (_, range) in ranges(whole, sections).filter(|(section, _)| section.hash != 0) {
            // The editor has to see how the text ends, if it is to add a key there.
            let part = &whole[range.clone()];
            if !part.ends_with('\n') || part.contains("\n...") {
                continue;
            }
            match runs.last_mut() {
                Some(run) if run.end == range.start => run.end = range.end,
                _ => runs.push(range),
            }
        }
        let mut abridged = Self {
            text: String::new(),
            gaps: Vec::new(),
        };
        let mut copied = 0;
        for run in runs {
            let left_out = &whole[run.clone()];
            let line = format!(
                "gap-{}-{}: 0{}",
                run.start,
                Sha256::of(left_out).name(),
                text::line_ending(left_out)
            );
            abridged.text += &whole[copied..run.start];
            abridged.text += &line;
            abridged.gaps.push((line, left_out));
            copied = run.end;
        }
        abridged.text += &whole[copied..];
        abridged
    }

    /// Puts what was left out back into an edit of the abridged text.
    pub fn restore(&self, edited: String) -> String {
        let fill =
            |text: String, (line, left_out): &(String, &str)| text.replacen(line, left_out, 1);
        self.gaps.iter().fold(edited, fill)
    }
}

/// The top-level keys whose values are not spelt alike in two texts.
pub fn differing_keys(first: &str, second: &str) -> Result<BTreeSet<String>> {
    let mut balance: BTreeMap<String, u64> = BTreeMap::new();
    let nothing = BTreeSet::new();
    for section in read(text::without_bom(first), Some(&nothing))?.sections {
        let sum = balance.entry(section.key).or_default();
        *sum = sum.wrapping_add(section.hash);
    }
    for section in read(text::without_bom(second), Some(&nothing))?.sections {
        let sum = balance.entry(section.key).or_default();
        *sum = sum.wrapping_sub(section.hash);
    }
    Ok(balance
        .into_iter()
        .filter(|(_, sum)| *sum != 0)
        .map(|(key, _)| key)
        .collect())
}

/// The sections with these keys, as a text of their own. `None` if that would not say the same, as
/// where one uses an anchor in another.
pub fn excerpt(whole: &str, keys: &BTreeSet<String>) -> Option<String> {
    let whole = text::without_bom(whole);
    let parsed = read(whole, Some(keys)).ok()?;
    let chosen = ranges(whole, &parsed.sections).filter(|(section, _)| keys.contains(&section.key));
    let text: String = chosen.map(|(_, range)| &whole[range]).collect();
    let tree = read(&text, None).ok()?.tree;
    keys.iter()
        .all(|key| tree.get(key) == parsed.tree.get(key))
        .then_some(text)
}

/// Each section runs to the start of the next. There are none unless each begins a line.
fn ranges<'a>(
    whole: &str,
    sections: &'a [Section],
) -> impl Iterator<Item = (&'a Section, Range<usize>)> + use<'a> {
    let starts: Option<Vec<usize>> = sections.iter().map(|section| section.start).collect();
    // Keys between braces may begin lines too.
    let is_flow = |starts: &Vec<usize>| {
        let head = &whole[..starts.first().copied().unwrap_or_default()];
        head.lines()
            .any(|line| line.contains('{') && !line.trim_start().starts_with('#'))
    };
    let starts = starts.filter(|starts| !is_flow(starts)).unwrap_or_default();
    let ends: Vec<usize> = starts
        .iter()
        .skip(1)
        .copied()
        .chain([whole.len()])
        .collect();
    sections
        .iter()
        .zip(starts.into_iter().zip(ends).map(|(start, end)| start..end))
}
