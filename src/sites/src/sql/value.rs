//! Vendor-neutral values and rows: their encoding, sort order and hash sum.

use std::borrow::Cow;

use warchain_common::text::excerpt;
use warchain_common::{Digest, Error, Result};

use super::decimal::Digits;

/// A row is held in memory whole, a few times over.
pub(crate) const MAX_ROW_BYTES: usize = 256 << 20;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Null,
    /// Also a boolean, as 0 or 1.
    Integer(i128),
    Real(f64),
    Decimal(String),
    /// Also a date or time. It is UTF-8, unless SQLite or an `SQL_ASCII` database was given something else.
    Text(Vec<u8>),
    Bytes(Vec<u8>),
}

impl Value {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into().into_bytes())
    }

    /// Its bytes. A number is written as text that parses back to the same number.
    pub fn to_bytes(&self) -> Cow<'_, [u8]> {
        match self {
            Self::Null => Cow::default(),
            Self::Integer(number) => number.to_string().into_bytes().into(),
            Self::Real(number) => format!("{number:?}").into_bytes().into(),
            Self::Decimal(digits) => digits.as_bytes().into(),
            Self::Text(bytes) | Self::Bytes(bytes) => bytes.into(),
        }
    }

    /// As [`Value::to_bytes`], unless it is bytes or is not UTF-8.
    pub fn utf8(&self) -> Option<Cow<'_, str>> {
        match self.to_bytes() {
            _ if matches!(self, Self::Bytes(_)) => None,
            Cow::Borrowed(bytes) => str::from_utf8(bytes).ok().map(Cow::from),
            Cow::Owned(bytes) => String::from_utf8(bytes).ok().map(Cow::from),
        }
    }

    /// Whether it is text that is not UTF-8.
    pub fn is_malformed(&self) -> bool {
        matches!(self, Self::Text(text) if str::from_utf8(text).is_err())
    }

    pub fn to_lossy_string(&self) -> String {
        String::from_utf8_lossy(&self.to_bytes()).into_owned()
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Null => "NULL".into(),
            Self::Text(bytes) => format!("{:?}", excerpt(&String::from_utf8_lossy(bytes))),
            Self::Bytes(bytes) => format!("x'{}'", excerpt(&hex::encode(&bytes[..bytes.len().min(101)]))),
            number => excerpt(&String::from_utf8_lossy(&number.to_bytes())).into_owned(),
        }
    }

    fn tag(&self) -> u8 {
        match self {
            Self::Null => 0,
            Self::Integer(_) => 1,
            Self::Real(_) => 2,
            Self::Decimal(_) => 3,
            Self::Text(_) => 4,
            Self::Bytes(_) => 5,
        }
    }

    fn push_sort_key(&self, key: &mut Vec<u8>) {
        key.push(self.tag());
        match self {
            Self::Null => {}
            Self::Integer(number) => key.extend((number.cast_unsigned() ^ (1 << 127)).to_be_bytes()),
            Self::Real(number) => {
                let flip = if number.is_sign_negative() { u64::MAX } else { 1 << 63 };
                key.extend((number.to_bits() ^ flip).to_be_bytes());
            }
            Self::Decimal(text) => match Digits::parse(text) {
                Some(digits) => digits.push_sort_key(key),
                None => key.extend([&[2], text.as_bytes(), &[0]].concat()),
            },
            Self::Text(bytes) | Self::Bytes(bytes) => {
                for &byte in bytes {
                    key.push(byte);
                    key.extend((byte == 0).then_some(1));
                }
                key.extend([0, 0]);
            }
        }
    }
}

/// A time without the zeros that end its fraction, as rows hold it.
pub(crate) fn trim_fraction_zeros(time: &str) -> &str {
    if time.contains('.') { time.trim_end_matches('0').trim_end_matches('.') } else { time }
}

/// Appends `bytes` after their length.
pub(crate) fn push_framed(bytes: &[u8], output: &mut Vec<u8>) {
    output.extend_from_slice(unsigned_varint::encode::usize(bytes.len(), &mut Default::default()));
    output.extend_from_slice(bytes);
}

pub(crate) fn take_framed<'a>(input: &mut &'a [u8]) -> Result<&'a [u8]> {
    let (length, rest) = unsigned_varint::decode::usize(input).map_err(|_| malformed())?;
    let (bytes, rest) = rest.split_at_checked(length).ok_or_else(malformed)?;
    *input = rest;
    Ok(bytes)
}

fn malformed() -> Error {
    warchain_store::Error::Invalid("the snapshot has a malformed row".into()).into()
}

pub(crate) fn encode(values: &[Value]) -> Vec<u8> {
    let mut row = Vec::with_capacity(256);
    for value in values {
        row.push(value.tag());
        match value {
            Value::Null => {}
            Value::Real(number) => push_framed(&number.to_be_bytes(), &mut row),
            other => push_framed(&other.to_bytes(), &mut row),
        }
    }
    row
}

pub(crate) fn decode(mut row: &[u8], columns: usize) -> Result<Vec<Value>> {
    let mut values = Vec::with_capacity(columns);
    while let Some(&tag) = row.split_off_first().filter(|_| values.len() <= columns) {
        let bytes = if tag == 0 { &[] } else { take_framed(&mut row)? };
        let value = match tag {
            0 => Some(Value::Null),
            1 => str::from_utf8(bytes).ok().and_then(|it| it.parse().ok()).map(Value::Integer),
            2 => bytes.try_into().ok().map(f64::from_be_bytes).map(Value::Real),
            3 => str::from_utf8(bytes).ok().map(|it| Value::Decimal(it.into())),
            4 => Some(Value::Text(bytes.into())),
            5 => Some(Value::Bytes(bytes.into())),
            _ => None,
        };
        values.push(value.ok_or_else(malformed)?);
    }
    if values.len() == columns { Ok(values) } else { Err(malformed()) }
}

/// Bytes that sort rows by the values at `key`, whatever collation their database had.
pub(crate) fn sort_key(values: &[Value], key: &[usize]) -> Vec<u8> {
    let mut order = Vec::new();
    key.iter().for_each(|position| values[*position].push_sort_key(&mut order));
    order
}

/// A count of rows and the sum of their hashes, which does not depend on their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RowSum {
    pub rows: u64,
    high: u128,
    low: u128,
}

impl RowSum {
    /// Returns the row's hash.
    pub fn add(&mut self, row: &[u8]) -> Digest {
        let hash = Digest::of(row);
        let (halves, _) = hash.0.as_chunks();
        let (low, carry) = self.low.overflowing_add(u128::from_be_bytes(halves[1]));
        let high = self.high.wrapping_add(u128::from_be_bytes(halves[0])).wrapping_add(carry.into());
        *self = Self { rows: self.rows + 1, high, low };
        hash
    }

    pub fn digest(&self) -> Digest {
        let mut bytes = [0; 32];
        bytes.copy_from_slice([self.high.to_be_bytes(), self.low.to_be_bytes()].as_flattened());
        Digest(bytes)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn any_value() -> impl Strategy<Value = Value> {
        prop_oneof![
            Just(Value::Null),
            any::<i128>().prop_map(Value::Integer),
            any::<f64>().prop_map(Value::Real),
            "-?[1-9][0-9]{0,40}\\.[0-9]{1,9}".prop_map(Value::Decimal),
            any::<Vec<u8>>().prop_map(Value::Text),
            any::<Vec<u8>>().prop_map(Value::Bytes),
        ]
    }

    proptest! {
        #![proptest_config(warchain_common::seeded!(256))]

        #[test]
        fn a_row_comes_back_and_no_part_of_it_passes_for_it(values in prop::collection::vec(any_value(), 1..6)) {
            let row = encode(&values);
            prop_assert_eq!(&decode(&row, values.len()).unwrap(), &values);
            prop_assert!((0..row.len()).all(|end| decode(&row[..end], values.len()).is_err()));
            prop_assert!(decode(&row, values.len() - 1).is_err());
        }
    }

    #[test]
    fn the_encoding_is_fixed() {
        let row = [
            Value::Null,
            Value::Integer(-7),
            Value::Real(1.5),
            Value::Decimal("2.50".into()),
            Value::text(""),
            Value::Bytes(vec![0]),
        ];
        assert_eq!(hex::encode(encode(&row)), "0001022d3702083ff80000000000000304322e35300400050100");
    }

    #[test]
    fn keys_sort_by_value() {
        let decimals = ["-10", "-9.51", "-9.5", "0.00", "0.05", "9.5", "10.0", "NaN"]
            .map(|it| Value::Decimal(it.into()));
        let texts = ["", "\0", "\0a", "a", "a\0", "ab"].map(Value::text);
        let (integers, reals) =
            ([-300, -1, 0, 9, 10].map(Value::Integer), [-2.5, -0.0, 0.0, 1e9].map(Value::Real));
        let ascending = [&[Value::Null][..], &integers, &reals, &decimals, &texts].concat();
        // The second column would decide, if the first ran into it.
        let keys =
            (0..).zip(ascending).map(|(place, value)| sort_key(&[value, Value::Integer(-place)], &[0, 1]));
        assert!(keys.is_sorted_by(|a, b| a < b));
    }
}
