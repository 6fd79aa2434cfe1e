//! What the observer makes of an exception, on the Python that Hermes runs on.

use crate::support::*;

/// The body of a tool's handler, and whether its error is a defect, from outside, or neither.
const CASES: &[(&str, &str)] = &[
    ("misspelt()", "defect"),
    ("import no_such_module", "defect"),
    ("from json import no_such_name", "defect"),
    ("importlib.import_module('no_such_module')", "defect"),
    ("json.no_such_name", "defect"),
    ("helper(1, 2, 3)", "defect"),
    ("helper(no_such_keyword=1)", "defect"),
    (
        "try: import no_such_module\nexcept ImportError as error: raise RuntimeError('install it') from error",
        "defect",
    ),
    ("helper(**args)", "neither"),
    ("eval(args['name'])", "neither"),
    ("getattr(json, args['name'])", "neither"),
    ("importlib.import_module(args['name'])", "neither"),
    ("args['city']", "neither"),
    ("args.get('city').lower()", "neither"),
    ("if not args: answer = 1\nreturn answer", "neither"),
    ("raise ValueError('no')", "neither"),
    (
        "raise urllib.error.HTTPError('', 503, '', {}, None)",
        "outside",
    ),
    ("raise RuntimeError('the API answered 503')", "outside"),
    ("socket.create_connection(('127.0.0.1', 9))", "outside"),
    ("subprocess.run(['false'], check=True)", "outside"),
    (
        "answer = types.SimpleNamespace(status_code=503)\njson.loads('<html>')",
        "outside",
    ),
    (
        "answer = types.SimpleNamespace(status_code=200)\njson.loads('<html>')",
        "neither",
    ),
    (
        "try: socket.create_connection(('127.0.0.1', 9))\nexcept OSError: misspelt()",
        "outside",
    ),
    ("fetch()\nraise RuntimeError('not well')", "outside"),
    ("json.loads(fetch())", "outside"),
    ("fetch()\nmisspelt()", "defect"),
    ("args['city']\nfetch()", "neither"),
    ("open('/dev/full', 'wb', 0).write(b'x')", "outside"),
];

const JUDGE: &str = r#"
import json, runpy, sys
sys.path.append(sys.argv[1])
import observer.errors
errors = vars(observer.errors)
def judge(handler, **options):
    try:
        handler({"name": "no_such_thing"}, **options)
    except Exception as error:
        return "defect" if errors["is_defect"](error) else "outside" if errors["is_outage"](error) else "neither"
handlers = runpy.run_path(sys.argv[2])
cases = [judge(handlers[f"case_{number}"]) for number in range(int(sys.argv[3]))]
print(json.dumps([cases, judge(handlers["case_0"], task_id="wrong signature")]))
"#;

fn only_an_error_that_depends_on_nothing_outside_is_a_defect(
    lab: &Lab,
    python: std::path::PathBuf,
) {
    let mut code =
        "import importlib, json, socket, subprocess, types, urllib.error\ndef helper(one=1): pass\ndef fetch(): return socket and '<html>'\n".to_owned();
    for (number, (body, _)) in CASES.iter().enumerate() {
        code += &format!(
            "def case_{number}(args):\n    {}\n",
            body.replace('\n', "\n    ")
        );
    }
    let errors = concat!(env!("CARGO_MANIFEST_DIR"), "/templates/runtime");
    let mut command = lab.command(python);
    command
        .arg("-B")
        .arg(lab.write("judge.py", JUDGE))
        .arg(errors)
        .arg(lab.write("tools.py", code))
        .arg(CASES.len().to_string());
    let answer = Ran::of(&mut command).exits(0).json();
    for (number, (body, expected)) in CASES.iter().enumerate() {
        assert_eq!(answer[0][number], *expected, "{body}");
    }
    assert_eq!(
        answer[1], "defect",
        "Hermes's own call does not fit the handler"
    );
}

on_newest!(on_the_oldest_python, |lab| {
    only_an_error_that_depends_on_nothing_outside_is_a_defect(lab, lab.venv().join("bin/python"))
});

in_ci!(on_the_newest_python, NEWEST, |lab| {
    let python = std::env::var_os("HERMESCTL_TEST_INSTALLER_PYTHON").unwrap();
    only_an_error_that_depends_on_nothing_outside_is_a_defect(lab, python.into())
});
