//! The supervisor, beside runit, supervisord, and a bare stop and start. Each runs a real gateway
//! with all five plugins.

use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::figures::{compare, moment, time};
use crate::support::*;

/// Longer than any of the supervisors takes for a quick crash.
const STABLE: Duration = Duration::from_secs(11);

/// The five plugins, proven and then stopped, with a `hermes` that first notes its pid in
/// `started`.
fn prepare(lab: &mut Lab) {
    lab.declare_all_five();
    lab.fake_program(
        "hermes",
        &format!(
            "echo $$ >'{}'\nexec '{}/bin/hermes' \"$@\"",
            lab.at("started").display(),
            lab.venv().display()
        ),
    );
    time(&mut lab.hermesctl(&["apply"]));
}

fn under_peer(peer: &str) -> Option<(Lab, u64)> {
    let mut lab = Lab::new(NEWEST);
    prepare(&mut lab);
    time(&mut lab.hermesctl(&["stop"]));
    lab.env.insert("HERMES_GATEWAY_MAX_STARTS", "0".into());
    let mut command = if peer == "runit" {
        let mut runsv = lab.command(tool("runsv")?);
        let script = std::fs::read_to_string(lab.at("fakes/hermes"))
            .unwrap()
            .replace("\"$@\"", "gateway run");
        runsv.arg(
            lab.write_script(lab.at("service/run"), &script)
                .parent()
                .unwrap(),
        );
        runsv
    } else {
        let program = "[program:gateway]\ncommand=hermes gateway run\nautorestart=true\n";
        let mut supervisord = lab.command(fixtures::tool_program("supervisord"));
        supervisord.arg("-c").arg(lab.write(
            lab.at("supervisord.conf"),
            format!("[supervisord]\nnodaemon=true\n{program}"),
        ));
        supervisord
    };
    let old = started(&lab);
    let pid = lab.spawn(command.stdout(Stdio::null()).stderr(Stdio::null()));
    moment(|| started(&lab).is_some_and(|now| Some(now) != old));
    Some((lab, pid))
}

fn started(lab: &Lab) -> Option<u64> {
    std::fs::read_to_string(lab.at("started"))
        .ok()?
        .trim()
        .parse()
        .ok()
}

fn is_serving(lab: &Lab, pid: u64) -> bool {
    let state = std::fs::read(lab.home.join("gateway_state.json"))
        .ok()
        .and_then(|it| serde_json::from_slice::<Value>(&it).ok());
    state.is_some_and(|it| it["pid"] == pid && it["gateway_state"] == "running")
}

fn wait_until_serving(lab: &Lab) -> u64 {
    eventually("the gateway serves", || {
        started(lab).filter(|pid| is_serving(lab, *pid))
    })
}

pub fn revival(lab: &mut Lab) {
    prepare(lab);
    // So many kills would be a crash loop, which is met with backoff.
    let only_restarts = lab
        .read("hermesctl.toml")
        .replace("[supervisor]\n", ONLY_RESTARTS);
    lab.declare(&only_restarts);
    time(&mut lab.hermesctl(&["apply"]));
    let [runit, supervisord] =
        ["runit", "supervisord"].map(|peer| under_peer(peer).expect("install runit").0);
    let kill = |lab: &Lab| {
        let old = wait_until_serving(lab);
        // With three taking turns, each has been up for longer than that.
        std::thread::sleep(STABLE / 3);
        let start = Instant::now();
        signal(old, Signal::KILL);
        let elapsed = moment(|| started(lab).is_some_and(|now| now != old)) - start;
        wait_until_serving(lab);
        elapsed
    };
    compare(
        9,
        &mut [
            ("hermesctl", &mut || kill(lab)),
            ("runit", &mut || kill(&runit)),
            ("supervisord", &mut || kill(&supervisord)),
        ],
    );
}

/// Of all its threads, and of the children that it has waited for.
fn processor_time(pid: u64) -> Duration {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let threads = std::fs::read_dir(format!("/proc/{pid}/task"))
        .unwrap()
        .map(|it| read(it.unwrap().path().join("schedstat")));
    let own: u64 = threads
        .filter_map(|it| it.split(' ').next()?.parse::<u64>().ok())
        .sum();
    let stat = read(format!("/proc/{pid}/stat").into());
    let ticks: u64 = stat
        .rsplit_once(") ")
        .unwrap()
        .1
        .split(' ')
        .skip(13)
        .take(2)
        .map(|it| it.parse::<u64>().unwrap())
        .sum();
    Duration::from_nanos(own)
        + Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second())
}

/// In MiB: the pages that it has written, and that so exist only for its sake.
fn private_memory(pid: u64) -> f64 {
    process_figure(pid, "RssAnon") as f64 / 1024.0
}

/// Both supervisors are past their probation. One has the defaults. The other also has a recipient, and is scraped every 15 seconds.
pub fn idle(lab: &mut Lab) {
    const SCRAPES: u32 = 8;
    const SCRAPE_INTERVAL: Duration = Duration::from_secs(15);
    let mut watched = Lab::new(NEWEST);
    let address = free_address();
    let listen = format!("listen = \"{address}\"\n");
    let notify = Server::webhook().notify_table();
    for (lab, settings, tables) in [(&mut *lab, "", ""), (&mut watched, &listen, &notify)] {
        prepare(lab);
        let head = format!("[supervisor]\nprobation = \"5s\"\n{settings}");
        lab.declare(&(lab.read("hermesctl.toml").replace("[supervisor]\n", &head) + tables));
        time(&mut lab.hermesctl(&["apply"]));
    }
    let (_peer, supervisord) = under_peer("supervisord").unwrap();
    let processes_of = |lab: &Lab| {
        let mut lines = lab.processes();
        lines.retain(|it| it.contains("--detached") || it.contains("pump-output"));
        assert_eq!(lines.len(), 2);
        Vec::from_iter(lines.iter().map(|it| {
            it.split_whitespace()
                .next()
                .unwrap()
                .parse::<u64>()
                .unwrap()
        }))
    };
    let groups = [
        ("hermesctl", processes_of(lab)),
        ("with listen and notify", processes_of(&watched)),
        ("supervisord", vec![supervisord]),
    ];
    let spent = |pids: &[u64]| {
        pids.iter()
            .map(|pid| processor_time(*pid))
            .sum::<Duration>()
    };
    std::thread::sleep(STABLE);
    let before = groups.each_ref().map(|(_, pids)| spent(pids));
    for _ in 0..SCRAPES {
        std::thread::sleep(SCRAPE_INTERVAL);
        assert_eq!(
            http_get(&format!("http://{address}/metrics")).unwrap().0,
            200
        );
    }
    for ((name, pids), before) in groups.iter().zip(before) {
        let share = (spent(pids) - before).div_duration_f64(SCRAPE_INTERVAL * SCRAPES) * 100.0;
        let each: Vec<f64> = pids.iter().map(|pid| private_memory(*pid)).collect();
        let private: f64 = each.iter().sum();
        println!("  {name:<28} {private:.2} MiB private {each:.2?}; {share:.3}% of a core");
    }
    time(&mut lab.hermesctl(&["status"]));
}

/// From the moment at which the old gateway no longer says that it is running, until a new one
/// does.
pub fn gap(lab: &Lab, replace: impl FnOnce(u64) + Send) -> Duration {
    let serving = || {
        let state: Value =
            serde_json::from_slice(&std::fs::read(lab.home.join("gateway_state.json")).ok()?)
                .ok()?;
        state["pid"]
            .as_u64()
            .filter(|_| state["gateway_state"] == "running")
    };
    let old = eventually("the gateway serves", serving);
    std::thread::sleep(Duration::from_secs(3));
    let slowly = |holds: bool| holds || (std::thread::sleep(Duration::from_millis(2)), false).1;
    std::thread::scope(|scope| {
        scope.spawn(move || replace(old));
        let down = moment(|| slowly(serving() != Some(old)));
        moment(|| slowly(serving().is_some_and(|new| new != old))) - down
    })
}

pub fn downtime(lab: &mut Lab) {
    let mut bare = Lab::new(NEWEST);
    let wheels = ["1.0", "2.0"].map(|version| notes(version, "pass").save(lab));
    for lab in [&mut *lab, &mut bare] {
        prepare(lab);
        time(&mut lab.hermesctl(&["install", &wheels[0]]));
    }
    time(&mut bare.hermesctl(&["stop"]));
    let start = || -> Child {
        let mut gateway = bare.command("hermes");
        gateway
            .args(["gateway", "run"])
            .env("HERMES_GATEWAY_MAX_STARTS", "0")
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    };
    let mut next = wheels.iter().cycle().skip(1);
    let mut child = start();
    let mut upgrade = || {
        gap(lab, |_| {
            _ = time(&mut lab.hermesctl(&["install", next.next().unwrap()]))
        })
    };
    let mut stop_and_start = || {
        gap(&bare, |old| {
            signal(old, Signal::TERM);
            child.wait().unwrap();
            child = start();
        })
    };
    compare(
        9,
        &mut [
            ("hermesctl install", &mut upgrade),
            ("a bare stop and start", &mut stop_and_start),
        ],
    );
    child.kill().and_then(|()| child.wait()).unwrap();
}

/// A chat platform that notes the longest time for which the gateway's event loop kept it waiting.
const TIMED_PAGER: &str = "import asyncio, time\nfrom .platform import Pager\n\
    class Timed(Pager):\n    async def listen(self):\n        print(file=open(self.home / 'connections', 'a'), flush=True)\n\
    \x20       while True:\n            start = time.monotonic()\n            await asyncio.sleep(0.01)\n\
    \x20           print(time.monotonic() - start, file=open(self.home / 'pauses', 'a'), flush=True)\n";

/// Adds plugins to a gateway that can reload. The peer is Hermes's own restart.
pub fn reload(_: &mut Lab) {
    const ROUNDS: usize = 9;
    let mut lab = Lab::new(LATER);
    lab.open_chat();
    let platform = pager("1.0", "__import__('acme_pager.timed').timed.Timed")
        .file("acme_pager/timed.py", TIMED_PAGER);
    time(&mut lab.hermesctl(&["install", &platform.save(&lab)]));
    let gateway = lab.serving_gateway();
    let mut pauses = Vec::new();
    for round in 0..ROUNDS {
        lab.write("pauses", "");
        time(&mut lab.hermesctl(&[
            "install",
            &plugin(&format!("added{round}"), "1.0", "pass").save(&lab),
        ]));
        let noted = lab.read("pauses");
        pauses.push(
            noted
                .lines()
                .map(|it| it.parse::<f64>().unwrap() * 1000.0)
                .fold(0.0, f64::max),
        );
    }
    pauses.sort_by(f64::total_cmp);
    println!(
        "  {ROUNDS} plugins added: the same gateway: {}; reconnections: {}; the platform's longest wait {:.0} ms ({:.0} to {:.0})",
        lab.serving_gateway() == gateway,
        lab.read("connections").len() - 1,
        pauses[ROUNDS / 2],
        pauses[0],
        pauses[ROUNDS - 1]
    );
    lab.hermes(&["gateway", "restart"]);
    let down = moment(|| lab.serving_gateway() != gateway);
    let gap = moment(|| lab.serving_gateway().is_some()) - down;
    println!("  hermes gateway restart: down for {} ms", gap.as_millis());
}
