//! The error codes of this crate.

warchain_common::error_codes! {
    /// Why a crawl cannot start or continue.
    CrawlError {
        /// A seed is not a URL that can be crawled.
        InvalidSeed = "invalid-seed": Refused,
        /// A seed leads to a private address, and the job does not allow that.
        PrivateSeed = "private-seed": Refused,
        /// A setting of the crawl is malformed, out of range, or conflicts with another.
        InvalidSetting = "invalid-crawl-setting": Refused,
        /// TLS cannot be set up, for example because a CA file has no certificate.
        TlsSetup = "crawl-tls-setup": Refused,
        /// The saved queues of an unfinished crawl are damaged. `--restart` discards them.
        DamagedFrontier = "damaged-frontier": Refused,
    }
}
