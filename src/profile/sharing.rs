//! Which profile's gateway serves which others.

use crate::hermes::{DEFAULT_PROFILE, Home, gateway, shared};
use crate::state::{State, SupervisorRecord};

/// The one gateway that several profiles of a root share.
pub struct SharedGateway {
    /// The profile that launches it, and has its files and its supervisor.
    pub server: Home,
    pub served: Vec<Home>,
}

/// What is known of one profile.
#[derive(Default)]
struct Facts {
    name: String,
    has_gateway: bool,
    /// The profiles that its gateway says it serves.
    listed: Vec<String>,
    is_standalone: bool,
    /// Whether its supervisor launches the shared gateway, though it is not the default profile.
    is_forced: bool,
}

impl SharedGateway {
    /// `is_shared_by_default` says whether this Hermes shares a gateway without being asked to.
    pub fn find(home: &Home, is_shared_by_default: impl FnOnce() -> bool) -> Option<Self> {
        let homes = home.with_siblings();
        if homes.len() == 1 {
            return None;
        }
        let setting = shared::setting(home);
        let facts_of = |home: &Home| {
            let process = gateway::find(home);
            // Earlier versions may leave an old list in their file.
            let listed =
                process.map(|it| gateway::served_profiles(home, it, setting != Some(false)));
            Facts {
                name: home.profile.clone(),
                has_gateway: process.is_some(),
                listed: listed.unwrap_or_default(),
                is_standalone: shared::is_standalone(home),
                is_forced: SupervisorRecord::live(&State::of(home)).is_some_and(|it| it.is_forced),
            }
        };
        let facts: Vec<Facts> = homes.iter().map(facts_of).collect();
        let (server, served) = decide(&facts, setting == Some(true) || is_shared_by_default())?;
        let named = |name: &str| Home::named(&home.root, name);
        Some(Self {
            server: named(server),
            served: served.into_iter().map(named).collect(),
        })
    }
}

/// The server's name, and the names of the served. A running gateway's own word comes first.
fn decide(profiles: &[Facts], is_shared: bool) -> Option<(&str, Vec<&str>)> {
    let serves_another = |profile: &&Facts| {
        profile.is_forced || profile.listed.iter().any(|name| *name != profile.name)
    };
    let is_usual = |profile: &&Facts| is_shared && profile.name == DEFAULT_PROFILE;
    let server = profiles.iter().find(serves_another);
    let server = server.or(profiles.iter().find(is_usual))?;
    let is_served = |profile: &&Facts| {
        let is_wanted = is_shared || server.is_forced || server.listed.contains(&profile.name);
        profile.name != server.name && is_wanted && !profile.has_gateway && !profile.is_standalone
    };
    let served = profiles.iter().filter(is_served);
    let served: Vec<&str> = served.map(|profile| profile.name.as_str()).collect();
    (!served.is_empty()).then_some((&server.name, served))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Such as `work running lists:default`.
    fn facts(line: &str) -> Facts {
        let words: Vec<&str> = line.split(' ').collect();
        let listed = words.iter().filter_map(|word| word.strip_prefix("lists:"));
        Facts {
            name: words[0].into(),
            has_gateway: words.contains(&"running"),
            listed: listed.map(str::to_owned).collect(),
            is_standalone: words.contains(&"standalone"),
            is_forced: words.contains(&"forced"),
        }
    }

    #[test]
    fn each_arrangement_has_its_server() {
        let usual = Some(("default", "work"));
        let reversed = Some(("work", "default"));
        let cases = [
            ("default", "work", false, None),
            ("default", "work", true, usual),
            ("default running", "work", true, usual),
            ("default running lists:default", "work", false, None),
            ("default running lists:work", "work", false, usual),
            ("default", "work standalone", true, None),
            ("default", "work running", true, None),
            ("default", "work running lists:default", false, reversed),
            ("default", "work forced", false, reversed),
        ];
        for (default, work, is_shared, expected) in cases {
            let profiles = [facts(default), facts(work)];
            let expected = expected.map(|(server, served)| (server, vec![served]));
            assert_eq!(decide(&profiles, is_shared), expected, "{default}; {work}");
        }
    }
}
