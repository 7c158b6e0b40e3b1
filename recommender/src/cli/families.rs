//! This module parses the list of machine families in `--families` and in `snugfit.toml`.
//!
//! Only the catalog knows which families exist. The names are therefore checked after the command
//! line has been parsed, against the same catalog that the command then uses.

use std::ffi::OsStr;

use clap::{Command, builder::TypedValueParser};

use crate::{pipeline::catalog::FamilyError, platform::Families};

/// A list of machine families, whose names may not have been checked yet.
#[derive(Clone)]
pub(crate) struct FamilyList {
    /// The list as the user wrote it, which an error message quotes.
    text: String,
    pub(super) families: Families,
}

impl From<&str> for FamilyList {
    /// Parses `any`, or names that are separated by commas.
    fn from(text: &str) -> Self {
        let names: Vec<String> = text
            .split(',')
            .map(|name| name.trim().to_lowercase())
            .collect();
        let families = if names == ["any"] {
            Families::Any
        } else {
            Families::Only(names)
        };
        Self {
            text: text.into(),
            families,
        }
    }
}

impl FamilyList {
    /// Returns the families in `list`, or the usual families if the user gave no list.
    pub(super) fn or_usual(list: Option<Self>) -> Families {
        match list {
            Some(list) => list.families,
            None => Families::Usual,
        }
    }

    /// Words `error` as clap words the bad value of any other flag of `program`. Clap builds such
    /// an error only in a value parser, so this runs a parser that always fails.
    pub(super) fn to_clap_error(&self, error: &FamilyError, mut program: Command) -> clap::Error {
        program.build();
        let flag = program
            .get_subcommands()
            .flat_map(Command::get_arguments)
            .find(|flag| flag.get_id() == "families");
        let message = error.to_string();
        let failing_parser = move |_: &str| Err::<(), _>(message.clone());
        failing_parser
            .parse_ref(&program, flag, OsStr::new(&self.text))
            .expect_err("the parser accepts nothing")
    }
}
