//! The error codes of this crate.

warchain_common::error_codes! {
    /// Why the network could not do something.
    NetworkError {
        /// An address or URL is not in a form that can be used.
        InvalidAddress = "invalid-network-address": Refused,
        /// `config.toml` or the swarm key has a mistake.
        InvalidConfig = "invalid-config": Refused,
        /// Another program already listens on the address.
        AddressInUse = "address-in-use": Refused,
        /// The network cannot start, or is stopping.
        NetworkDown = "network-down": Refused,
        /// Too many fetches are running at once.
        TooManyFetches = "too-many-fetches": Refused,
        /// The content is larger than one fetch may be.
        FetchTooLarge = "fetch-too-large": OverLimit,
        /// Blocks are missing, and no peer is connected to ask.
        NoPeerConnected = "no-peer-connected": NotFound,
        /// No peer sent the missing blocks in time.
        BlocksNotFound = "blocks-not-found": NotFound,
        /// The domain has no DNSLink record, or DNS did not answer.
        NoDnsLink = "no-dnslink": NotFound,
        /// An IPNS record is malformed or wrongly signed.
        BadIpnsRecord = "invalid-ipns-record": Unproven,
    }
}
