//! What Grid Engine and Slurm share: a script with directives, on hosts that someone else chose.

mod ask;
mod body;
mod directive;
mod limits;
mod review;
mod script;
#[cfg(test)]
mod tests;
mod wording;
mod wrap;

pub(super) use self::wording::Wording;
pub(super) use self::{
    ask::ask,
    body::Body,
    directive::{Directives, Written, first_command, words},
    review::Host,
    script::{Dialect, Reading, Script, Target},
};
