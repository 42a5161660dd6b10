//! Where pages and style sheets name other resources. Replay rewrites these URLs and the crawler follows
//! them. Both use this module, so the crawler fetches what replay needs.

mod css;
mod html;

pub use self::css::{css_escape, css_unescaped};
pub use self::html::{UrlAttribute, has_rel, lowercase, url_attribute};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ResourceKind {
    Link,
    Frame,
    Image,
    Style,
    Script,
    Other,
}
