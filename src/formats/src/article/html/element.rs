//! The elements that extraction tells apart.

use super::word_table::{WordTable, key};

/// Elements that are treated alike share a name, and any of their end tags closes any of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Name {
    A,
    Span,
    Phrase,
    Time,
    Label,
    Button,
    Annotation,
    Div,
    P,
    H1,
    Heading,
    Article,
    Main,
    Section,
    Header,
    Footer,
    Aside,
    Nav,
    Form,
    Figure,
    Caption,
    Quote,
    Pre,
    List,
    Item,
    Table,
    Row,
    Cell,
    Dialog,
    Noscript,
    Group,
    Br,
    Hr,
    Meta,
    Input,
    Html,
    Ignored,
    Title,
    Script,
    Textarea,
    Unshown,
    Foreign,
    Unknown,
}

/// How many values [`Name`] has.
pub(crate) const NAMES: usize = Name::Unknown as usize + 1;

/// What an element does to the text in and around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Its text runs on with its neighbours'.
    Inline,
    /// It begins and ends a block of text.
    Block,
    /// It is never opened.
    Void,
    /// Its content is neither markup nor shown.
    Raw,
    /// Its content is markup, but no part of the page's text.
    Opaque,
}

#[derive(Clone, Copy, Debug)]
pub struct Element {
    pub name: Name,
    pub layout: Layout,
}

impl Element {
    /// Looks up a tag's name, in any case.
    pub fn named(name: &[u8]) -> Self {
        ELEMENTS.get(key(name)).unwrap_or(of(Name::Unknown, Layout::Inline))
    }
}

const fn of(name: Name, layout: Layout) -> Element {
    Element { name, layout }
}

static ELEMENTS: WordTable<Element> = {
    use {Layout::*, Name::*};
    WordTable::new(&[
        (of(A, Inline), "a"),
        (of(Span, Inline), "span"),
        (
            of(Phrase, Inline),
            "abbr b bdi bdo big cite code del dfn em font i ins kbd mark nobr \
             q s samp small strike strong sub sup tt u var",
        ),
        (of(Time, Inline), "time"),
        (of(Label, Inline), "label"),
        (of(Button, Inline), "button"),
        (of(Annotation, Inline), "rt rp"),
        (of(Div, Block), "div"),
        (of(P, Block), "p"),
        (of(H1, Block), "h1"),
        (of(Heading, Block), "h2 h3 h4 h5 h6"),
        (of(Article, Block), "article"),
        (of(Main, Block), "main"),
        (of(Section, Block), "section"),
        (of(Header, Block), "header"),
        (of(Footer, Block), "footer"),
        (of(Aside, Block), "aside"),
        (of(Nav, Block), "nav"),
        (of(Form, Block), "form"),
        (of(Figure, Block), "figure"),
        (of(Caption, Block), "figcaption"),
        (of(Quote, Block), "blockquote"),
        (of(Pre, Block), "pre"),
        (of(List, Block), "ul ol dl menu dir"),
        (of(Item, Block), "li dt dd"),
        (of(Table, Block), "table"),
        (of(Row, Block), "tr"),
        (of(Cell, Block), "td th caption"),
        (of(Dialog, Block), "dialog"),
        (of(Noscript, Block), "noscript"),
        (of(Group, Block), "address center details summary fieldset legend hgroup marquee"),
        (of(Br, Void), "br"),
        (of(Hr, Void), "hr"),
        (of(Meta, Void), "meta"),
        (of(Input, Void), "input"),
        (of(Html, Void), "html"),
        (
            of(Ignored, Void),
            "area base basefont body col colgroup embed frame frameset head img link \
             param source tbody tfoot thead track wbr",
        ),
        (of(Title, Raw), "title"),
        (of(Script, Raw), "script"),
        (of(Textarea, Raw), "textarea"),
        (of(Unshown, Raw), "style iframe noembed noframes"),
        (of(Foreign, Opaque), "svg select template datalist video audio canvas"),
    ])
};
