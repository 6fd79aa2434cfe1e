//! What differs for a plugin in a profile that another's gateway serves.

use crate::edit::Document;
use crate::health::{Assessor, Checked, Finding, PluginHealth, Receipt};
use crate::hermes::shared::WithheldVariables;
use crate::hermes::{ENV_FILE, Kind, config};
use crate::model::{Label, Tier};
use crate::os::ProcessId;
use crate::state::{Generation, Plugin};

impl Assessor<'_> {
    /// For a gateway that loads no plugin for this profile as it starts. The launching profile's
    /// general plugins work for all profiles there.
    pub(super) fn assess_unloaded(
        &self,
        label: &Label,
        plugin: &Plugin,
        gateway: ProcessId,
    ) -> PluginHealth {
        let server = &self.gateway_home.profile;
        let is_general = plugin.entries.values().any(|it| it.kind == Kind::General);
        let finding = if !is_general {
            let why = "the gateway loads it only when a conversation in this profile needs it";
            Some(Finding::unknown(Tier::Loaded, why))
        } else if self.is_loaded_by_server(plugin, gateway) {
            None
        } else {
            Some(Finding::certain(
                Tier::Loaded,
                format!(
                    "this Hermes's shared gateway loads only the plugins of the profile {server}"
                ),
                format!("install it in {server} too, or update Hermes"),
            ))
        };
        let checked = Checked {
            finding,
            passed: vec![format!("loaded by the profile {server}")],
            ..Checked::default()
        };
        PluginHealth::new(label, plugin, checked)
    }

    fn is_loaded_by_server(&self, plugin: &Plugin, gateway: ProcessId) -> bool {
        let Ok(Some(receipt)) = Receipt::of(self.gateway_state, gateway) else {
            return false;
        };
        let has_same_wheel = |loaded: Generation| {
            let mut plugins = loaded.content.plugins.values();
            plugins.any(|theirs| theirs.wheel() == plugin.wheel())
        };
        receipt.finding(plugin, true).is_none()
            && Generation::load(self.gateway_state, &receipt.generation).is_ok_and(has_same_wheel)
    }

    /// A plugin that fails for want of a variable would have the user give what they already have.
    pub(super) fn point_to_withheld_variables(&self, plugin: &Plugin, health: &mut PluginHealth) {
        let Some(finding) = health.finding.clone().filter(|it| it.tier >= Tier::Loaded) else {
            return;
        };
        let has_run = finding.tier == Tier::Live || finding.is_certain;
        if !self.is_served() || !has_run || health.is_left_out() {
            return;
        }
        // A plugin host gets its own profile's variables.
        if config::isolates_plugins(self.home) {
            return;
        }
        let [own, launchers] =
            [self.home, self.gateway_home].map(|home| Document::peek(&home.dir.join(ENV_FILE)));
        let names = self.generation.content.variables_for(plugin);
        let Some(withheld) = WithheldVariables::among(names, &own, &launchers) else {
            return;
        };
        let server = &self.gateway_home.profile;
        let hint = format!(
            "{}. If that is the cause, {}",
            withheld.problem(server),
            WithheldVariables::way_out(server)
        );
        health.fail(Finding {
            hint: Some(hint),
            ..finding
        });
    }
}
