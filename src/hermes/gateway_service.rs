//! The service that `hermes gateway install` registers.

use std::path::Path;

use super::home::Home;
use crate::model::Manager;
use crate::os::Environment;

/// What `hermes gateway install` calls its service.
pub fn service_name(home: &Home, manager: Manager) -> String {
    let suffix = |mark| {
        if home.dir == home.root {
            String::new()
        } else {
            format!("{mark}{}", home.profile)
        }
    };
    match manager {
        Manager::Launchd => format!("ai.hermes.gateway{}", suffix('-')),
        Manager::Tasks => format!("Hermes_Gateway{}", suffix('_')),
        _ => format!("hermes-gateway{}.service", suffix('-')),
    }
}

/// Services of different roots share a name, so only the `HERMES_HOME` in a unit or a plist tells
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
