//! The engine for a chain of one validator: no socket, and one height for each start.
//!
//! It keeps no write-ahead log. The caller stores the header before it asks for a decision, and
//! offers the same one again after a crash, so the key never signs two headers for one height.

use std::fmt::Display;
use std::marker::PhantomData;
use std::time::Duration;

use arc_malachitebft_app_channel::app::config::{ConsensusConfig, NodeConfig, ValueSyncConfig};
use arc_malachitebft_app_channel::app::engine::network::{self, NetworkEvent};
use arc_malachitebft_app_channel::app::engine::wal;
use arc_malachitebft_app_channel::app::net::Multiaddr;
use arc_malachitebft_app_channel::app::types::LocallyProposedValue;
use arc_malachitebft_app_channel::app::types::core::{CommitCertificate, HeightParams, LinearTimeouts};
use arc_malachitebft_app_channel::{AppMsg, ConsensusContext, EngineBuilder, RequestContext};
use async_trait::async_trait;
use ractor::{Actor, ActorProcessingErr, ActorRef, Message};
use tokio::sync::mpsc;

use super::context::{Address, Context, Height, Validators, Value};
use super::signing::Seat;
use crate::keys::SecretKey;
use crate::ledger::{Certificate, Chain, HASH, Header, Vote};
use crate::store::dag::cbor::Node;
use crate::{Digest, Error, Result};

/// Runs the engine until `header` is decided, and returns its checked certificate.
pub(crate) fn decide_alone(
    chain: &Chain,
    key: &SecretKey,
    header: &Header,
    timeout: Duration,
) -> Result<Certificate> {
    if !matches!(chain.validators(), [only] if only.key == key.public()) {
        return Err(Error::Consensus(format!(
            "this repository's key is not the one validator of chain {}",
            chain.id()
        )));
    }
    let cid = *header.to_block(HASH)?.cid();
    let deciding = decide(chain, key, Height(header.height), Value(Digest::in_cid(&cid)));
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().map_err(failed)?;
        let late =
            |_| Error::Consensus(format!("block {} was not decided within {timeout:?}", header.height));
        runtime.block_on(async { tokio::time::timeout(timeout, deciding).await }).map_err(late)?
    };
    // On a thread of its own, since the caller may already be inside a runtime.
    let decided =
        std::thread::scope(|scope| scope.spawn(run).join()).map_err(|_| failed("it panicked"))??;
    let votes = decided.commit_signatures.iter().map(|vote| Vote(0, vote.signature)).collect();
    let certificate = Certificate::new(cid, decided.round.as_u32().unwrap_or_default(), votes);
    certificate.check(chain, header)?;
    Ok(certificate)
}

async fn decide(
    chain: &Chain,
    key: &SecretKey,
    height: Height,
    value: Value,
) -> Result<CommitCertificate<Context>> {
    let seat = Seat { chain: chain.id(), key: key.clone() };
    let (to_network, _unsent) = mpsc::channel(1);
    let validator =
        ConsensusContext::new_validator(Address(key.public()), Box::new(seat.clone()), Box::new(seat));
    let (mut channels, _engine) = EngineBuilder::new(Context, Config::default())
        .with_custom_wal(Responder::start(answer_as_log).await?)
        .with_custom_network(Responder::start(answer_as_network).await?, to_network)
        .with_no_sync()
        .with_default_consensus(validator)
        .with_default_request(RequestContext::new(1))
        .build()
        .await
        .map_err(failed)?;
    // A reply fails only once the engine has stopped, which also ends this loop.
    while let Some(message) = channels.consensus.recv().await {
        match message {
            AppMsg::ConsensusReady { reply } => {
                _ = reply.send((
                    height,
                    HeightParams::new(Validators::of(chain), LinearTimeouts::default(), None),
                ));
            }
            AppMsg::StartedRound { reply_value, .. } => _ = reply_value.send(Vec::new()),
            AppMsg::GetValue { height, round, reply, .. } => {
                _ = reply.send(LocallyProposedValue::new(height, round, value))
            }
            AppMsg::ExtendVote { reply, .. } => _ = reply.send(None),
            AppMsg::Decided { certificate, .. } => return Ok(certificate),
            _ => {}
        }
    }
    Err(failed("it stopped"))
}

fn failed(cause: impl Display) -> Error {
    Error::Consensus(format!("the consensus engine failed: {cause}"))
}

fn answer_as_log(message: wal::Msg<Context>) {
    match message {
        wal::Msg::StartedHeight(_, reply) => _ = reply.send(Ok(Vec::new())),
        wal::Msg::Reset(_, reply) | wal::Msg::Append(_, _, reply) | wal::Msg::Flush(reply) => {
            _ = reply.send(Ok(()))
        }
        wal::Msg::Dump => {}
    }
}

/// The engine starts only once its network listens somewhere.
fn answer_as_network(message: network::Msg<Context>) {
    if let network::Msg::Subscribe(subscriber) = message {
        subscriber.send(NetworkEvent::Listening(Multiaddr::empty()));
    }
}

/// An actor that hands each message to a function.
struct Responder<M>(PhantomData<fn(M)>);

impl<M: Message> Responder<M> {
    async fn start(answer: fn(M)) -> Result<ActorRef<M>> {
        Ok(Actor::spawn(None, Self(PhantomData), answer).await.map_err(failed)?.0)
    }
}

#[async_trait]
impl<M: Message> Actor for Responder<M> {
    type Msg = M;
    type State = fn(M);
    type Arguments = fn(M);

    async fn pre_start(&self, _: ActorRef<M>, answer: fn(M)) -> Result<fn(M), ActorProcessingErr> {
        Ok(answer)
    }

    async fn handle(&self, _: ActorRef<M>, message: M, answer: &mut fn(M)) -> Result<(), ActorProcessingErr> {
        answer(message);
        Ok(())
    }
}

#[derive(Default)]
struct Config {
    consensus: ConsensusConfig,
    sync: ValueSyncConfig,
}

impl NodeConfig for Config {
    fn moniker(&self) -> &str {
        "warchain"
    }

    fn consensus(&self) -> &ConsensusConfig {
        &self.consensus
    }

    fn consensus_mut(&mut self) -> &mut ConsensusConfig {
        &mut self.consensus
    }

    fn value_sync(&self) -> &ValueSyncConfig {
        &self.sync
    }

    fn value_sync_mut(&mut self) -> &mut ValueSyncConfig {
        &mut self.sync
    }
}
