//! Asks for consent to the capabilities that a plugin wants, and writes a yes into the file.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::edit::Document;
use crate::hermes::{CONFIG_FILE, Capabilities, Capability, Host};
use crate::model::{Label, problem};
use crate::profile::{ApplyRequest, Context};
use crate::spec::{Declaration, PluginOptions, SourceEdit, SpecFile, declare};
use crate::state::{Generation, Plugin, Wanted};

/// Gives the file with what was granted, if anything was. A no is not asked again until the plugin
/// wants more, or the command names it.
pub fn ask_for_capabilities(
    context: &Context,
    host: &Host,
    file: &SpecFile,
    request: &ApplyRequest,
    wanted: &mut Wanted,
    generation: &Generation,
    current: &Generation,
) -> Result<Option<SpecFile>> {
    if !request.may_ask || !context.report.can_ask() {
        return Ok(None);
    }
    let config = Document::peek(&context.profile.home.dir.join(CONFIG_FILE));
    let known = &host.features.capabilities;
    let mut edited = None;
    for (label, plugin) in &generation.content.plugins {
        let Some(wanted) = wanted.plugins.get_mut(label) else {
            continue;
        };
        let lacking = plugin.capabilities_not_granted(known, &wanted.options, &config);
        let earlier = current.content.plugins.get(label);
        let earlier: BTreeSet<Capability> = earlier
            .into_iter()
            .flat_map(|it| it.capabilities())
            .collect();
        let is_news = !lacking.is_subset(&earlier) || request.named.contains(label);
        if lacking.is_empty() || !is_news {
            continue;
        }
        let lines = lacking
            .iter()
            .map(|it| format!("  {it}: {}\n", known.describe(it)));
        let question = format!(
            "{label} {} asks for more than a plugin may do by default:\n{}Allow that?",
            plugin.version,
            lines.collect::<String>()
        );
        if context.report.confirm(&question) {
            wanted.options.capabilities.extend(lacking.clone());
            let mut declaration = Declaration::new(label.clone(), SourceEdit::Keep);
            declaration.options.capabilities = lacking;
            let before: &SpecFile = edited.as_ref().unwrap_or(file);
            edited = Some(before.edited(|text| declare(text, &declaration))?);
        }
    }
    Ok(edited)
}

/// A name that the plugin asks for may be a later Hermes's, so one file can serve both.
pub(super) fn ensure_capabilities_exist(
    known: &Capabilities,
    label: &Label,
    plugin: &Plugin,
    options: &PluginOptions,
) -> Result<()> {
    let exists = |granted: &&Capability| {
        known.has(granted) || plugin.capabilities().any(|asked| asked == **granted)
    };
    match options.capabilities.iter().find(|it| !exists(it)) {
        None => Ok(()),
        Some(unknown) => Err(problem(
            format!(
                "`{unknown}` is not a capability; this Hermes has {}",
                known.names().join(", ")
            ),
            format!("correct it in `capabilities` under [plugins.{label}], or in --allow"),
        )),
    }
}
