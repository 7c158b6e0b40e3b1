//! The one place where the bytes of a user's file become text. Nothing is guessed: a file is UTF-8
//! unless its byte order mark says that it is UTF-16, and any other encoding is an error.

use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

/// The bytes of a file are not UTF-8.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("this is not UTF-8 text; save the file as UTF-8")]
pub struct NotUtf8 {
    /// The line of the first invalid byte, counted from one.
    pub line: usize,
}

/// Wraps a stream so that it yields UTF-8 without a byte order mark. Invalid bytes pass through
/// unchanged, so that [`validate`] can report them and no name is silently altered.
pub fn decode(stream: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(stream)
}

/// Turns UTF-8 bytes into a string without changing any of them. A file that will be edited is read
/// with this function alone, because writing it back must keep its bytes, byte order mark included.
pub fn validate(bytes: Vec<u8>) -> Result<String, NotUtf8> {
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        NotUtf8 {
            line: valid.split(|&byte| byte == b'\n').count(),
        }
    })
}

/// Reads a whole stream as text.
pub fn read_to_string(stream: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    decode(stream).read_to_end(&mut bytes)?;
    validate(bytes).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}
