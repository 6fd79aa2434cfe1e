//! Scalars by YAML 1.1's rules, which PyYAML follows: `on` is true, `010` is 8 and `12:30` is 750.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::{Value, json};

/// The one key of a mapping that stands for a scalar with no JSON form, such as a date. No YAML
/// text has a NUL.
pub const OPAQUE: &str = "\0";

static TYPED: LazyLock<Regex> = LazyLock::new(|| {
    let integer = r"[-+]?(?:0b[01_]+|0[0-7_]*|0x[0-9a-fA-F_]+|[1-9][0-9_]*(?::[0-5]?[0-9])*)";
    let float = r"(?:[-+]?[0-9][0-9_]*\.[0-9_]*|\.[0-9][0-9_]*)(?:[eE][-+][0-9]+)?";
    let odd_float =
        r"[-+]?[0-9][0-9_]*(?::[0-5]?[0-9])+\.[0-9_]*|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)";
    let time = r"(?:[Tt]|[ \t]+)[0-9]{1,2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]*)?(?:[ \t]*(?:Z|[-+][0-9]{1,2}(?::[0-9]{2})?))?";
    let date = format!(r"[0-9]{{4}}-(?:[0-9]{{2}}-[0-9]{{2}}|[0-9]{{1,2}}-[0-9]{{1,2}}{time})");
    Regex::new(&format!(
        "^(?:(?<integer>{integer})|(?<float>{float})|{odd_float}|{date})$"
    ))
    .expect("a valid pattern")
});

/// What an unquoted scalar means.
pub fn resolve(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => return Value::Null,
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            return true.into();
        }
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            return false.into();
        }
        _ if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => {
            return text.into();
        }
        _ => {}
    }
    // Most numbers are ordinary, and spare us compiling the pattern.
    if let Some(number) = text
        .parse::<serde_json::Number>()
        .ok()
        .filter(|n| n.to_string() == text && !text.contains('e'))
    {
        return number.into();
    }
    let Some(found) = TYPED.captures(text) else {
        return text.into();
    };
    let digits = text.replace('_', "");
    let number = if found.name("integer").is_some() {
        integer(&digits).map(Value::from)
    } else {
        found
            .name("float")
            .and_then(|_| serde_json::Number::from_f64(digits.parse().ok()?))
            .map(Value::from)
    };
    number.unwrap_or_else(|| opaque(text))
}

pub fn opaque(spelling: &str) -> Value {
    json!({ OPAQUE: spelling })
}

fn integer(text: &str) -> Option<i64> {
    let digits = text.trim_start_matches(['+', '-']);
    let size = match (digits.strip_prefix("0b"), digits.strip_prefix("0x")) {
        (Some(binary), _) => i64::from_str_radix(binary, 2).ok()?,
        (_, Some(hex)) => i64::from_str_radix(hex, 16).ok()?,
        _ if digits.starts_with('0') => i64::from_str_radix(digits, 8).ok()?,
        _ => digits.split(':').try_fold(0_i64, |sum, part| {
            sum.checked_mul(60)?.checked_add(part.parse().ok()?)
        })?,
    };
    Some(if text.starts_with('-') { -size } else { size })
}

/// Unquoted only where no YAML reader, old or new, could take it for anything but this string.
pub fn spell_string(text: &str) -> String {
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_' || c == '/')
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-./".contains(c));
    if is_word && resolve(text).is_string() && !matches!(text, "y" | "Y" | "n" | "N") {
        return text.to_owned();
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '\n' => quoted.push_str("\\n"),
            '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                quoted.push_str(&format!("\\u{:04X}", c as u32))
            }
            _ if c.is_control() => quoted.push_str(&format!("\\x{:02X}", c as u32)),
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}

/// PyYAML takes `1e21` for a string: a float needs a point, and a sign on its exponent.
pub fn spell_number(number: &serde_json::Number) -> String {
    let text = number.to_string();
    let Some((mantissa, exponent)) = text.split_once('e') else {
        return text;
    };
    let point = if mantissa.contains('.') { "" } else { ".0" };
    let sign = if exponent.starts_with(['-', '+']) {
        ""
    } else {
        "+"
    };
    format!("{mantissa}{point}e{sign}{exponent}")
}
