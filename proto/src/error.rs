//! The validation error, and access to the causes behind an error of another library.

use std::{error::Error, iter};

/// The reason why a profile, or one of its fields, cannot be stored.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub(crate) String);

/// Iterates over an error and its sources, from the outermost to the innermost.
pub(crate) fn chain<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}

/// Returns the innermost source of an error. The outer layers of a tonic error say only "transport
/// error", while the innermost layer says what happened.
pub(crate) fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    chain(error).last().unwrap_or(error)
}
