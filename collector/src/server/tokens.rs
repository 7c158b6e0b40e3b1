//! The file of bearer tokens, and what each token grants. Only digests of the tokens are
//! kept in memory, and no message ever quotes a line of the file.

use std::{
    collections::BTreeMap,
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::{Arc, PoisonError, RwLock},
};

use ring::digest::{SHA256, digest};
use snugfit_proto::{ShortName, text};
use tonic::Status;

use super::scopes::Scopes;
use crate::digest::sha256_hex;

const BEARER_PREFIX: &[u8] = b"bearer ";
/// A token's id is this many hexadecimal digits of its SHA-256.
pub(crate) const TOKEN_ID_DIGITS: usize = 12;

/// The reason why a token file cannot be used.
#[derive(Debug, thiserror::Error)]
pub(crate) enum TokenFileError {
    #[error("cannot read tokens from {}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error(
        "cannot read tokens from {}: line {line} is not `ROLE TOKEN`, \
         with write, read or admin and one word of ASCII; only words like `scope=NAME` may follow",
        path.display()
    )]
    InvalidLine { path: PathBuf, line: usize },
    #[error(
        "cannot read tokens from {}: line {line} limits an admin token to a scope, but an \
         administrator works on the whole store; give the roles read and write in its place",
        path.display()
    )]
    LimitedAdmin { path: PathBuf, line: usize },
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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

/// What a token allows in one role.
pub(super) struct Grant {
    pub(super) is_admin: bool,
    pub(super) scopes: Scopes,
    /// The token's id, which is `None` on a collector without tokens.
    pub(super) token_id: Option<ShortName>,
}

impl Grant {
    /// Returns the grant of every caller of a collector that has no tokens.
    pub(super) fn without_tokens() -> Self {
        Self {
            is_admin: true,
            scopes: Scopes::all(),
            token_id: None,
        }
    }
}

/// The grants of each token by its digest. The time that a lookup takes depends only on digests, so
/// it reveals nothing that helps to guess a token.
type Grants = BTreeMap<Vec<u8>, BTreeMap<Role, Arc<Grant>>>;

pub(super) struct Tokens {
    path: PathBuf,
    known: RwLock<Grants>,
}

impl Tokens {
    pub(super) fn load(path: &Path) -> Result<Self, TokenFileError> {
        Ok(Self {
            path: path.into(),
            known: RwLock::new(grants(read_file(path)?)),
        })
    }

    /// Reads the file again and returns its number of tokens. After an error, the tokens that were
    /// read before stay in force.
    pub(super) fn reload(&self) -> Result<usize, TokenFileError> {
        let lines = read_file(&self.path)?;
        let count = lines.len();
        *self.known.write().unwrap_or_else(PoisonError::into_inner) = grants(lines);
        Ok(count)
    }

    /// Returns what the token in an `authorization` header grants for a call that needs the role
    /// `required`.
    pub(super) fn authorize(
        &self,
        header: &[u8],
        required: Role,
    ) -> Result<Arc<Grant>, AccessError> {
        let token = match header.split_at_checked(BEARER_PREFIX.len()) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case(BEARER_PREFIX) => token,
            _ => &[],
        };
        let known = self.known.read().unwrap_or_else(PoisonError::into_inner);
        let roles = known
            .get(digest(&SHA256, token).as_ref())
            .ok_or(AccessError::UnknownToken)?;
        let grant = roles.get(&Role::Admin).or(roles.get(&required));
        grant.cloned().ok_or(AccessError::MissingRole { required })
    }
}

/// A line of the file that gives a role to a token.
struct Line {
    number: usize,
    role: Role,
    digest: Vec<u8>,
    token_id: ShortName,
    scopes: Scopes,
}

/// Joins the scopes of the lines that give the same role to the same token.
fn grants(lines: Vec<Line>) -> Grants {
    let mut joined = BTreeMap::<_, Scopes>::new();
    for line in lines {
        let scopes = joined.entry((line.digest, line.token_id, line.role));
        scopes.or_default().extend(line.scopes);
    }
    let mut grants = Grants::new();
    for ((digest, token_id, role), scopes) in joined {
        let grant = Grant {
            is_admin: role == Role::Admin,
            scopes,
            token_id: Some(token_id),
        };
        grants.entry(digest).or_default().insert(role, grant.into());
    }
    grants
}

/// Checks a token file, and returns a table of its lines with the id of each line's token.
pub(crate) fn describe_file(path: &Path) -> Result<String, TokenFileError> {
    let mut table = String::from("LINE  ROLE   TOKEN ID      SCOPES\n");
    for line in read_file(path)? {
        let Line {
            number,
            token_id,
            scopes,
            ..
        } = &line;
        table += &format!(
            "{number:>4}  {:<5}  {token_id}  {scopes}\n",
            line.role.name()
        );
    }
    Ok(table)
}

/// Reads lines of `ROLE TOKEN`, each of which may go on with `scope=NAME`. A word that starts with
/// `#` begins a comment.
fn read_file(path: &Path) -> Result<Vec<Line>, TokenFileError> {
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
        let (path, line) = (path.into(), index + 1);
        match parse_line(line, &words) {
            Some(parsed) if parsed.role == Role::Admin && !parsed.scopes.is_all() => {
                return Err(TokenFileError::LimitedAdmin { path, line });
            }
            Some(parsed) => tokens.push(parsed),
            None => return Err(TokenFileError::InvalidLine { path, line }),
        }
    }
    if tokens.is_empty() {
        return Err(TokenFileError::Empty { path: path.into() });
    }
    Ok(tokens)
}

fn parse_line(number: usize, words: &[&str]) -> Option<Line> {
    let [role, token, scopes @ ..] = words else {
        return None;
    };
    // A line that has lost its token must not turn a scope's name into a token for every scope.
    if !token.is_ascii() || Scopes::parse(&[token]).is_some() {
        return None;
    }
    Some(Line {
        number,
        role: Role::from_name(role)?,
        digest: digest(&SHA256, token.as_bytes()).as_ref().into(),
        token_id: ShortName::fit(&sha256_hex(token.as_bytes())[..TOKEN_ID_DIGITS]),
        scopes: Scopes::parse(scopes)?,
    })
}
