//! Where a page's scripts send the reader soon after it loads, with no condition and no act of the reader.
//!
//! Only code that is sure to run is followed. Whatever is not understood is taken to stay on the page.

use std::collections::HashMap;

use super::tokens::Token::{self, Group, Sign, Text, Word};
use super::tokens::tokenize;

/// A later refresh or timer lets the page be read first.
pub(super) const MAX_DELAY_SECONDS: u32 = 30;
const CONDITIONS: [&str; 8] = ["if", "else", "switch", "while", "for", "catch", "class", "do"];
const DECLARATIONS: [&str; 3] = ["var", "let", "const"];
const WINDOWS: [&str; 5] = ["window", "document", "top", "self", "parent"];
/// These bound the work that a hostile page can cause.
const MAX_BLOCKS: usize = 128;
const MAX_EXPRESSION_TOKENS: usize = 64;

/// `query` is that of the page's own address, with its question mark.
pub(super) fn target(code: &[Token], query: &str) -> Option<String> {
    let mut program = Program { names: HashMap::new(), blocks: 0, query };
    program.define(code);
    program.run(code)
}

struct Program<'a> {
    /// What each variable and function stands for, or nothing if it is set more than once.
    names: HashMap<&'a str, &'a [Token]>,
    /// How many have been run.
    blocks: usize,
    query: &'a str,
}

impl<'a> Program<'a> {
    fn define(&mut self, code: &'a [Token]) {
        for at in 0..code.len() {
            let (name, value) = match &code[at..] {
                [Word(_), Sign('='), Sign('=' | '>'), ..] => continue,
                [Word(name), Sign('='), value @ ..] => (name, value),
                [Word(name), Sign('+'), Sign('='), ..] => (name, &[][..]),
                all @ [Word(keyword), Word(name), ..] if keyword == "function" => (name, all),
                [Group(_, inside), ..] => {
                    self.define(inside);
                    continue;
                }
                _ => continue,
            };
            self.names.entry(name).and_modify(|it| *it = &[]).or_insert(value);
        }
    }

    /// The expression that starts `code`, or else the value of the variable that does.
    fn value<'b>(&'b self, code: &'b [Token]) -> &'b [Token] {
        match expression(code) {
            [Word(name)] if self.names.contains_key(name.as_str()) => expression(self.names[name.as_str()]),
            other => other,
        }
    }

    fn run(&mut self, code: &[Token]) -> Option<String> {
        self.blocks += 1;
        if self.blocks > MAX_BLOCKS {
            return None;
        }
        let statements = code.split_inclusive(|it| matches!(it, Sign(';') | Group('{', _)));
        let mut rest = code;
        for statement in statements {
            rest = &rest[statement.len()..];
            let is_condition =
                |it: &Token| matches!(it, Sign('?' | '&' | '|')) || CONDITIONS.contains(&it.word());
            let is_sure = !statement.iter().any(is_condition);
            if is_sure && let Some(target) = self.run_statement(statement, rest) {
                return Some(target);
            }
            let has_function = statement.iter().any(|it| it.word() == "function");
            if !has_function && may_return(statement) {
                break;
            }
        }
        None
    }

    fn run_statement(&mut self, code: &[Token], following: &[Token]) -> Option<String> {
        for at in 0..code.len() {
            let is_global = match &code[..at] {
                // As in `$(window).on`.
                [.., Group('(', inside), Sign('.')] => {
                    matches!(&inside[..], [it] if WINDOWS.contains(&it.word()))
                }
                [.., owner, Sign('.')] => WINDOWS.contains(&owner.word()),
                before => before.last().is_none_or(|it| !DECLARATIONS.contains(&it.word())),
            };
            let target = match (code[at].word(), &code[at..]) {
                ("function", function) | (_, function @ [Sign('='), Sign('>'), ..]) => {
                    let is_declared = at == 0 && matches!(function, [_, Word(_), ..]);
                    let is_called =
                        !is_declared && matches!(following, [Group('(', _), ..] | [Sign('.'), ..]);
                    return is_called.then(|| self.call(function))?;
                }
                ("location", [_, rest @ ..]) if is_global => assigned(rest).and_then(|it| self.address(it)),
                ("onload", [_, Sign('='), handler @ ..]) if is_global => self.call(handler),
                ("setTimeout" | "setInterval", [_, Group('(', given), ..]) => self.run_timer(given),
                ("$" | "jQuery" | "ready" | "load", [_, Group('(', handler), ..]) if is_global => {
                    self.call(handler)
                }
                ("addEventListener" | "on", [_, Group('(', given), ..]) if is_global => match &given[..] {
                    [Text(event), _, handler @ ..]
                        if ["load", "DOMContentLoaded"].contains(&event.as_str()) =>
                    {
                        self.call(handler)
                    }
                    _ => None,
                },
                (_, [Word(_), Group('(', _), ..]) if is_global => self.call(&code[at..=at]),
                (_, [Group('(', inside), Group('(', _) | Sign('.'), ..])
                    if !matches!(code[..at], [.., Word(_)]) =>
                {
                    self.call(inside)
                }
                (_, [Group('(' | '{', inside), ..]) if at == 0 || code[at - 1].word() == "try" => {
                    self.run(inside)
                }
                _ => None,
            };
            if target.is_some() {
                return target;
            }
        }
        None
    }

    fn call(&mut self, function: &[Token]) -> Option<String> {
        let function = match function {
            [Word(name)] | [Word(name), Sign(';' | ','), ..] => *self.names.get(name.as_str())?,
            written => written,
        };
        self.run(function_body(expression(function))?)
    }

    fn run_timer(&mut self, given: &[Token]) -> Option<String> {
        let mut given = given.split(|it| *it == Sign(','));
        let (handler, delay) = (given.next()?, given.next().unwrap_or_default());
        let number = |it: &[Token]| if let [Word(digits)] = it { digits.parse::<f64>().ok() } else { None };
        let factors =
            delay.split(|it| *it == Sign('*')).flat_map(|it| self.value(it).split(|it| *it == Sign('*')));
        let milliseconds =
            if delay.is_empty() { 0.0 } else { factors.map(number).product::<Option<f64>>()? };
        match handler {
            _ if milliseconds > f64::from(MAX_DELAY_SECONDS * 1000) => None,
            [Text(code)] => self.call(&[Sign('='), Sign('>'), Group('{', tokenize(code)?)]),
            _ => self.call(handler),
        }
    }

    /// The value of a sum of strings and parts of the page's own address.
    fn address(&self, code: &[Token]) -> Option<String> {
        let terms = expression(code).split(|it| *it == Sign('+'));
        let terms = terms.flat_map(|it| self.value(it).split(|it| *it == Sign('+')));
        let terms = terms.map(|term| match term {
            // A word after a string starts the next statement.
            [Text(text)] | [Text(text), Word(_), ..] => Some(text.as_str()).filter(|it| !it.contains("${")),
            [.., owner, Sign('.'), part] if owner.word() == "location" => match part.word() {
                "origin" | "hash" => Some(""),
                "search" => Some(self.query),
                _ => None,
            },
            _ => None,
        });
        let is_origin = expression(code).last().is_some_and(|it| it.word() == "origin");
        Some(terms.collect::<Option<String>>()? + if is_origin { "/" } else { "" })
    }
}

fn expression(code: &[Token]) -> &[Token] {
    code[..code.len().min(MAX_EXPRESSION_TOKENS)]
        .split(|it| matches!(it, Sign(';' | ',')))
        .next()
        .unwrap_or_default()
}

/// The new address in the code that follows `location`, if that sets it.
fn assigned(code: &[Token]) -> Option<&[Token]> {
    match code {
        [Sign('='), value @ ..] => Some(value),
        [Sign('.'), part, Sign('='), value @ ..] if part.word() == "href" => Some(value),
        [Sign('.'), method, Group('(', value), ..] if ["replace", "assign"].contains(&method.word()) => {
            Some(value)
        }
        _ => None,
    }
}

/// The body of the function that `code` starts with.
fn function_body(code: &[Token]) -> Option<&[Token]> {
    match &code[usize::from(code.first()?.word() == "async")..] {
        [first, Group('(', _), Group('{', body), ..]
        | [first, Word(_), Group('(', _), Group('{', body), ..]
            if first.word() == "function" =>
        {
            Some(body)
        }
        [Sign('='), Sign('>'), body @ ..] | [_, Sign('='), Sign('>'), body @ ..] => Some(body),
        _ => None,
    }
}

fn may_return(code: &[Token]) -> bool {
    code.iter().any(|it| matches!(it, Group('{', inside) if may_return(inside)) || it.word() == "return")
}
