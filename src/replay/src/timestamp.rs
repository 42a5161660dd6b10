//! Timestamps of 4 to 14 digits, which stand for a year, a month, and so on down to a second.

use std::ops::RangeInclusive;

use jiff::Span;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use warchain_common::text::excerpt;
use warchain_common::{Code, Result, Time};

use crate::ReplayError::InvalidTimestamp;

/// The first and last moment of the period. Years beyond [`Time`]'s are cut to its ends.
pub fn period(digits: &str) -> Result<RangeInclusive<Time>> {
    let read = || {
        let (span, rest) = (Span::new(), "0101000000".get(digits.len().checked_sub(4)?..)?);
        let length = match digits.len() {
            _ if !digits.bytes().all(|byte| byte.is_ascii_digit()) => return None,
            4 => span.years(1),
            6 => span.months(1),
            8 => span.days(1),
            10 => span.hours(1),
            12 => span.minutes(1),
            14 => span.seconds(1),
            _ => return None,
        };
        let full = format!("{digits}{rest}");
        let start: DateTime = format!("{}T{}", &full[..8], &full[8..]).parse().ok()?;
        Some(moment(start, 0)..=moment(start.saturating_add(length), -1))
    };
    read().ok_or_else(|| {
        InvalidTimestamp.because(format!(
            "{:?} is not a timestamp; write YYYYMMDDhhmmss in UTC, or its start, such as 2024 or 20240331",
            excerpt(digits)
        ))
    })
}

/// The time to look for: the period's last second, as in pywb.
pub fn target(digits: &str) -> Result<Time> {
    Ok(period(digits)?.end().whole_seconds())
}

/// A time as a person gives it: a timestamp, or a date in any form that [`Time`] reads.
pub fn moment_of(text: &str) -> Result<Time> {
    let text = text.trim();
    if text.bytes().all(|byte| byte.is_ascii_digit()) { Ok(*period(text)?.start()) } else { text.parse() }
}

/// The period that a person means: a year, a month or a day stands for all of it, and a second for its fractions.
pub fn period_of(text: &str) -> Result<RangeInclusive<Time>> {
    let text = text.trim();
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let lengths = Vec::from_iter(text.split('-').map(str::len));
    if is_digits(text) {
        return period(text);
    }
    let time = text.parse::<Time>()?;
    match is_digits(&text.replace('-', "")) && [&[4, 2][..], &[4, 2, 2]].contains(&&lengths[..]) {
        true => period(&text.replace('-', "")),
        false if time == time.whole_seconds() => period(&time.to_digits()),
        false => Ok(time..=time),
    }
}

fn moment(time: DateTime, shift_nanos: i128) -> Time {
    let nanos = Offset::UTC.to_timestamp(time).map_or(i128::MAX, |it| it.as_nanosecond() + shift_nanos);
    Time(nanos.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timestamp_is_a_period() {
        let ends = |digits| period(digits).map(|it| [it.start().to_digits(), it.end().to_digits()]).unwrap();
        assert_eq!(ends("2024"), ["20240101000000", "20241231235959"]);
        assert_eq!(ends("202402"), ["20240201000000", "20240229235959"]);
        assert_eq!(ends("2024022910"), ["20240229100000", "20240229105959"]);
        assert_eq!(ends("20240229101112"), ["20240229101112", "20240229101112"]);
        assert_eq!(
            [*period("0000").unwrap().start(), *period("9999").unwrap().end()],
            [i64::MIN, i64::MAX].map(Time)
        );
    }

    #[test]
    fn odd_timestamps_are_refused() {
        for odd in
            ["", "2", "20245", "202413", "20230229", "2024010125", "2024-01", "２０２４", "202401010000001"]
        {
            assert!(period(odd).is_err(), "{odd}");
        }
    }
}
