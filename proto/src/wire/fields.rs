//! Validation of single fields. Each error names the field, so that a sender can find its mistake.

use jiff::Timestamp;

use crate::{
    error::Invalid,
    identity::{Name, ShortName},
};

pub(super) fn name<const MAX: usize>(field: &str, text: String) -> Result<Name<MAX>, Invalid> {
    Name::try_from(text).map_err(|problem| Invalid(format!("{field} {problem}")))
}

pub(super) fn optional_name(
    field: &str,
    text: Option<String>,
) -> Result<Option<ShortName>, Invalid> {
    match text {
        Some(text) => Ok(Some(name(field, text)?)),
        None => Ok(None),
    }
}

pub(super) fn timestamp(field: &str, millis: i64) -> Result<Timestamp, Invalid> {
    match Timestamp::from_millisecond(millis) {
        Ok(time) if millis >= 0 => Ok(time),
        _ => Err(Invalid(format!(
            "{field} is {millis}, outside the years 1970 to 9999"
        ))),
    }
}
