//! Conversions between our types and the generated messages. Whatever comes in is validated.

mod profile;
mod store;

use jiff::Timestamp;

use crate::{Invalid, Name, ShortName};

fn name<const MAX: usize>(field: &str, text: String) -> Result<Name<MAX>, Invalid> {
    Name::try_from(text).map_err(|problem| Invalid(format!("{field} {problem}")))
}

fn optional_name(field: &str, text: Option<String>) -> Result<Option<ShortName>, Invalid> {
    text.map(|text| name(field, text)).transpose()
}

fn timestamp(field: &str, millis: i64) -> Result<Timestamp, Invalid> {
    let since_1970 = Timestamp::from_millisecond(millis)
        .ok()
        .filter(|_| millis >= 0);
    since_1970.ok_or_else(|| {
        Invalid(format!(
            "{field} is {millis}, outside the years 1970 to 9999"
        ))
    })
}
