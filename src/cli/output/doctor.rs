//! The answer of `doctor`.

use console::style;
use serde::Serialize;

use super::answer::{Answer, Exit};
use crate::model::printable;
use crate::ops::{Diagnosis, Level};

#[derive(Serialize)]
struct DoctorJson<'a> {
    findings: &'a [Diagnosis],
}

pub fn doctor_answer(findings: &[Diagnosis]) -> Answer {
    let mut text = String::new();
    for Diagnosis {
        level,
        subject,
        message,
        fix,
    } in findings
    {
        let mark = match level {
            Level::Ok => style("✓").green(),
            Level::Warning => style("!").yellow(),
            Level::Problem => style("✗").red(),
        };
        let line = printable(&format!("{subject}: {message}"));
        text += &format!("{mark} {}\n", line.replace('\n', "\n    "));
        if let Some(fix) = fix {
            text += &format!("    fix: {}\n", printable(fix));
        }
    }
    let is_healthy = findings
        .iter()
        .all(|finding| finding.level != Level::Problem);
    Answer::styled(
        Exit::attention_unless(is_healthy),
        &DoctorJson { findings },
        text,
    )
    .into_prose()
}
