//! This module parses HCL, the language of Terraform's files. The tree is used only for its
//! positions, because printing it would change the bytes of a file.

use hcl_edit::{parser, structure::Body, template::Template};

use super::{problem::Problem, text::split_bom};

pub(super) fn parse(text: &str) -> Result<Body, Problem> {
    // The parser refuses a byte order mark, and spaces in its place keep every position valid.
    let (bom, rest) = split_bom(text);
    parser::parse_body(&(" ".repeat(bom.len()) + rest)).map_err(problem)
}

/// Parses a file that Terraform's `templatefile` fills in.
pub(crate) fn parse_template(text: &str) -> Result<Template, Problem> {
    parser::parse_template(text).map_err(problem)
}

fn problem(error: parser::Error) -> Problem {
    let message = format!("not valid HCL: {}", error.message());
    Problem::at(error.location().line(), message)
}
