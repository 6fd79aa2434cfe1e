//! Reads a published catalog as a stream, so that its size costs no memory.

use std::fmt;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use serde::Deserializer;
use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

/// Hermes allows 16 MiB, and the catalog grows fast.
pub const MAX_SIZE: u64 = 128 << 20;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Gets each entry in turn. With `None`, the entries are passed over.
pub type OnEntry<'a> = Option<&'a mut dyn FnMut(Value)>;

/// Gives the document's recall list, which is null if it has none.
pub fn read(path: &Path, on_entry: OnEntry) -> Result<Value> {
    let file = std::fs::File::open(path)?;
    ensure!(
        file.metadata()?.len() <= MAX_SIZE,
        "it is larger than the limit of {} MiB",
        MAX_SIZE >> 20
    );
    let mut reader = BufReader::new(file);
    if reader.fill_buf()?.starts_with(BYTE_ORDER_MARK) {
        reader.consume(BYTE_ORDER_MARK.len());
    }
    let mut json = serde_json::Deserializer::from_reader(reader);
    let removed = json.deserialize_map(Document(on_entry));
    removed
        .and_then(|removed| json.end().map(|()| removed))
        .context("it is not a catalog")
}

struct Document<'a>(OnEntry<'a>);

struct Entries<'a, 'b>(&'a mut OnEntry<'b>);

impl<'de> Visitor<'de> for Document<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object with `entries`")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Value, A::Error> {
        let mut removed = Value::Null;
        let mut entries = None;
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "entries" => entries = Some(map.next_value_seed(Entries(&mut self.0))?),
                "removed" => removed = map.next_value()?,
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        entries
            .map(|()| removed)
            .ok_or_else(|| A::Error::missing_field("entries"))
    }
}

impl<'de> DeserializeSeed<'de> for Entries<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, entries: D) -> Result<(), D::Error> {
        entries.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for Entries<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of entries")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let Some(on_entry) = self.0 else {
            return IgnoredAny.visit_seq(entries).map(drop);
        };
        while let Some(entry) = entries.next_element()? {
            on_entry(entry);
        }
        Ok(())
    }
}
