//! Reads a page, in one pass, into blocks of text and the tree of the elements that hold them.

use std::ops::Range;

use super::hints::{self, HIDDEN, Hints, LINK};
use super::html::element::{Element, Layout, NAMES, Name};
use super::html::text::{self, Text};
use super::html::tokenizer::{Tag, Token, Tokenizer};

/// Start tags below this depth open nothing, as in browsers.
const MAX_DEPTH: usize = 512;
/// How many open elements an inline end tag is compared with, which keeps stray ones cheap.
const INLINE_SEARCH_DEPTH: usize = 16;
/// After this many elements with text, the rest of the page is one block. This bounds memory.
const MAX_NODES: usize = 1 << 18;
/// After this many blocks, likewise.
const MAX_BLOCKS: usize = 1 << 17;
/// Menus after this many are read like any other element.
const MAX_MENUS: usize = 1 << 12;

/// Whether the text of menus is wanted: of `<nav>`, `<aside>` and `<footer>`, which never hold the
/// article. The article found is the same either way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Menus {
    Skip,
    Read,
}

/// An element that holds text. Nodes are in document order, and node 0 is the page itself.
#[derive(Clone, Copy)]
pub struct ElementNode<'a> {
    pub parent: usize,
    /// The index after that of this node's last descendant.
    pub end: usize,
    pub name: Name,
    /// Without the hints of the elements around it.
    pub hints: Hints,
    /// The start of the element's `class` attribute, as written.
    pub class: &'a [u8],
}

/// A paragraph, heading, list item or other run of text.
#[derive(Clone, Default)]
pub struct Block {
    text: Range<usize>,
    /// The index of the innermost node that holds all of the text.
    pub owner: usize,
    /// The index of the innermost node of [`Layout::Block`] that does.
    pub paragraph: usize,
    /// See [`text::weight`].
    pub weight: u32,
    pub link_weight: u32,
    /// Whether it is inside a menu that [`Menus::Skip`] jumps over.
    pub in_menu: bool,
    /// Whether a password field stands in it or right after it.
    pub has_password_field: bool,
}

impl Block {
    /// Whether more than three quarters of it are inside links.
    pub fn is_link(&self) -> bool {
        4 * u64::from(self.link_weight) > 3 * u64::from(self.weight)
    }
}

/// The text of a page and its structure.
#[derive(Default)]
pub struct Outline<'a> {
    text: Text,
    /// The elements that hold text.
    pub nodes: Vec<ElementNode<'a>>,
    /// The blocks, in document order.
    pub blocks: Vec<Block>,
    /// The text of the first `<title>` that has any.
    pub title: String,
    /// Whether [`Menus`] makes a difference to this page.
    pub has_menus: bool,
}

impl<'a> Outline<'a> {
    pub fn read(html: &'a str, menus: Menus) -> Self {
        let mut reader = Reader::new(html, Tokenizer::new(html.as_bytes()));
        reader.outline.text.reserve(html.len() / 4);
        reader.outline.nodes.reserve(128);
        reader.outline.blocks.reserve(64);
        let mut menu_places = Vec::new();
        while let Some(content) = reader.read_to_next_menu() {
            reader.outline.has_menus = true;
            if menus == Menus::Read {
                menu_places.push((reader.outline.blocks.len(), content));
            }
        }
        let mut outline = reader.finish();
        if !menu_places.is_empty() {
            outline.insert_menus(html, menu_places);
        }
        outline
    }

    pub fn text_of(&self, block: usize) -> &str {
        &self.text.as_str()[self.blocks[block].text.clone()]
    }

    /// The name of the paragraph element of the block at this index.
    pub fn name_of(&self, block: usize) -> Name {
        self.nodes[self.blocks[block].paragraph].name
    }

    /// The indexes of a node and of those around it, from the inside out, without the page's.
    pub fn ancestors(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |&at| Some(self.nodes[at].parent)).take_while(|&at| at != 0)
    }

    /// Joins each node's hints with those of the nodes around it.
    pub fn inherit(&self, mut hints: Vec<Hints>) -> Vec<Hints> {
        for (at, node) in self.nodes.iter().enumerate() {
            hints[at] |= hints[node.parent];
        }
        hints
    }

    pub fn hints(&self) -> Vec<Hints> {
        self.nodes.iter().map(|node| node.hints).collect()
    }

    /// Each menu is read as a page of its own, so that nothing in it can affect the article.
    fn insert_menus(&mut self, html: &str, places: Vec<(usize, Range<usize>)>) {
        let mut page_blocks = std::mem::take(&mut self.blocks).into_iter();
        let (mut taken, mut room) = (0, MAX_BLOCKS);
        for (place, content) in places {
            self.blocks.extend(page_blocks.by_ref().take(place - taken));
            taken = place;
            let mut reader = Reader::new(html, Tokenizer::within(html.as_bytes(), content));
            reader.menus_left = 0;
            reader.max_blocks = room;
            reader.outline.text = std::mem::take(&mut self.text);
            reader.read_to_next_menu();
            let menu = reader.finish();
            room = room.saturating_sub(menu.blocks.len());
            self.text = menu.text;
            self.blocks.extend(menu.blocks.into_iter().map(|block| Block {
                owner: 0,
                paragraph: 0,
                in_menu: true,
                ..block
            }));
        }
        self.blocks.extend(page_blocks);
    }
}

/// An element whose end has not been read.
#[derive(Clone, Copy, Default)]
struct Open {
    node: usize,
    /// The depth of the innermost element of [`Layout::Block`], this one included.
    block_depth: usize,
    /// The length of the page's text when it was opened.
    text_length: usize,
    in_link: bool,
    /// Whether it is, or is inline within, a hidden inline element.
    in_hidden_phrase: bool,
}

struct Reader<'a> {
    html: &'a str,
    tokens: Tokenizer<'a>,
    outline: Outline<'a>,
    /// Never empty: the page itself is at depth 0.
    stack: Vec<Open>,
    /// How many elements of each name are open, so that a stray end tag costs no search.
    open_count: [u16; NAMES],
    block: Block,
    /// The least depth from the block's first text until now.
    least_depth: usize,
    follows_line_break: bool,
    /// How many more menus may be jumped over.
    menus_left: usize,
    max_blocks: usize,
}

impl<'a> Reader<'a> {
    fn new(html: &'a str, tokens: Tokenizer<'a>) -> Self {
        let page = ElementNode { parent: 0, end: 1, name: Name::Html, hints: 0, class: &[] };
        Self {
            html,
            tokens,
            outline: Outline { nodes: vec![page], ..Outline::default() },
            stack: vec![Open::default()],
            open_count: [0; NAMES],
            block: Block::default(),
            least_depth: 0,
            follows_line_break: false,
            menus_left: MAX_MENUS,
            max_blocks: MAX_BLOCKS,
        }
    }

    /// Reads to the end, or up to a menu, whose content it jumps over and returns.
    fn read_to_next_menu(&mut self) -> Option<Range<usize>> {
        while let Some(token) = self.tokens.next() {
            match token {
                Token::Text(range) => self.text(range),
                Token::End(element) => self.end_tag(element),
                Token::Raw(tag, range)
                    if tag.element.name == Name::Title && self.outline.title.is_empty() =>
                {
                    self.outline.title = text::read(&self.html[range]);
                }
                Token::Raw(..) => {}
                Token::Start(tag) => {
                    self.start_tag(&tag);
                    if matches!(tag.element.name, Name::Nav | Name::Aside | Name::Footer)
                        && self.menus_left > 0
                        && let Some(content) = self.tokens.skip_content(&tag)
                    {
                        self.menus_left -= 1;
                        return Some(content);
                    }
                }
            }
        }
        None
    }

    fn finish(mut self) -> Outline<'a> {
        self.store_block();
        self.close_to(1);
        self.outline.nodes[0].end = self.outline.nodes.len();
        self.outline
    }

    fn top(&self) -> Open {
        self.stack[self.stack.len() - 1]
    }

    fn name_at(&self, depth: usize) -> Name {
        self.outline.nodes[self.stack[depth].node].name
    }

    fn is_full(&self) -> bool {
        self.outline.nodes.len() >= MAX_NODES || self.outline.blocks.len() >= self.max_blocks
    }

    fn text(&mut self, range: Range<usize>) {
        let top = self.top();
        if top.in_hidden_phrase {
            return;
        }
        let start = self.outline.text.as_str().len();
        let weight = self.outline.text.push(&self.html[range]);
        if weight == 0 {
            return;
        }
        if self.block.weight == 0 {
            self.block.text.start = start;
            self.least_depth = self.stack.len() - 1;
        }
        let owner = self.stack[self.least_depth];
        self.block.owner = owner.node;
        self.block.paragraph = self.stack[owner.block_depth].node;
        self.block.weight = self.block.weight.saturating_add(weight);
        if top.in_link {
            self.block.link_weight = self.block.link_weight.saturating_add(weight);
        }
        self.follows_line_break = false;
    }

    fn end_block(&mut self) {
        if self.is_full() {
            self.outline.text.push_space();
        } else {
            self.store_block();
        }
    }

    fn store_block(&mut self) {
        if self.block.weight > 0 {
            self.block.text.end = self.outline.text.as_str().len();
            self.outline.blocks.push(std::mem::take(&mut self.block));
            self.outline.text.end_block();
        }
    }

    fn start_tag(&mut self, tag: &Tag<'a>) {
        let Element { name, layout } = tag.element;
        match (layout, name) {
            (Layout::Block, _) => {
                self.end_block();
                self.close_implied_by(name);
                self.open(tag);
            }
            (Layout::Inline, Name::Unknown) if tag.closes_itself() => {}
            (Layout::Inline, _) => {
                if name == Name::A {
                    self.close_inline(Name::A);
                }
                self.open(tag);
            }
            (Layout::Opaque, _) if tag.is_opaque() => drop(self.tokens.skip_content(tag)),
            (_, Name::Br) if !self.follows_line_break => {
                self.follows_line_break = true;
                self.outline.text.push_space();
            }
            (_, Name::Br | Name::Hr) => self.end_block(),
            (_, Name::Input) if tag.attribute_is("type", "password") => {
                let previous = self.outline.blocks.last_mut().filter(|_| self.block.weight == 0);
                previous.unwrap_or(&mut self.block).has_password_field = true;
            }
            _ => {}
        }
    }

    fn end_tag(&mut self, element: Element) {
        match element.layout {
            Layout::Inline => self.close_inline(element.name),
            Layout::Block => {
                self.end_block();
                self.close_block(element.name);
            }
            _ => {}
        }
    }

    fn open(&mut self, tag: &Tag<'a>) {
        if self.stack.len() > MAX_DEPTH || self.is_full() {
            return;
        }
        let (parent, name) = (self.top(), tag.element.name);
        let (hints, class) = hints::of(tag);
        let is_block = tag.element.layout == Layout::Block;
        self.stack.push(Open {
            node: self.outline.nodes.len(),
            block_depth: if is_block { self.stack.len() } else { parent.block_depth },
            text_length: self.outline.text.as_str().len(),
            in_link: parent.in_link || hints & LINK != 0,
            in_hidden_phrase: !is_block && (parent.in_hidden_phrase || hints & HIDDEN != 0),
        });
        self.open_count[name as usize] += 1;
        self.outline.nodes.push(ElementNode { parent: parent.node, end: 0, name, hints, class });
    }

    /// Closes the elements whose end tags HTML lets an author leave out before this one.
    fn close_implied_by(&mut self, name: Name) {
        let mut depth = self.top().block_depth;
        let implied: &[Name] = match name {
            Name::Noscript => &[],
            Name::H1 | Name::Heading => &[Name::P, Name::H1, Name::Heading],
            Name::Item => &[Name::P, Name::Item],
            Name::Cell => &[Name::P, Name::Cell],
            Name::Row => &[Name::P, Name::Cell, Name::Row],
            _ => &[Name::P],
        };
        for &name in implied {
            if self.name_at(depth) == name {
                self.close_to(depth);
                depth = self.top().block_depth;
            }
        }
    }

    /// An inline end tag closes nothing outside the innermost block element.
    fn close_inline(&mut self, name: Name) {
        if self.open_count[name as usize] > 0 {
            let inline = (self.top().block_depth + 1..self.stack.len()).rev();
            if let Some(depth) = inline.take(INLINE_SEARCH_DEPTH).find(|&depth| self.name_at(depth) == name) {
                self.close_to(depth);
            }
        }
    }

    fn close_block(&mut self, name: Name) {
        let name = match (name, self.name_at(self.top().block_depth)) {
            (Name::H1 | Name::Heading, open @ (Name::H1 | Name::Heading)) => open,
            _ => name,
        };
        if self.open_count[name as usize] > 0
            && let Some(depth) = (1..self.stack.len()).rfind(|&depth| self.name_at(depth) == name)
        {
            self.close_to(depth);
        }
    }

    /// Closes the element at `depth` and all inside it, and forgets those that held no text.
    fn close_to(&mut self, depth: usize) {
        let nodes = &mut self.outline.nodes;
        for open in self.stack.drain(depth..).rev() {
            let at = open.node;
            self.open_count[nodes[at].name as usize] -= 1;
            nodes[at].end = nodes.len();
            if open.text_length == self.outline.text.as_str().len() {
                nodes.truncate(at);
            }
        }
        self.least_depth = self.least_depth.min(depth - 1);
    }
}
