//! A client's token, which may be bound to the collectors that it is meant for.
//!
//! The text of a token file, or of `SNUGFIT_TOKEN`, is either one token or lines of `URL TOKEN`. A
//! job's repository can name any collector, and a bound token is never sent to that one.

use tonic::{metadata::AsciiMetadataValue, transport::Uri};

#[derive(Debug, thiserror::Error)]
pub(crate) enum TokenError {
    #[error(
        "a token is one word of ASCII; give it alone, with no role before it, or after its \
         collector's URL as in `https://HOST:PORT TOKEN`"
    )]
    Invalid,
    #[error(
        "the token is bound to {}, so it is not sent to {url}; choose that collector with \
         --collector, or add a line `{url} TOKEN` to the token's file",
        bound_to.join(" and ")
    )]
    BoundElsewhere { url: String, bound_to: Vec<String> },
}

/// The values of the `authorization` header that a client has.
pub(crate) enum Token {
    Missing,
    /// The token goes to whichever collector is set.
    Unbound(AsciiMetadataValue),
    /// Each token goes only to the collector with this origin.
    Bound(Vec<(String, AsciiMetadataValue)>),
}

impl Token {
    pub(crate) fn parse(text: &str) -> Result<Self, TokenError> {
        let text = text.trim();
        if text.is_empty() {
            return Ok(Self::Missing);
        }
        if !text.contains(char::is_whitespace) {
            return Ok(Self::Unbound(header(text)?));
        }
        let mut tokens = Vec::new();
        for line in text.lines() {
            let words: Vec<_> = line
                .split_whitespace()
                .take_while(|word| !word.starts_with('#'))
                .collect();
            let Some((token, urls)) = words.split_last() else {
                continue;
            };
            if urls.is_empty() {
                return Err(TokenError::Invalid);
            }
            for url in urls.iter().flat_map(|urls| urls.split_terminator(',')) {
                let origin = url.parse().ok().as_ref().and_then(origin);
                tokens.push((origin.ok_or(TokenError::Invalid)?, header(token)?));
            }
        }
        Ok(Self::Bound(tokens))
    }

    /// Returns the header to send to a collector, or an error if the token is meant for another.
    pub(crate) fn for_collector(
        &self,
        collector: &Uri,
    ) -> Result<Option<AsciiMetadataValue>, TokenError> {
        let tokens = match self {
            Self::Missing => return Ok(None),
            Self::Unbound(header) => return Ok(Some(header.clone())),
            Self::Bound(tokens) => tokens,
        };
        let url = origin(collector).unwrap_or_default();
        match tokens.iter().find(|(origin, _)| *origin == url) {
            Some((_, header)) => Ok(Some(header.clone())),
            None => Err(TokenError::BoundElsewhere {
                url,
                bound_to: tokens.iter().map(|(origin, _)| origin.clone()).collect(),
            }),
        }
    }
}

/// Returns a URL's scheme, host and port in one spelling, or `None` if it is not an HTTP URL.
fn origin(url: &Uri) -> Option<String> {
    let scheme = url.scheme_str()?;
    let default_port = match scheme {
        "http" => 80,
        "https" => 443,
        _ => return None,
    };
    let host = url.host()?.to_ascii_lowercase();
    let port = url.port_u16().unwrap_or(default_port);
    Some(format!("{scheme}://{host}:{port}"))
}

fn header(token: &str) -> Result<AsciiMetadataValue, TokenError> {
    if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(TokenError::Invalid);
    }
    let Ok(mut header) = format!("Bearer {token}").parse::<AsciiMetadataValue>() else {
        return Err(TokenError::Invalid);
    };
    header.set_sensitive(true);
    Ok(header)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_token_goes_only_to_its_own_scheme_host_and_port() {
        let text = "HTTPS://A.example/ one # mine\r\n\r\nhttp://b:1, http://c:2\ttwo\r\n";
        let token = Token::parse(text).unwrap();
        let cases = [
            ("https://a.example:443", Some("Bearer one")),
            ("http://b:1", Some("Bearer two")),
            ("http://c:2", Some("Bearer two")),
            ("http://a.example:443", None),
            ("https://a.example:444", None),
            ("https://a.example.org", None),
        ];
        for (url, expected) in cases {
            let header = token.for_collector(&url.parse().unwrap()).ok().flatten();
            assert_eq!(header.as_ref().map(|it| it.to_str().unwrap()), expected);
        }
        for text in ["write secret", "one\ntwo", "b:1 secret", "sécret"] {
            assert!(Token::parse(text).is_err(), "{text}");
        }
    }
}
