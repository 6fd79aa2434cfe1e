//! Holds `docs/reference.md` to the source: each command with its flags, and each key of `hermesctl.toml`.

use clap::{Arg, Command};
use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::command_line::Cli;
use super::help::GROUPS;
use crate::kinds::file_schema;

const HEAD: &str = "# Reference

This page is generated from the source, by `UPDATE_EXPECT=1 cargo test --bin hermesctl reference`.
[Output and scripts](commands.md) has the exit codes and the JSON, and [hermesctl.toml](configuration.md) explains the file.
";

fn cell(text: &str) -> String {
    Vec::from_iter(text.split_whitespace())
        .join(" ")
        .replace('|', "\\|")
}

fn flag_rows<'a>(arguments: impl Iterator<Item = &'a Arg>) -> String {
    let row = |argument: &Arg| {
        let value = argument
            .get_value_names()
            .map_or(argument.get_id().as_str().to_uppercase(), |it| it.join(" "));
        let flags = argument
            .get_short()
            .map(|it| format!("-{it}"))
            .into_iter()
            .chain(argument.get_long().map(|it| format!("--{it}")));
        let takes_value = argument.get_action().takes_values();
        let name = format!(
            "{} {}",
            Vec::from_iter(flags).join(", "),
            if takes_value { &value } else { "" }
        );
        let default = argument
            .get_default_values()
            .first()
            .filter(|_| takes_value)
            .map(|it| format!(" [default: {}]", it.display()));
        let help =
            argument.get_help().unwrap_or_default().to_string() + &default.unwrap_or_default();
        format!("| `{}` | {} |\n", name.trim(), cell(&help))
    };
    let rows: String = arguments.filter(|it| !it.is_hide_set()).map(row).collect();
    if rows.is_empty() {
        rows
    } else {
        format!("\n| Argument | Meaning |\n|---|---|\n{rows}")
    }
}

fn section(command: &Command, above: &str) -> String {
    let name = format!("{above} {}", command.get_name());
    let own = format!(
        "\n### {name}\n\n{}.\n{}",
        command.get_about().unwrap_or_default(),
        flag_rows(command.get_arguments())
    );
    let below = command.get_subcommands().filter(|it| !it.is_hide_set());
    own + &String::from_iter(below.map(|it| section(it, &name)))
}

/// A table's keys, with `NAME` for one that the user chooses.
fn key_rows(schema: &Value, root: &Value, above: &str, rows: &mut String) {
    if let Some(name) = schema["$ref"].as_str().and_then(|it| it.strip_prefix('#')) {
        // The forms of a value, and a table that has itself in it, are explained in words.
        if !name.ends_with("ValueSpec") && !above.ends_with("fallback.") {
            key_rows(root.pointer(name).unwrap(), root, above, rows);
        }
    }
    for (name, inner) in schema["properties"].as_object().into_iter().flatten() {
        let default =
            Some(&inner["default"]).filter(|it| it.is_string() || it.is_number() || **it == true);
        let about = inner["description"].as_str().unwrap_or_default().to_owned()
            + &default
                .map(|it| format!(" [default: {it}]"))
                .unwrap_or_default();
        let row = format!("| `{above}{name}` | {} |\n", cell(&about));
        if !about.is_empty() && !rows.contains(&format!("`{above}{name}` |")) {
            rows.push_str(&row);
        }
        key_rows(inner, root, &format!("{above}{name}."), rows);
    }
    if schema["additionalProperties"].is_object() {
        key_rows(
            &schema["additionalProperties"],
            root,
            &format!("{above}NAME."),
            rows,
        );
    }
    let forms = ["anyOf", "oneOf", "allOf"]
        .into_iter()
        .filter_map(|it| schema[it].as_array())
        .flatten();
    for inner in forms.chain(schema.get("items")) {
        key_rows(inner, root, above, rows);
    }
}

#[test]
fn the_reference_is_that_of_the_source() {
    let cli = Cli::whole();
    let mut text = format!(
        "{HEAD}\n## Every command\n{}",
        flag_rows(cli.get_arguments())
    );
    for (title, names) in GROUPS {
        text += &format!("\n## {title}\n");
        text.extend(
            names
                .iter()
                .map(|it| section(cli.find_subcommand(it).unwrap(), "hermesctl")),
        );
    }
    text += "\n## Keys\n\n| Key | Meaning |\n|---|---|\n";
    let schema = file_schema(SchemaSettings::draft07().into_generator()).to_value();
    key_rows(&schema, &schema, "", &mut text);
    expect_test::expect_file![concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference.md")]
        .assert_eq(&text);
}
