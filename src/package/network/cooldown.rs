//! A cooldown keeps out the files that reached an index after some moment: `uploaded-prior-to` for
//! pip, and `exclude-newer` for uv.

use anyhow::Result;
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp, civil};

use super::setting::Setting;
use super::settings::Network;
use crate::model::problem;

impl Network {
    /// The earlier of the two tools' moments. A value that cannot be read is an error, since going
    /// on would install what the user meant to keep out.
    pub fn cutoff(&self, now: Timestamp, zone: &TimeZone) -> Result<Option<Timestamp>> {
        let read = |setting: &Setting| {
            parse(&setting.value, now, zone).ok_or_else(|| {
                problem(
                    setting.complaint(),
                    "give a time such as 2026-12-01T00:00:00Z, or a span such as P7D",
                )
            })
        };
        let cutoffs: Vec<Timestamp> = self.cooldowns.iter().map(read).collect::<Result<_>>()?;
        Ok(cutoffs.into_iter().min())
    }
}

/// A date alone stands for its beginning, as in pip.
fn parse(text: &str, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    let local = || {
        zone.to_timestamp(text.parse::<civil::DateTime>().ok()?)
            .ok()
    };
    let before_now = || {
        let span = text.parse::<Span>().ok()?;
        let length = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
        now.checked_sub(length.abs()).ok()
    };
    text.parse().ok().or_else(local).or_else(before_now)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tools_forms_are_read() {
        let now = "2027-01-10T12:00:00Z".parse().unwrap();
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        let cases = [
            ("2026-12-01T10:00:00Z", Some("2026-12-01T10:00:00Z")),
            ("2026-12-01 10:00:00+01:00", Some("2026-12-01T09:00:00Z")),
            ("2026-12-01T10:00:00", Some("2026-12-01T08:00:00Z")),
            ("2026-12-01", Some("2026-11-30T22:00:00Z")),
            ("P3D", Some("2027-01-07T12:00:00Z")),
            ("1 week", Some("2027-01-03T12:00:00Z")),
            ("24 hours ago", Some("2027-01-09T12:00:00Z")),
            ("P1M", None),
            ("soon", None),
        ];
        for (text, expected) in cases {
            let expected = expected.map(|it| it.parse().unwrap());
            assert_eq!(parse(text, now, &zone), expected, "{text}");
        }
    }
}
