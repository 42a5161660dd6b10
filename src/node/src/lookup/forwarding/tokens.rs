//! Splitting JavaScript into tokens, so that nothing in a comment or a string is taken for code.

const MAX_NESTING: usize = 32;

#[derive(PartialEq)]
pub(super) enum Token {
    /// A name, a keyword or a number.
    Word(String),
    Text(String),
    Sign(char),
    /// The opening bracket, and what it holds.
    Group(char, Vec<Token>),
}

impl Token {
    pub fn word(&self) -> &str {
        if let Self::Word(word) = self { word } else { "" }
    }
}

/// `None` if a bracket stays open, or they nest too deep.
pub(super) fn tokenize(mut code: &str) -> Option<Vec<Token>> {
    let (mut tokens, mut outer) = (Vec::new(), Vec::new());
    let is_in_word = |it: char| it.is_alphanumeric() || "_$".contains(it);
    while let Some(first) = code.chars().next() {
        let comments = [("//", "\n"), ("<!--", "\n"), ("/*", "*/")];
        if let Some((start, end)) = comments.iter().find(|(start, _)| code.starts_with(start)) {
            code = code[start.len()..].split_once(end).map_or("", |(_, rest)| rest);
            continue;
        }
        if is_in_word(first) {
            let (word, rest) = code.split_at(code.find(|it| !is_in_word(it)).unwrap_or(code.len()));
            tokens.push(Token::Word(word.into()));
            code = rest;
            continue;
        }
        code = &code[first.len_utf8()..];
        match first {
            '\'' | '"' | '`' => tokens.push(Token::Text(take_string(&mut code, first))),
            '(' | '[' | '{' if outer.len() == MAX_NESTING => return None,
            '(' | '[' | '{' => outer.push((first, std::mem::take(&mut tokens))),
            ')' | ']' | '}' => {
                if let Some((bracket, around)) = outer.pop() {
                    let inside = std::mem::replace(&mut tokens, around);
                    tokens.push(Token::Group(bracket, inside));
                }
            }
            _ if first.is_whitespace() => {}
            _ => tokens.push(Token::Sign(first)),
        }
    }
    outer.is_empty().then_some(tokens)
}

fn take_string(code: &mut &str, quote: char) -> String {
    let (mut text, mut rest) = (String::new(), code.chars());
    while let Some(next) = rest.next().filter(|it| *it != quote && (*it != '\n' || quote == '`')) {
        text.extend(if next == '\\' { rest.next() } else { Some(next) });
    }
    *code = rest.as_str();
    text
}
