//! Tells a variable's or an input's value that may be secret from one that plainly cannot be.
//!
//! A name proves nothing, so a value is secret unless its form says otherwise. The exceptions keep
//! words and numbers that any log has from being masked.

use url::Url;

use super::secret::looks_secret;

/// How a setting refers to a secret. The name of its variable and a `}` follow.
pub const SECRET_REFERENCE: &str = "{secret:";
/// Masking a shorter value would shred ordinary words and numbers.
pub const SHORTEST_SECRET: usize = 4;
/// A longer word could be a password.
const LONGEST_PLAIN_WORD: usize = 7;
const LONGEST_PLAIN_NUMBER: usize = 5;
const SHORTEST_TOKEN: usize = 12;

/// No owner takes one of these for a secret, whatever it is called.
const COMMON_VALUES: &str = "true false none null auto default enabled disabled always never \
    empty unset test dummy debug info warning error critical verbose local localhost production \
    development standard ollama hermes hermesctl gateway";
/// The last words of names that hold secrets, besides those of `looks_secret`.
const SECRET_WORDS: &str = "auth authorization cookie credential credentials creds keys pass pat pin \
    pw pwd";
/// The last words of names that choose one of a program's own options.
const SETTING_WORDS: &str = "backend env format host lang level locale mode model platform \
    provider region timezone type tz";
/// The parts of an API's address that every user of it has.
const API_WORDS: &str = "anthropic api chat completions inference openai simple ws";

pub fn may_be_secret(name: &str, value: &str) -> bool {
    let value = value.trim();
    if is_common_value(value) {
        return false;
    }
    if is_named_secret(name) {
        return true;
    }
    let subject = name.trim_end_matches("_NAME");
    let is_option = has_word(SETTING_WORDS, &last_word(subject)) && !value.contains("://");
    let is_plain = is_short_word(value)
        || is_plain_number(value)
        || is_plain_address(value)
        || is_path(value)
        || (is_option && is_made_of_words(value));
    !is_plain || has_token(value)
}

/// Whether it is no secret under any name.
pub fn is_common_value(value: &str) -> bool {
    value.len() < SHORTEST_SECRET || has_word(COMMON_VALUES, &value.to_ascii_lowercase())
}

/// Whether the name itself says so, as `DB_PASS` and `OPENROUTER_API_KEY_2` do.
pub fn is_named_secret(name: &str) -> bool {
    let word = last_word(name);
    looks_secret(&word) || has_word(SECRET_WORDS, &word)
}

/// Whether the value is so unlike a word, a name or an address that it is a secret wherever it stands.
pub fn looks_like_key(value: &str) -> bool {
    let has = |kind: fn(char) -> bool| value.contains(kind);
    let is_mixed = has(|c| c.is_ascii_digit()) && has(|c| c.is_ascii_alphabetic());
    let is_one_piece = !value.contains(['/', ' ', '@', ':', '.']);
    has_token(value) || (value.len() >= SHORTEST_TOKEN && is_mixed && is_one_piece)
}

/// Whether a value under this key of a settings file is secret. A short one is more likely a
/// setting, such as `record_key: ctrl+b`.
pub fn is_secret_setting(key: &str, value: &str) -> bool {
    if value.starts_with(SECRET_REFERENCE) {
        return false;
    }
    if looks_secret(key) {
        return value.len() >= 8 && !value.starts_with("${");
    }
    is_named_secret(key) && looks_like_key(value) && !value.contains("${")
}

pub fn has_token(value: &str) -> bool {
    tokens_in(value).next().is_some()
}

/// The pieces of a value that look random. An error may quote only one of them: the path of a
/// webhook, or one key of a list.
pub fn tokens_in(value: &str) -> impl Iterator<Item = &str> {
    let is_random = |run: &str| {
        let has = |kind: fn(&u8) -> bool| run.as_bytes().iter().any(kind);
        let capitals = run.bytes().filter(u8::is_ascii_uppercase).count();
        let is_mixed = has(u8::is_ascii_digit) || capitals * 3 > run.len();
        run.len() >= SHORTEST_TOKEN && has(u8::is_ascii_alphabetic) && is_mixed
    };
    let pieces = value.split(|c: char| !c.is_ascii_alphanumeric() && !"-_+".contains(c));
    pieces.filter(move |piece| piece.split(['-', '_']).any(is_random))
}

fn has_word(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

/// A number at the end, as in `KEY_2`, is no word.
fn last_word(name: &str) -> String {
    let name = name.trim_end_matches(|c: char| !c.is_ascii_alphabetic());
    let word = name.rsplit(['_', '-', '.']).next().unwrap_or_default();
    word.to_ascii_lowercase()
}

fn is_short_word(value: &str) -> bool {
    let is_one_case = value.bytes().all(|it| it.is_ascii_lowercase())
        || value.bytes().all(|it| it.is_ascii_uppercase());
    value.len() <= LONGEST_PLAIN_WORD && is_one_case
}

fn is_made_of_words(value: &str) -> bool {
    let is_word = |word: &str| {
        // A model's name may end in its version, as `llama3` does.
        let letters = word
            .strip_suffix(|c: char| c.is_ascii_digit())
            .unwrap_or(word);
        word.len() <= 4
            || letters.bytes().all(|it| it.is_ascii_alphabetic())
            || word.parse::<u32>().is_ok()
    };
    value.split(['-', '_', '/', '.', ':']).all(is_word)
}

/// A port, a limit, a version, a period, or an IP address.
fn is_plain_number(value: &str) -> bool {
    let digits = value
        .trim_start_matches(['-', 'v'])
        .trim_end_matches(['s', 'm', 'h', 'd']);
    let is_plain = |group: &str| {
        let is_round = |number: u64| number.is_multiple_of(1000) || number.is_power_of_two();
        group
            .parse()
            .is_ok_and(|number| group.len() <= LONGEST_PLAIN_NUMBER || is_round(number))
    };
    digits.split(['.', ':']).all(is_plain)
}

/// An address with no login, no query, and no path of the user's own.
fn is_plain_address(value: &str) -> bool {
    let is_common = |part: &str| {
        let is_version = part
            .strip_prefix('v')
            .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()) && rest.len() <= 6);
        part.is_empty() || is_version || has_word(API_WORDS, part)
    };
    Url::parse(value).is_ok_and(|url| {
        let has_login = !url.username().is_empty() || url.password().is_some();
        url.has_host()
            && !has_login
            && url.query().is_none()
            && url.fragment().is_none()
            && url.path().split('/').all(is_common)
    })
}

fn is_path(value: &str) -> bool {
    let has_drive = value.get(1..3) == Some(":\\");
    let has_root = ["/", "~/", "./", "../"]
        .iter()
        .any(|it| value.starts_with(it));
    (has_drive || has_root) && !value.contains(['+', '='])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_secret_under_any_name_unless_it_plainly_cannot_be() {
        let secret = [
            ("GITHUB_PAT", "ghp_abcDEF123"),
            ("OPENROUTER_API_KEY_2", "sk-or"),
            ("DB_PASS", "dragon"),
            ("DOOR_PIN", "4821"),
            (
                "SLACK_WEBHOOK_URL",
                "https://hooks.example/services/T0/B0/abc",
            ),
            ("NTFY", "https://ntfy.example/my-topic"),
            ("DATABASE_URL", "postgres://me:pw@db/app"),
            ("FEED", "https://a.example/?k=1"),
            ("BIN", "https://en8x2k4j9q1m7z.example"),
            ("X", "hunter2"),
            ("X", "swordfish"),
            ("X", "482913"),
            ("X", "abcd efgh ijkl mnop"),
            ("X", "/k3Jd9sLq0pXw7Rt/Zy"),
            ("NOTES_MODE", "canary-7f3a9c2e"),
        ];
        let ordinary = [
            ("ALLOW_ALL", "True"),
            ("USE_TOKEN", "false"),
            ("OPENAI_API_KEY", "none"),
            ("PORT", "8644"),
            ("MAX_TOKENS", "128000"),
            ("TEMPERATURE", "0.75"),
            ("TIMEOUT", "120s"),
            ("LISTEN", "127.0.0.1:8644"),
            ("NOTES_MODE", "quiet"),
            ("STYLE", "brief"),
            ("LLM_MODEL", "anthropic/claude-opus-4.6"),
            ("TZ", "America/Los_Angeles"),
            ("MODEL", "llama3.1:8b"),
            ("OPENAI_MODEL_NAME", "gpt-4o-mini"),
            ("WHO", "hermesctl"),
            ("BASE_URL", "https://api.example/api/v1"),
            ("TERMINAL_CWD", "/home/ann/my projects"),
            ("KEY_FILE", "~/.ssh/id"),
            ("EMPTY", ""),
        ];
        for (name, value) in secret {
            assert!(may_be_secret(name, value), "{name}={value}");
        }
        for (name, value) in ordinary {
            assert!(!may_be_secret(name, value), "{name}={value}");
        }
    }

    #[test]
    fn a_setting_is_secret_by_its_key_and_its_value() {
        let cases = [
            ("api_key", "sk-or-v1-abc", true),
            ("api_keys", "canary-7f3a9c2e", true),
            ("Authorization", "Bearer k3Jd9sLq0pXw7Rt", true),
            ("Authorization", "Bearer ${TOKEN_FOR_NOTES_2}", false),
            ("auth", "client_credentials", false),
            ("record_key", "ctrl+b", false),
        ];
        for (key, value, expected) in cases {
            assert_eq!(is_secret_setting(key, value), expected, "{key}: {value}");
        }
    }
}
