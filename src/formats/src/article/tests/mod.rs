mod properties;
mod rules;
mod vectors;

use super::document_hash;

fn hash(html: &str) -> [u8; 32] {
    document_hash(html.as_bytes(), None)
}
