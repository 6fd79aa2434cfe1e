//! Seeded properties of the formats: the intended value, comments untouched, and no panic on any
//! text.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::claim::{Claim, Rule};
use super::document::{Document, Format};
use super::merge::carry;

const KEYS: &[&str] = &["a", "b", "plugins", "on", "k y", "名"];
const WORDS: &[&str] = &[
    "x", "tidy", "on", "010", "", "a: b", "a #b", "it's", "\"", "\\", "é", "l\nm", " p ", "[",
    "${V}", "-",
];
const SCRAPS: &[&str] = &[
    "a", ":", ": ", " ", "  ", "\n", "\r\n", "\r", "- ", "[", "]", "{", "}", ",", "#", "'", "\"",
    "\\", "|", ">", "-", "+", "2", "&a ", "*a", "!!str ", "!", "? ", "---", "...", "%", "<<", "\t",
    "é", "=", "export ", "\u{85}", "\u{2028}", "\u{feff}", "\\x", "\\ud800",
];

fn leaf() -> impl Strategy<Value = Value> {
    let word = || select(WORDS).prop_map(Value::from);
    prop_oneof![
        word(),
        word(),
        (-2..3).prop_map(Value::from),
        any::<bool>().prop_map(Value::from),
        vec(word(), 0..3).prop_map(Value::from)
    ]
}

fn tree() -> impl Strategy<Value = Value> {
    let map = |inner: BoxedStrategy<Value>| {
        btree_map(select(KEYS), inner, 0..4).prop_map(|map| json!(map))
    };
    map(prop_oneof![5 => leaf(), 1 => Just(Value::Null)]
        .prop_recursive(2, 12, 3, map)
        .boxed())
}

fn claim() -> impl Strategy<Value = Claim> {
    let word = || select(WORDS).prop_map(Value::from);
    let rule = prop_oneof![
        leaf().prop_map(Rule::Set),
        Just(Rule::Unset),
        word().prop_map(Rule::Add),
        word().prop_map(Rule::Remove)
    ];
    (vec(select(KEYS), 1..4), rule).prop_map(|(key, rule)| Claim::new(&key, rule))
}

/// Writes a tree as a person might, drawing on `dice` for each choice of style.
fn write_yaml(value: &Value, depth: usize, width: usize, dice: &mut impl FnMut() -> u8) -> String {
    let margin = " ".repeat(depth * width);
    let mut text = String::new();
    for (key, value) in value.as_object().into_iter().flatten() {
        text += [&format!("{margin}# above\n"), "\n", "", ""][usize::from(dice() % 4)];
        text += &format!(
            "{margin}{}:",
            if key.len() == 1 || key == "plugins" {
                key.clone()
            } else {
                json!(key).to_string()
            }
        );
        let end = ["  # beside\n", "\n", "\n"][usize::from(dice() % 3)];
        text += &match value {
            Value::Object(map) if !map.is_empty() && !dice().is_multiple_of(4) => {
                format!("{end}{}", write_yaml(value, depth + 1, width, dice))
            }
            Value::Array(items) if !items.is_empty() && !dice().is_multiple_of(4) => {
                let extra = " ".repeat(usize::from(dice() % 2) * width);
                items.iter().fold(end.to_owned(), |text, item| {
                    format!("{text}{margin}{extra}- {item}{end}")
                })
            }
            Value::Null if !dice().is_multiple_of(2) => end.to_owned(),
            _ => format!(" {value}{end}"),
        };
    }
    text
}

const ENV_LINES: &[&str] = &[
    "K=a",
    "export K='b' # c",
    "# K=c",
    "",
    "L=\"x\nK=y\"",
    "KK = 1",
    "junk line",
    "K",
];

/// A file of any format as a person might save it, and claims on it.
pub fn file_and_claims() -> impl Strategy<Value = (Format, String, Vec<Claim>)> {
    let yaml = (tree(), vec(any::<u8>(), 32)).prop_map(|(tree, dice)| {
        let mut dice = dice.into_iter().cycle();
        (
            Format::Yaml,
            write_yaml(&tree, 0, 2, &mut || dice.next().unwrap()),
        )
    });
    let json = (tree(), select(&["  ", "\t", "    ", ""][..])).prop_map(|(tree, indent)| {
        (
            Format::Json,
            if indent.is_empty() {
                tree.to_string()
            } else {
                format!("{tree:#}\n").replace("  ", indent)
            },
        )
    });
    let trees = (prop_oneof![yaml, json], vec(claim(), 1..4))
        .prop_map(|((format, text), claims)| (format, text, claims));
    let rule = prop_oneof![
        Just(Rule::Unset),
        select(WORDS).prop_map(|word| Rule::Set(format!("{word}.").into()))
    ];
    let variable =
        (select(&["K", "L", "NEW"][..]), rule).prop_map(|(name, rule)| Claim::new(&[name], rule));
    let env = (
        Just(Format::Env),
        vec(select(ENV_LINES), 0..6).prop_map(|lines| lines.join("\n")),
        vec(variable, 1..4),
    );
    (
        prop_oneof![2 => trees, 1 => env],
        select(&["", "\u{feff}"][..]),
        select(&["\n", "\r\n"][..]),
    )
        .prop_map(|((format, text, claims), mark, end)| {
            (format, format!("{mark}{}", text.replace('\n', end)), claims)
        })
}

fn with_claims(tree: &Value, claims: &[Claim]) -> Value {
    let mut intended = tree.clone();
    for claim in claims.iter() {
        let _ = claim.enforce(&mut intended);
    }
    intended
}

proptest! {
    #![proptest_config(Config {
        cases: 1500,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn yaml_edits_reach_the_intended_value_and_back(
        tree in tree(),
        claims in vec(claim(), 1..4),
        dice in vec(any::<u8>(), 32),
        width in select(&[2_usize, 4][..]),
        crlf: bool,
    ) {
        let mut dice = dice.into_iter().cycle();
        let text = write_yaml(&tree, 0, width, &mut || dice.next().unwrap())
            .replace('\n', if crlf { "\r\n" } else { "\n" });
        let before = Document::parse(Format::Yaml, Some(text.clone())).unwrap();
        prop_assert_eq!(&before.tree, &tree);
        let intended = with_claims(&tree, &claims);
        let after = before
            .rewritten(&intended, &before)
            .map_err(|error| TestCaseError::fail(format!("{error:#} in {text:?}")))?;
        let edited = after.text.clone().unwrap();
        let only_adds = claims.iter().all(|claim| {
            matches!(claim.rule, Rule::Add(_))
                && !super::lookup(&tree, &claim.key).is_some_and(Value::is_object)
        });
        let kept_comments: &[&str] = if only_adds { &["# above", "# beside"] } else { &[] };
        for comment in kept_comments {
            prop_assert_eq!(
                edited.matches(comment).count(),
                text.matches(comment).count(),
                "{:?} became {:?}",
                text,
                edited
            );
        }
        prop_assert!(
            !text.contains('\r') || edited.matches('\n').count() == edited.matches("\r\n").count(),
            "{text:?} became {edited:?}"
        );
        after.rewritten(&tree, &before).map_err(|error| {
            TestCaseError::fail(format!("{error:#} going from {edited:?} to {text:?}"))
        })?;
    }

    #[test]
    fn json_edits_keep_the_order_and_the_style(
        tree in tree(),
        claims in vec(claim(), 1..4),
        indent in select(&["  ", "\t", "    "][..]),
    ) {
        let styled = |tree: &Value| {
            format!("{tree:#}\n")
                .replace("  ", indent)
                .replace('\n', "\r\n")
        };
        let tree = with_claims(&tree, &[Claim::new(&["last"], Rule::Set(1.into()))]);
        let before = Document::parse(Format::Json, Some(styled(&tree))).unwrap();
        let intended = with_claims(&tree, &claims);
        let expected = styled(if intended == tree { &tree } else { &intended });
        prop_assert_eq!(
            before.rewritten(&intended, &before).unwrap().text.unwrap(),
            expected
        );
    }

    #[test]
    fn a_merge_undoes_our_change_and_keeps_anothers(
        tree in tree(),
        claims in vec(claim(), 1..4),
        theirs in leaf(),
    ) {
        let ours = with_claims(&tree, &claims);
        let with_theirs =
            |tree: &Value| with_claims(tree, &[Claim::new(&["theirs"], Rule::Set(theirs.clone()))]);
        prop_assert_eq!(carry(&ours, &tree, &with_theirs(&ours)), with_theirs(&tree));
    }

    #[test]
    fn env_edits_change_only_the_lines_of_their_key(
        lines in vec(select(ENV_LINES), 0..6),
        value in vec(select(WORDS), 0..4).prop_map(|words| words.concat() + "."),
        is_unset: bool,
    ) {
        let before = Document::parse(Format::Env, Some(lines.join("\n"))).unwrap();
        let claim = Claim::new(
            &["K"],
            if is_unset {
                Rule::Unset
            } else {
                Rule::Set(value.into())
            },
        );
        let after = before
            .rewritten(&with_claims(&before.tree, &[claim]), &before)
            .unwrap();
        let others = |document: &Document| -> Vec<String> {
            let is_other = |line: &&str| {
                !line.is_empty()
                    && *line != "K"
                    && !line.trim_start_matches("export ").starts_with("K=")
            };
            document
                .text
                .as_ref()
                .unwrap()
                .lines()
                .filter(is_other)
                .map(str::to_owned)
                .collect()
        };
        prop_assert_eq!(others(&after), others(&before));
        prop_assert_eq!(
            after.rewritten(&before.tree, &before).unwrap().tree,
            before.tree
        );
    }

    #[test]
    fn an_edit_of_any_text_reads_back_as_intended(
        scraps in vec(select(SCRAPS), 0..12),
        format in select(&[Format::Yaml, Format::Env][..]),
    ) {
        let start = if format == Format::Yaml { "k: " } else { "k=" };
        let Ok(before) = Document::parse(format, Some(format!("{start}{}", scraps.concat())))
        else {
            return Ok(());
        };
        let intended = with_claims(
            &before.tree,
            &[Claim::new(&["new"], Rule::Set("value".into()))],
        );
        match before.rewritten(&intended, &before) {
            // The text is parsed afresh, so that this does not rest on the editor's own check.
            Ok(after) => {
                prop_assert_eq!(Document::parse(format, after.text).unwrap().tree, intended)
            }
            // Only YAML has forms that cannot be edited in place.
            Err(error) => prop_assert!(format == Format::Yaml, "{error:#}"),
        }
    }
}
