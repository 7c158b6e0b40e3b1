//! This module holds what all cluster schedulers share: a job is a shell script with directives,
//! and it runs on hosts that someone else has chosen.
//!
//! Nothing here knows a particular scheduler. A scheduler's folder implements [`Dialect`] for its
//! syntax and [`Site`] for its settings, and passes both to [`parse_scripts`].

mod commands;
mod dialect;
mod directives;
mod instrument;
mod resolved;
mod review;
mod rewrite;
mod script;
mod site;
#[cfg(test)]
mod tests;
mod time_limit;
mod token;
mod unit;
mod values;

pub(super) use self::{
    dialect::Dialect,
    directives::{Directives, Fault, NewDirective, first_command_line},
    script::Script,
    site::{DirectiveTarget, Host, OPEN_RANGE_END, Resolution, ReviewedField, Site},
    time_limit::{LongestTime, QueueChoice, TimeSyntax},
    token::{Quoting, Token, tokenize},
    unit::{parse_scripts, site_texts},
    values::{BareNumber, count_array_tasks, parse_duration, size_with_unit},
};
