//! The JSON Schemas, judged by a validator that is not ours.

use crate::support::*;

const VALIDATE: &str = "import json, sys, tomllib, jsonschema\n\
    schema = json.loads(sys.argv[1])\njsonschema.Draft7Validator.check_schema(schema)\n\
    errors = jsonschema.Draft7Validator(schema).iter_errors(tomllib.loads(sys.argv[2]))\n\
    print('; '.join(error.message for error in errors), end='')";

fn complaints(lab: &Lab, format: &str, text: &str) -> String {
    let schema = lab.ok(&["schema", format]).stdout;
    fixtures::run(
        lab.command(lab.venv().join("bin/python"))
            .args(["-c", VALIDATE, &schema, text]),
    )
}

fn project_file(path: &str) -> String {
    std::fs::read_to_string(std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

// The package that Hermes's MCP client needs brings the validator.
in_ci!(
    our_own_files_and_examples_pass_and_mistakes_do_not,
    WITH_MCP,
    |lab| {
        for name in ["a2a-dm", "aicq", "openwolf", "psy", "yoooclaw"] {
            let text = project_file(&format!("manifests/{name}.toml"));
            assert_eq!(complaints(lab, "manifest", &text), "", "{name}");
        }
        let template = project_file("templates/release/release.toml")
            .replace("@KEYS@", "")
            .replace("@CALLS@", "")
            .replace("@TEST_KEYS@", "");
        assert_eq!(complaints(lab, "release", &template), "");
        let manual = project_file("docs/configuration.md");
        let examples = Vec::from_iter(
            manual
                .split("```toml")
                .skip(1)
                .map(|it| it.split("```").next().unwrap()),
        );
        assert!(!examples.is_empty());
        for example in examples {
            assert_eq!(complaints(lab, "hermesctl", example), "", "{example}");
        }

        let mistakes = [
            ("hermesctl", "[plugins.a]\ncatalogue = 'a'", "catalogue"),
            ("hermesctl", "[plugins.a]\ncapabilities = 'all'", "all"),
            ("hermesctl", "[env]\nA = { fil = 'a' }", "fil"),
            ("hermesctl", "[supervisor]\nautostart = 'yes'", "yes"),
            ("manifest", "schema = 1", "package"),
            ("release", "[stores.a]\nlocaton = 'a'", "locaton"),
        ];
        for (format, text, word) in mistakes {
            assert!(complaints(lab, format, text).contains(word), "{text}");
        }
    }
);
