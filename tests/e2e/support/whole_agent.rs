//! Skills and jobs, as a user writes them and as Hermes shows them.

use std::path::Path;

use super::{Lab, Value};

impl Lab {
    /// `folder` is from the home, unless it is absolute.
    pub fn write_skill(&self, folder: impl AsRef<Path>, name: &str, about: &str) {
        let text = format!("---\nname: {name}\ndescription: {about}\n---\nDo it well.\n");
        self.write(folder.as_ref().join("SKILL.md"), text);
    }

    /// The last request of a real turn in a new chat.
    pub fn request_of_new_chat(&self) -> Value {
        self.chat("hello");
        let requests = self.model_requests().into_iter();
        requests.rev().find(|it| it["tools"].is_array()).unwrap()
    }

    /// The jobs as Hermes's own code lists them, by their names.
    pub fn jobs(&self) -> Value {
        let script = "import json; from cron.jobs import list_jobs; print(json.dumps({it['name']: it for it in list_jobs(True)}))";
        let mut python = self.command(super::fixtures::hermes(super::NEWEST).join("bin/python"));
        serde_json::from_str(&super::fixtures::run(
            python.args(["-c", script]).env("HERMES_HOME", &self.home),
        ))
        .unwrap()
    }
}
