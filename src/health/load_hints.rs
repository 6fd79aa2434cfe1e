//! What a plugin lacks that the user can give it with a line in `hermesctl.toml`.

use serde::Deserialize;
use serde_json::json;

use super::finding::Finding;
use crate::model::{Label, printable_line};
use crate::spec::Dependency;

/// A module that a plugin's own code could not import, whether or not it went on without.
#[derive(Clone, Deserialize)]
pub struct Need {
    pub module: String,
    /// What has it, by the plugin's own files or a list of well-known packages. It is never a guess.
    pub packages: Vec<String>,
    /// Whether its `requirements.txt` has it, so that it is not optional.
    pub is_listed: bool,
}

/// A plugin cannot be imported. `packages` would mend that, if there are any.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ImportFailure {
    pub label: Label,
    pub packages: Vec<Dependency>,
    pub message: String,
}

impl Need {
    /// The one whose import has raised this error of Python's.
    pub fn named_in<'a>(needs: &'a [Self], error: &str) -> Option<&'a Self> {
        let named = |need: &&Self| error.contains(&format!("No module named '{}", need.module));
        needs
            .iter()
            .find(named)
            .or(needs.iter().find(|it| it.is_listed))
    }

    pub fn dependencies(&self) -> Vec<Dependency> {
        self.packages.iter().flat_map(|it| it.parse()).collect()
    }

    pub fn cause(&self) -> String {
        printable_line(&format!(
            "it cannot import `{}`, which it does not declare",
            self.module
        ))
    }

    pub fn hint(&self, label: &Label) -> String {
        let packages = self.dependencies();
        if packages.is_empty() {
            return printable_line(&format!(
                "its own files do not say which package has `{}`; ask its author, then name that in \
                 `with` under [plugins.{label}]",
                self.module
            ));
        }
        let line = json!(packages).to_string().replace("\",\"", "\", \"");
        format!("add `with = {line}` under [plugins.{label}], or install it with --with")
    }
}

impl Finding {
    /// The same, with the line that gives the plugin what it needs.
    pub fn mended_by(self, label: &Label, need: &Need) -> Self {
        Self {
            hint: Some(need.hint(label)),
            packages: need.dependencies(),
            ..self
        }
    }

    /// For a plugin that has failed to load. Its evidence is Python's error.
    pub fn with_load_hint(self, label: &Label, needs: &[Need]) -> Self {
        if self.evidence.contains("allow_tool_override") {
            let hint = format!(
                "if you trust it with that tool, add `capabilities = [\"tools.override\"]` under \
                 [plugins.{label}], or install it with --allow tools.override"
            );
            return Self {
                hint: Some(hint),
                ..self
            };
        }
        match Need::named_in(needs, &self.evidence) {
            Some(need) => self.mended_by(label, need),
            None => self,
        }
    }
}
