//! Where pages and style sheets name other resources. Replay rewrites those places, and the crawler
//! follows them, so that what the one needs is what the other fetched.

mod css;
mod html;

pub use self::css::{css_escape, css_unescaped};
pub use self::html::{Held, held_by, lower, relates};

/// What a URL leads to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Link,
    Frame,
    Image,
    Style,
    Script,
    Other,
}
