//! Why a command failed.

warchain_common::error_codes! {
    /// Why a command failed.
    NodeError {
        /// An argument or an input file cannot be used.
        InvalidRequest = "invalid-command-input": Refused,
        /// The text is not a CID, or any other name that is known here.
        NotACid = "not-a-cid": Refused,
        /// The input is not a valid CAR file.
        NotACar = "not-a-car": Refused,
        /// One capture was named where a crawl or collection is needed.
        IsACapture = "is-a-capture": Refused,
        /// The text is not a whole URL.
        NotAUrl = "not-a-whole-url": Refused,
        /// This repository has no collection of that name.
        NoSuchCollection = "no-such-collection": Refused,
        /// The name belongs to another collection or member of staff.
        NameTaken = "name-taken": Refused,
        /// The collection cannot be changed as it was asked for.
        CollectionRefused = "collection-change-refused": Refused,
        /// The role of this token, or its list of collections, does not allow the act.
        NotAllowed = "not-allowed": Refused,
        /// Only a collection or a crawl can be closed.
        CannotBeClosed = "cannot-be-closed": Refused,
        /// The rule or erasure cannot be made as it was asked for.
        InvalidRule = "rule-refused": Refused,
        /// The folder holds no repository.
        NoRepository = "no-repository": Refused,
        /// Another command was still using the repository when the time was up.
        Busy = "repository-busy": Refused,
        /// The command cannot work with the running server, or that server has stopped.
        ServerConflict = "server-conflict": Refused,
        /// The repository's key is missing, or cannot be changed now.
        KeyUnavailable = "key-unavailable": Refused,
        /// The state of the chain does not allow this.
        ChainRefused = "chain-request-refused": Refused,
        /// The crawl could not run, or captured nothing.
        CrawlRefused = "crawl-not-run": Refused,
        /// The pin is still needed, or was removed while it was fetched.
        PinRefused = "pin-conflict": Refused,
        /// The copies cannot be made, given up or restored as asked.
        ReplicationRefused = "replication-refused": Refused,
        /// What was asked for is not here, and no peer gave it.
        NotHere = "not-in-repository": NotFound,
        /// No peer is connected, or none has the record.
        NoPeer = "no-peer": NotFound,
        /// The time was up before peers had answered.
        TimedOut = "fetch-timed-out": NotFound,
        /// The content is larger than a limit allows.
        TooLarge = "content-too-large": OverLimit,
        /// A hash, signature or commit does not match.
        NotProven = "verification-failed": Unproven,
        /// The chain has not committed it yet.
        NotCommitted = "not-committed": Consensus,
    }
}
