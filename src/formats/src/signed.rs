//! Nodes that are signed by one key.

/// Declares a typed node that holds `content` and the signature of its field `$signer` over it.
#[macro_export]
macro_rules! signed_node {
    ($kind:literal, $(#[$meta:meta])* $vis:vis $name:ident($content:ty) by $signer:ident) => {
        warchain_store::typed_node!(
            $kind,
            1,
            $(#[$meta])*
            $vis struct $name {
                pub content: $content,
                pub signature: $crate::keys::Signature,
            }
        );

        impl $name {
            /// Signs `content`, which must name `key` as its signer.
            pub fn sign(content: $content, key: &$crate::keys::SecretKey) -> warchain_common::Result<Self> {
                let (kind, v) = Default::default();
                Ok(Self { kind, v, signature: key.sign(&Self::signed_bytes(&content)?), content })
            }

            /// Reads the node's one encoding, and checks its signature.
            pub fn open(bytes: &[u8]) -> warchain_common::Result<Self> {
                let node: Self = warchain_store::dag::cbor::decode_canonical(bytes)?;
                node.check_signature().map(|()| node)
            }

            pub fn to_bytes(&self) -> warchain_common::Result<Vec<u8>> {
                Ok(warchain_store::dag::cbor::encode(self)?)
            }

            pub fn check_signature(&self) -> warchain_common::Result<()> {
                let is_signed = self.content.$signer.verifies(&Self::signed_bytes(&self.content)?, &self.signature);
                let message = concat!("the signature on the ", $kind, " is invalid");
                warchain_common::Code::unless($crate::FormatError::InvalidSignature, is_signed, message)
            }

            fn signed_bytes(content: &$content) -> warchain_common::Result<Vec<u8>> {
                let domain = concat!("warchain ", $kind, " 1\0").as_bytes();
                Ok([domain, &warchain_store::dag::cbor::encode(content)?].concat())
            }
        }
    };
}
