// Who keeps the ledger, its latest blocks, and this node's peers.

import { ask } from "../api.js";
import { h, literal, svg } from "../dom.js";
import { counted, identifier, member, moment, number, percent, sentence, shortIdentifier, size }
  from "../format.js";
import { cursorPager, paged } from "../paging.js";
import { stateBadge } from "../states.js";
import { aside, empty, facts, figures, heading, link, notice, region, section, table } from "../widgets.js";

const PAGE_BLOCKS = 20;

const REACHABILITY = {
  public: "Others can connect to it",
  private: "Others can connect only through a relay",
  unknown: "Not yet known",
};

/** @param {any} chain */
function absenceNotice({ validators: all, quorum, peers: links }) {
  const absent = all.filter((it) => it.online === false);
  if (!absent.length) return null;
  const hasQuorum = all.reduce((sum, it) => sum + (it.online ? it.stake : 0), 0) >= quorum;
  const share = `${number(absent.length)} of ${counted(all.length, "validator")}`;
  return notice(hasQuorum ? "caution" : "bad", `${share} ${absent.length === 1 ? "is" : "are"} not answering`,
    absent.map((it, index) => [index > 0 && ", ", member(it)]),
    hasQuorum
      ? "The others have a quorum, so captures are still committed."
      : "Those that answer have no quorum, so nothing new can be committed.",
    links === 0 && "This node has no connection to any other on its chain, so the fault may be here.");
}

/** @param {any} chain */
function validators(chain) {
  const stake = ({ stake: value }) => [
    svg("svg", { class: "share", "aria-hidden": "true" },
      svg("rect", { width: `${(100 * value) / chain.total_stake}%`, height: "100%" })),
    `${number(value)} (${percent(value, chain.total_stake)})`,
  ];
  const presence = ({ online }) => {
    if (online == null) return stateBadge("plain", "Not known");
    return online ? stateBadge("good", "Online") : stateBadge("bad", "Not answering");
  };
  const columns = [
    { title: "Validator", kind: "main", cell: member },
    { title: "Presence", cell: presence },
    { title: "Stake", cell: stake },
    { title: "Signed lately", cell: (it) => `${number(it.signed)} of ${counted(it.blocks, "block")}` },
  ];
  return section("Validators",
    aside("A block is final once validators with more than two thirds of the stake have signed it."),
    paged("validators", chain.validators, (rows) => table(columns, rows)));
}

/** @param {any} chain */
function otherMembers({ crawlers, former }) {
  const rows = [...crawlers, ...former];
  const columns = [
    { title: "Member", kind: "main", cell: member },
    { title: "Standing", cell: ({ reason }) => (reason ? `Former key, ${reason}` : "Crawler") },
  ];
  return rows.length > 0 && section("Other members", paged("members", rows, (page) => table(columns, page)));
}

/**
 * @param {any} chain
 * @param {string?} before
 */
async function blocks(chain, before) {
  const { blocks: rows, next } = await ask("blocks", { before, limit: PAGE_BLOCKS });
  const known = [...chain.validators, ...chain.former];
  const proposer = ({ proposer: key }) => member(known.find((it) => it.key === key) ?? { key });
  if (!rows.length) return empty("There are no blocks to show.");
  const count = (title, name) => ({ title, kind: "number", cell: (block) => number(block[name]) });
  const columns = [
    { title: "Block", kind: "main", cell: (it) => [`No. ${number(it.height)} `, shortIdentifier(it.cid)] },
    { title: "Time", cell: (block) => moment(block.time) },
    { title: "Proposed by", cell: proposer },
    count("Signers", "signers"),
    count("Captures", "captures"),
    count("Other entries", "other_transactions"),
  ];
  return [table(columns, rows), cursorPager("before", next)];
}

async function ledger() {
  const chain = await ask("chain");
  if (!chain.chain) return empty("This node has no ledger yet. Its first upload starts one.");
  return [
    chain.forks.length > 0 && notice("bad", "The chain has forked",
      `Validators signed two different blocks at ${counted(chain.forks.length, "height")}.`),
    absenceNotice(chain),
    chain.warnings.map((warning) => notice("caution", "Warning", sentence(warning))),
    figures({
      "Validators": number(chain.validators.length),
      "Blocks": number(chain.height),
      "Crawls waiting": number(chain.pending),
      "Open votes": number(chain.motions.length),
    }),
    facts({ "Chain": identifier(chain.chain), "This node": chain.role && `A ${chain.role}` }),
    chain.validators.length === 1 && notice("caution", "One validator keeps this ledger alone",
      "Its proofs are self-attested until other institutions join."),
    validators(chain),
    otherMembers(chain),
    section("Blocks", region(() => blocks(chain, null))),
  ];
}

async function peers() {
  const network = await ask("peers");
  const state = ({ banned, connected, relayed, last_seen: seen }) => {
    if (banned) return stateBadge("bad", "Banned");
    if (connected) return stateBadge("good", relayed ? "Connected through a relay" : "Connected");
    return [stateBadge("caution", "Not connected"), aside(seen ? `Last seen ${moment(seen)}` : "Never reached")];
  };
  const columns = [
    { title: "Peer", kind: "main", cell: (peer) => shortIdentifier(peer.peer) },
    { title: "Software", cell: (peer) => (peer.agent ? literal(peer.agent, 80) : "Not known") },
    { title: "State", cell: state },
    { title: "Sent", kind: "number", cell: (peer) => size(peer.sent_bytes) },
    { title: "Received", kind: "number", cell: (peer) => size(peer.received_bytes) },
  ];
  const addresses = network.addresses.map((address) => h("li", {}, identifier(address)));
  return [
    network.peers.length
      ? paged("peers", network.peers, (rows) => table(columns, rows))
      : empty("This node knows no peers yet."),
    facts({
      "This node's addresses": addresses.length > 0 && h("ul", { class: "bare" }, addresses),
      "Reachability": REACHABILITY[network.reachability],
    }),
  ];
}

/** @param {URLSearchParams} query */
export function render(query) {
  const before = query.get("before");
  if (before) {
    const lead = link("/network", "Back to the overview");
    const earlier = async () => blocks(await ask("chain"), before);
    return [heading("Earlier blocks", { kind: "Network", lead }), region(earlier)];
  }
  const lead = "Validators sign each block of the ledger, and so fix the captures that it records.";
  return [heading("Network", { lead }), region(ledger), section("Peers", region(peers))];
}
