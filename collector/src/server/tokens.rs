//! Who may do what. Only digests of the tokens are kept, and no message ever quotes a line.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{PoisonError, RwLock},
};

use anyhow::{Context, bail, ensure};
use ring::digest::{Digest, SHA256, digest};
use subtle::ConstantTimeEq;
use tonic::Status;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Write,
    Read,
    /// May do everything.
    Admin,
}

const ROLES: [(&str, Role); 3] = [
    ("write", Role::Write),
    ("read", Role::Read),
    ("admin", Role::Admin),
];

pub(super) struct Tokens {
    path: PathBuf,
    known: RwLock<Vec<(Role, Digest)>>,
}

impl Tokens {
    pub(super) fn load(path: &Path) -> anyhow::Result<Self> {
        let tokens = Self {
            path: path.into(),
            known: RwLock::default(),
        };
        tokens.reload().map(|_| tokens)
    }

    /// Gives how many there are. After an error the old ones stay.
    pub(super) fn reload(&self) -> anyhow::Result<usize> {
        let read = fs::read_to_string(&self.path)
            .map_err(Into::into)
            .and_then(|text| parse(&text));
        let tokens =
            read.with_context(|| format!("cannot read tokens from {}", self.path.display()))?;
        let count = tokens.len();
        *self.known.write().unwrap_or_else(PoisonError::into_inner) = tokens;
        Ok(count)
    }

    /// Whether it is an administrator's, if `authorization` has the `needed` role.
    pub(super) fn admit(&self, authorization: &[u8], needed: Role) -> Result<bool, Status> {
        let bearer = authorization
            .split_at_checked(7)
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "));
        let given = digest(&SHA256, bearer.map_or(&[], |(_, token)| token));
        let known = self.known.read().unwrap_or_else(PoisonError::into_inner);
        let matching = known
            .iter()
            .filter(|(_, token)| token.as_ref().ct_eq(given.as_ref()).into());
        let roles: Vec<Role> = matching.map(|&(role, _)| role).collect();
        match roles.contains(&Role::Admin) {
            false if roles.is_empty() => {
                Err(Status::unauthenticated("it needs a token that it knows"))
            }
            false if !roles.contains(&needed) => {
                let name = ROLES
                    .iter()
                    .find(|(_, role)| *role == needed)
                    .map_or("", |(name, _)| name);
                Err(Status::permission_denied(format!(
                    "this needs a token with the role {name}"
                )))
            }
            is_admin => Ok(is_admin),
        }
    }
}

fn parse(text: &str) -> anyhow::Result<Vec<(Role, Digest)>> {
    let mut tokens = Vec::new();
    for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
        let words: Vec<_> = line
            .split_whitespace()
            .take_while(|word| !word.starts_with('#'))
            .collect();
        let role = words.first().and_then(|word| {
            ROLES
                .iter()
                .find(|(name, _)| word.eq_ignore_ascii_case(name))
        });
        match (role, &words[..]) {
            (_, []) => {}
            (Some(&(_, role)), [_, token]) if token.is_ascii() => {
                tokens.push((role, digest(&SHA256, token.as_bytes())))
            }
            _ => bail!(
                "line {number} is not `ROLE TOKEN`, with write, read or admin and one word of ASCII"
            ),
        }
    }
    ensure!(
        !tokens.is_empty(),
        "it holds none; write lines of `ROLE TOKEN`"
    );
    Ok(tokens)
}
