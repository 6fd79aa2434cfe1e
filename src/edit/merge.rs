//! Three-way merging of trees.

use serde_json::{Map, Value};

use super::claim::as_list;

/// Makes in `onto` the changes that lead from `from` to `to`, and leaves the rest of `onto` alone.
pub fn carry(from: &Value, to: &Value, onto: &Value) -> Value {
    merge(Some(from), Some(to), Some(onto)).unwrap_or_else(|| onto.clone())
}

/// Takes back the changes that lead from `before` to `after`. A value that someone has changed
/// again in `now` is theirs, and stays.
pub fn take_back(before: &Value, after: &Value, now: &Value) -> Value {
    carry(after, now, before)
}

fn merge(from: Option<&Value>, to: Option<&Value>, onto: Option<&Value>) -> Option<Value> {
    if from == to {
        return onto.cloned();
    }
    if from == onto {
        return to.cloned();
    }
    let is_vacant = |value: Option<&Value>| value.is_none_or(Value::is_null);
    let all_are = |kind: fn(&Value) -> bool| {
        [from, to]
            .iter()
            .all(|value| is_vacant(*value) || value.is_some_and(kind))
    };
    let (is_empty, merged) =
        if all_are(Value::is_object) && (is_vacant(onto) || onto.is_some_and(Value::is_object)) {
            let map = merge_maps(from, to, onto);
            (map.is_empty(), Value::Object(map))
        } else if all_are(Value::is_array) {
            let items = |value: Option<&Value>| value.map(as_list).unwrap_or_default();
            let list = merge_lists(&items(from), &items(to), items(onto));
            (list.is_empty(), Value::Array(list))
        } else {
            return to.cloned();
        };
    // An empty container that only the carried change would bring about is not wanted.
    match (is_empty, is_vacant(to), is_vacant(onto)) {
        (true, true, _) => to.cloned(),
        (true, _, true) => onto.cloned(),
        _ => Some(merged),
    }
}

fn merge_maps(
    from: Option<&Value>,
    to: Option<&Value>,
    onto: Option<&Value>,
) -> Map<String, Value> {
    let [from, to, onto] = [from, to, onto].map(|value| value.and_then(Value::as_object));
    let mut merged = onto.cloned().unwrap_or_default();
    for key in to.into_iter().chain(from).flat_map(Map::keys) {
        let [from, to, onto] = [from, to, onto].map(|map| map.and_then(|map| map.get(key)));
        match merge(from, to, onto) {
            Some(value) => merged.insert(key.clone(), value),
            None => merged.shift_remove(key),
        };
    }
    merged
}

fn merge_lists(from: &[Value], to: &[Value], mut onto: Vec<Value>) -> Vec<Value> {
    // Objects are edited where they stand, and we only ever add ours at the end.
    if from.len() == to.len()
        && from.iter().chain(to).all(Value::is_object)
        && onto.len() <= from.len()
    {
        for (index, (from, to)) in from
            .iter()
            .zip(to)
            .enumerate()
            .filter(|(_, (from, to))| from != to)
        {
            match onto.get_mut(index) {
                Some(item) => *item = carry(from, to, item),
                None => onto.push(to.clone()),
            }
        }
        return onto;
    }
    // An object whose flags we changed is still the one with those names.
    let is_same = |a: &Value, b: &Value| match (a.as_object(), b.as_object()) {
        (Some(a), Some(b)) if a.values().any(Value::is_string) => a
            .iter()
            .all(|(key, value)| !value.is_string() || b.get(key) == Some(value)),
        _ => a == b,
    };
    onto.retain(|item| {
        to.contains(item)
            || !from
                .iter()
                .any(|gone| !to.contains(gone) && is_same(item, gone))
    });
    for item in to {
        if !from.contains(item) && !onto.contains(item) {
            onto.push(item.clone());
        }
    }
    onto
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_undo_keeps_what_was_written_after_the_change() {
        let before = json!({ "TOKEN": "first", "MODE": "a", "on": ["x"] });
        let after = json!({ "TOKEN": "second", "MODE": "b", "NEW": "seed", "on": ["x", "y"] });
        let now =
            json!({ "TOKEN": "rotated", "MODE": "b", "NEW": "rotated", "on": ["x", "y", "z"] });
        let expected =
            json!({ "TOKEN": "rotated", "MODE": "a", "NEW": "rotated", "on": ["x", "z"] });
        assert_eq!(take_back(&before, &after, &now), expected);
    }
}
