//! What the observer makes of a turn's end, a tool's result, a schema and a call that is stuck.

use crate::support::*;

/// Gives the value of each Python expression. `tests/standins/observing.py` has the names in them.
fn evaluate(lab: &Lab, cases: &[(&str, Value)]) {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut python = lab.command("python");
    python
        .arg("-B")
        .arg(root.join("tests/standins/observing.py"));
    python.env("PYTHONPATH", root.join("templates/runtime"));
    let found = Ran::of(python.args(cases.iter().map(|it| it.0)))
        .exits(0)
        .json();
    for (number, (expression, expected)) in cases.iter().enumerate() {
        assert_eq!(&found[number], expected, "{expression}");
    }
}

on_newest!(a_turn_ends_answered_or_failed_by_a_class, |lab| {
    evaluate(
        lab,
        &[
            (
                "ending(final_response='hello', completed=True)",
                json!("answered"),
            ),
            (
                "ending('overloaded', final_response='hello', completed=True)",
                json!("answered"),
            ),
            ("ending(interrupted=True)", json!("neither")),
            (
                "ending('content_policy_blocked', failed=True)",
                json!("neither"),
            ),
            (
                "ending('auth', failed=True, final_response='HTTP 401')",
                json!("credentials"),
            ),
            ("ending('billing', failed=True)", json!("quota")),
            (
                "ending(failed=True, failure_reason='rate_limit')",
                json!("quota"),
            ),
            (
                "ending('timeout', error='Connection error')",
                json!("network"),
            ),
            (
                "ending(failed=True, compression_exhausted=True)",
                json!("context"),
            ),
            ("ending('model_not_found', failed=True)", json!("unknown")),
            (
                "ending(final_response='(empty)', turn_exit_reason='empty_response_exhausted')",
                json!("unknown"),
            ),
            (
                "outcomes.of_result({'failure_reason': 'The user said'}, Refusal()).refusal.reason",
                Value::Null,
            ),
            (
                "outcomes.of_message('RuntimeError: HTTP 401: expired').kind",
                json!("credentials"),
            ),
            (
                "outcomes.of_message('RuntimeError: Connection error.').kind",
                json!("network"),
            ),
            (
                "outcomes.of_error(ConnectionRefusedError()).kind",
                json!("network"),
            ),
        ],
    )
});

on_newest!(a_result_is_fine_only_an_error_or_rejected, |lab| {
    evaluate(
        lab,
        &[
            (r#"called(lambda: '{"found": []}')"#, json!("fine")),
            (
                r#"called(lambda: '{"error": null, "found": 1}')"#,
                json!("fine"),
            ),
            (
                r#"called(lambda: '{"error": "a warning", "output": "text"}')"#,
                json!("fine"),
            ),
            ("called(lambda: 'Errors are rare')", json!("fine")),
            ("called(lambda: '{not JSON')", json!("fine")),
            (
                "called(lambda: {'_multimodal': True, 'content': []})",
                json!("fine"),
            ),
            (
                r#"called(lambda: '{"error": "no"}')"#,
                json!("error-result"),
            ),
            (
                r#"called(lambda: '{"success": false, "message": "no", "data": null}')"#,
                json!("error-result"),
            ),
            (
                r#"called(lambda: '{"error": "no", "type": "NameError", "query": "x"}')"#,
                json!("error-result"),
            ),
            (
                r#"called(lambda: '{"error": "one page is missing", "pages": ["a"]}')"#,
                json!("fine"),
            ),
            ("called(lambda: 'Error: no')", json!("error-result")),
            ("called(lambda: {'found': []})", json!("rejected-result")),
            ("called(lambda: None)", json!("rejected-result")),
            ("called(lambda: None, is_tool=False)", json!("fine")),
            (
                "called(lambda: asyncio.sleep(0, '{}'), run=asyncio.run)",
                json!("fine"),
            ),
            (
                "called(lambda: asyncio.sleep(0, '{}'))",
                json!("rejected-result"),
            ),
        ],
    )
});

on_newest!(a_schema_is_flawed_only_if_the_model_loses_by_it, |lab| {
    evaluate(
        lab,
        &[
            ("is_flawed(parameters=QUERY)", json!(false)),
            ("is_flawed(name='no parameters')", json!(false)),
            ("is_flawed(type='object', properties={})", json!(false)),
            (
                "is_flawed(parameters={'type': 'object', 'additionalProperties': {'type': 'string', 'description': ''}})",
                json!(false),
            ),
            (
                "is_flawed(type='function', function={'parameters': QUERY})",
                json!(true),
            ),
            ("is_flawed(**QUERY)", json!(true)),
            ("is_flawed(input_schema=QUERY)", json!(true)),
            ("is_flawed(parameters=QUERY['properties'])", json!(true)),
            ("is_flawed(parameters=json.dumps(QUERY))", json!(true)),
            (
                "is_flawed(parameters={**QUERY, 'required': {'query'}})",
                json!(true),
            ),
        ],
    )
});

on_newest!(
    a_stuck_call_waits_for_its_own_code_or_for_something_outside,
    |lab| {
        evaluate(
            lab,
            &[
                (
                    "waits_outside(lambda: threading.Event().wait())",
                    json!(false),
                ),
                ("waits_outside(lambda: time.sleep(3600))", json!(false)),
                (
                    "waits_outside(lambda: urllib.request.urlopen(SILENT_SERVER))",
                    json!(true),
                ),
                ("waits_outside(receive_for_ever)", json!(true)),
                ("waits_outside(dial_for_ever)", json!(true)),
                (
                    "waits_outside(lambda: subprocess.Popen(['cat'], stdin=subprocess.PIPE).wait())",
                    json!(true),
                ),
            ],
        )
    }
);
