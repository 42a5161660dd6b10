//! Parses a cookie's `Expires` by the algorithm of RFC 6265, section 5.1.1. The `cookie` crate was tested and is not
//! used for this: it accepts only four fixed layouts, and so misses dates that browsers accept.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use warchain_common::text::starts_with;

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

pub(crate) fn parse(text: &str) -> Option<Timestamp> {
    let (mut time, mut day, mut month, mut year) = (None, None, None, None);
    for token in text.split(|c| matches!(c, '\t' | ' '..='/' | ';'..='@' | '['..='`' | '{'..='~')) {
        // A token fills the first missing field that it is valid for.
        _ = fill(&mut time, time_in(token))
            || fill(&mut day, number_in(token, 1..=2).map(|it| it.0 as i8))
            || fill(&mut month, (1..).zip(MONTHS).find(|it| starts_with(token, it.1)).map(|it| it.0))
            || fill(&mut year, number_in(token, 2..=4).map(|it| it.0));
    }
    let year = match year? {
        year @ 0..70 => year + 2000,
        year @ 70..100 => year + 1900,
        ..1601 => return None,
        year => year,
    };
    let [hour, minute, second] = time?;
    let date = DateTime::new(year, month?, day?, hour, minute, second, 0).ok()?;
    // Timestamps end a day before the year 9999 does.
    Some(Offset::UTC.to_timestamp(date).unwrap_or(Timestamp::MAX))
}

/// Returns whether the slot was empty and now has a value.
fn fill<T>(slot: &mut Option<T>, value: Option<T>) -> bool {
    slot.is_none() && value.map(|it| *slot = Some(it)).is_some()
}

/// The number that starts a token, and the rest.
fn number_in(token: &str, digits: RangeInclusive<usize>) -> Option<(i16, &str)> {
    let (number, rest) = token.split_at(token.bytes().take_while(u8::is_ascii_digit).count());
    Some((number.parse().ok().filter(|_| digits.contains(&number.len()))?, rest))
}

fn time_in(token: &str) -> Option<[i8; 3]> {
    let (hour, rest) = number_in(token, 1..=2)?;
    let (minute, rest) = number_in(rest.strip_prefix(':')?, 1..=2)?;
    let (second, _) = number_in(rest.strip_prefix(':')?, 1..=2)?;
    Some([hour, minute, second].map(|it| it as i8))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_of_a_date_may_come_in_any_order_and_spelling() {
        for text in [
            "Tue, 03 Mar 2015 04:05:06 GMT",
            "Tuesday, 3-MARCH-15 4:5:6 UTC",
            "Mar  3 04:05:06 2015",
            "\"04:05:06 2015/mar/3rd +0200\"",
        ] {
            assert_eq!(parse(text).unwrap().to_string(), "2015-03-03T04:05:06Z", "{text}");
        }
        assert_eq!(parse("1 Jan 70 0:0:0"), Some(Timestamp::UNIX_EPOCH));
        assert_eq!(parse("31 Dec 9999 23:59:59"), Some(Timestamp::MAX));
        for text in
            ["", "0", "3 Mar 2015", "30 Feb 2015 04:05:06", "3 Mar 1600 04:05:06", "3 Mar 2015 24:00:00"]
        {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
