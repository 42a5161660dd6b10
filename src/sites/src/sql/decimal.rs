//! Exact decimal numbers of any length.

/// A finite number without leading or trailing zeros.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Digits<'a> {
    is_negative: bool,
    pub whole: &'a str,
    pub fraction: &'a str,
}

impl<'a> Digits<'a> {
    /// Reads plain notation. Negative zero is refused, since no exact type has it.
    pub fn parse(text: &'a str) -> Option<Self> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let is_number =
            !whole.is_empty() && whole.bytes().chain(fraction.bytes()).all(|it| it.is_ascii_digit());
        let digits = Self {
            is_negative: unsigned.len() < text.len(),
            whole: whole.trim_start_matches('0'),
            fraction: fraction.trim_end_matches('0'),
        };
        let is_zero = digits.whole.is_empty() && digits.fraction.is_empty();
        (is_number && !(is_zero && digits.is_negative)).then_some(digits)
    }

    /// With at least `scale` digits after the point.
    pub fn with_scale(&self, scale: usize) -> String {
        let sign = if self.is_negative { "-" } else { "" };
        let point = if scale > 0 || !self.fraction.is_empty() { "." } else { "" };
        format!("{sign}{:0>1}{point}{:0<scale$}", self.whole, self.fraction)
    }

    /// Appends bytes that sort as the numbers do.
    pub fn push_sort_key(&self, key: &mut Vec<u8>) {
        let flip = if self.is_negative { 0xff } else { 0 };
        let length = (self.whole.len() as u32).to_be_bytes();
        let magnitude = length.into_iter().chain(self.whole.bytes()).chain(self.fraction.bytes()).chain([0]);
        key.push(u8::from(!self.is_negative));
        key.extend(magnitude.map(|byte| byte ^ flip));
    }
}
