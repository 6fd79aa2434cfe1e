//! Reads every path that the source imports or spells out, and holds the layout in
//! `docs/architecture.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use syn::visit::Visit;

const LAYERS: [&str; 18] = [
    "cli",
    "ops",
    "supervisor",
    "apply",
    "kinds",
    "release",
    "lifecycle",
    "health",
    "service",
    "profile",
    "state",
    "package",
    "spec",
    "hermes",
    "edit",
    "logs",
    "os",
    "model",
];

static SOURCE: LazyLock<Crate> = LazyLock::new(Crate::read);

/// A module's path from the crate's root.
type Module = Vec<String>;

/// What one file mentions, its tests aside.
#[derive(Default)]
struct Source {
    /// The path behind each name that a `use` brings in.
    imports: BTreeMap<String, Vec<String>>,
    /// Every path in its code, and in each `use` that is not a re-export.
    paths: BTreeSet<Vec<String>>,
}

struct Crate(BTreeMap<Module, Source>);

impl Source {
    fn parse(text: &str) -> Self {
        let mut source = Self::default();
        source.visit_file(&syn::parse_file(text).unwrap());
        source
    }

    fn add_import(&mut self, mut path: Vec<String>, tree: &syn::UseTree, is_reexport: bool) {
        let (ident, name) = match tree {
            syn::UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_import(path, &step.tree, is_reexport);
            }
            syn::UseTree::Group(group) => {
                for item in &group.items {
                    self.add_import(path.clone(), item, is_reexport);
                }
                return;
            }
            syn::UseTree::Glob(_) => {
                self.paths.insert(path);
                return;
            }
            syn::UseTree::Name(name) => (&name.ident, None),
            syn::UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        if ident != "self" {
            path.push(ident.to_string());
        }
        self.imports
            .insert(name.unwrap_or(path.last().unwrap().clone()), path.clone());
        if !is_reexport {
            self.paths.insert(path);
        }
    }
}

impl Visit<'_> for Source {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_import(
            Vec::new(),
            &item.tree,
            matches!(item.vis, syn::Visibility::Public(_)),
        );
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if item.ident != "tests" {
            syn::visit::visit_item_mod(self, item);
        }
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths.insert(
                path.segments
                    .iter()
                    .map(|segment| segment.ident.to_string())
                    .collect(),
            );
        }
        syn::visit::visit_path(self, path);
    }
}

impl Crate {
    fn read() -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        let mut sources = BTreeMap::new();
        for entry in ignore::Walk::new(&root) {
            let path = entry.unwrap().into_path();
            if path.is_file()
                && !path.ends_with("tests.rs")
                && !path.iter().any(|it| it == "simulation")
            {
                let relative = path.strip_prefix(&root).unwrap().with_extension("");
                let parts = relative
                    .iter()
                    .map(|part| part.to_str().unwrap().to_owned());
                let module = parts
                    .filter(|part| part != "mod" && part != "main")
                    .collect();
                sources.insert(
                    module,
                    Source::parse(&std::fs::read_to_string(path).unwrap()),
                );
            }
        }
        Self(sources)
    }

    /// The file that defines what `path` names in `module`, through any re-exports. `None` for
    /// another crate's.
    fn definer(&self, module: &Module, path: &[String]) -> Option<Module> {
        let Some((first, rest)) = path.split_first() else {
            return Some(module.clone());
        };
        let child = [module.as_slice(), std::slice::from_ref(first)].concat();
        match first.as_str() {
            "crate" => self.definer(&Vec::new(), rest),
            "self" => self.definer(module, rest),
            "super" => self.definer(&module[..module.len() - 1].to_vec(), rest),
            // A function may have the name of its module.
            _ if !rest.is_empty() && self.0.contains_key(&child) => self.definer(&child, rest),
            _ => match self.0[module].imports.get(first) {
                Some(import) if ["crate", "self", "super"].contains(&import[0].as_str()) => {
                    self.definer(module, &[import, rest].concat())
                }
                Some(_) => None,
                None if self.0.contains_key(&child) => self.definer(&child, rest),
                None => Some(module.clone()),
            },
        }
    }

    fn dependencies(&self) -> BTreeMap<&Module, BTreeSet<Module>> {
        let of = |module: &Module, source: &Source| {
            let definers = source
                .paths
                .iter()
                .filter_map(|path| self.definer(module, path));
            definers.filter(|other| other != module).collect()
        };
        self.0
            .iter()
            .map(|(module, source)| (module, of(module, source)))
            .collect()
    }

    fn upward_imports(&self) -> Vec<String> {
        let depth = |module: &Module| {
            LAYERS
                .iter()
                .position(|layer| module.first().is_some_and(|first| first == layer))
        };
        let mut found = Vec::new();
        for (module, dependencies) in self.dependencies() {
            assert!(
                module.is_empty() || depth(module).is_some(),
                "{module:?} is in no layer"
            );
            for other in dependencies
                .iter()
                .filter(|other| depth(other) < depth(module))
            {
                found.push(format!(
                    "{} imports {}",
                    module.join("::"),
                    other.join("::")
                ));
            }
        }
        found
    }

    /// The same between the files and the folders that lie side by side. A folder imports all that its
    /// files do.
    fn dependencies_of_siblings(&self) -> BTreeMap<Module, BTreeSet<Module>> {
        let mut siblings: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for (module, dependencies) in self.dependencies() {
            for other in dependencies {
                if let Some(fork) = module
                    .iter()
                    .zip(&other)
                    .position(|(ours, theirs)| ours != theirs)
                {
                    siblings
                        .entry(module[..=fork].to_vec())
                        .or_default()
                        .insert(other[..=fork].to_vec());
                }
            }
        }
        siblings
    }

    /// What is left after taking away, again and again, each module that imports nothing or that
    /// nothing imports.
    fn modules_in_circles(&self) -> Vec<String> {
        let mut left = self.dependencies_of_siblings();
        for (module, dependencies) in self.dependencies() {
            left.entry(module.clone()).or_default().extend(dependencies);
        }
        loop {
            let before = left.clone();
            left.retain(|module, dependencies| {
                let is_imported = before.values().any(|others| others.contains(module));
                is_imported && dependencies.iter().any(|other| before.contains_key(other))
            });
            if left.len() == before.len() {
                return left.keys().map(|module| module.join("::")).collect();
            }
        }
    }
}

#[test]
fn imports_point_down_the_list_of_layers() {
    assert_eq!(SOURCE.upward_imports(), [""; 0]);
}

#[test]
fn no_files_or_folders_import_each_other_in_a_circle() {
    assert_eq!(SOURCE.modules_in_circles(), [""; 0]);
}

#[test]
fn a_circle_and_an_upward_import_are_found_through_a_reexport() {
    let files = [
        ("", ""),
        ("apply", "pub use self::plan::Plan;"),
        (
            "apply::plan",
            "use crate::state::{self}; fn read() { state::load(); }",
        ),
        ("state", "fn load() -> crate::apply::Plan {}"),
    ];
    let module = |path: &str| path.split_terminator("::").map(String::from).collect();
    let sample = Crate(
        files
            .into_iter()
            .map(|(path, text)| (module(path), Source::parse(text)))
            .collect(),
    );
    assert_eq!(sample.upward_imports(), ["state imports apply::plan"]);
    assert_eq!(
        sample.modules_in_circles(),
        ["apply", "apply::plan", "state"]
    );
}
