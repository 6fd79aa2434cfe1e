//! Edits to `.env`, judged by python-dotenv.

use crate::support::*;

fn apply(lab: &Lab, variables: Value) {
    lab.declare(&toml::to_string(&json!({ "env": variables })).unwrap());
    lab.ok(&["apply", "--no-restart"]);
}

on_both!(awkward_values_round_trip, |lab| {
    let texts = [
        "ab#cd",
        "ab #cd",
        "it's",
        "C:\\new dir",
        "${HOME}",
        "$HOME",
        "${A:-x}${",
        "two\nlines",
        "a\r\nb",
        "",
        " padded ",
        "\"q\"",
        "'q'",
        "\\\\server\\share",
        "C:\\dir\\",
        "a\\'b\\\"c",
        "é😀",
        "a=b",
        "#first",
        "$(date) `x`",
        "x\nOTHER=1",
    ];
    let variables: Value = texts
        .iter()
        .enumerate()
        .map(|(index, text)| (format!("V{index}"), json!(text)))
        .collect();
    apply(lab, variables.clone());
    assert_eq!(lab.dotenv(), variables);
    assert_eq!(
        (
            lab.read(".env").lines().count(),
            mode(lab.home.join(".env"))
        ),
        (texts.len(), 0o600)
    );
    lab.ok(&["apply", "--no-restart"]).says("Nothing to change");
    apply(lab, json!({}));
    assert!(!lab.has(".env"));
});

on_both!(
    every_shape_takes_the_value_and_comes_back_byte_for_byte,
    |lab| {
        let cases = [
            ("K=a\nexport K=b", "K=a\nexport K=c\nNEW=1\n"),
            ("\u{feff}K=old\n", "K=c\nNEW=1\n"),
            (
                "# top\r\n  K = 'old'  # why\r\n\r\nB=2\r\n",
                "# top\r\n  K = c  # why\r\n\r\nB=2\r\nNEW=1\r\n",
            ),
            (
                "CERT=\"one\nK=inside\n\"\n#K=commented\n",
                "CERT=\"one\nK=inside\n\"\n#K=commented\nK=c\nNEW=1\n",
            ),
            (
                "K=\"two\nlines\"# tight\nnot a binding\n",
                "K=c # tight\nnot a binding\nNEW=1\n",
            ),
            ("K\n'Q K'=1\nKK=${K}\n", "K=c\n'Q K'=1\nKK=${K}\nNEW=1\n"),
            ("K=\n", "K=c\nNEW=1\n"),
            ("", "K=c\nNEW=1\n"),
        ];
        for (before, after) in cases {
            lab.write(".env", before);
            apply(lab, json!({"K": "c", "NEW": 1}));
            assert_eq!(
                (
                    lab.read(".env").as_str(),
                    &lab.dotenv()["K"],
                    &lab.dotenv()["NEW"]
                ),
                (after, &json!("c"), &json!("1"))
            );
            apply(lab, json!({}));
            assert_eq!(lab.read(".env"), before);
        }
    }
);

on_newest!(
    taking_a_key_out_removes_all_its_lines_and_keeps_others_edits,
    |lab| {
        lab.write(".env", "OLD=\"${HOME}/x\"\n");
        apply(lab, json!({"K": "c", "OLD": "ours"}));
        lab.append(".env", "# mine\nexport K=c\nTHEIRS=1");
        apply(lab, json!({}));
        assert_eq!(lab.read(".env"), "OLD=\"${HOME}/x\"\n# mine\nTHEIRS=1");
    }
);

on_newest!(a_file_in_utf_16_is_read_by_its_mark, |lab| {
    let text = "\u{feff}MINE=名\r\n";
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let encode = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(order));
        lab.write(".env", encode(text));
        lab.write("hermesctl.toml", encode("\u{feff}[env]\r\nOURS = 'é'\r\n"));
        lab.ok(&["apply", "--no-restart"]);
        assert_eq!(lab.dotenv(), json!({ "MINE": "名", "OURS": "é" }));
        lab.ok(&["uninstall"]);
        assert_eq!(lab.read(".env"), "MINE=名\r\n");
    }
});

on_newest!(what_cannot_be_written_faithfully_is_refused, |lab| {
    lab.declare("[env]\nK = \"a'b\"\n");
    let utf16: Vec<u8> = "\u{feff}A=1\nB=2\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for (bytes, why) in [(&utf16[2..], "not UTF-8"), (b"A=1\n# caf\xe9\n", "line 2")] {
        lab.write(".env", bytes);
        lab.refused(&["apply"])
            .says(".env")
            .says(why)
            .says("save it as UTF-8");
    }
    lab.write(".env", "OPEN=\"never closed\n");
    lab.refused(&["apply"])
        .says("cannot edit")
        .says("unclosed quote");
    lab.declare("[env]\nNOTES_TOKEN = \"pаsted\"\n");
    lab.refused(&["apply"]).says("non-ASCII");
});

on_newest!(
    secrets_come_from_variables_and_files_and_stay_private,
    |lab| {
        set_mode(lab.write(".env", "MINE=1\n"), 0o664);
        lab.write("../secret", "\u{feff}canary-from-file\r\n");
        lab.declare("[env]\nONE = { env = \"GIVEN\" }\nTWO = { file = \"~/secret\" }\n");
        lab.refused(&["apply"])
            .says("the variable GIVEN is not set");
        lab.env.insert("GIVEN", "canary-from-variable".into());
        lab.ok(&["plan"])
            .says("mode 0664 → 0600")
            .never_says("canary");
        lab.ok(&["apply", "--no-restart", "--json", "-v"])
            .never_says("canary");
        assert_eq!(
            lab.dotenv(),
            json!({"MINE": "1", "ONE": "canary-from-variable", "TWO": "canary-from-file"})
        );
        for path in walk(&lab.home)
            .iter()
            .filter(|path| path.is_file() && lab.read(path).contains("canary"))
        {
            assert_eq!(mode(path), 0o600, "{}", path.display());
            assert!(
                [".env", "secrets.json", "ledger.json", "journal.json"]
                    .iter()
                    .any(|name| path.ends_with(name)),
                "{}",
                path.display()
            );
        }
        lab.env.remove("GIVEN");
        lab.ok(&["apply", "--no-restart"]).says("Nothing to change");
        apply(lab, json!({}));
        assert_eq!(
            (lab.read(".env").as_str(), mode(lab.home.join(".env"))),
            ("MINE=1\n", 0o664)
        );
    }
);
