//! A fleet on the real S3 server: three real gateways, 1,000 simulated machines, and a client of the
//! first release, in a store that the first release made.

use std::collections::HashMap;
use std::io::Cursor;

use reqwest::blocking::Client;

use crate::support::fleet::{ids, ids_at, machine_report, place};
use crate::support::*;

const SIMULATED: usize = 1000;
const PLAN: &str = "[rollout]\nsteps = [{ percent = 5 }, { percent = 30 }]\n";
const SIGNED: [&str; 4] = ["--to", "s3://acme/notes", "--key", "key"];
/// Each gateway ends once the machine has reported its proof.
const CRASHES_AFTER_PROOF: &str = "def end():\n    \
    outbox = HOME / 'hermesctl/.env/package.json/outbox.json'\n    \
    while not outbox.exists() or '\"2.0\"' not in outbox.read_text(): time.sleep(0.2)\n    \
    os._exit(3)\nif 'gateway' in sys.argv: threading.Thread(target=end, daemon=True).start()";

/// The simulated machines. Each makes its own requests.
struct Fleet {
    machines: Vec<Machine>,
    store: StoreClient,
}

struct Machine {
    id: String,
    version: String,
    is_on_probation: bool,
    /// Whether it has gone back from the bad release.
    holds_bad: bool,
}

struct StoreClient {
    http: Client,
    key: minisign::PublicKey,
    /// The records whose signatures have been checked, by their text.
    verified: HashMap<String, Value>,
}

impl StoreClient {
    fn record(&mut self, name: &str) -> Value {
        let response = self
            .http
            .get(format!("{S3}/acme/notes/{name}"))
            .send()
            .unwrap();
        let text = response.error_for_status().unwrap().text().unwrap();
        let verify = |text: &String| {
            let (line, signature) = text.split_at(text.find('\n').unwrap() + 1);
            let signature = minisign::SignatureBox::from_string(signature).unwrap();
            minisign::verify(&self.key, &signature, Cursor::new(line), true, false, false).unwrap();
            serde_json::from_str(line).unwrap()
        };
        self.verified.entry(text).or_insert_with_key(verify).clone()
    }

    fn put(&self, path: &str, body: String) {
        let sent = self
            .http
            .put(format!("{S3}/reports/notes/{path}"))
            .body(body)
            .send();
        sent.unwrap().error_for_status().unwrap();
    }

    fn report(&self, id: &str, version: &str, outcome: &str) {
        self.put(
            &format!("{version}/{id}.json"),
            machine_report(id, version, outcome).to_string(),
        );
    }

    fn offer(&mut self, id: &str) -> String {
        let record = self.record("latest.record");
        let staged = self.record("latest.staged");
        let version = staged["version"].as_str().unwrap();
        let is_open = staged["base"] == record["sequence"] && staged["state"] == "open";
        let is_reached = is_open && place(id, version) < staged["percent"].as_u64().unwrap();
        if is_reached {
            version
        } else {
            record["version"].as_str().unwrap()
        }
        .to_owned()
    }
}

impl Fleet {
    fn new(lab: &Lab) -> Self {
        let machine = |id| Machine {
            id,
            version: "1.0".into(),
            is_on_probation: false,
            holds_bad: false,
        };
        Self {
            machines: ids().take(SIMULATED).map(machine).collect(),
            store: StoreClient {
                http: http_client(),
                key: minisign::PublicKey::from_file(lab.at("key.pub")).unwrap(),
                verified: HashMap::new(),
            },
        }
    }

    fn follow(&mut self) {
        for machine in &mut self.machines {
            let offer = self.store.offer(&machine.id);
            if offer != machine.version && !(offer == "2.0" && machine.holds_bad) {
                self.store.report(&machine.id, &offer, "proven");
                machine.version = offer;
                machine.is_on_probation = true;
            }
        }
    }

    fn end_probations(&mut self) {
        for machine in self.machines.iter_mut().filter(|it| it.is_on_probation) {
            machine.is_on_probation = false;
            if machine.version == "2.0" {
                self.store.report(&machine.id, "2.0", "went-back");
                machine.version = "1.0".into();
                machine.holds_bad = true;
            } else {
                self.store.report(&machine.id, &machine.version, "passed");
            }
        }
    }

    fn count(&self, is_counted: impl Fn(&Machine) -> bool) -> usize {
        self.machines.iter().filter(|it| is_counted(it)).count()
    }
}

fn release(lab: &Lab, words: &[&str]) -> Value {
    lab.ok(&[&["release", "--json"], words, &SIGNED].concat())
        .json()
}

fn follower(author: &Lab, id: &str) -> Lab {
    let lab = Lab::new(NEWEST);
    lab.declare("[supervisor]\ncheck-interval = \"1s\"\nfollow-interval = \"5s\"\n");
    install(&lab, author, &["--follow", "--report"]);
    lab.set_id(id);
    lab
}

fn install(lab: &Lab, author: &Lab, flags: &[&str]) {
    let key = author.at("key.pub");
    let channel = [
        "install",
        "--channel",
        &format!("{S3}/acme/notes"),
        "--public-key",
        key.to_str().unwrap(),
    ];
    lab.ok(&[&channel, flags].concat());
}

in_ci!(
    a_bad_release_stops_at_the_first_step_and_a_good_one_reaches_everyone,
    NEWEST,
    |lab| {
        if !lab.start_s3() {
            return;
        }

        lab.keygen();
        lab.publish(&notes("1.0", "pass"), "s3://acme/notes");
        // A client that knows nothing of rollouts gets what the channel itself names.
        let channel_version = || {
            http_get(&format!("{S3}/acme/notes/latest"))
                .unwrap()
                .1
                .trim()
                .to_owned()
        };
        lab.write(lab.at("release.toml"), PLAN);
        // The last of many, so that no simulated machine has them.
        let mut early = ids_at("2.0", 0..5).skip(SIMULATED);
        let late = ids_at("2.0", 5..100).nth(SIMULATED).unwrap();
        let real =
            [early.next().unwrap(), early.next().unwrap(), late].map(|id| follower(lab, &id));
        let mut fleet = Fleet::new(lab);
        let stage = |wheel: &Wheel| {
            let flags = [
                "--percent",
                "5",
                "--report-url",
                &format!("{S3}/reports/notes"),
            ];
            release(
                lab,
                &[&["publish", &lab.build(wheel, &[])], &flags[..]].concat(),
            )
        };
        let auto = || release(lab, &["rollout", "--auto"]);

        stage(&notes("2.0", CRASHES_AFTER_PROOF));
        fleet.follow();
        fleet.store.put("2.0/%01%0A..%20odd", "{".into());
        fleet.store.put(
            &format!("2.0/{}.json", early.next().unwrap()),
            " ".repeat(8 << 20),
        );
        wait_until("both real machines have reported their way back", || {
            let step = auto();
            assert_eq!(step["action"], "none", "a proof alone widens nothing");
            step["reports"]["went_back"] == 2
        });
        assert_eq!(channel_version(), "1.0");
        fleet.end_probations();
        let step = auto();
        let reached = fleet.count(|it| it.holds_bad);
        assert_eq!(reached, fleet.count(|it| place(&it.id, "2.0") < 5));
        assert_eq!(
            [
                &step["action"],
                &step["percent"],
                &step["reports"]["went_back"],
                &step["reports"]["ignored"]
            ],
            [
                &json!("withdrawn"),
                &json!(5),
                &json!(reached + 2),
                &json!(2)
            ]
        );
        assert_eq!(step["reports"]["errors"], json!({ "crash": reached + 2 }));
        for machine in &real {
            machine.wait_for_version("acme-notes", "1.0");
            wait_until("nothing is held", || machine.status()["holds"] == json!([]));
            let settings = machine.read("hermesctl.toml");
            machine
                .declare(&settings.replace("[supervisor]\n", "[supervisor]\nprobation = \"2s\"\n"));
        }
        assert!(
            real[2]
                .events()
                .iter()
                .all(|event| event["plugins"]["acme-notes"] == "1.0")
        );

        stage(&notes("3.0", "pass"));
        let mut reaches = Vec::new();
        for next in [30, 100] {
            fleet.follow();
            fleet.end_probations();
            reaches.push(fleet.count(|it| it.version == "3.0"));
            assert_eq!(channel_version(), "1.0");
            assert_eq!(auto()["percent"], next);
        }
        fleet.follow();
        fleet.end_probations();
        assert_eq!(fleet.count(|it| it.version == "3.0"), SIMULATED);
        assert_eq!(channel_version(), "3.0");
        for machine in &real {
            machine.wait_for_version("acme-notes", "3.0");
            assert_eq!(machine.read("notes.loaded"), "3.0");
        }
        wait_until("every machine has reported its pass", || {
            release(lab, &["status"])["channels"]["latest"]["reports"]["passed"] == SIMULATED + 3
        });

        std::fs::remove_file(lab.at("release.toml")).unwrap();

        release(lab, &["verify"]);
        release(lab, &["rollback"]);
        real[0].wait_for_version("acme-notes", "1.0");
        report(&format!(
            "the bad release reached {} of {} machines; the good one's steps reached {reaches:?} simulated ones",
            reached + 2,
            SIMULATED + 3
        ));
    }
);
