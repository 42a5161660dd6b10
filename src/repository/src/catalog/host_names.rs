//! Hosts by the start of their names. A SURT has its labels in reverse, so it cannot answer that.

use std::collections::HashMap;

use warchain_common::Result;
use warchain_formats::url_forms::host_name;
use warchain_store::index::{IndexChanges, Order, Records};

use super::sections::shows_crawl;
use super::url_index::{Scope, host_in, key_of, under};
use super::{Catalog, index_damaged};

/// A host's name ‖ 0 ‖ crawl number → its keys' start, up to the `)`.
const HOST_NAMES: Records = Records("host names");

/// Makes or removes the rows of one crawl.
pub(super) struct HostNameWriter {
    number: u32,
    /// A crawl's captures are sorted by host, so most need no row.
    last_host: String,
}

impl HostNameWriter {
    pub fn of_crawl(number: u32) -> Self {
        Self { number, last_host: String::new() }
    }

    pub fn add(&mut self, key: &str, url: &str, changes: &mut IndexChanges) {
        if let Some(row) = self.new_row(key, url) {
            changes.set(HOST_NAMES, row, self.last_host.as_str());
        }
    }

    pub fn remove(&mut self, key: &str, url: &str, changes: &mut IndexChanges) {
        if let Some(row) = self.new_row(key, url) {
            changes.unset(HOST_NAMES, row);
        }
    }

    fn new_row(&mut self, key: &str, url: &str) -> Option<Vec<u8>> {
        let host = host_in(key).filter(|host| *host != self.last_host)?;
        let name = host_name(url)?;
        host.clone_into(&mut self.last_host);
        Some([name.as_bytes(), b"\0", &self.number.to_be_bytes()].concat())
    }
}

/// The host of `url`, and then by name the hosts that start like it, each as the start of its keys. Their
/// captures may all be withheld.
pub fn hosts_starting_like(catalog: Catalog, url: &str, scope: Scope) -> Result<Vec<String>> {
    let mut hosts = Vec::from_iter(host_in(&key_of(url)).map(str::to_owned));
    let Some(start) = host_name(url) else { return Ok(hosts) };
    let mut is_in_scope = HashMap::new();
    for row in catalog.index.scan(HOST_NAMES, under(&start), Order::Ascending)? {
        let (row, host) = row?;
        let number = u32::from_be_bytes(*row.last_chunk().ok_or_else(index_damaged)?);
        let host = String::from_utf8(host).map_err(|_| index_damaged())?;
        if [hosts.first(), hosts.last()].contains(&Some(&host)) {
            continue;
        }
        let is_wanted = match is_in_scope.get(&number) {
            Some(known) => *known,
            None => scope.is_none() || shows_crawl(catalog, number, scope)?,
        };
        is_in_scope.insert(number, is_wanted);
        hosts.extend(is_wanted.then_some(host));
    }
    Ok(hosts)
}
