//! The agent is judged by its real turns, and by the calls in them.

use crate::support::*;

const TIMES: &str = "[supervisor]\nheartbeat-interval = \"500ms\"\nstale-after = \"8s\"\ncheck-interval = \"1s\"\nnotify-after = \"2s\"\n";

/// A gateway with a chat and this plugin. Gives the recipient of its notifications.
fn serve(lab: &mut Lab, plugin: &Wheel, settings: &str) -> Server {
    let hook = Server::webhook();
    lab.open_chat();
    lab.offer_tools_directly();
    lab.declare(&format!("{}{TIMES}{settings}", hook.notify_table()));
    lab.ok(&["install", &pager("1.0", "").save(lab), &plugin.save(lab)]);
    hook
}

#[track_caller]
fn wait_for_turns(lab: &Lab, answered: u64, failed: u64) -> Value {
    eventually(
        &format!("{answered} turns are answered, and {failed} have failed"),
        || {
            Some(lab.status()["turns"].take())
                .filter(|it| it["answered"] == answered && it["failed"] == failed)
        },
    )
}

/// A gateway runs the jobs that are due as it starts.
fn make_job_due(lab: &Lab) {
    let due = "from cron import jobs\njob = jobs.create_job(prompt='report', schedule='every 1h')\njobs.trigger_job(job['id'])";
    Ran::of(lab.command("python").args(["-c", due])).exits(0);
}

fn with_tool(version: &str, result: &str) -> Wheel {
    notes(
        version,
        &tool_line("lookup", "notes", "").replace("'{}'", result),
    )
}

on_all_in_ci!(
    refused_turns_are_told_until_one_is_answered_and_blame_no_plugin,
    |lab| {
        let address = free_address();
        let echoes = with_tool("1.0", "args['query'].replace('an-argument', 'a-result')");
        let hook = serve(lab, &echoes, &format!("listen = \"{address}\"\n"));
        lab.have_model_call("lookup", json!({ "query": "canary-of-an-argument" }));
        lab.ok(&["status", "-v"])
            .says("the model is set up")
            .never_says("the model works");
        lab.chat("canary-of-a-chat");
        wait_for_turns(lab, 1, 0);
        lab.ok(&["status", "-v"]).says("the model works");
        assert!(
            json!(lab.model_requests())
                .to_string()
                .contains("canary-of-a-result")
        );
        assert_eq!(
            lab.leaks(&lab.home.join("hermesctl")),
            Vec::<std::path::PathBuf>::new()
        );

        let refusal =
            json!({ "status": 401, "body": { "error": { "message": "canary-of-a-chat" } } });
        lab.write(lab.standin("model-behaves"), refusal.to_string());
        lab.try_chat("one");
        lab.try_chat("two");
        wait_for_turns(lab, 1, 2);
        lab.ok(&["status"]).says("the last 2 turns failed");
        lab.try_chat("three");
        let turns = wait_for_turns(lab, 1, 3);
        assert_eq!(
            (
                &turns["last_failure"]["class"],
                &turns["last_failure"]["status"]
            ),
            (&json!("credentials"), &json!(401))
        );
        for command in [&["status", "-v"][..], &["doctor"]] {
            lab.run(command)
                .exits(3)
                .says("the last 3 turns failed (credentials")
                .says("renew the key")
                .never_says("the model works");
        }
        hook.wait_for_notification("failing-turns the agent's turns");
        let metrics = http_get(&format!("http://{address}/metrics")).unwrap().1;
        assert!(
            metrics
                .contains("turns_failed_in_a_row{profile=\"default\",class=\"credentials\"} 3\n")
        );
        assert!(!format!("{metrics}{:?}{}", hook.bodies(), lab.status()).contains("canary"));
        // Hermes prints the provider's refusal, and the log of the gateway's output is Hermes's own words.
        let mut leaks = lab.leaks(&lab.home.join("hermesctl"));
        leaks.retain(|path| {
            !path
                .file_name()
                .unwrap()
                .to_str()
                .unwrap()
                .starts_with("gateway")
        });
        assert_eq!(leaks, Vec::<std::path::PathBuf>::new());

        // Neither a new version nor a new gateway is a cure.
        lab.run(&["install", &with_tool("2.0", "'{}'").save(lab)])
            .exits(5)
            .says("the last 3 turns failed");
        assert_eq!(
            (lab.read("notes.loaded").as_str(), &lab.status()["holds"]),
            ("2.0", &json!([]))
        );
        lab.write(lab.standin("model-behaves"), "{}");
        lab.chat("and now?");
        lab.healthy();
        hook.wait_for_notification("failing-turns the agent's turns over");
        assert_eq!(hook.notifications().len(), 2);
    }
);

in_ci!(
    jobs_and_calls_of_the_api_are_turns_and_so_are_those_that_never_get_a_model,
    LATER,
    |lab| {
        lab.open_chat();
        let (address, key) = (free_address(), "0123456789abcdef".repeat(4));
        let port = address.rsplit_once(':').unwrap().1;
        lab.append(
            ".env",
            &format!("API_SERVER_ENABLED=true\nAPI_SERVER_PORT={port}\nAPI_SERVER_KEY={key}\n"),
        );
        make_job_due(lab);
        lab.ok(&["install", &pager("1.0", "").save(lab)]);
        wait_for_turns(lab, 1, 0);
        let call_api = || {
            let body = json!({ "messages": [{ "role": "user", "content": "hello" }] });
            let request = http_client().post(format!("http://{address}/v1/chat/completions"));
            request
                .bearer_auth(&key)
                .header("content-type", "application/json")
                .body(body.to_string())
                .send()
                .unwrap();
        };
        call_api();
        wait_for_turns(lab, 2, 0);

        lab.write(
            "config.yaml",
            lab.read("config.yaml")
                .replace("provider: custom", "provider: nosuchprovider"),
        );
        call_api();
        lab.try_chat("hello");
        wait_for_turns(lab, 2, 2);
    }
);

on_all_in_ci!(
    a_hook_that_hangs_is_named_and_goes_back_without_a_wait_for_its_turn,
    |lab| {
        let hook = serve(lab, &notes("1.0", "pass"), "");
        let hangs = notes(
            "2.0",
            "ctx.register_hook('pre_tool_call', lambda **_: threading.Event().wait())",
        );
        lab.ok(&["install", &hangs.save(lab)]);
        lab.send_message("hello");
        lab.wait_until_told("the hook `pre_tool_call` hangs")
            .says("acme_notes/__init__.py:4");
        hook.wait_for_notification("hang acme-notes");
        lab.wait_for_event("probation", "rolled-back");
        assert_eq!(lab.read("notes.loaded"), "1.0");
        assert!(
            lab.status()["holds"][0]["retry_at"].is_string(),
            "it rests on timing"
        );
    }
);

in_ci!(
    a_hook_of_an_unmanaged_plugin_is_named_too_and_holds_up_no_command,
    NEWEST,
    |lab| {
        lab.write("plugins/mine/plugin.yaml", "name: mine\n");
        lab.write("plugins/mine/__init__.py", "import time\ndef register(ctx): ctx.register_hook('pre_llm_call', lambda **_: time.sleep(3600))\n");
        lab.append("config.yaml", "plugins:\n  enabled: [mine]\n");
        serve(lab, &notes("1.0", "pass"), "");
        let old = lab.gateway();
        lab.send_message("hello");
        lab.wait_until_told("the hook `pre_llm_call` hangs")
            .says("mine/__init__.py:2");
        lab.ok(&["remove", "acme-notes"]).never_says("running turn");
        assert!(!is_alive(old));
    }
);

on_all_in_ci!(a_memory_providers_calls_are_counted, |lab| {
    let code = "from agent.memory_provider import MemoryProvider\nclass Recall(MemoryProvider):\n    name = 'recall'\n    \
        def is_available(self): return True\n    def initialize(self, *args, **options): pass\n    \
        def get_tool_schemas(self): return [{'name': 'recall', 'description': '', 'parameters': {}}]\n    \
        def handle_tool_call(self, name, args, **_): return '{\"error\": \"no store\"}'\n    \
        def prefetch(self, query, **_): raise ConnectionRefusedError\n";
    let provider = Wheel::new("acme-recall", "1.0").file("acme_recall.py", code);
    serve(
        lab,
        &provider.entry_point("hermes_agent.memory_providers", "recall", "acme_recall"),
        "",
    );
    lab.have_model_call("recall", json!({}));
    for _ in 0..3 {
        lab.chat("what did I say about the tides last week?");
    }
    lab.wait_until_told("the tool `recall` gave back only an error at each of its 3 calls")
        .says("the provider `memory.prefetch` raised at each of its 3 calls");
    assert_eq!(lab.status()["holds"], json!([]));
});

on_newest!(a_schema_that_the_model_cannot_use_fails_an_upgrade, |lab| {
    let with_schema = |version, schema| {
        let body = format!(
            "plain = {{'name': 'lookup', 'parameters': {{'type': 'object', 'properties': {{'query': {{'type': 'string'}}}}}}}}\n\
             ctx.register_tool(name='lookup', toolset='notes', schema={schema}, handler=lambda args, **_: '{{}}')"
        );
        notes(version, &body).save(lab)
    };
    lab.ok(&["install", &with_schema("1.0", "plain")]);
    lab.run(&[
        "install",
        &with_schema("2.0", "{'type': 'function', 'function': plain}"),
    ])
    .exits(4)
    .says("the model cannot use the tool `lookup`: its schema is wrapped in `function`");
});

in_ci!(
    what_a_hermes_does_not_show_is_unknown_and_costs_no_plugin,
    NEWEST,
    |lab| {
        let venv = lab.own_hermes();
        let rename = "s/\\brun_conversation\\b/converse/g; s/\\b_tool_override_allowed\\b/_may_override/g; s/\\b_running_agents\\b/_busy_agents/g";
        lab.shell(&format!(
        "cd '{}'/lib/*/site-packages && grep -rlE 'run_conversation|_tool_override_allowed|_running_agents' --include '*.py' \
         run_agent.py agent gateway hermes_cli/plugins.py | xargs sed -i '{rename}'",
        venv.display()
    ))
    .exits(0);
        serve(lab, &with_tool("1.0", "'{}'"), "");
        lab.have_model_call("lookup", json!({}));
        lab.chat("hello");
        wait_until("the tool's call is counted", || {
            lab.status()["plugins"]["acme-notes"]["calls"][0]["calls"] == 1
        });
        assert_eq!(lab.status()["turns"], Value::Null);
        lab.ok(&["status", "-v"])
            .says("Turns: not known")
            .never_says("the model works");
    }
);

in_ci!(
    a_job_that_hermes_runs_in_a_process_of_its_own_is_a_turn_too,
    LATER,
    |lab| {
        lab.use_scripted_model();
        lab.write(
            lab.standin("model-behaves"),
            json!({ "status": 401 }).to_string(),
        );
        // By this variable Hermes takes itself to run under systemd.
        lab.env.insert("INVOCATION_ID", "0123".into());
        make_job_due(lab);
        let notes_workers =
            "'gateway' in sys.argv or (HOME / 'worker').write_text(' '.join(sys.argv))";
        lab.ok(&["install", &notes("1.0", notes_workers).save(lab)]);
        assert_eq!(
            wait_for_turns(lab, 0, 1)["last_failure"]["class"],
            "credentials"
        );
        assert!(lab.read("worker").contains("scheduler"));
    }
);
