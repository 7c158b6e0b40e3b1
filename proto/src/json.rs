//! A profile as one line of JSON: the form of the spool, of `run --json` and of `export`.

use serde::{Deserialize, Serialize};

use crate::Profile;

/// Raised only by a change that an older reader would misread. Added fields don't raise it.
const SCHEMA: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("it has schema {0}, and this release reads {SCHEMA}; upgrade snugfit")]
    Newer(u32),
    #[error("it is not a profile: {0}")]
    Malformed(#[from] serde_json::Error),
}

impl Profile {
    /// Ends in a newline.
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
