//! Points in time, and their formats in archives, HTTP and commands.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Code, CommonError, Error, Result};

const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// Nanoseconds since 1970 in UTC, which spans the years 1678 to 2261. It is RFC 3339 text in JSON
/// and an integer in dag-cbor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

impl Time {
    pub fn now() -> Self {
        SystemTime::now().into()
    }

    /// Reads a WARC date of any precision, a CDX or ARC timestamp, or an HTTP date. Without an
    /// offset it is UTC; a month or day stands for its first moment.
    pub fn parse(text: &str) -> Option<Self> {
        Self::parse_timestamp(text)?.as_nanosecond().try_into().ok().map(Self)
    }

    fn parse_timestamp(text: &str) -> Option<Timestamp> {
        let text = text.trim();
        let in_utc = |text: &str| Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
        let timestamp = if text.bytes().all(|byte| byte.is_ascii_digit()) {
            // The ARC format has 14 digits; writers have used fewer, and up to three more for fractions.
            let (digits, fraction) = text.split_at(text.len().min(14));
            let rest = "0101000000".get(digits.len().checked_sub(4)?..)?;
            let full = format!("{digits}{rest}");
            if digits.len() % 2 == 1 || digits.len() == 10 || fraction.len() > 3 {
                return None;
            }
            in_utc(&format!("{}T{}.{fraction}0", &full[..8], &full[8..]))?
        } else if text.len() == "2000-01".len() {
            in_utc(&format!("{text}-01"))?
        } else {
            (text.parse::<Timestamp>().ok())
                .or_else(|| in_utc(text.strip_suffix(" UTC").unwrap_or(text)))
                .or_else(|| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok())?
        };
        Some(timestamp)
    }

    pub fn whole_seconds(self) -> Self {
        Self(self.0.saturating_sub(self.0.rem_euclid(NANOS_PER_SECOND)))
    }

    pub fn plus(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_nanos().try_into().unwrap_or(i64::MAX)))
    }

    /// How far apart two moments are.
    pub fn distance(self, other: Self) -> Duration {
        Duration::from_nanos(self.0.abs_diff(other.0))
    }

    /// The 14 digits that CDX files and replay URLs use.
    pub fn to_digits(self) -> String {
        self.timestamp().strftime("%Y%m%d%H%M%S").to_string()
    }

    /// The year, in UTC.
    pub fn year(self) -> i16 {
        Offset::UTC.to_datetime(self.timestamp()).year()
    }

    /// Bytes that sort as times do, an unknown time first.
    pub fn sort_key(time: Option<Self>) -> [u8; 8] {
        time.map_or(0, |time| time.0.cast_unsigned() ^ (1 << 63)).to_be_bytes()
    }

    pub fn from_sort_key(key: [u8; 8]) -> Self {
        Self((u64::from_be_bytes(key) ^ (1 << 63)).cast_signed())
    }

    pub fn to_http_date(self) -> String {
        self.timestamp().strftime("%a, %d %b %Y %H:%M:%S GMT").to_string()
    }

    fn timestamp(self) -> Timestamp {
        Timestamp::from_nanosecond(self.0.into()).expect("64 bits of nanoseconds are in range")
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        Self(0).plus(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
    }
}

impl fmt::Display for Time {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.timestamp().to_string())
    }
}

impl FromStr for Time {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text).ok_or_else(|| {
            let cause = match Self::parse_timestamp(text) {
                Some(_) => "is not in the years 1678 to 2261, which warchain can store",
                None => "is not a time that can be read one way only; write 2024-03-31T14:05:00Z, 2024-03-31 or 20240331140500",
            };
            CommonError::InvalidTime.because(format!("{text:?} {cause}"))
        })
    }
}

impl utoipa::PartialSchema for Time {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        crate::text::string_schema("date-time")
    }
}

impl utoipa::ToSchema for Time {}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            serializer.serialize_i64(self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            crate::text::deserialize(deserializer)
        } else {
            i64::deserialize(deserializer).map(Self)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Time;

    #[test]
    fn spellings_of_a_time_agree() {
        for (text, expected) in [
            ("2014", "2014-01-01T00:00:00Z"),
            ("2014-02", "2014-02-01T00:00:00Z"),
            ("2014-02-10", "2014-02-10T00:00:00Z"),
            ("20140210", "2014-02-10T00:00:00Z"),
            ("2014-02-10T08:05Z", "2014-02-10T08:05:00Z"),
            ("2014-02-10t08:05:01z", "2014-02-10T08:05:01Z"),
            (" 2014-02-10 08:05:01 UTC", "2014-02-10T08:05:01Z"),
            ("2014-02-10T01:05:01-0700", "2014-02-10T08:05:01Z"),
            ("2014-02-10T00:00:01.000000002Z", "2014-02-10T00:00:01.000000002Z"),
            ("20140210080501", "2014-02-10T08:05:01Z"),
            ("20140210080501250", "2014-02-10T08:05:01.25Z"),
            ("Mon, 10 Feb 2014 08:05:01 GMT", "2014-02-10T08:05:01Z"),
            ("1969-12-31T23:59:59Z", "1969-12-31T23:59:59Z"),
        ] {
            assert_eq!(Time::parse(text).map(|time| time.to_string()).as_deref(), Some(expected), "{text}");
        }
    }

    #[test]
    fn ambiguous_and_impossible_times_are_unknown() {
        for text in [
            "",
            "201",
            "01/02/2014",
            "2014-02-30",
            "2008-10-294T05:21:46Z",
            "9999-01-01",
            "1701010101",
            "é014-01",
        ] {
            assert_eq!(Time::parse(text), None, "{text}");
        }
    }
}
