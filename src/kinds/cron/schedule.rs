//! The schedules that a declared job may have.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use anyhow::{Context as _, Result, bail, ensure};

use crate::hermes::cron::EVERY;

const MONTHS: &str = "jan feb mar apr may jun jul aug sep oct nov dec";
const WEEKDAYS: &str = "sun mon tue wed thu fri sat";
const DAYS_IN_MONTH: [u32; 12] = [31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];

/// The schedule as Hermes would show it.
pub fn normalised(text: &str) -> Result<String> {
    let words: Vec<&str> = text.split_whitespace().collect();
    let lower = words.join(" ").to_lowercase();
    if let Some(interval) = lower.strip_prefix(EVERY) {
        return Ok(format!("{EVERY}{}m", minutes_of(interval)?));
    }
    let [minute, hour, day, month, weekday] = lower.split(' ').collect::<Vec<_>>()[..] else {
        bail!("`{text}` is not a schedule that repeats");
    };
    values_of("minute", minute, 0..=59, "")?;
    values_of("hour", hour, 0..=23, "")?;
    values_of("weekday", weekday, 0..=7, WEEKDAYS)?;
    let months = values_of("month", month, 1..=12, MONTHS)?;
    let days = values_of("day", day, 1..=31, "")?;
    let has_such_day = |month: &u32| days.first() <= Some(&DAYS_IN_MONTH[*month as usize - 1]);
    ensure!(
        months.iter().any(has_such_day),
        "`{text}` names a day that never comes"
    );
    Ok(words.join(" "))
}

fn minutes_of(interval: &str) -> Result<u32> {
    let unit = interval.trim_start_matches(|c: char| c.is_ascii_digit());
    let count: Option<u16> = interval[..interval.len() - unit.len()].parse().ok();
    let minutes = match unit.trim() {
        "m" | "min" | "mins" | "minute" | "minutes" => 1,
        "h" | "hr" | "hrs" | "hour" | "hours" => 60,
        "d" | "day" | "days" => 1440,
        _ => 0,
    };
    let minutes = minutes * u32::from(count.unwrap_or(0));
    ensure!(
        minutes > 0,
        "`{interval}` is not a number of minutes, hours or days"
    );
    Ok(minutes)
}

/// One field of a cron expression. `names` stand for the values from the first on.
fn values_of(
    what: &str,
    field: &str,
    all: RangeInclusive<u32>,
    names: &str,
) -> Result<BTreeSet<u32>> {
    let value = |text: &str| {
        let named = (*all.start()..)
            .zip(names.split_whitespace())
            .find(|(_, name)| *name == text);
        named
            .map(|(number, _)| number)
            .or(text.parse().ok())
            .filter(|it| all.contains(it))
    };
    let item = |text: &str| {
        let (range, step) = text.split_once('/').unwrap_or((text, "1"));
        let (first, last) = match range.split_once('-') {
            _ if range == "*" => (*all.start(), *all.end()),
            Some((first, last)) => (value(first)?, value(last)?),
            None => (value(range)?, value(range)?),
        };
        // A range such as `22-2` goes round.
        let is_inside = move |it: &u32| {
            if first <= last {
                (first..=last).contains(it)
            } else {
                *it >= first || *it <= last
            }
        };
        Some(
            all.clone()
                .filter(is_inside)
                .step_by(step.parse().ok().filter(|it| *it > 0)?),
        )
    };
    let items: Option<Vec<_>> = field.split(',').map(item).collect();
    let items = items.with_context(|| {
        format!(
            "`{field}` is no {what}, which goes from {} to {}",
            all.start(),
            all.end()
        )
    })?;
    Ok(items.into_iter().flatten().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_schedule_that_comes_round_is_taken() {
        let good = [
            (" 0  8 * * * ", "0 8 * * *"),
            (
                "*/15 22-2 1,15 jan-jun MON-FRI",
                "*/15 22-2 1,15 jan-jun MON-FRI",
            ),
            ("0 0 29 2 *", "0 0 29 2 *"),
            ("Every 2 hours", "every 120m"),
            ("every 1d", "every 1440m"),
        ];
        for (text, expected) in good {
            assert_eq!(normalised(text).unwrap(), expected);
        }
        let bad = [
            "",
            "30m",
            "daily",
            "0 8 * *",
            "60 8 * * *",
            "0 24 * * *",
            "0 0 0 * *",
            "0 0 30 2 *",
            "*/0 * * * *",
            "0 0 * * 8",
            "1, * * * *",
            "every 0m",
            "every 5s",
            "every ½h",
            "every 99999999999d",
            "2030-01-01T08:00",
        ];
        for text in bad {
            assert!(normalised(text).is_err(), "{text}");
        }
    }
}
