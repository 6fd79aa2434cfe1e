//! Takes secrets and personal details out of text before it is shown or stored.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};
use regex_lite::{Captures, Regex};
use serde_json::Value;

use crate::model::{SHORTEST_SECRET, Secret, Sha256, is_common_value, may_be_secret, tokens_in};

const MASK: &str = "[redacted]";
/// In a message, each line that quotes the gateway's output begins with the first of these. The
/// second comes before such a quote at the end of a line.
pub const OUTPUT_MARGIN: &str = "  | ";
pub const LAST_OUTPUT: &str = "; its last output was: ";

/// What Python's `quote` escapes.
const URL_RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~')
    .remove(b'/');

/// Text that looks private.
struct Pattern {
    /// Its first group is the part that stays.
    source: &'static str,
    /// A quick test that every line with a match passes, given the line in lower case. Most lines
    /// pass none, and the search is slow.
    may_match: fn(&str) -> bool,
    compiled: OnceLock<Regex>,
}

static PRIVATE: [Pattern; 9] = [
    Pattern::new(r#"(://[^\s?"']*\?)[^\s"'<>]+"#, |line| {
        line.contains('?') && line.contains("://")
    }),
    Pattern::new(
        r#"(\b(?:GET|POST|PUT|PATCH|DELETE) /[^\s?]*\?)[^\s"']+"#,
        |line| line.contains('?') && line.contains(" /"),
    ),
    Pattern::new(r"(://)[^\s/@]+@", |line| {
        line.contains('@') && line.contains("://")
    }),
    Pattern::new(
        r"(?i)(\bbearer\s+|authorization\W+basic\s+)[\w.~+/=-]+",
        |line| line.contains("bearer") || line.contains("basic"),
    ),
    Pattern::new(r"()\beyJ[\w-]+\.[\w-]+\.[\w-]*", |line| {
        line.contains("eyj")
    }),
    Pattern::new(
        r#"(?i)((?:api[_-]?key|token|secret|password)["']?\s*[=:]\s*["']?)[^\s"',;&\[]{6,}"#,
        |line| {
            ["key", "token", "secret", "password"]
                .iter()
                .any(|word| line.contains(word))
        },
    ),
    Pattern::new(r"()[\w.+%-]+@[\w-]+(?:\.[\w-]+)*\.[A-Za-z]{2,}\b", |line| {
        line.contains('@')
    }),
    Pattern::new(r"(^|[^\w:.+])\+\d(?:[ ().-]{0,2}\d){7,14}\b", |line| {
        line.contains('+')
    }),
    Pattern::new(
        r"(^|[^\w.-])(?:1[3-9]\d{9}|(?:\(\d{3}\) ?|\d{3}[-.])\d{3}[-.]\d{4})\b",
        |line| {
            has_run(line, 8, |byte| {
                byte.is_ascii_digit() || b"-.".contains(&byte)
            })
        },
    ),
];
static LONG_HEX: Pattern = Pattern::new(r"(sha256\W{1,3})?([0-9a-fA-F]{32,})", |line| {
    has_run(line, 32, |byte| byte.is_ascii_hexdigit())
});

impl Pattern {
    const fn new(source: &'static str, may_match: fn(&str) -> bool) -> Self {
        Self {
            source,
            may_match,
            compiled: OnceLock::new(),
        }
    }

    /// `lower` is the text in lower case, as it was before any pattern changed it.
    fn replace(&self, text: String, lower: &str, with: impl FnMut(&Captures) -> String) -> String {
        if !(self.may_match)(lower) {
            return text;
        }
        let regex = self
            .compiled
            .get_or_init(|| Regex::new(self.source).expect("a valid pattern"));
        regex.replace_all(&text, with).into_owned()
    }
}

fn has_run(text: &str, length: usize, belongs: impl Fn(u8) -> bool) -> bool {
    let mut runs = text.as_bytes().split(|byte| !belongs(*byte));
    runs.any(|run| run.len() >= length)
}

/// Replaces the secrets that it has been told, and text that looks like one.
#[derive(Clone, Default)]
pub struct Redactor {
    secrets: Vec<Secret>,
    own_hashes: BTreeSet<Sha256>,
}

impl Redactor {
    pub fn learn(&mut self, secrets: impl IntoIterator<Item = Secret>) {
        for secret in secrets {
            let pieces = pieces_of(secret.expose());
            let lines = pieces.iter().filter(|piece| !is_common_value(piece));
            // Hermes drops the characters outside ASCII from a key in `.env`.
            let forms = lines
                .flat_map(|line| [line.clone(), line.chars().filter(char::is_ascii).collect()]);
            let forms = forms.filter(|form| form.len() >= SHORTEST_SECRET);
            self.secrets
                .extend(forms.flat_map(|form| spellings(&form)).map(Secret::new));
        }
        // A secret that contains another must go first.
        self.secrets
            .sort_by(|a, b| (b.expose().len(), b.expose()).cmp(&(a.expose().len(), a.expose())));
        self.secrets.dedup();
    }

    /// Registers our own hashes, which look like tokens but must stay readable.
    pub fn spare(&mut self, hashes: impl IntoIterator<Item = Sha256>) {
        self.own_hashes.extend(hashes);
    }

    pub fn hide_secrets(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for secret in &self.secrets {
            if text.contains(secret.expose()) {
                text = text.replace(secret.expose(), MASK);
            }
        }
        text
    }

    /// Where to cut a line that goes on after `start`, so that no secret is split.
    pub fn safe_cut(&self, start: &[u8]) -> usize {
        let longest = self
            .secrets
            .first()
            .map_or(0, |secret| secret.expose().len());
        let mut cut = start.len().saturating_sub(longest);
        let begins_before = |cut: usize, secret: &Secret| {
            let secret = secret.expose().as_bytes();
            (cut.saturating_sub(secret.len() - 1)..cut).find(|at| start[*at..].starts_with(secret))
        };
        while let Some(at) = self
            .secrets
            .iter()
            .find_map(|secret| begins_before(cut, secret))
        {
            cut = at;
        }
        if cut == 0 { start.len() } else { cut }
    }

    /// For text that leaves the machine. The gateway's output holds conversations, so every quote of
    /// it is taken out too.
    pub fn for_sending(&self, text: &str) -> String {
        let own_lines = text.split('\n').filter(|line| !is_gateway_output(line));
        let own_words: Vec<&str> = own_lines
            .map(|line| {
                line.split_once(LAST_OUTPUT)
                    .map_or(line, |(words, _)| words)
            })
            .collect();
        self.hide_all(&own_words.join("\n"))
    }

    /// Known secrets, and whatever looks like a token, an e-mail address, a phone number or a URL's
    /// query.
    pub fn hide_all(&self, text: &str) -> String {
        let mask = |found: &Captures| {
            let ending = if found[0].ends_with('@') { "@" } else { "" };
            format!("{}{MASK}{ending}", &found[1])
        };
        let text = self.hide_secrets(text);
        let lower = text.to_ascii_lowercase();
        let text = PRIVATE
            .iter()
            .fold(text, |text, pattern| pattern.replace(text, &lower, mask));
        let is_ours = |found: &Captures| {
            found.get(1).is_some()
                || found[2]
                    .parse()
                    .is_ok_and(|hash| self.own_hashes.contains(&hash))
        };
        LONG_HEX.replace(text, &lower, |found| {
            if is_ours(found) {
                found[0].to_owned()
            } else {
                MASK.into()
            }
        })
    }
}

/// Whether the line of a message quotes the gateway, however far it has been indented since.
pub fn is_gateway_output(line: &str) -> bool {
    line.trim_start().starts_with(OUTPUT_MARGIN.trim_start())
}

/// Passes the prose in a JSON answer through `hide`. A secret that happens to equal a version or a
/// tier must not spoil that field.
pub fn hide_in_json(value: Value, hide: &dyn Fn(&str) -> String) -> Value {
    const NOT_PROSE: [&str; 8] = [
        "version",
        "tier",
        "state",
        "owner",
        "outcome",
        "generation",
        "kind",
        "cause",
    ];
    let field = |(key, value): (String, Value)| match value {
        Value::String(_) if NOT_PROSE.contains(&key.as_str()) => (key, value),
        _ => (key, hide_in_json(value, hide)),
    };
    match value {
        Value::String(text) => hide(&text).into(),
        Value::Array(items) => items
            .into_iter()
            .map(|item| hide_in_json(item, hide))
            .collect(),
        Value::Object(map) => Value::Object(map.into_iter().map(field).collect()),
        other => other,
    }
}

/// The lines of a secret, and the parts of it that a program may use, and so quote, by themselves.
fn pieces_of(whole: &str) -> Vec<String> {
    let lines = whole.lines().map(str::trim);
    let mut pieces: Vec<String> = lines.chain(tokens_in(whole)).map(str::to_owned).collect();
    // An app's password is shown in groups, and sent without the spaces.
    pieces.push(whole.replace(' ', ""));
    let address = url::Url::parse(whole).ok();
    if let Some(password) = address.as_ref().and_then(url::Url::password) {
        let decoded = percent_encoding::percent_decode_str(password).decode_utf8_lossy();
        pieces.extend([password.to_owned(), decoded.into_owned()]);
    } else if let Ok(Value::Object(fields)) = serde_json::from_str(whole) {
        let texts = fields
            .iter()
            .filter_map(|(key, value)| Some((key, value.as_str()?)));
        let secret = texts.filter(|(key, text)| may_be_secret(key, text));
        pieces.extend(secret.flat_map(|(_, text)| text.lines().map(str::to_owned)));
    } else if let Some((_, password)) = whole.split_once(':')
        && !whole.contains("://")
    {
        // This is how a login is sent, in the header `Authorization`.
        pieces.push(BASE64_STANDARD.encode(whole));
        pieces.extend(may_be_secret("", password).then(|| password.to_owned()));
    }
    pieces.sort();
    pieces.dedup();
    pieces
}

/// A secret as it is, and as Python's `repr` of it or of its bytes, JSON and a URL would spell it.
fn spellings(secret: &str) -> [String; 10] {
    let quoted = percent_encoding::utf8_percent_encode(secret, URL_RESERVED).to_string();
    let json = secret.replace('\\', "\\\\").replace('"', "\\\"");
    let escaped_bytes = secret.as_bytes().escape_ascii().to_string();
    let bytes_repr = escaped_bytes.replace("\\\"", "\"");
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    [
        secret.to_owned(),
        secret.replace('\\', "\\\\").replace('\'', "\\'"),
        json.encode_utf16().map(escape).collect(),
        url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
        quoted.replace('/', "%2F"),
        quoted,
        bytes_repr.replace("\\'", "'"),
        bytes_repr,
        // An error that quotes another one's message.
        secret.replace('\\', "\\\\\\\\"),
        json,
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_private_text_is_hidden() {
        let mut redactor = Redactor::default();
        redactor.learn([Secret::new("ock_known"), Secret::new("ock_known_longer")]);
        let cases = [
            ("key ock_known_longer, ock_known", "key #, #"),
            (
                "Authorization: Bearer abc.DEF-123==",
                "Authorization: Bearer #",
            ),
            (
                "jwt eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln_-x end",
                "jwt # end",
            ),
            ("id tok_0123456789abcdef0123456789abcdef", "id tok_#"),
            ("from ann.lee+x@mail.example.org.", "from #."),
            (
                "call +44 20 7946 0958, +15555550123 or (555) 555-0123",
                "call #, # or #",
            ),
            ("手机13812345678。", "手机#。"),
            (
                "wss://relay.example/ws?apiKey=abc&x=1 closed",
                "wss://relay.example/ws?# closed",
            ),
            ("\"GET /hook?code=77 HTTP/1.1\"", "\"GET /hook?# HTTP/1.1\""),
            ("via http://me:pw@proxy:3128/", "via http://#@proxy:3128/"),
            ("{\"password\": \"hunter22\"}", "{\"password\": \"#\"}"),
        ];
        for (text, expected) in cases {
            let hidden = redactor.hide_all(text);
            assert_eq!(hidden, expected.replace('#', MASK));
            assert_eq!(
                redactor.hide_all(&hidden),
                hidden,
                "`logs` redacts a second time"
            );
        }
    }

    #[test]
    fn a_secret_that_hermes_has_stripped_to_ascii_is_hidden_in_every_spelling() {
        let mut redactor = Redactor::default();
        redactor.learn([Secret::new("pä ss'word"), Secret::new("密码密码")]);
        assert_eq!(
            redactor.hide_secrets("p ss'word p+ss%27word p ss\\'word"),
            [MASK; 3].join(" ")
        );
    }

    #[test]
    fn a_piece_of_a_secret_is_hidden_by_itself_and_a_common_value_never() {
        let mut redactor = Redactor::default();
        let secrets = [
            "https://hooks.example/T0/Xy7Kq2Lm9Zp4Rs",
            "postgres://me:p%40ssword@db/app",
            "sk-a1b2c3d4e5f6,sk-f6e5d4c3b2a1",
            "true",
        ];
        redactor.learn(secrets.map(Secret::new));
        assert_eq!(
            redactor.hide_secrets("POST /T0/Xy7Kq2Lm9Zp4Rs p@ssword sk-f6e5d4c3b2a1 true"),
            format!("POST /T0/{MASK} {MASK} {MASK} true")
        );
    }

    #[test]
    fn a_secret_is_hidden_in_the_forms_that_a_request_gives_it() {
        let cases = [
            ("bob:correcthorse", "correcthorse"),
            ("bob:correcthorse", "Ym9iOmNvcnJlY3Rob3JzZQ=="),
            (r#"{"user": "bob", "pw": "opensesame"}"#, "opensesame"),
            ("a/b+c d&e", "a%2Fb%2Bc%20d%26e"),
            ("abcd efgh ijkl", "abcdefghijkl"),
        ];
        for (secret, form) in cases {
            let mut redactor = Redactor::default();
            redactor.learn([secret, "proxy.example:8080"].map(Secret::new));
            assert_eq!(
                redactor.hide_secrets(&format!("bob {form} 8080")),
                format!("bob {MASK} 8080")
            );
        }
    }

    #[test]
    fn no_quote_of_the_gateways_output_is_sent() {
        let text = format!(
            "it ended{LAST_OUTPUT}a chat\n{OUTPUT_MARGIN}more of it\n  {OUTPUT_MARGIN}indented\nGoing back failed"
        );
        assert_eq!(
            Redactor::default().for_sending(&text),
            "it ended\nGoing back failed"
        );
    }

    #[test]
    fn ordinary_lines_and_our_own_hashes_are_left() {
        let mut redactor = Redactor::default();
        let ours = Sha256::of("a wheel");
        redactor.spare([ours]);
        let text = format!(
            "2026-12-25T16:24:17.123+08:00 pid 4312 at 1798215857 on 127.0.0.1:8644 generation 9f2c51d0a4e7b3861c05d2ef \
             {ours} sha256 {} psy-core@0.5.1 version 1.2.3+20261225 tokens: 128000 why?",
            Sha256::of("another")
        );
        assert_eq!(redactor.hide_all(&text), text);
    }
}
