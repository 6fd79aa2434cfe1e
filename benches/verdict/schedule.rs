//! Makes the chosen runs, several at once and each in namespaces of its own, and prints the result.

use std::time::Duration;

use rayon::prelude::*;

use crate::event::Run;
use crate::score::{Score, Totals};
use crate::support::{LATER, fixtures, isolation};
use crate::watch::{Seen, watch};

/// A run mostly waits, so there are more of them at once than there are cores.
const RUNS_PER_CORE: usize = 4;
const STAGGER: Duration = Duration::from_secs(4);

/// Says whether every answer was right. A run is chosen if its name has all of the words, or of a
/// word's alternatives between commas.
pub fn measure(words: &[String]) -> bool {
    let mut runs = Run::all();
    if isolation::is_isolated() {
        let run = runs.iter().find(|run| run.name == words[0]).unwrap();
        println!("{}", serde_json::to_string(&watch(run)).unwrap());
        return true;
    }
    runs.retain(|run| {
        words
            .iter()
            .all(|word| word.split(',').any(|it| run.name.contains(it)))
    });
    fixtures::ensure_hermes(LATER);
    let cores = std::thread::available_parallelism().unwrap().get();
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(cores * RUNS_PER_CORE)
        .build()
        .unwrap();
    let score = |number: usize| {
        let run = &runs[number];
        if number < pool.current_num_threads() {
            std::thread::sleep(STAGGER * number as u32);
        }
        let score = Score::of(run, in_namespaces(run));
        println!("{score}");
        score
    };
    let scores: Vec<Score> = pool.install(|| (0..runs.len()).par_bridge().map(score).collect());
    let totals = Totals::of(&scores);
    println!("\n{totals}");
    totals.is_flawless()
}

/// An error if the event could not be played.
fn in_namespaces(run: &Run) -> Result<Seen, String> {
    let mut command = isolation::inside_namespaces().expect("the benchmark needs namespaces");
    let output = command.arg(&run.name).output().unwrap();
    // The lab prints each command before that.
    let stdout = String::from_utf8_lossy(&output.stdout);
    serde_json::from_str(stdout.lines().last().unwrap_or_default())
        .map_err(|_| String::from_utf8_lossy(&output.stderr).into_owned())
}
