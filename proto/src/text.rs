//! This module is the one place where the bytes of a user's file become text. It guesses nothing: a
//! file is UTF-8 unless its byte order mark says that it is UTF-16, and any other encoding is an
//! error.

use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use jiff::{Timestamp, tz::TimeZone};

/// The bytes of a file are not UTF-8.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("this is not UTF-8 text; save the file as UTF-8")]
pub struct NotUtf8 {
    /// The line of the first invalid byte, counted from one.
    pub line: usize,
}

/// Wraps a stream so that it yields UTF-8 without a byte order mark. Invalid UTF-8 passes through
/// unchanged, so that [`validate`] can report it and no name is silently altered. Invalid UTF-16
/// becomes the replacement character.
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

/// Parses a day or a time. It is taken to be in UTC unless it has an offset.
pub fn timestamp(text: &str) -> Result<Timestamp, String> {
    if let Ok(timestamp) = text.parse() {
        return Ok(timestamp);
    }
    if let Ok(without_offset) = text.parse()
        && let Ok(timestamp) = TimeZone::UTC.to_timestamp(without_offset)
    {
        return Ok(timestamp);
    }
    Err("write a day or a time, as in 2026-11-01 or 2026-11-01T12:00Z".into())
}

#[derive(Debug, thiserror::Error)]
#[error("its lines end in a carriage return alone; convert it with `tr '\\r' '\\n'`")]
pub struct CarriageReturns;

/// Refuses a text of several lines that has no line feed, as old Macs and some spreadsheets save it.
pub fn validate_line_ends(text: &str) -> Result<(), CarriageReturns> {
    let text = text.trim_end();
    if text.contains('\r') && !text.contains('\n') {
        Err(CarriageReturns)
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_selects_the_encoding_and_is_removed() {
        for text in ["", "a", "naïve 𝄞\r\nsecond line"] {
            let marked = format!("\u{feff}{text}\n");
            let encodings: [Vec<u8>; 4] = [
                format!("{text}\n").into_bytes(),
                marked.clone().into_bytes(),
                marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
                marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            ];
            for bytes in encodings {
                assert_eq!(read_to_string(&bytes[..]).unwrap(), format!("{text}\n"));
            }
        }
    }

    #[test]
    fn an_empty_file_is_empty_text() {
        assert_eq!(read_to_string(&b""[..]).unwrap(), "");
        assert_eq!(read_to_string("\u{feff}".as_bytes()).unwrap(), "");
    }

    #[test]
    fn decoding_passes_invalid_utf8_through() {
        for input in [&b"caf\xe9"[..], b"\xef\xbb\xbfcaf\xe9"] {
            let mut bytes = Vec::new();
            decode(input).read_to_end(&mut bytes).unwrap();
            assert_eq!(bytes, b"caf\xe9");
        }
    }

    #[test]
    fn invalid_utf8_is_an_error_that_gives_the_line() {
        assert_eq!(validate(b"\xe9".into()), Err(NotUtf8 { line: 1 }));
        let error = read_to_string(&b"one\r\ntwo\ncaf\xe9\n"[..]).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::InvalidData);
        assert_eq!(error.downcast::<NotUtf8>().unwrap(), NotUtf8 { line: 3 });
    }

    #[test]
    fn validating_keeps_every_byte() {
        let text = "\u{feff}a\0b\r\n";
        assert_eq!(validate(text.into()).unwrap(), text);
    }
}
