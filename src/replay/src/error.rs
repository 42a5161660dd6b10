//! The error codes of this crate.

warchain_common::error_codes! {
    /// Why a replay address or query cannot be answered.
    ReplayError {
        /// The URL to look up is malformed, or has no host.
        InvalidReplayUrl = "invalid-replay-url": Refused,
        /// A timestamp is not `YYYYMMDDhhmmss` or the start of that.
        InvalidTimestamp = "invalid-timestamp": Refused,
        /// A replay address has an unknown modifier or language.
        InvalidReplayAddress = "invalid-replay-address": Refused,
        /// A CDX query or URL search has an unknown field, a bad pattern or a bad page size.
        InvalidCaptureQuery = "invalid-capture-query": Refused,
        /// A CDX query would have to sort, or pass over, too many captures.
        TooManyCaptures = "too-many-captures": OverLimit,
    }
}
