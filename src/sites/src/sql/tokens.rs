//! An SQL tokenizer that follows each vendor's rules for quotes and comments.

use std::borrow::Cow;
use std::ops::Range;

use super::dialect::Dialect;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TokenKind {
    /// A keyword, a number, or a name without quotes.
    Word,
    Name,
    Text,
    /// Any other character, or one of MySQL's variables.
    Symbol,
}

#[derive(Clone, Copy)]
pub(crate) struct Token<'a> {
    pub kind: TokenKind,
    /// As it is written.
    pub text: &'a str,
    pub start: usize,
}

/// The quoting rules of a vendor in some mode.
#[derive(Clone, Copy)]
pub(crate) struct Syntax {
    dialect: Dialect,
    has_escapes: bool,
    /// Whether double quotes stand around names, and whether square brackets do.
    quotes_names: bool,
    brackets_names: bool,
}

impl Syntax {
    pub fn of(dialect: Dialect) -> Self {
        let is_mysql = dialect == Dialect::Mysql;
        Self {
            dialect,
            has_escapes: is_mysql,
            quotes_names: !is_mysql,
            brackets_names: dialect == Dialect::Sqlite,
        }
    }

    /// MySQL's rules under a value of `sql_mode`.
    pub fn of_modes(modes: &str) -> Self {
        let has = |names: &[&str]| modes.split(',').any(|it| names.contains(&it));
        Self {
            dialect: Dialect::Mysql,
            has_escapes: !has(&["NO_BACKSLASH_ESCAPES"]),
            quotes_names: has(&["ANSI_QUOTES", "ANSI", "ORACLE", "MSSQL", "POSTGRESQL", "DB2", "MAXDB"]),
            brackets_names: has(&["MSSQL"]),
        }
    }
}

impl<'a> Token<'a> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// Whether it is this keyword or symbol.
    pub fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }

    pub fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(word))
    }

    pub fn is_name(&self) -> bool {
        self.kind == TokenKind::Name
            || (self.kind == TokenKind::Word && !self.text.bytes().all(|it| it.is_ascii_digit()))
    }

    /// Without its quotes. Backslashes stay.
    pub fn unquoted(&self) -> Cow<'a, str> {
        if matches!(self.kind, TokenKind::Word | TokenKind::Symbol) {
            return self.text.into();
        }
        let quote = &self.text[self.text.len() - 1..];
        let width = if quote == "$" { self.text[1..].find('$').map_or(1, |at| at + 2) } else { 1 };
        let inside = &self.text[width..self.text.len() - width];
        if quote == "$" { inside.into() } else { inside.replace(&quote.repeat(2), quote).into() }
    }

    /// Decodes a MySQL string literal, exactly enough to tokenize the SQL in it.
    pub fn unescaped(&self, syntax: Syntax) -> String {
        let (unquoted, mut text) = (self.unquoted(), String::new());
        let mut rest = unquoted.chars();
        while let Some(character) = rest.next() {
            text.push(match (character == '\\' && syntax.has_escapes).then(|| rest.next()).flatten() {
                Some('n') => '\n',
                Some('r' | 't') => ' ',
                escaped => escaped.unwrap_or(character),
            });
        }
        text
    }
}

/// Replaces parts of `sql`. Of two edits that overlap, only the first is applied.
pub(crate) fn edited(sql: &str, mut edits: Vec<(Range<usize>, String)>) -> String {
    edits.sort_by_key(|(part, _)| part.start);
    let (mut result, mut at) = (String::new(), 0);
    for (part, replacement) in edits {
        if part.start >= at {
            result.extend([&sql[at..part.start], replacement.as_str()]);
            at = part.end;
        }
    }
    result + &sql[at..]
}

/// The number of open brackets around each token. A bracket does not count itself.
pub(crate) fn depths(tokens: &[Token]) -> Vec<usize> {
    let mut open = 0usize;
    Vec::from_iter(tokens.iter().map(|token| {
        let depth = open.saturating_sub(usize::from(token.is(")")));
        open = depth + usize::from(token.is("("));
        depth
    }))
}

/// `None` if a quote or comment is left open. The content of MySQL's `/*! */` comments counts as code.
pub(crate) fn tokenize(sql: &str, syntax: Syntax) -> Option<Vec<Token<'_>>> {
    let [is_mysql, is_postgresql] = [Dialect::Mysql, Dialect::Postgresql].map(|it| it == syntax.dialect);
    let (mut tokens, mut at, mut comment_end) = (Vec::<Token>::new(), 0, None);
    while at < sql.len() {
        let rest = &sql.as_bytes()[at..];
        let run = |from: usize, goes_on: &dyn Fn(u8) -> bool| {
            from + rest[from..].iter().take_while(|it| goes_on(**it)).count()
        };
        let line = || run(0, &|byte| byte != b'\n' && (byte != b'\r' || !is_postgresql));
        let (kind, length) = match rest {
            _ if comment_end == Some(at) => {
                comment_end = None;
                (None, 2)
            }
            [byte, ..] if byte.is_ascii_whitespace() || *byte == 0x0b => (None, 1),
            [b'#', ..] if is_mysql => (None, line()),
            [b'-', b'-', more @ ..]
                if !is_mysql || more.first().is_none_or(|it| *it <= b' ' || *it == 0x7f) =>
            {
                (None, line())
            }
            [b'/', b'*', b'!', ..] | [b'/', b'*', b'M', b'!', ..] if is_mysql && comment_end.is_none() => {
                comment_end = Some(at + 2 + sql[at + 2..].find("*/")?);
                (None, run(3 + usize::from(rest[2] == b'M'), &|byte| byte.is_ascii_digit()))
            }
            [b'/', b'*', ..] => (None, comment(rest, is_postgresql)?),
            [b'\'', ..] => {
                let follows_e = is_postgresql && tokens.last().is_some_and(|it| it.is("E") && it.end() == at);
                (Some(TokenKind::Text), quoted(rest, b'\'', syntax.has_escapes || follows_e)?)
            }
            [b'"', ..] if !syntax.quotes_names => {
                (Some(TokenKind::Text), quoted(rest, b'"', syntax.has_escapes)?)
            }
            [b'"', ..] => (Some(TokenKind::Name), quoted(rest, b'"', false)?),
            [b'`', ..] if !is_postgresql => (Some(TokenKind::Name), quoted(rest, b'`', false)?),
            [b'[', ..] if syntax.brackets_names => (Some(TokenKind::Name), quoted(rest, b']', false)?),
            [b'@', ..] if is_mysql => {
                (Some(TokenKind::Symbol), run(1, &|byte| is_in_word(byte) || b"@.".contains(&byte)))
            }
            [b'$', ..] if is_postgresql => {
                let tag = run(1, &|byte| is_in_word(byte) && byte != b'$') + 1;
                match rest.get(tag - 1) == Some(&b'$') && !rest[1].is_ascii_digit() {
                    true => (Some(TokenKind::Text), 2 * tag + sql[at + tag..].find(&sql[at..at + tag])?),
                    false => (Some(TokenKind::Symbol), 1),
                }
            }
            [byte, ..] if is_in_word(*byte) => (Some(TokenKind::Word), run(0, &is_in_word)),
            _ => (Some(TokenKind::Symbol), 1),
        };
        tokens.extend(kind.map(|kind| Token { kind, text: &sql[at..at + length], start: at }));
        at += length;
        // A server that skips the comment ends it here, and one that runs it would not.
        if comment_end.is_some_and(|end| at > end) {
            return None;
        }
    }
    Some(tokens)
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

/// The length of what starts with a quote.
fn quoted(text: &[u8], quote: u8, has_escapes: bool) -> Option<usize> {
    let mut at = 1;
    loop {
        at += match *text.get(at)? {
            b'\\' if has_escapes => 2,
            byte if byte != quote => 1,
            _ if text.get(at + 1) == Some(&quote) => 2,
            _ => return Some(at + 1),
        };
    }
}

fn comment(text: &[u8], nests: bool) -> Option<usize> {
    let (mut at, mut open) = (2, 1);
    while open > 0 {
        (at, open) = match text.get(at..at + 2)? {
            b"*/" => (at + 2, open - 1),
            b"/*" if nests => (at + 2, open + 1),
            _ => (at + 1, open),
        };
    }
    Some(at)
}
