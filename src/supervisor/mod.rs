//! Keeps one gateway running: a pure state machine decides, and a thin driver acts.

mod driver;
mod healing;
mod machine;
mod monitor;
mod output;
mod spawn;

pub use driver::{Mode, run};
pub use output::pump;
