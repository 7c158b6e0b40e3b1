//! SHA-256 digests in the form in which `sha256sum` prints them.

use ring::digest::{Digest, SHA256, digest};

pub(crate) fn sha256_hex(bytes: &[u8]) -> String {
    to_hex(digest(&SHA256, bytes))
}

pub(crate) fn to_hex(digest: Digest) -> String {
    let bytes = digest.as_ref().iter();
    bytes.map(|byte| format!("{byte:02x}")).collect()
}
