//! Measures hermesctl beside its peers, in one run, on a real Hermes. Name some of the parts to run
//! only those.

#[cfg(target_os = "linux")]
#[allow(unused, reason = "the tests use the rest")]
#[path = "../../tests/e2e/support/mod.rs"]
mod support;

#[cfg(target_os = "linux")]
mod applying;
#[cfg(target_os = "linux")]
mod everyday;
#[cfg(target_os = "linux")]
mod figures;
#[cfg(target_os = "linux")]
mod files;
#[cfg(target_os = "linux")]
mod observing;
#[cfg(target_os = "linux")]
mod pinning;
#[cfg(target_os = "linux")]
mod supervising;

#[cfg(target_os = "linux")]
fn main() {
    use support::{LATER, LATER_INSTALLED, Lab, NEWEST, NONE_YET, fixtures, isolation};

    if !isolation::is_isolated() {
        fixtures::ensure();
        for version in [LATER, LATER_INSTALLED, NONE_YET] {
            fixtures::ensure_hermes(version);
        }
        fixtures::ensure_tools(&["ansible-core", "supervisor"]);
        // Ansible needs pip beside Hermes. This puts it in uv's cache while there is a network.
        fixtures::install_hermes(
            &fixtures::hermes("with-pip"),
            NEWEST,
            &["pip", "setuptools"],
        );
    }
    if let Some(mut inner) = isolation::inside_namespaces() {
        std::process::exit(
            inner
                .args(std::env::args().skip(1))
                .status()
                .unwrap()
                .code()
                .unwrap_or(1),
        );
    }
    let chosen: Vec<String> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    let parts = [
        ("unchanged", applying::unchanged as fn(&mut Lab)),
        ("fresh", applying::fresh),
        ("skills", applying::skills),
        ("catalog", everyday::catalog),
        ("install", everyday::install),
        ("dev", everyday::dev),
        ("scale", applying::scale),
        ("revival", supervising::revival),
        ("idle", supervising::idle),
        ("downtime", supervising::downtime),
        ("switch", pinning::switch),
        ("rehearsal", pinning::rehearsal),
        ("reload", supervising::reload),
        ("hook", observing::hook),
        ("turn", observing::turn),
        ("discovery", observing::discovery),
        ("logs", files::logs),
        ("config", files::config),
    ];
    for (name, part) in parts
        .iter()
        .filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|it| it == name))
    {
        println!("{name}");
        part(&mut Lab::new(NEWEST));
    }
}

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("The benchmark runs only on Linux.");
    std::process::exit(1);
}
