//! The encoding of a profile as one line of JSON, which the spool, `run --json` and `export` use.

use serde::{Deserialize, Serialize};

use crate::profile::Profile;

/// The version of the JSON form. Raise it only for a change that an older reader would misread; an
/// added field is not such a change.
const SCHEMA: u32 = 1;

/// The reason why a line of JSON cannot be read as a profile.
#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("it has schema {0}, and this release reads {SCHEMA}; upgrade snugfit")]
    Newer(u32),
    #[error("it is not a profile: {0}")]
    Malformed(#[from] serde_json::Error),
}

impl Profile {
    /// Returns the profile as one line of JSON, including the final newline.
    pub fn to_json_line(&self) -> String {
        #[derive(Serialize)]
        struct Versioned<'a> {
            schema: u32,
            #[serde(flatten)]
            profile: &'a Profile,
        }
        let json = serde_json::to_string(&Versioned {
            schema: SCHEMA,
            profile: self,
        });
        json.expect("a profile has only string keys and finite numbers") + "\n"
    }

    /// Parses a profile that [`Self::to_json_line`] wrote, ignoring fields that it does not know.
    pub fn from_json(json: &[u8]) -> Result<Self, JsonError> {
        #[derive(Deserialize)]
        struct Version {
            schema: u32,
        }
        match serde_json::from_slice::<Version>(json)?.schema {
            ..=SCHEMA => Ok(serde_json::from_slice(json)?),
            newer => Err(JsonError::Newer(newer)),
        }
    }
}
