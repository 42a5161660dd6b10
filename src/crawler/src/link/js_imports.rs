//! Finds the files that JavaScript modules import.
//!
//! Tokens are enough to find them. A whole JavaScript parser would be a large dependency, and would give
//! nothing for a script that is cut short or uses newer syntax.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use url::Url;

/// Each embedded resource carries a copy of its page's import map, so the size is limited.
const MAX_MAP_BYTES: usize = 2048;
/// After one of these keywords, a slash starts a regular expression.
const BEFORE_EXPRESSION: [&str; 14] = [
    "return",
    "typeof",
    "instanceof",
    "case",
    "in",
    "else",
    "do",
    "void",
    "delete",
    "new",
    "default",
    "yield",
    "await",
    "throw",
];
/// The same is true after the parentheses that follow one of these.
const BEFORE_CONDITION: [&str; 4] = ["if", "while", "for", "with"];

/// The entries of an import map that stand for folders, such as `"lib/": "/js/lib/"`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ImportMap(BTreeMap<String, String>);

impl ImportMap {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds a `<script type="importmap">`, and returns the files that it names.
    pub fn read(&mut self, json: &str, base: &Url) -> Vec<String> {
        let (map, mut files) =
            (serde_json::from_str::<serde_json::Value>(json).unwrap_or_default(), Vec::new());
        let mut bytes = self.0.iter().map(|(name, folder)| name.len() + folder.len()).sum::<usize>();
        let scopes = map["scopes"].as_object().into_iter().flat_map(|it| it.values());
        let entries = [&map["imports"]].into_iter().chain(scopes).filter_map(|it| it.as_object()).flatten();
        for (name, address) in entries.filter_map(|(name, address)| Some((name, address.as_str()?))) {
            if !name.ends_with('/') {
                files.push(address.to_owned());
            } else if let Ok(folder) = base.join(address).map(String::from) {
                bytes += name.len() + folder.len();
                if bytes <= MAX_MAP_BYTES {
                    self.0.entry(name.clone()).or_insert(folder);
                }
            }
        }
        files
    }

    /// `None` for a bare name that matches no folder. If the map has a file for it, `read` has returned that.
    fn resolve(&self, specifier: &str) -> Option<String> {
        let mapped =
            self.0.iter().rev().find_map(|(name, to)| Some(format!("{to}{}", specifier.strip_prefix(name)?)));
        let is_url =
            ["/", "./", "../"].iter().any(|it| specifier.starts_with(it)) || specifier.contains("://");
        mapped.or_else(|| is_url.then(|| specifier.to_owned()))
    }

    /// The addresses in `import`, `export … from`, `import()` and `new URL(…, import.meta.url)`.
    pub fn imports_in(&self, script: &str) -> Vec<String> {
        let (mut tokens, mut found) = (Tokens { rest: script, ..Tokens::default() }, Vec::new());
        let mut before = [""; 3];
        while let Some(token) = tokens.next() {
            if let Some(text) = literal_in(token) {
                let after = tokens.rest.trim_ascii_start();
                let next_argument = after.strip_prefix(',').unwrap_or_default().trim_ascii_start();
                let is_beside_script = next_argument.starts_with("import.meta.url");
                match before {
                    [_, _, "import" | "from"] if !token.starts_with('`') => found.extend(self.resolve(&text)),
                    [owner, "import", "("] if owner != "." && after.starts_with([')', ',']) => {
                        found.extend(self.resolve(&text));
                    }
                    ["new", "URL", "("] if is_beside_script && !text.ends_with(['/', '.']) => {
                        found.push(text)
                    }
                    _ => {}
                }
            }
            before = [before[1], before[2], token];
        }
        found
    }
}

/// The text of a token that is a whole string.
fn literal_in(token: &str) -> Option<String> {
    let quote = token.chars().next().filter(|it| "\"'`".contains(*it))?;
    let text = token[1..].strip_suffix(quote)?;
    // JSON has the escapes that are seen in addresses: `\/` and `\u002F`.
    if text.contains('\\') { serde_json::from_str(&format!("\"{text}\"")).ok() } else { Some(text.into()) }
}

/// Enough of JavaScript's tokens to tell code from comments, strings and regular expressions.
#[derive(Default)]
struct Tokens<'a> {
    rest: &'a str,
    /// The last token, unless it names a property, as in `a.return`.
    last: &'a str,
    /// Whether the last token ends a value, so that a slash divides.
    follows_value: bool,
    /// For each open parenthesis, whether it holds a condition.
    parentheses: Vec<bool>,
    /// For each open `${`, how many braces are open inside it.
    templates: Vec<usize>,
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        loop {
            self.rest = self.rest.trim_start();
            self.rest = match self.rest.split_at_checked(2) {
                Some(("//", comment)) => comment.split_once(['\n', '\r']).map_or("", |it| it.1),
                Some(("/*", comment)) => comment.split_once("*/").map_or("", |it| it.1),
                _ => break,
            };
        }
        let first = self.rest.chars().next()?;
        let is_regular_expression = first == '/' && !self.follows_value;
        let length = match (first, self.templates.last_mut()) {
            ('"' | '\'', _) => self.length_of_literal(first as u8),
            ('`', _) => self.length_of_template(),
            ('}', Some(0)) => {
                self.templates.pop();
                self.length_of_template()
            }
            ('{' | '}', Some(open)) => {
                *open = if first == '{' { *open + 1 } else { *open - 1 };
                1
            }
            _ if is_regular_expression => self.length_of_literal(b'/'),
            ('+' | '-', _) if self.rest[1..].starts_with(first) => 2,
            ('.', _) if self.rest.starts_with("...") => 3,
            ('0'..='9', _) => self.rest.find(|c| !is_in_word(c) && c != '.').unwrap_or(self.rest.len()),
            _ if is_in_word(first) => self.rest.find(|c| !is_in_word(c)).unwrap_or(self.rest.len()),
            _ => first.len_utf8(),
        };
        let (token, rest) = self.rest.split_at(length);
        let is_property = matches!(self.last, "." | "#");
        self.follows_value = is_regular_expression || self.ends_value(token, is_property);
        (self.last, self.rest) = (if is_property && is_in_word(first) { "" } else { token }, rest);
        Some(token)
    }
}

impl Tokens<'_> {
    fn ends_value(&mut self, token: &str, is_property: bool) -> bool {
        match token {
            "(" => {
                self.parentheses.push(BEFORE_CONDITION.contains(&self.last));
                false
            }
            ")" => self.parentheses.pop() != Some(true),
            "++" | "--" => true,
            // Minifiers also use `of` as a variable name. As a keyword it follows a value.
            "of" if !is_property => !self.follows_value && self.last != "}",
            _ if !is_property && BEFORE_EXPRESSION.contains(&token) => false,
            _ => {
                token.ends_with(|c| is_in_word(c) || "]\"'`".contains(c))
                    || token.starts_with(char::is_numeric)
            }
        }
    }

    /// The length of a string or a regular expression. An unclosed one ends with its line.
    fn length_of_literal(&self, closer: u8) -> usize {
        let (bytes, mut at, mut is_in_class) = (self.rest.as_bytes(), 1, false);
        while let Some(&byte) = bytes.get(at) {
            match byte {
                b'\\' => at += 1,
                b'[' | b']' if closer == b'/' => is_in_class = byte == b'[',
                _ if byte == b'\n' || (byte == closer && !is_in_class) => return at + 1,
                _ => {}
            }
            at += 1;
        }
        bytes.len()
    }

    /// The length of a template literal up to its end or its next `${`.
    fn length_of_template(&mut self) -> usize {
        let (bytes, mut at) = (self.rest.as_bytes(), 1);
        while let Some(byte) = bytes.get(at) {
            match byte {
                b'\\' => at += 1,
                b'`' => return at + 1,
                b'$' if bytes.get(at + 1) == Some(&b'{') => {
                    self.templates.push(0);
                    return at + 2;
                }
                _ => {}
            }
            at += 1;
        }
        bytes.len()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn imports_are_found_in_code_and_nowhere_else() {
        let script = r#"import{a}from"./1";import*as b from'/2';export*from"..\/3";import"bare"
            // import "./no"
            /* import "./no" */ s = 'import "./no"'; t = `import "./no" ${f({a: import(`./4`)})} from "./no"`;
            r = /["/]import('.\/no')/; half = a / 2; import(/* chunk */ "./5", {with: {}}); x.import("./no");
            import("./no" + n); import(`./no${n}`); Array.from("./no"); new URL("6.wasm", import.meta.url)"#;
        assert_eq!(ImportMap::default().imports_in(script), ["./1", "/2", "../3", "./4", "./5", "6.wasm"]);
    }

    proptest! {
        #![proptest_config(warchain_common::seeded!(1000))]

        #[test]
        fn no_script_names_more_files_than_it_has_strings(script in "(import|/a|[\"'`/\\\\{}$é*(\\[ \n]){0,24}") {
            let quotes = script.matches(['"', '\'', '`']).count();
            prop_assert!(ImportMap::default().imports_in(&script).len() <= quotes / 2);
        }
    }
}
