//! The part that a name on the command line stands for, and `enable` and `disable`.

use anyhow::Result;

use super::apply::follow_file;
use super::labels::find_declared;
use crate::apply::ApplyReport;
use crate::kinds::declared_parts;
use crate::model::{PartKey, problem, suggest};
use crate::profile::{ApplyRequest, Context};
use crate::spec::set_key;

const SWITCHABLE: [&str; 4] = [
    PartKey::PLUGINS,
    PartKey::SKILLS,
    PartKey::FILES,
    PartKey::CRON,
];

/// `name` is a part's own, or its whole key, such as `skills.tides`.
pub fn find_part(name: &str, among: impl IntoIterator<Item = PartKey>) -> Result<PartKey> {
    let parts = std::collections::BTreeSet::from_iter(among);
    let is_hermes = |it: &PartKey| name == PartKey::HERMES && *it == PartKey::hermes();
    let named: Vec<&PartKey> = parts
        .iter()
        .filter(|it| it.to_string() == name || it.name.as_str() == name || is_hermes(it))
        .collect();
    match named[..] {
        [only] => Ok(only.clone()),
        [] => {
            let hint = match suggest(name, parts.iter().map(|it| it.name.as_str())) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => "`hermesctl list` shows the names".into(),
            };
            Err(problem(
                format!("there is no plugin, skill, file or job `{name}`"),
                hint,
            ))
        }
        _ => {
            let keys: Vec<String> = named.iter().map(ToString::to_string).collect();
            Err(problem(
                format!("several things are called `{name}`"),
                format!("name one of: {}", keys.join(", ")),
            ))
        }
    }
}

/// Turns parts on or off in the file, then applies it.
pub fn switch_parts(
    context: &Context,
    names: &[String],
    is_on: bool,
    request: ApplyRequest,
) -> Result<ApplyReport> {
    follow_file(context, request, |request| {
        let mut file = context.profile.file()?;
        let mut declared = declared_parts(&file)?;
        declared.retain(|it| SWITCHABLE.contains(&it.kind.as_str()));
        for name in names {
            let by_package = |error| {
                find_declared(name, &context.profile, &file)
                    .map(|it| PartKey::plugin(&it))
                    .map_err(|_| error)
            };
            let part = find_part(name, declared.clone()).or_else(by_package)?;
            let key = [part.kind.as_str(), part.name.as_str(), "enabled"];
            file = file.edited(|text| set_key(text, &key, None))?;
            // An included file may turn it off, so that saying nothing is not enough.
            let now = file
                .layers
                .merged()
                .get(key[0])
                .and_then(|it| it.get(key[1]))
                .map(|it| it.get(key[2]).and_then(toml::Value::as_bool));
            if now.map(|it| it.unwrap_or(true)) != Some(is_on) {
                file = file.edited(|text| set_key(text, &key, Some(&is_on.into())))?;
            }
            request.named.push(part.name);
        }
        Ok(file)
    })
}
