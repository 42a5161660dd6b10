//! Puts an archive into a temporary repository, then verifies each capture as a stranger would:
//! from its proof, its body and the chain's id alone.
//!
//! `cargo run --example put_and_verify -- examples/sample.warc`

use std::error::Error;

use warchain::Node;
use warchain::node::Put;
use warchain::proof::Proof;

fn main() -> Result<(), Box<dyn Error>> {
    let archive = std::env::args_os().nth(1).ok_or("name a WARC file")?;
    let folder = tempfile::tempdir()?;
    let node = Node::new(folder.path());
    let stored = node.put(&Put::new([archive]))?;
    println!("crawl {} is on chain {}", stored.root, stored.chain);

    node.list(&stored.root, |capture| {
        let file = node.prove(&capture.cid)?.to_bytes()?;
        let proven = Proof::from_bytes(&file)?.verify(&stored.chain)?;
        // A revisit whose original is in another archive has no body to check.
        if proven.content().is_some() {
            let mut body = Vec::new();
            node.get(&capture.cid, &mut body)?;
            proven.check_body(&body[..])?;
        }
        println!("{} is proven at height {} by {} bytes", capture.url, proven.attestation.height, file.len());
        Ok(())
    })?;
    Ok(())
}
