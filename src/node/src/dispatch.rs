//! From a request to the method that it names, and from that method's results to events.

use std::io::{self, Write};

use warchain_common::Result;
use warchain_ledger::proof::{Checkpoint, Testimony};

use crate::{Event, Marked, Node, Request, Verified};

impl Node {
    /// Carries out a request. An error from `send` stops it.
    pub fn run(&self, request: &Request, send: &mut dyn FnMut(Event) -> Result<()>) -> Result<()> {
        let outcome = self.dispatch(request, send);
        self.served.iter().for_each(|served| served.note(outcome.as_ref().copied()));
        outcome
    }

    fn dispatch(&self, request: &Request, send: &mut dyn FnMut(Event) -> Result<()>) -> Result<()> {
        let last = match request {
            Request::Put(put) => Event::Stored(self.put(put)?),
            Request::Crawl(job) => Event::Crawled(self.crawl(job, &[])?.into()),
            Request::Changes { before, limit } => Event::Changes(self.changes(before.as_deref(), *limit)?),
            Request::SnapshotSite(request) => Event::SnapshotTaken(self.snapshot_site(request)?),
            Request::RestoreSite { name, request } => {
                Event::Restored(self.restore_site(&self.resolve(name)?, request)?)
            }
            Request::ExportSite { name } => {
                Event::SiteExported(self.export_site(&self.resolve(name)?, &mut Data(send))?)
            }
            Request::DiffSites { before, after, list } => {
                let (before, after, listed) =
                    (self.resolve(before)?, self.resolve(after)?, 0..if *list { u64::MAX } else { 0 });
                Event::SiteChanges(
                    self.diff_sites(&before, &after, listed, |it| send(Event::SiteChange(it)))?,
                )
            }
            Request::DescribeSite { name } => Event::SiteSummary(self.describe_site(&self.resolve(name)?)?),
            Request::ListSite { name, table } => {
                return match table {
                    Some(table) => {
                        self.list_site_rows(&self.resolve(name)?, table, |it| send(Event::SiteRow(it)))
                    }
                    None => self.list_site_files(&self.resolve(name)?, |it| send(Event::SiteFile(it))),
                };
            }
            Request::Add(add) => Event::Added(self.add(add)?),
            Request::List { name } => {
                let root = self.resolve(name)?;
                return match self.is_tree(&root)? {
                    true => self.list_directory(&root, |row| send(Event::DirectoryEntry(row))),
                    false => self.list(&root, |row| send(Event::Listed(row))),
                };
            }
            Request::GetTree { name, path, trusted } => {
                Event::GotTree(self.get_tree(&self.resolve(name)?, path, *trusted)?)
            }
            Request::Get { name } => Event::Got(self.get(&self.resolve(name)?, &mut Data(send))?),
            Request::GetCommitted { name } => {
                Event::Got(self.get_committed(&self.resolve(name)?, &mut Data(send))?)
            }
            Request::GetText { name } => Event::Got(self.get_text(&self.resolve(name)?, &mut Data(send))?),
            Request::Verify { name, chain } => Event::Verified(self.verify_or_fetch(name, *chain)?),
            Request::Prove { name, chain } => {
                let proof = self.prove_on(&self.resolve(name)?, *chain)?;
                send(Event::Data(proof.to_bytes()?.into()))?;
                Event::Proved(self.describe_proof(&proof)?)
            }
            Request::ProveFrom { name, checkpoint } => {
                let checkpoint = Checkpoint::from_bytes(checkpoint)?;
                let proof = self.prove_from(&self.resolve(name)?, &checkpoint)?;
                let verified = Verified::from_proof_and_checkpoint(&proof, &checkpoint, None::<io::Empty>)?;
                send(Event::Data(proof.to_bytes()?.into()))?;
                Event::Proved(verified)
            }
            Request::Join(charter) => Event::ChainStatus(self.join(charter)?),
            Request::Charter => {
                let charter = self.charter()?;
                send(Event::Data(charter.to_json().into_bytes().into()))?;
                Event::Charter(charter)
            }
            Request::ChainStatus => Event::ChainStatus(self.chain_status()?),
            Request::SyncChain => Event::ChainStatus(self.sync_chain()?),
            Request::ResumeChain => Event::ChainStatus(self.resume_chain()?),
            Request::RenewChain => Event::ChainStatus(self.renew_chain()?),
            Request::CommitAgain { names } => Event::Recommitted(self.commit_again(names)?),
            Request::Vote(cast) => Event::Voted(self.vote(cast)?),
            Request::Checkpoint { height } => {
                let checkpoint = self.checkpoint(*height)?;
                send(Event::Data(checkpoint.to_bytes()?.into()))?;
                Event::Marked(Marked::of(&checkpoint)?)
            }
            Request::CompareWithLedger(bytes) => {
                Event::Agreement(self.compare_with_ledger(&Testimony::from_bytes(bytes)?)?)
            }
            Request::IndexLedger => Event::Identity(self.reading_ledger().and_then(|_| self.identity())?),
            Request::Export { name, format } => {
                Event::Exported(self.export(&self.resolve(name)?, *format, &mut Data(send))?)
            }
            Request::Import { path } => Event::Imported(self.import(path)?),
            Request::Compare { request, list } => Event::Compared(
                self.compare(request, |row| if *list { send(Event::Pairing(row)) } else { Ok(()) })?,
            ),
            Request::CompareToCsv(request) => Event::Compared(self.compare_to_csv(request, &mut Data(send))?),
            Request::CompareToHtml { request, limit } => {
                Event::Compared(self.compare_to_html(request, *limit, &mut Data(send))?)
            }
            Request::Diff { before, after } => {
                Event::Difference(self.diff(&self.resolve(before)?, &self.resolve(after)?)?)
            }
            Request::History { url, within, chains } => Event::History(self.history(url, *within, chains)?),
            Request::Seen { urls, chains } => {
                return self.seen(urls, chains)?.into_iter().map(Event::Seen).try_for_each(send);
            }
            Request::Duplicates(request) => {
                Event::Duplicates(self.duplicates(request, |found| send(Event::Duplicate(found)))?)
            }
            Request::Search(search) => Event::Found(self.search(search)?),
            Request::Bias { name } => Event::Bias(self.bias(name, |host| send(Event::HostBias(host)))?),
            Request::Holders { url, at } => Event::Holders(self.ask_for_holders(url, *at)?),
            Request::MementoMap { key } => {
                let (mapped, text) = self.mementomap(*key)?;
                send(Event::Data(text.into_bytes().into()))?;
                Event::Mapped(mapped)
            }
            Request::Lookup(request) => Event::Looked(self.lookup(request)?),
            Request::Fetch { name, need } => Event::Fetched(self.fetch(name, *need)?),
            Request::Pin { name } => Event::Pinned(self.pin(name)?),
            Request::Replicate { name, copies } => Event::Pinned(self.replicate(name, *copies)?),
            Request::Audit { names } => Event::Audited(self.audit(names)?),
            Request::Copies { names } => Event::Audited(self.copies(names)?),
            Request::Fixity { id } => Event::Fixity(self.fixity(id.as_deref())?),
            Request::SignFixity { id, format } => {
                Event::SignedFixity(self.sign_fixity(id.as_deref(), *format)?)
            }
            Request::FixityHistory { limit } => Event::FixityHistory(self.fixity_history(*limit)?),
            Request::Decree(decree) => Event::Ruled(self.decree(decree)?),
            Request::Lift { name } => Event::Ruled(self.lift(name)?),
            Request::Erase(request) => Event::Erased(self.erase(request)?),
            Request::Rules => Event::Rules(self.rules()?),
            Request::Pins => return self.pins()?.into_iter().map(Event::Pin).try_for_each(send),
            Request::Unpin { name } => Event::Unpinned(self.unpin(name)?),
            Request::Publish(request) => Event::Published(self.publish(request)?),
            Request::ResolveName { name } => Event::Resolved(self.resolve_name(name)?),
            Request::Log { name, changes } => {
                let (head, each) = (self.resolve(name)?, |row| send(Event::Version(Box::new(row))));
                return if *changes { self.log_with_changes(&head, each) } else { self.log(&head, each) };
            }
            Request::Peers { forget } => Event::Peers(self.peers(*forget)?),
            Request::Check => Event::Checked(self.check()?),
            Request::Repair => Event::Checked(self.repair()?),
            Request::Gc => Event::Freed(self.gc()?),
            Request::Stats => Event::Stats(self.stats()?),
            Request::Identity => Event::Identity(self.identity()?),
        };
        send(last)
    }
}

/// Sends what is written as [`Event::Data`].
struct Data<'a>(&'a mut dyn FnMut(Event) -> Result<()>);

impl Write for Data<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (self.0)(Event::Data(bytes.to_vec().into()))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
