//! Choosing captures by their date, status and media type.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use warchain_common::text::excerpt;
use warchain_common::{Code, Result, Time};
use warchain_formats::archive::Capture;

use crate::ReplayError::InvalidCaptureQuery;
use crate::timestamp::period_of;

/// The captures that a listing is to have. The default has all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CaptureFilter {
    period: Option<RangeInclusive<Time>>,
    statuses: Vec<RangeInclusive<u16>>,
    media_types: Vec<String>,
}

impl CaptureFilter {
    /// Reads what a person typed. Both ends are included, and each status or type may be a list with commas.
    pub fn parse(
        from: Option<&str>,
        to: Option<&str>,
        statuses: &[String],
        media_types: &[String],
    ) -> Result<Self> {
        let (start, end) = (from.map(period_of).transpose()?, to.map(period_of).transpose()?);
        let period =
            start.map_or(Time(i64::MIN), |it| *it.start())..=end.map_or(Time(i64::MAX), |it| *it.end());
        InvalidCaptureQuery
            .unless(!period.is_empty(), "the period ends before it starts; swap its two dates")?;
        let items = |lists: &[String]| {
            let items =
                lists.iter().flat_map(|list| list.split(',')).map(|it| it.trim().to_ascii_lowercase());
            Vec::from_iter(items.filter(|it| !it.is_empty()))
        };
        let without_extras =
            |it: &String| it.split(';').next().unwrap_or_default().trim().trim_end_matches("/*").to_owned();
        Ok(Self {
            period: from.or(to).map(|_| period),
            statuses: items(statuses).iter().map(|it| statuses_in(it)).collect::<Result<_>>()?,
            media_types: items(media_types).iter().map(without_extras).collect(),
        })
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn admits_time(&self, time: Option<Time>) -> bool {
        self.period.as_ref().is_none_or(|period| time.is_some_and(|time| period.contains(&time)))
    }

    /// Whether more than a capture's time must be read.
    pub fn needs_content(&self) -> bool {
        !self.statuses.is_empty() || !self.media_types.is_empty()
    }

    /// A revisit has the type of its `original`, and its status too if it has none.
    pub fn admits(&self, capture: &Capture, original: Option<&Capture>) -> bool {
        let content = original.unwrap_or(capture);
        let (status, media_type) =
            (capture.status.or(content.status), content.media_type.as_deref().unwrap_or("unknown"));
        let is_type =
            |wanted: &String| media_type == wanted || media_type.split(['/', '+']).any(|part| part == wanted);
        self.admits_time(capture.time)
            && (self.statuses.is_empty()
                || self.statuses.iter().any(|it| status.is_some_and(|status| it.contains(&status))))
            && (self.media_types.is_empty() || self.media_types.iter().any(is_type))
    }
}

fn statuses_in(text: &str) -> Result<RangeInclusive<u16>> {
    let range = match text.strip_suffix("xx").map(str::parse::<u16>) {
        Some(Ok(class @ 1..=9)) => Some(class * 100..=class * 100 + 99),
        _ => text.parse().ok().filter(|it| (100..1000).contains(it)).map(|status| status..=status),
    };
    range.ok_or_else(|| {
        InvalidCaptureQuery
            .because(format!("{:?} is not an HTTP status; write one such as 200, 404 or 5xx", excerpt(text)))
    })
}
