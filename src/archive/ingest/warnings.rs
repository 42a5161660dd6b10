//! What a put has to say about its input.

use crate::text::{counted, printable};

/// Past this many of each kind, findings are only counted.
const MAX_LISTED: usize = 100;

/// Something that was found in one record.
pub(super) enum Finding {
    /// The input is cut short or malformed.
    Damage(String),
    /// The input is well formed, but doubtful.
    Doubt(String),
    /// A request holds this header, which sharing the crawl would share.
    Secret(&'static str),
}

/// The findings of one put, in the order of the input.
#[derive(Debug, Default)]
pub struct Warnings {
    listed: Vec<String>,
    damage: usize,
    doubts: usize,
    told_of_secrets: bool,
}

impl Warnings {
    /// Whether any input is cut short or malformed.
    pub fn has_damage(&self) -> bool {
        self.damage > 0
    }

    /// The messages.
    pub fn into_messages(mut self) -> Vec<String> {
        for (count, noun) in [(self.damage, "more damaged place"), (self.doubts, "more warning")] {
            if count > MAX_LISTED {
                self.listed.push(format!("and {}", counted((count - MAX_LISTED) as u64, noun)));
            }
        }
        self.listed
    }

    pub(super) fn add(&mut self, place: &str, finding: Finding) {
        let (count, cause) = match finding {
            Finding::Damage(cause) => (&mut self.damage, cause),
            Finding::Doubt(cause) => (&mut self.doubts, cause),
            Finding::Secret(header) => {
                if !std::mem::replace(&mut self.told_of_secrets, true) {
                    self.listed.push(format!(
                        "{}: a request has a header named {header}; whoever is given this crawl can read \
                         its Cookie and Authorization headers",
                        printable(place)
                    ));
                }
                return;
            }
        };
        *count += 1;
        if *count <= MAX_LISTED {
            self.listed.push(printable(&format!("{place}: {cause}")).into_owned());
        }
    }
}
