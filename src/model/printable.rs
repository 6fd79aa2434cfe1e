//! Strangers' text, made safe to show on a terminal.

/// These make a terminal show text in another order than it has.
const DIRECTION_MARKS: [std::ops::RangeInclusive<char>; 2] =
    ['\u{202a}'..='\u{202e}', '\u{2066}'..='\u{2069}'];

/// Keeps the line breaks, and spells out every other character that would control the terminal.
pub fn printable(text: &str) -> String {
    escape_controls(&text.replace("\r\n", "\n"), |c| {
        c.escape_unicode().to_string()
    })
}

/// The same JSON value, with the terminal controls escaped that serde_json leaves as they are.
pub fn printable_json(json: &str) -> String {
    escape_controls(json, |c| format!("\\u{:04x}", u32::from(c)))
}

fn escape_controls(text: &str, escape: impl Fn(char) -> String) -> String {
    let mut shown = String::new();
    for c in text.chars() {
        if controls_terminal(c) {
            shown += &escape(c);
        } else {
            shown.push(c);
        }
    }
    shown
}

fn controls_terminal(c: char) -> bool {
    let turns_text = DIRECTION_MARKS.iter().any(|marks| marks.contains(&c));
    turns_text || (c.is_control() && !matches!(c, '\n' | '\t'))
}

/// `printable`, on one line.
pub fn printable_line(text: &str) -> String {
    printable(&text.split_whitespace().collect::<Vec<_>>().join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_controls_a_terminal_is_spelt_out() {
        let text = "a\u{1b}[2J 名\r\n\u{9b}\u{202e}\"b\"\r";
        assert_eq!(
            printable(text),
            "a\\u{1b}[2J 名\n\\u{9b}\\u{202e}\"b\"\\u{d}"
        );
        assert_eq!(
            printable_json("\"\u{9b}\u{202e}名\""),
            "\"\\u009b\\u202e名\""
        );
        assert_eq!(printable_line(" a\n\tb\u{7} "), "a b\\u{7}");
    }
}
