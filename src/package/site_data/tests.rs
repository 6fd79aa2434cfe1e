//! Data on its way between real folders, with and without a process that has it in use.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;

struct Home {
    dir: tempfile::TempDir,
    handover: Handover,
    current: Option<&'static str>,
    can_link: bool,
}

fn notes() -> BTreeSet<PackageName> {
    ["notes".parse().unwrap()].into()
}

impl Home {
    /// The sites `one`, `two` and `three` have a version of the plugin each, and `other` has none.
    fn new() -> Self {
        let home = Self {
            dir: tempfile::tempdir().unwrap(),
            handover: Handover::default(),
            current: Some("one"),
            can_link: true,
        };
        for (site, package) in [
            ("one", "notes"),
            ("two", "notes"),
            ("three", "notes"),
            ("other", "tidy"),
        ] {
            let ship = |name: &str| {
                let name = format!("{LIB_FOLDER}/{package}/{name}");
                let path = home.dir.path().join("sites").join(site).join(&name);
                fs::create_dir_all(path.with_file_name("")).unwrap();
                fs::write(&path, site).unwrap();
                SiteFile(
                    name,
                    Sha256::of(site).to_string(),
                    Stamp::of(&path).unwrap(),
                )
            };
            let files = ["__init__.py", "settings.json", "seed.db", "words.txt"]
                .map(ship)
                .into();
            let index = Index {
                packages: [(package.parse().unwrap(), files)].into(),
                executables: HashSet::new(),
            };
            index
                .write(&home.dir.path().join("sites").join(site))
                .unwrap();
        }
        home
    }

    fn at(&self, site: &str, name: &str) -> PathBuf {
        self.dir
            .path()
            .join("sites")
            .join(site)
            .join("lib/notes")
            .join(name)
    }

    fn read(&self, site: &str, name: &str) -> String {
        fs::read_to_string(self.at(site, name)).unwrap()
    }

    fn write(&self, site: &str, name: &str, text: &str) {
        fs::write(self.at(site, name), text).unwrap();
    }

    fn backdate(&self, site: &str, name: &str) {
        let file = fs::File::open(self.at(site, name)).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
    }

    fn switch_to(&mut self, site: Option<&'static str>, is_loaded: bool) {
        if let Some(left) = std::mem::replace(&mut self.current, site) {
            self.handover.leave(left, notes());
        }
        self.run(is_loaded);
    }

    fn run(&mut self, is_loaded: bool) -> bool {
        let places = Places {
            sites: &self.dir.path().join("sites"),
            current: self.current,
            leftovers: &self.dir.path().join("leftovers"),
            can_link: self.can_link,
        };
        self.handover.run(&places, notes(), is_loaded).unwrap()
    }
}

#[test]
fn data_follows_through_upgrades_rollbacks_and_removals_whoever_has_it_loaded() {
    for is_loaded in [false, true] {
        let mut home = Home::new();
        fs::create_dir_all(home.at("one", "store/empty")).unwrap();
        fs::set_permissions(home.at("one", "store"), PermissionsExt::from_mode(0o710)).unwrap();
        fs::set_permissions(home.at("one", ""), PermissionsExt::from_mode(0o700)).unwrap();
        home.write("one", "store/rows", "rows");
        home.write("one", "settings.json", "changed");
        home.write("one", "seed.db-wal", "log");
        for site in [
            Some("two"),
            Some("one"),
            Some("other"),
            Some("two"),
            None,
            Some("two"),
        ] {
            home.switch_to(site, is_loaded);
            for _ in 0..2 {
                if let Some(site @ ("one" | "two")) = site {
                    let found = [
                        "store/rows",
                        "settings.json",
                        "seed.db",
                        "__init__.py",
                        "words.txt",
                    ]
                    .map(|it| home.read(site, it));
                    assert_eq!(found, ["rows", "changed", "one", site, site]);
                    let mode = home
                        .at(site, "store")
                        .metadata()
                        .unwrap()
                        .permissions()
                        .mode();
                    assert!(mode & 0o777 == 0o710 && home.at(site, "store/empty").is_dir());
                    let package = home.at(site, "").metadata().unwrap();
                    assert_eq!(package.permissions().mode() & 0o777, 0o700);
                    let database = home.at(site, "seed.db").canonicalize().unwrap();
                    assert!(moving::has_logged_changes(&database));
                }
                home.run(false);
            }
        }
        assert!(!home.dir.path().join("leftovers").exists() && home.handover.sites.is_empty());
    }
}

#[test]
fn nothing_moves_under_a_running_plugin_and_its_last_writes_count() {
    let mut home = Home::new();
    for name in ["state", "lock", "cursor"] {
        home.write("one", name, "old");
    }
    home.switch_to(Some("two"), true);
    assert!(!home.at("one", "state").is_symlink() && home.read("two", "state") == "old");

    home.write("one", "state", "at shutdown");
    home.write("one", "late", "at shutdown");
    fs::remove_file(home.at("two", "lock")).unwrap();
    home.write("two", "cursor.new", "replaced whole");
    fs::rename(home.at("two", "cursor.new"), home.at("two", "cursor")).unwrap();
    home.run(false);
    let found = ["state", "late", "cursor"].map(|name| home.read("two", name));
    assert_eq!(found, ["at shutdown", "at shutdown", "replaced whole"]);
    assert!(!home.at("two", "state").is_symlink() && !home.at("two", "lock").exists());
}

#[test]
fn the_newest_file_is_shown_through_several_changes_under_an_open_chat() {
    for next in ["one", "three"] {
        let mut home = Home::new();
        home.write("one", "cursor", "old");
        home.backdate("one", "cursor");
        home.switch_to(Some("two"), true);
        home.write("two", "cursor.new", "new");
        fs::rename(home.at("two", "cursor.new"), home.at("two", "cursor")).unwrap();
        home.switch_to(Some(next), true);
        for is_loaded in [true, false] {
            home.run(is_loaded);
            assert_eq!(home.read(next, "cursor"), "new");
        }
    }
}

#[test]
fn a_move_that_was_cut_short_is_finished() {
    let mut home = Home::new();
    home.write("one", "state", "kept");
    home.write("one", "seed.db-wal", "log");
    home.switch_to(Some("two"), true);
    home.handover
        .keep_only_deleted_links(&home.dir.path().join("sites"));
    fs::remove_file(home.at("two", "state")).unwrap();
    fs::rename(home.at("one", "seed.db"), home.at("two", "seed.db")).unwrap();
    home.run(false);
    let found = ["state", "seed.db", "seed.db-wal"].map(|name| home.read("two", name));
    assert_eq!(found, ["kept", "one", "log"]);
}

#[test]
fn with_no_links_a_site_lacks_the_data_that_is_in_use_and_says_so() {
    let mut home = Home {
        can_link: false,
        ..Home::new()
    };
    home.switch_to(Some("two"), true);
    assert!(home.run(true));
    home.write("one", "state", "kept");
    assert!(!home.run(true) && home.run(false));
    assert_eq!(home.read("two", "state"), "kept");
}

#[test]
fn the_data_in_use_wins_over_what_was_left_in_a_site_long_ago() {
    for is_loaded in [false, true] {
        let mut home = Home::new();
        home.write("one", "rows.db", "in use");
        home.backdate("one", "rows.db");
        home.write("two", "rows.db", "abandoned");
        home.write("two", "rows.db-wal", "abandoned");
        home.switch_to(Some("two"), is_loaded);
        home.run(false);
        assert!(home.read("two", "rows.db") == "in use" && !home.at("two", "rows.db-wal").exists());
    }
}

#[test]
fn an_open_chat_and_the_gateway_see_each_others_replacements() {
    let mut home = Home::new();
    home.write("one", "cursor", "first");
    home.switch_to(Some("two"), true);
    for (writer, reader) in [("two", "one"), ("one", "two"), ("two", "one")] {
        home.backdate(reader, "cursor");
        home.write(writer, "cursor.new", writer);
        fs::rename(home.at(writer, "cursor.new"), home.at(writer, "cursor")).unwrap();
        home.run(true);
        assert_eq!(home.read(reader, "cursor"), writer);
    }
    home.run(false);
    assert!(home.read("two", "cursor") == "two" && !home.at("two", "cursor").is_symlink());
}
