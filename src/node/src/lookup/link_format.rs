//! Reading a TimeMap in the link format of RFC 6690, as loosely as archives write it.

const MAX_PARAMETERS: usize = 16;

pub(crate) struct Link<'a> {
    pub target: &'a str,
    parameters: Vec<(&'a str, &'a str)>,
}

impl<'a> Link<'a> {
    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.parameters.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| *value)
    }

    pub fn is(&self, relation: &str) -> bool {
        self.get("rel")
            .is_some_and(|all| all.split_ascii_whitespace().any(|it| it.eq_ignore_ascii_case(relation)))
    }
}

/// Ends at the first thing that is no link.
pub(crate) fn links(mut text: &str) -> impl Iterator<Item = Link<'_>> {
    std::iter::from_fn(move || {
        let start = text.trim_start_matches(|c: char| c.is_whitespace() || matches!(c, ',' | '\u{feff}'));
        let (target, mut rest) = start.strip_prefix('<')?.split_once('>')?;
        let mut parameters = Vec::new();
        while let Some(parameter) = rest.trim_start().strip_prefix(';') {
            let (name, after) =
                parameter.split_at(parameter.find(['=', ';', ',', '<']).unwrap_or(parameter.len()));
            let written = after.strip_prefix('=').map(str::trim_start);
            let value;
            (value, rest) = match (written, written.and_then(|it| it.strip_prefix('"'))) {
                (_, Some(quoted)) => quoted.split_once('"')?,
                (Some(bare), _) => bare.split_at(bare.find([';', ',', '\n']).unwrap_or(bare.len())),
                (None, _) => ("", after),
            };
            parameters.extend((parameters.len() < MAX_PARAMETERS).then_some((name.trim(), value.trim())));
        }
        text = rest;
        Some(Link { target: target.trim(), parameters })
    })
}
