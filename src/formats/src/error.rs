warchain_common::error_codes!(
    /// The error codes of this crate.
    FormatError {
        /// A root is neither a crawl nor a collection.
        NotACrawlRoot = "not-a-crawl-or-collection": Refused,
        /// A text is not a public key or a peer id.
        InvalidPublicKey = "invalid-public-key": Refused,
        /// The key's passphrase is missing, empty or wrong.
        InvalidPassphrase = "invalid-passphrase": Refused,
        /// The file that holds the secret key is damaged.
        KeyFileDamaged = "key-file-damaged": Refused,
        /// The system could not make random bytes, or could not encrypt a key.
        CryptographyFailed = "cryptography-failed": Refused,
        /// A signed record does not match its signature.
        InvalidSignature = "invalid-record-signature": Unproven,
        /// A capture's stored bytes are not what the capture says they are.
        PayloadMismatch = "payload-mismatch": Unproven,
    }
);
