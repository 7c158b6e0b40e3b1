//! The errors of the gRPC client, and the remedy that each failed call suggests.

use std::{error::Error, fmt, io};

use rustls::{AlertDescription, CertificateError};
use tonic::{Code, Status};

use crate::{
    connection::ConnectionError,
    error::{Invalid, chain, root_cause},
    store::StoreError,
};

#[derive(Debug, thiserror::Error)]
pub(super) enum ClientError {
    #[error(transparent)]
    Connection(#[from] ConnectionError),
    #[error("cannot start the gRPC client: {0}")]
    Runtime(io::Error),
    #[error("the collector at {url} failed: {}{remedy}", describe(status))]
    Call {
        url: String,
        status: Status,
        remedy: Remedy,
    },
    #[error("the collector sent a record whose {0}")]
    InvalidRecord(#[from] Invalid),
}

impl From<ClientError> for StoreError {
    fn from(error: ClientError) -> Self {
        Self(error.to_string())
    }
}

impl ClientError {
    /// Returns the error for a call to the collector at `url` that ended with `status`.
    pub(super) fn from_status(url: &str, status: Status, has_client_certificate: bool) -> Self {
        Self::Call {
            url: url.to_owned(),
            remedy: Remedy::from_status(url, &status, has_client_certificate),
            status,
        }
    }

    /// Returns whether this error is a call that ended with the given gRPC status code.
    pub(super) fn has_code(&self, code: Code) -> bool {
        matches!(self, Self::Call { status, .. } if status.code() == code)
    }
}

/// Returns the transport error behind a status, or else the message that the collector sent.
fn describe(status: &Status) -> String {
    match status.source() {
        Some(source) => root_cause(source).to_string(),
        None => status.message().to_owned(),
    }
}

/// What the user can do about a failed call. It is displayed as the end of the error message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Remedy {
    CheckToken,
    UpgradeCollector,
    GiveCa,
    GiveClientCertificate,
    UseHttps,
    Unknown,
}

impl Remedy {
    fn from_status(url: &str, status: &Status, has_client_certificate: bool) -> Self {
        match status.code() {
            Code::Unauthenticated => Self::CheckToken,
            Code::Unimplemented => Self::UpgradeCollector,
            _ if is_untrusted_certificate(status) => Self::GiveCa,
            _ if url.starts_with("https:")
                && may_require_client_certificate(status, has_client_certificate) =>
            {
                Self::GiveClientCertificate
            }
            Code::Unknown | Code::Internal | Code::Cancelled
                if url.starts_with("http:") && status.source().is_some() =>
            {
                Self::UseHttps
            }
            _ => Self::Unknown,
        }
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::CheckToken => "; check --token-file or SNUGFIT_TOKEN",
            Self::UpgradeCollector => " it does not know this call; upgrade it",
            Self::GiveCa => "; give its CA with --tls-ca",
            Self::GiveClientCertificate => {
                "; if it asks for a client certificate, give --tls-cert and --tls-key"
            }
            Self::UseHttps => "; if it has TLS, write https://",
            Self::Unknown => "",
        })
    }
}

/// Returns the first error of type `T` among the causes of a status.
fn find_cause<T: Error + 'static>(status: &Status) -> Option<&T> {
    chain(status).find_map(|error| error.downcast_ref())
}

/// Returns the TLS error behind a status. rustls's errors arrive as the payload of an I/O error,
/// which `Error::source` skips.
fn find_tls_error(status: &Status) -> Option<&rustls::Error> {
    find_cause::<io::Error>(status)?.get_ref()?.downcast_ref()
}

/// Returns whether the collector's certificate was signed by no CA that the client trusts.
fn is_untrusted_certificate(status: &Status) -> bool {
    matches!(
        find_tls_error(status),
        Some(rustls::Error::InvalidCertificate(
            CertificateError::UnknownIssuer | CertificateError::BadSignature
        ))
    )
}

/// Returns whether a failure looks like a collector that requires a client certificate.
///
/// In TLS 1.3 the server checks the client's certificate after the client has finished its
/// handshake. Depending on timing, the client then sees a TLS alert or only a closed connection.
fn may_require_client_certificate(status: &Status, has_client_certificate: bool) -> bool {
    if let Some(error) = find_tls_error(status) {
        return *error == rustls::Error::AlertReceived(AlertDescription::CertificateRequired);
    }
    if let Some(error) = find_cause::<io::Error>(status) {
        let is_after_handshake = find_cause::<tonic::ConnectError>(status).is_none();
        return match error.kind() {
            io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset => true,
            io::ErrorKind::UnexpectedEof => is_after_handshake,
            // The HTTP/2 layer keeps only the kind and the text of a TLS alert. An alert to a
            // client that did send a certificate has another cause than a missing certificate.
            io::ErrorKind::InvalidData => !has_client_certificate,
            _ => false,
        };
    }
    match find_cause::<hyper::Error>(status) {
        Some(error) => error.is_closed() || error.is_canceled(),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_remedy_follows_from_the_type_of_the_cause() {
        let tls = |error: rustls::Error| io::Error::new(io::ErrorKind::InvalidData, error);
        let cases = [
            (tls(CertificateError::UnknownIssuer.into()), Remedy::GiveCa),
            (tls(CertificateError::BadSignature.into()), Remedy::GiveCa),
            (tls(CertificateError::Expired.into()), Remedy::Unknown),
            (
                io::ErrorKind::InvalidData.into(),
                Remedy::GiveClientCertificate,
            ),
            (
                io::ErrorKind::BrokenPipe.into(),
                Remedy::GiveClientCertificate,
            ),
            (io::ErrorKind::ConnectionRefused.into(), Remedy::Unknown),
            (io::Error::other("UnknownIssuer, closed"), Remedy::Unknown),
        ];
        for (cause, expected) in cases {
            let status = Status::from_error(Box::new(cause));
            let remedy = Remedy::from_status("https://collector", &status, false);
            assert_eq!(remedy, expected, "{status:?}");
        }
    }
}
