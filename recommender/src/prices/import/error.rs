//! This module lists the reasons why a file of shapes or prices is refused.

use snugfit_engine::catalog::UsdPerHour;

#[derive(Debug, thiserror::Error)]
pub(super) enum ImportError {
    #[error("not output that `recommend catalog import --help` lists: {0}")]
    UnknownJson(#[from] serde_json::Error),
    #[error("it has no InstanceTypes, and no Linux prices in SpotPriceHistory or PriceList")]
    EmptyAwsOutput,
    #[error("the SpotPrice of {instance_type} is not a positive number")]
    InvalidSpotPrice { instance_type: String },
    #[error(
        "no header found; a price sheet has the columns name, region, and on_demand_usd_hour or \
         spot_usd_hour"
    )]
    NoHeader,
    #[error("no row has a price")]
    NoPrices,
    #[error("{cause}")]
    InvalidRow { line: usize, cause: RowError },
}

impl ImportError {
    /// Returns the number of the line at fault, or `None` if no single line is at fault.
    pub(super) fn line(&self) -> Option<usize> {
        match self {
            Self::UnknownJson(error) => Some(error.line()),
            Self::NoHeader => Some(1),
            Self::InvalidRow { line, .. } => Some(*line),
            Self::EmptyAwsOutput | Self::InvalidSpotPrice { .. } | Self::NoPrices => None,
        }
    }
}

/// The reason why a row of a price sheet is refused.
#[derive(Debug, thiserror::Error)]
pub(super) enum RowError {
    #[error("this row has more cells than the header; quote a decimal comma")]
    TooManyCells,
    #[error("this row has no name")]
    NoName,
    #[error("this row has no region; add it, or give --region")]
    NoRegion,
    #[error("{region:?} is no region in which {name} could run")]
    WrongRegion { name: String, region: String },
    #[error("the catalog has no {0:?}; correct it, or give its vcpus and memory_mib")]
    UnknownType(String),
    #[error("the comma in {0:?} could mark decimals or thousands; write a point")]
    AmbiguousComma(String),
    #[error("{0:?} is no price; write dollars per hour above zero, such as 0.384")]
    InvalidPrice(String),
    #[error("an earlier row prices {name} in {region} at {earlier}; keep one")]
    ConflictingPrice {
        name: String,
        region: String,
        earlier: UsdPerHour,
    },
}
