//! A chat with the agent: a platform that reads messages from a file, and the scripted model.

use super::wheel::PROFILE_HOME;
use super::{Lab, Value, Wheel, wait_until};

/// The plugin `pager`. `arguments` go to the `register` of `tests/standins/pager.py`.
pub fn pager(version: &str, arguments: &str) -> Wheel {
    let code = format!(
        "def register(ctx):\n    from . import platform\n    platform.register(ctx, {arguments})\n"
    );
    Wheel::new("acme-pager", version)
        .plugin("pager", "acme_pager")
        .file("acme_pager/__init__.py", &code)
        .file(
            "acme_pager/platform.py",
            include_str!("../../standins/pager.py"),
        )
}

/// A line for the body of a `register`, which gives the agent a tool. `options` are further keyword
/// arguments.
pub fn tool_line(name: &str, toolset: &str, options: &str) -> String {
    let schema = format!(
        "{{'name': '{name}', 'description': __name__, 'parameters': {{'type': 'object', 'properties': {{}}}}}}"
    );
    format!(
        "ctx.register_tool(name='{name}', toolset='{toolset}', schema={schema}, handler=lambda args, **_: '{{}}', {options})\n"
    )
}

/// A plugin with one name for its distribution and its entry point, whose `register` runs `body`.
pub fn plugin(name: &str, version: &str, body: &str) -> Wheel {
    let code = format!(
        "import os, pathlib, sys, threading, time\n\
         def register(ctx):\n    HOME = {PROFILE_HOME}\n    {}\n",
        body.replace('\n', "\n    ")
    );
    Wheel::new(name, version)
        .plugin(name, name)
        .file(&format!("{name}/__init__.py"), &code)
}

impl Lab {
    /// Starts the stand-ins, makes the scripted model the agent's, and gives their address.
    pub fn use_scripted_model(&mut self) -> String {
        let url = self.start_standins();
        let model =
            format!("provider: custom\n  default: lab\n  base_url: {url}/v1\n  api_key: none");
        self.append(
            "config.yaml",
            &format!("model:\n  {model}\n  context_length: 128000\n"),
        );
        url
    }

    /// Hermes 0.22 hides plugins' tools behind a search tool. This has it offer them to the model
    /// by name.
    pub fn offer_tools_directly(&self) {
        self.append(
            "config.yaml",
            "tools:\n  tool_search:\n    enabled: \"off\"\n",
        );
    }

    /// Prepares the home for the plugin `pager`, and for chats through it.
    pub fn open_chat(&mut self) {
        self.use_scripted_model();
        self.append("config.yaml", "platforms:\n  pager:\n    enabled: true\n");
        self.write(".env", "GATEWAY_ALLOW_ALL_USERS=true\n");
    }

    pub fn send_message(&self, text: &str) {
        std::fs::rename(self.write("inbox.part", text), self.home.join("inbox")).unwrap();
    }

    /// How many turns the scripted model has brought to their end.
    pub fn answers(&self) -> usize {
        let outbox = std::fs::read_to_string(self.home.join("outbox")).unwrap_or_default();
        outbox.lines().filter(|line| *line == "done").count()
    }

    /// Sends a message, and waits for the agent's answer.
    #[track_caller]
    pub fn chat(&self, text: &str) {
        let before = self.answers();
        self.send_message(text);
        wait_until("the agent has answered", || self.answers() > before);
    }

    /// Sends a message, and waits until its turn has ended, however it did.
    #[track_caller]
    pub fn try_chat(&self, text: &str) {
        let ended = || {
            std::fs::read(self.home.join("ended"))
                .unwrap_or_default()
                .len()
        };
        let before = ended();
        self.send_message(text);
        wait_until("the turn has ended", || ended() > before);
    }

    /// Has the scripted model call this tool in each turn.
    pub fn have_model_call(&self, tool: &str, arguments: Value) {
        self.write(
            self.standin("model-calls"),
            super::json!([[tool, arguments]]).to_string(),
        );
    }

    /// Waits until `status` exits with 3 and has this text.
    #[track_caller]
    pub fn wait_until_told(&self, text: &str) -> super::Ran {
        super::eventually(&format!("status says `{text}`"), || {
            Some(self.run(&["status"])).filter(|it| it.code == 3 && it.stdout.contains(text))
        })
    }

    /// Starts a turn that takes `seconds`, and returns once the model has been asked.
    pub fn begin_slow_turn(&self, seconds: f64) {
        let asked = self.model_requests().len();
        // The model is asked twice in a turn.
        self.write(self.standin("model-delay"), (seconds / 2.0).to_string());
        self.send_message("take your time");
        wait_until("the model is asked", || self.model_requests().len() > asked);
    }

    pub fn model_requests(&self) -> Vec<Value> {
        let lines = std::fs::read_to_string(self.standin("model-requests")).unwrap_or_default();
        lines
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// The description of a tool in the last request that offered the model any. `None` if it was
    /// not among them.
    pub fn offered_tool(&self, name: &str) -> Option<String> {
        let request = self
            .model_requests()
            .into_iter()
            .rfind(|request| request["tools"].is_array())?;
        let tool = request["tools"]
            .as_array()?
            .iter()
            .find(|tool| tool["function"]["name"] == name)?;
        tool["function"]["description"].as_str().map(str::to_owned)
    }
}
