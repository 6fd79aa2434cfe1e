//! YAML text to a tree, as PyYAML's safe loader builds it: the last duplicate wins, and `<<`
//! merges.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Result, anyhow, bail};
use libyaml_safer::{Event, EventData, Parser, ScalarStyle};
use serde_json::{Map, Value};

use super::scalar::{self, OPAQUE};
use crate::edit::text;

const LONG_MAPPING: usize = 1000;
const MAX_DEPTH: usize = 64;
/// Counted with every alias expanded.
const MAX_NODES: usize = 500_000;
const MAX_EXPANDED_BYTES: usize = 32 << 20;
/// The key of the hash of what is out of focus. No text can spell it.
pub const REST: &str = "\0rest";
const STANDARD_TAG: &str = "tag:yaml.org,2002:";

/// The result of reading YAML.
pub struct Parsed {
    pub tree: Value,
    /// Keys whose value is an alias, or an anchor that one uses, and their lines: an edit there
    /// would spread.
    pub shared: Vec<(Vec<String>, u64)>,
    /// The first key that a mapping has twice, and the line of its second use.
    pub duplicate: Option<(String, u64)>,
    /// Listed only where the focus is not on everything.
    pub sections: Vec<Section>,
}

/// The top-level keys whose values are wanted. `None` for all.
///
/// A tree takes ten times the room of its text. So the other keys are read and checked, and then
/// stand in the tree only as one hash. Two such trees are still equal only if their texts say the
/// same.
pub type Focus<'a> = Option<&'a BTreeSet<String>>;

/// One top-level key with its value.
pub struct Section {
    pub key: String,
    /// Zero if it is in focus.
    pub hash: u64,
    /// The byte at which it begins, if that is the start of a line.
    pub start: Option<usize>,
}

struct Anchor {
    value: Value,
    key: Vec<String>,
    line: u64,
    size: Size,
}

#[derive(Clone, Copy, Default)]
struct Size {
    nodes: usize,
    bytes: usize,
}

struct Reader<'a> {
    parser: Parser<&'a [u8]>,
    text: &'a str,
    anchors: HashMap<String, Anchor>,
    shared: Vec<(Vec<String>, u64)>,
    duplicate: Option<(String, u64)>,
    key: Vec<String>,
    size: Size,
    focus: Focus<'a>,
    sections: Vec<Section>,
    /// Set within a section that is out of focus. It takes the values in place of the tree.
    hasher: Option<DefaultHasher>,
}

pub fn read(text: &str, focus: Focus) -> Result<Parsed> {
    // The parser panics on a block scalar whose last line has no end, so every text gets one.
    let ended = if text.ends_with(['\n', '\r']) {
        Cow::Borrowed(text)
    } else {
        Cow::Owned(format!("{text}\n"))
    };
    let mut parser = Parser::new();
    parser.set_input(ended.as_bytes());
    let mut reader = Reader {
        parser,
        text,
        anchors: HashMap::new(),
        shared: Vec::new(),
        duplicate: None,
        key: Vec::new(),
        size: Size::default(),
        focus,
        sections: Vec::new(),
        hasher: None,
    };
    let mut root = None;
    loop {
        let event = reader.next()?;
        let line = event.start_mark.line + 1;
        match event.data {
            EventData::StreamEnd => break,
            EventData::DocumentStart { .. } if root.is_some() => {
                bail!("line {line}: a second document begins")
            }
            EventData::StreamStart { .. }
            | EventData::DocumentStart { .. }
            | EventData::DocumentEnd { .. } => {}
            _ => match reader.node(event, 0)? {
                value @ (Value::Object(_) | Value::Null) => root = Some(value),
                _ => bail!("line {line}: the top level must be `key: value` lines"),
            },
        }
    }
    Ok(Parsed {
        tree: root
            .filter(Value::is_object)
            .unwrap_or_else(|| Map::new().into()),
        shared: reader.shared,
        duplicate: reader.duplicate,
        sections: reader.sections,
    })
}

impl Reader<'_> {
    fn next(&mut self) -> Result<Event> {
        self.parser.parse().map_err(|error| {
            let Some(mark) = error.problem_mark() else {
                let is_forbidden =
                    |c: char| (c.is_control() && c != '\t') || matches!(c, '\u{fffe}' | '\u{ffff}');
                let line = self
                    .text
                    .lines()
                    .position(|line| line.contains(is_forbidden));
                return anyhow!("line {}: {}", line.unwrap_or(0) + 1, error.problem());
            };
            let first = error.context_mark().map_or(mark.line, |start| start.line);
            let lines = self
                .text
                .lines()
                .take(mark.line as usize + 1)
                .skip(first as usize);
            let odd = lines
                .map(text::oddity)
                .filter(|odd| !odd.is_empty())
                .last()
                .unwrap_or_default();
            match (error.context(), error.context_mark()) {
                (Some(context), Some(start)) if start.line != mark.line => {
                    anyhow!(
                        "line {}: {context}, {} on line {}{odd}",
                        start.line + 1,
                        error.problem(),
                        mark.line + 1
                    )
                }
                _ => anyhow!(
                    "line {}, column {}: {}{odd}",
                    mark.line + 1,
                    mark.column + 1,
                    error.problem()
                ),
            }
        })
    }

    fn node(&mut self, event: Event, depth: usize) -> Result<Value> {
        let line = event.start_mark.line + 1;
        let before = self.size;
        if depth > MAX_DEPTH {
            bail!("line {line}: nested deeper than the limit of {MAX_DEPTH} levels");
        }
        if let EventData::Scalar { tag: Some(tag), .. }
        | EventData::SequenceStart { tag: Some(tag), .. }
        | EventData::MappingStart { tag: Some(tag), .. } = &event.data
            && tag != "!"
            && tag
                .strip_prefix(STANDARD_TAG)
                .is_none_or(|name| name.starts_with("python/"))
        {
            bail!("line {line}: Hermes cannot read the tag `{tag}`");
        }
        let (anchor, value) = match event.data {
            EventData::Alias { anchor } => return self.alias(&anchor, line),
            EventData::Scalar {
                anchor,
                tag,
                mut value,
                style,
                ..
            } => {
                let is_block = matches!(style, ScalarStyle::Literal | ScalarStyle::Folded);
                let took_added_end = event.end_mark.index as usize > self.text.len();
                if is_block && took_added_end && !self.text.ends_with(' ') && value.ends_with('\n')
                {
                    value.pop();
                }
                self.grow(1, value.len(), line)?;
                let value = match tag
                    .as_deref()
                    .and_then(|tag| tag.strip_prefix(STANDARD_TAG))
                {
                    Some("str") => value.into(),
                    Some(name) => {
                        scalar::opaque(&format!("!!{name} {}", scalar::spell_string(&value)))
                    }
                    None if style != ScalarStyle::Plain => value.into(),
                    None if value == "=" => {
                        bail!("line {line}: Hermes cannot read a bare `=`; put it in quotes")
                    }
                    None => scalar::resolve(&value),
                };
                (anchor, value)
            }
            EventData::SequenceStart { anchor, .. } => (anchor, self.sequence(depth)?),
            EventData::MappingStart { anchor, .. } => (anchor, self.mapping(depth)?),
            _ => bail!("line {line}: expected a value"),
        };
        if value.is_array() || value.is_object() {
            self.grow(1, 0, line)?;
        }
        if let Some(name) = anchor {
            let size = Size {
                nodes: self.size.nodes - before.nodes,
                bytes: self.size.bytes - before.bytes,
            };
            let anchor = Anchor {
                value: value.clone(),
                key: self.key.clone(),
                line,
                size,
            };
            if self.anchors.insert(name.clone(), anchor).is_some() {
                bail!("line {line}: the anchor `&{name}` is defined twice");
            }
        }
        Ok(value)
    }

    fn alias(&mut self, name: &str, line: u64) -> Result<Value> {
        let Some(anchor) = self.anchors.get(name) else {
            bail!("line {line}: `*{name}` names no earlier anchor")
        };
        self.shared
            .extend([(anchor.key.clone(), anchor.line), (self.key.clone(), line)]);
        self.grow(anchor.size.nodes, anchor.size.bytes, line)?;
        Ok(self.anchors[name].value.clone())
    }

    /// Counts toward the limits on the document's size.
    fn grow(&mut self, nodes: usize, bytes: usize, line: u64) -> Result<()> {
        self.size.nodes += nodes;
        self.size.bytes += bytes;
        if self.size.nodes > MAX_NODES || self.size.bytes > MAX_EXPANDED_BYTES {
            bail!(
                "line {line}: with aliases expanded it passes the limit of {MAX_NODES} \
                 values or {} MiB",
                MAX_EXPANDED_BYTES >> 20
            );
        }
        Ok(())
    }

    /// A value of a sequence or a mapping. Out of focus it goes into the hash, and comes as null.
    fn item(&mut self, event: Event, depth: usize) -> Result<Value> {
        let is_streamed = matches!(
            event.data,
            EventData::SequenceStart { anchor: None, .. }
                | EventData::MappingStart { anchor: None, .. }
        );
        if self.hasher.is_none() || is_streamed {
            return self.node(event, depth);
        }
        let value = self.whole(event, depth)?;
        self.add_to_hash(value.to_string());
        Ok(Value::Null)
    }

    /// The value itself, even out of focus: a key, or what an alias or a merge may need.
    fn whole(&mut self, event: Event, depth: usize) -> Result<Value> {
        let hasher = self.hasher.take();
        let value = self.node(event, depth);
        self.hasher = hasher;
        value
    }

    fn add_to_hash(&mut self, part: impl Hash) {
        if let Some(hasher) = &mut self.hasher {
            part.hash(hasher);
        }
    }

    fn sequence(&mut self, depth: usize) -> Result<Value> {
        let mut items = Vec::new();
        self.add_to_hash('[');
        loop {
            let event = self.next()?;
            if matches!(event.data, EventData::SequenceEnd) {
                self.add_to_hash(']');
                return Ok(items.into());
            }
            let item = self.item(event, depth + 1)?;
            if self.hasher.is_none() {
                items.push(item);
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Value> {
        let mut inherited = Map::new();
        let mut own = Map::new();
        let mut left_out = HashSet::new();
        self.add_to_hash('{');
        loop {
            let event = self.next()?;
            let mark = event.start_mark;
            let line = mark.line + 1;
            let is_merge = match &event.data {
                EventData::MappingEnd => break,
                EventData::Scalar { value, style, .. } => {
                    value == "<<" && *style == ScalarStyle::Plain
                }
                EventData::Alias { .. } => false,
                _ => bail!("line {line}: a key must be a scalar; put it in quotes"),
            };
            // `on:` is the key true, which no string equals.
            let key = match self.whole(event, depth + 1)? {
                Value::String(key) => key,
                other => format!("{OPAQUE}{other}"),
            };
            let top_focus = if depth == 0 { self.focus } else { None };
            if !is_merge && top_focus.is_some_and(|focus| !focus.contains(&key)) {
                self.hasher = Some(DefaultHasher::new());
            }
            self.add_to_hash(&key);
            self.key.push(key.clone());
            let event = self.next()?;
            let value = if is_merge {
                self.whole(event, depth + 1)?
            } else {
                self.item(event, depth + 1)?
            };
            self.key.pop();

            let mut is_duplicate = false;
            if is_merge {
                self.add_to_hash(value.to_string());
                merge_into(&mut inherited, value, line)?;
            } else if self.hasher.is_some() {
                is_duplicate = !left_out.insert(key.clone());
            } else {
                is_duplicate = own.insert(key.clone(), value).is_some();
            }
            if is_duplicate {
                self.duplicate.get_or_insert((key.clone(), line));
            }
            if top_focus.is_some() {
                self.sections.push(Section {
                    key,
                    hash: self.hasher.take().map_or(0, |hasher| hasher.finish()),
                    start: (mark.column == 0).then_some(mark.index as usize),
                });
            }
        }
        self.add_to_hash('}');
        if depth == 0 && !left_out.is_empty() {
            // A sum, since the order of keys is no part of a tree.
            let hashes = self.sections.iter().map(|section| section.hash);
            own.insert(REST.into(), hashes.fold(0, u64::wrapping_add).into());
        }
        // A map grows by doubling, and the copy has no room to spare. A long one is not held twice.
        if inherited.is_empty() && own.len() > LONG_MAPPING {
            return Ok(own.into());
        }
        inherited.extend(own);
        Ok(inherited.into())
    }
}

fn merge_into(inherited: &mut Map<String, Value>, value: Value, line: u64) -> Result<()> {
    let sources = if let Value::Array(sources) = value {
        sources
    } else {
        vec![value]
    };
    for source in sources.into_iter().rev() {
        let Value::Object(source) = source else {
            bail!("line {line}: `<<` needs a mapping")
        };
        inherited.extend(source);
    }
    Ok(())
}
