//! The error codes of this crate.

warchain_common::error_codes! {
    /// Why the ledger or a proof was refused.
    LedgerError {
        /// The file cannot be read as a genesis file.
        InvalidGenesisFile = "invalid-genesis-file": Refused,
        /// The founders cannot start a chain, or the genesis file was edited.
        InvalidGenesis = "invalid-genesis": Refused,
        /// The two proofs or checkpoints are for different chains.
        DifferentChains = "different-chains": Refused,
        /// The body to check against a proof cannot be read.
        UnreadableBody = "unreadable-proof-body": Refused,
        /// A block, transaction, signature or peer breaks a rule of the chain.
        BrokenRule = "ledger-rule-broken": Unproven,
        /// The proof or checkpoint is damaged, or does not show what it claims.
        BadProof = "invalid-proof": Unproven,
        /// No trusted chain commits the content.
        NotCommitted = "no-trusted-commit": Unproven,
        /// The chain has two final blocks at one height.
        Forked = "chain-forked": Unproven,
        /// This validator cannot go on deciding blocks.
        ConsensusFailed = "consensus-failed": Consensus,
    }
}
