//! Takes samples in turns, so that a busy moment hits every contender alike, and prints them.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub type Contender<'a> = (&'a str, &'a mut dyn FnMut() -> Duration);

/// After one round to warm up. Each ratio is the first contender's median over that one's.
pub fn compare(rounds: usize, contenders: &mut [Contender]) {
    let mut samples = vec![Vec::new(); contenders.len()];
    for round in 0..=rounds {
        for ((_, measure), samples) in contenders.iter_mut().zip(&mut samples) {
            samples.extend(Some(measure().as_secs_f64() * 1000.0).filter(|_| round > 0));
        }
    }
    samples.iter_mut().for_each(|it| it.sort_by(f64::total_cmp));
    for ((name, _), these) in contenders.iter().zip(&samples) {
        let median = these[rounds / 2];
        let least = these[0];
        let most = these[rounds - 1];
        println!(
            "  {name:<28} {median:9.1} ms  ({least:.1} to {most:.1})  ratio {:.3}",
            samples[0][rounds / 2] / median
        );
    }
}

pub fn time(command: &mut Command) -> Duration {
    let start = Instant::now();
    let output = command.stdout(Stdio::piped()).output().unwrap();
    let elapsed = start.elapsed();
    assert!(
        output.status.success(),
        "{command:?}\n{}",
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
    );
    elapsed
}

/// The moment at which it first holds, to a fraction of a millisecond.
pub fn moment(mut holds: impl FnMut() -> bool) -> Instant {
    let start = Instant::now();
    while !holds() {
        assert!(
            start.elapsed() < Duration::from_secs(120),
            "it never happened"
        );
        std::thread::sleep(Duration::from_micros(200));
    }
    Instant::now()
}
