//! The service that `hermes gateway install` registers.

use std::path::Path;

use super::home::Home;
use crate::model::{Manager, Sha256};
use crate::os::Environment;

/// What `hermes gateway install` may have called its service. For a root of the user's own
/// choosing, later versions add a hash of its path, and that name comes first.
pub fn service_names(env: &Environment, home: &Home, manager: Manager) -> Vec<String> {
    let name_with = |suffix: Option<&str>| {
        let suffix = |mark| suffix.map(|it| format!("{mark}{it}")).unwrap_or_default();
        match manager {
            Manager::Launchd => format!("ai.hermes.gateway{}", suffix('-')),
            Manager::Tasks => format!("Hermes_Gateway{}", suffix('_')),
            _ => format!("hermes-gateway{}.service", suffix('-')),
        }
    };
    let is_named = home.dir != home.root;
    let is_usual = home.root == Home::usual_root(env);
    let mut names = Vec::new();
    if !is_named && !is_usual {
        let path = dunce::canonicalize(&home.dir).unwrap_or_else(|_| home.dir.clone());
        let hash = Sha256::of(path.to_string_lossy().as_bytes()).to_string();
        names.push(name_with(Some(&hash[..8])));
    }
    // A task does not say which home it is for, so a name that roots share counts for the usual one.
    if is_usual || manager != Manager::Tasks {
        names.push(name_with(is_named.then_some(&home.profile)));
    }
    names
}

/// Services of different roots may share a name, so only the `HERMES_HOME` in a unit or a plist tells
/// them apart.
pub fn is_service_for(home: &Home, env: &Environment, definition: &str) -> bool {
    let Some(named) = home_in_plist(definition).or_else(|| home_in_unit(definition)) else {
        return home.root == Home::usual_root(env);
    };
    let expanded = named
        .replace("%%", "%")
        .replace("%h", &env.user_home.to_string_lossy());
    is_same_folder(Path::new(&named), &home.dir) || is_same_folder(Path::new(&expanded), &home.dir)
}

fn home_in_plist(definition: &str) -> Option<String> {
    let agent = plist::Value::from_reader_xml(definition.as_bytes()).ok()?;
    let variables = agent
        .as_dictionary()?
        .get("EnvironmentVariables")?
        .as_dictionary()?;
    Some(variables.get("HERMES_HOME")?.as_string()?.to_owned())
}

fn home_in_unit(definition: &str) -> Option<String> {
    let (_, rest) = definition.split_once("HERMES_HOME=")?;
    Some(rest.lines().next()?.trim_end().trim_matches('"').to_owned())
}

fn is_same_folder(first: &Path, second: &Path) -> bool {
    match (first.canonicalize(), second.canonicalize()) {
        (Ok(first), Ok(second)) => first == second,
        _ => first == second,
    }
}
