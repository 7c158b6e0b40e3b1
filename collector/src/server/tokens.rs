//! The file of bearer tokens, and the role that each token grants. Only digests of the tokens are
//! kept in memory, and no message ever quotes a line of the file.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::{PoisonError, RwLock},
};

use ring::digest::{Digest, SHA256, digest};
use snugfit_proto::text;
use subtle::ConstantTimeEq;
use tonic::Status;

const BEARER_PREFIX: &[u8] = b"bearer ";

/// The reason why a token file cannot be used.
#[derive(Debug, thiserror::Error)]
pub(crate) enum TokenFileError {
    #[error("cannot read tokens from {}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error(
        "cannot read tokens from {}: line {line} is not `ROLE TOKEN`, \
         with write, read or admin and one word of ASCII",
        path.display()
    )]
    InvalidLine { path: PathBuf, line: usize },
    #[error(
        "cannot read tokens from {}: it holds none; write lines of `ROLE TOKEN`",
        path.display()
    )]
    Empty { path: PathBuf },
}

/// The reason why a call's token does not allow the call.
#[derive(Debug, thiserror::Error)]
pub(super) enum AccessError {
    #[error("it needs a token that it knows")]
    UnknownToken,
    #[error("this needs a token with the role {}", required.name())]
    MissingRole { required: Role },
}

impl From<AccessError> for Status {
    fn from(error: AccessError) -> Self {
        match error {
            AccessError::UnknownToken => Self::unauthenticated(error.to_string()),
            AccessError::MissingRole { .. } => Self::permission_denied(error.to_string()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Write,
    Read,
    /// An administrator may make every call.
    Admin,
}

impl Role {
    fn name(self) -> &'static str {
        match self {
            Self::Write => "write",
            Self::Read => "read",
            Self::Admin => "admin",
        }
    }

    fn from_name(name: &str) -> Option<Self> {
        let roles = [Self::Write, Self::Read, Self::Admin];
        roles
            .into_iter()
            .find(|role| name.eq_ignore_ascii_case(role.name()))
    }
}

pub(super) struct Tokens {
    path: PathBuf,
    known: RwLock<Vec<(Role, Digest)>>,
}

impl Tokens {
    pub(super) fn load(path: &Path) -> Result<Self, TokenFileError> {
        Ok(Self {
            path: path.into(),
            known: RwLock::new(read_file(path)?),
        })
    }

    /// Reads the file again and returns its number of tokens. After an error, the tokens that were
    /// read before stay in force.
    pub(super) fn reload(&self) -> Result<usize, TokenFileError> {
        let tokens = read_file(&self.path)?;
        let count = tokens.len();
        *self.known.write().unwrap_or_else(PoisonError::into_inner) = tokens;
        Ok(count)
    }

    /// Checks that the token in an `authorization` header allows a call that needs the role
    /// `required`. Returns [`Role::Admin`] for an administrator's token, and otherwise `required`.
    pub(super) fn authorize(&self, header: &[u8], required: Role) -> Result<Role, AccessError> {
        let token = match header.split_at_checked(BEARER_PREFIX.len()) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case(BEARER_PREFIX) => token,
            _ => &[],
        };
        let presented = digest(&SHA256, token);
        // Every known digest is compared in constant time, so that timing reveals nothing of them.
        let mut roles = Vec::new();
        for (role, known) in &*self.known.read().unwrap_or_else(PoisonError::into_inner) {
            if known.as_ref().ct_eq(presented.as_ref()).into() {
                roles.push(*role);
            }
        }
        if roles.contains(&Role::Admin) {
            Ok(Role::Admin)
        } else if roles.contains(&required) {
            Ok(required)
        } else if roles.is_empty() {
            Err(AccessError::UnknownToken)
        } else {
            Err(AccessError::MissingRole { required })
        }
    }
}

/// Reads lines of `ROLE TOKEN`. A word that starts with `#` begins a comment.
fn read_file(path: &Path) -> Result<Vec<(Role, Digest)>, TokenFileError> {
    let contents = File::open(path)
        .and_then(text::read_to_string)
        .map_err(|source| TokenFileError::Read {
            path: path.into(),
            source,
        })?;
    let mut tokens = Vec::new();
    for (index, line) in contents.lines().enumerate() {
        let words: Vec<_> = line
            .split_whitespace()
            .take_while(|word| !word.starts_with('#'))
            .collect();
        if words.is_empty() {
            continue;
        }
        if let [name, token] = words[..]
            && let Some(role) = Role::from_name(name)
            && token.is_ascii()
        {
            tokens.push((role, digest(&SHA256, token.as_bytes())));
        } else {
            return Err(TokenFileError::InvalidLine {
                path: path.into(),
                line: index + 1,
            });
        }
    }
    if tokens.is_empty() {
        return Err(TokenFileError::Empty { path: path.into() });
    }
    Ok(tokens)
}
