//! Input past each stated limit is refused by name, within a cap on memory.

use std::io::Write;

use crate::support::*;

/// Only Linux counts all of a process's own memory against this limit.
fn cap_memory(lab: &mut Lab) {
    lab.wrapper = ["sh", "-c", "ulimit -d 262144 && exec \"$@\"", "sh"]
        .map(String::from)
        .into();
}

on_newest!(files_that_are_too_large_too_deep_or_expand_too_far, |lab| {
    cap_memory(lab);
    let large = "# padding\n".repeat(500_000);
    let deep = "[".repeat(100_000);
    let level = |n: usize| format!("a{}: &a{0} [{}]\n", n + 1, format!("*a{n}, ").repeat(9));
    let bomb = format!("a0: &a0 [x]\n{}", (0..12).map(level).collect::<String>());
    lab.write(
        "notes.toml",
        "[package]\nname = \"acme-notes\"\n[[json]]\nfile = \"{hermes-home}/notes.json\"\nkey = \"a\"\nset = 1\n",
    );
    let wheel = notes("1.0", "pass").save(lab);
    lab.declare(&format!(
        "[env]\nA = \"1\"\n[plugins.notes]\nwheel = {wheel:?}\nmanifest = \"notes.toml\"\n"
    ));
    lab.write(".env", "");
    lab.write("notes.json", "{}");
    let too_large = [
        "config.yaml",
        ".env",
        "notes.json",
        "notes.toml",
        "hermesctl.toml",
    ]
    .map(|name| (name, large.clone(), "limit of 4 MiB"));
    let others = [
        ("config.yaml", format!("a: {deep}"), "limit of 64 levels"),
        ("config.yaml", bomb, "limit of 500000 values"),
        ("notes.json", format!("{{\"a\": {deep}"), "recursion limit"),
        ("hermesctl.toml", format!("[config]\na = {deep}"), "recurs"),
        (
            "hermesctl.toml",
            format!("[config]\n{}a = 1", "a.".repeat(100_000)),
            "recurs",
        ),
    ];
    for (name, text, complaint) in too_large.into_iter().chain(others) {
        let sound = lab.read(name);
        lab.write(name, text);
        let ran = lab.refused(&["apply"]).says(name).says(complaint);
        assert!(ran.stderr.len() < 2000);
        lab.write(name, sound);
    }
});

in_ci!(files_just_inside_the_limits_are_edited, NEWEST, |lab| {
    cap_memory(lab);
    lab.append(
        "config.yaml",
        &(0..20_000)
            .map(|n| format!("key{n}: [value, {n}]  # a comment\n"))
            .collect::<String>(),
    );
    lab.write(
        ".env",
        (0..20_000)
            .map(|n| format!("KEY{n}=value\n"))
            .collect::<String>(),
    );
    lab.declare("[plugins.openwolf]\n[env]\nKEY7 = \"ours\"\n");
    lab.ok(&["apply", "--no-restart"]);
    assert!(
        lab.read("config.yaml").ends_with("- openwolf\n")
            && lab.read(".env").contains("\nKEY7=ours\n")
    );
});

on_newest!(wheels_with_too_many_files_or_too_much_in_them, |lab| {
    cap_memory(lab);
    let plain =
        zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    let mut many = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    (0..=100_000).for_each(|n| {
        many.start_file(n.to_string(), plain)
            .and_then(|()| Ok(many.write_all(b"x")?))
            .unwrap()
    });

    // Each file's entry in the directory is made to declare 2 GiB.
    let mut bomb = notes("1.0", "pass").bytes();
    for at in 0..bomb.len() {
        if bomb[at..].starts_with(b"PK\x01\x02") {
            bomb[at + 24..at + 28].copy_from_slice(&(2_u32 << 30).to_le_bytes());
        }
    }
    for (bytes, complaint) in [
        (many.finish().unwrap().into_inner(), "limit of 100000 files"),
        (bomb, "limit of 4 GiB"),
    ] {
        let path = lab.write(lab.at(&notes("1.0", "").file_name()), bytes);
        lab.refused(&["install", path.to_str().unwrap()])
            .says(complaint);
    }
});

in_ci!(
    a_server_that_never_ends_is_cut_off_and_one_that_stalls_is_tried_again,
    NEWEST,
    |lab| {
        cap_memory(lab);
        let wheel = notes("1.0", "pass");
        let bytes = wheel.bytes();
        let name = wheel.file_name();
        let server = Server::start(move |head, earlier| match earlier {
            _ if head.contains("/endless/") => Reply::Endless,
            0 => Reply::Stalls,
            _ => Reply::Ok(bytes.clone()),
        });
        lab.refused(&["install", &format!("{}/endless/{name}", server.url)])
            .says("limit of 1 GiB");
        assert!(
            walk(&lab.at("cache/wheels"))
                .iter()
                .all(|path| path.is_dir())
        );
        lab.ok(&[
            "install",
            &format!("{}/{name}", server.url),
            "--no-restart",
            "-v",
        ])
        .says("timed out");
    }
);
