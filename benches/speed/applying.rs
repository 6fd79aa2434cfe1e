//! `apply`, beside uv and Ansible.

use std::process::Command;
use std::time::Duration;

use crate::figures::{compare, time};
use crate::support::*;

/// The files of the lock's wheels that this Hermes installs.
pub fn locked_wheels(lab: &Lab) -> Vec<String> {
    let id = lab.read_json("hermesctl/current.json")["generation"].clone();
    let origin = lab.read_json(format!(
        "hermesctl/generations/{}/origin.json",
        id.as_str().unwrap()
    ));
    let wheels = origin["selection"]["wheels"].as_object().unwrap().iter();
    wheels
        .map(|(name, wheel)| format!("{name}=={}", wheel["version"].as_str().unwrap()))
        .collect()
}

fn uv_install(lab: &Lab) -> Command {
    let mut uv = lab.command(fixtures::uv_folder().join("uv"));
    uv.args(["pip", "install", "--no-index", "--python"])
        .arg(lab.at("peer/bin/python"));
    uv
}

fn plugins_of(lab: &Lab) -> Vec<String> {
    let mut plugins = locked_wheels(lab);
    plugins.retain(|name| name.contains("hermes"));
    assert_eq!(plugins.len(), 5);
    plugins
}

/// Its first run installs the lab's five plugins.
pub fn uv_with_nothing_to_do(lab: &Lab) -> Command {
    fixtures::install_hermes(&lab.at("peer"), NEWEST, &["--offline", "pip", "setuptools"]);
    let mut uv = uv_install(lab);
    uv.args(plugins_of(lab));
    uv
}

pub fn unchanged(lab: &mut Lab) {
    lab.declare_all_five();
    time(&mut lab.hermesctl(&["apply"]));
    let plugins = plugins_of(lab);
    let mut uv = uv_with_nothing_to_do(lab);

    let line = |key| json!({"lineinfile": {"path": lab.at("peer.env"), "line": format!("{key}=1"), "create": true}});
    let packages = json!({"pip": {"name": plugins, "virtualenv": lab.at("peer")}});
    let tasks = [
        packages,
        line("A"),
        line("B"),
        line("C"),
        json!({"copy": {"dest": lab.at("peer.yaml"), "content": "a: 1"}}),
    ];
    let play = json!([{"hosts": "localhost", "connection": "local", "gather_facts": false, "tasks": tasks}]);
    let mut ansible = lab.command(fixtures::tool_program("ansible-playbook"));
    ansible
        .arg(lab.write(lab.at("play.yml"), play.to_string()))
        .env("LC_ALL", "C.UTF-8");

    let mut apply = || time(&mut lab.hermesctl(&["apply"]));
    compare(
        101,
        &mut [
            ("hermesctl apply", &mut apply),
            ("uv pip install", &mut || time(&mut uv)),
        ],
    );
    compare(
        3,
        &mut [
            ("hermesctl apply", &mut apply),
            ("ansible-playbook", &mut || time(&mut ansible)),
        ],
    );
    assert_eq!(lab.launches(), 1);
}

/// Keeps only the file, the lock, and what is known of the host. No wheel stays in the cache.
fn empty_the_home(lab: &Lab) {
    let kept = ["hermesctl.toml", "pylock.hermesctl.toml"].map(|name| (name, lab.read(name)));
    [lab.at("user"), lab.at("cache/wheels"), lab.at("target")]
        .iter()
        .for_each(|it| drop(std::fs::remove_dir_all(it)));
    lab.furnish("");
    kept.iter()
        .for_each(|(name, text)| drop(lab.write(name, text)));
    rustix::fs::sync();
}

const STAGE: [&str; 3] = ["apply", "--locked", "--no-restart"];

fn stage(lab: &Lab) -> Duration {
    empty_the_home(lab);
    time(&mut lab.hermesctl(&STAGE))
}

pub fn fresh(lab: &mut Lab) {
    lab.declare_all_five();
    time(&mut lab.hermesctl(&["apply", "--no-restart"]));
    fixtures::install_hermes(&lab.at("peer"), NEWEST, &["--offline"]);
    let wheels = locked_wheels(lab);
    println!("  {} wheels", wheels.len());
    let mut uv = || {
        empty_the_home(lab);
        time(
            uv_install(lab)
                .args(["--no-cache", "--no-deps", "--target", "target"])
                .args(&wheels),
        )
    };
    compare(
        21,
        &mut [
            ("hermesctl apply", &mut || stage(lab)),
            ("uv pip install", &mut uv),
        ],
    );
}

/// Each plugin has three libraries of its own, and each wheel has 20 modules of 4 kB.
fn lab_with(plugins: usize) -> Lab {
    let lab = Lab::new(NEWEST);
    let filled = |name: &str| {
        let text = |n| {
            (0..55)
                .map(|line| {
                    format!(
                        "A{line} = '{}'\n",
                        sha256(format!("{name}{n}{line}").as_bytes())
                    )
                })
                .collect::<String>()
        };
        (0..20).fold(Wheel::new(name, "1.0"), |wheel, n| {
            wheel.file(&format!("{name}/m{n}.py"), &text(n))
        })
    };
    let mut file = format!("[index]\nfind-links = [{:?}]\n", lab.at("wheels"));
    for name in (0..plugins).map(|n| format!("plugin{n}")) {
        let mut wheel = filled(&name)
            .plugin(&name, &name)
            .file(&format!("{name}/__init__.py"), "def register(ctx): pass");
        for library in ["a", "b", "c"].map(|end| format!("{name}{end}")) {
            filled(&library).save(&lab);
            wheel = wheel.requires(&library);
        }
        wheel.save(&lab);
        file += &format!("[plugins.{name}]\n");
    }
    lab.declare(&file);
    time(&mut lab.hermesctl(&["lock"]));
    lab
}

fn peak_kib(lab: &Lab, words: &[&str]) -> f64 {
    time(
        lab.command("/usr/bin/time")
            .args(["-f", "%M", "-o", "peak", PROGRAM])
            .args(words),
    );
    std::fs::read_to_string(lab.at("peak"))
        .unwrap()
        .trim()
        .parse()
        .unwrap()
}

/// Each skill has three files of 4 kB.
pub fn skills(small: &mut Lab) {
    let large = &Lab::new(small.version);
    let mut text = String::new();
    for number in 0..200 {
        let folder = format!("mine/skill-{number}");
        large.write_skill(&folder, &format!("skill-{number}"), "One of many");
        let lines = format!("# Line of skill {number:03}\n").repeat(200);
        large.append(&format!("{folder}/SKILL.md"), &lines);
        for name in ["references/notes.md", "scripts/run.py"] {
            large.write(format!("{folder}/{name}"), &lines);
        }
        text += &format!("[skills.skill-{number}]\npath = \"{folder}\"\n");
    }
    for number in 0..50 {
        text +=
            &format!("[cron.job-{number}]\nschedule = \"{number} 3 1 1 *\"\nprompt = \"Sum up\"\n");
    }
    large.declare(&text);
    for lab in [large, &*small] {
        time(&mut lab.hermesctl(&["install", "openwolf"]));
    }
    let apply = |lab: &Lab| time(&mut lab.hermesctl(&["apply"]));
    compare(
        31,
        &mut [
            ("200 skills and 50 jobs", &mut || apply(large)),
            ("none", &mut || apply(small)),
        ],
    );
}

pub fn scale(_: &mut Lab) {
    let labs @ [large, small] = &[lab_with(50), lab_with(5)];
    let memory = |[large, small]: [f64; 2]| {
        println!(
            "  peak memory {large} and {small} KiB, ratio {:.2}",
            large / small
        )
    };
    compare(
        11,
        &mut [
            ("fresh, 50 plugins", &mut || stage(large)),
            ("fresh, 5 plugins", &mut || stage(small)),
        ],
    );
    labs.iter().for_each(empty_the_home);
    memory(labs.each_ref().map(|lab| peak_kib(lab, &STAGE)));

    let apply = |lab: &Lab| time(&mut lab.hermesctl(&["apply"]));
    compare(
        31,
        &mut [
            ("unchanged, 50 plugins", &mut || apply(large)),
            ("unchanged, 5 plugins", &mut || apply(small)),
        ],
    );
    memory(labs.each_ref().map(|lab| peak_kib(lab, &["apply"])));
}
