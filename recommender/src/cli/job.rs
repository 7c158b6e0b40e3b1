//! This module runs `recommend job`.

use snugfit_engine::evaluate::UnitPrices;

use super::{args::Format, exit::Exit, failure::Failure};
use crate::{
    history::History,
    pipeline,
    render::{self, Detail},
    terminal,
};

pub(super) fn run(
    id: &str,
    format: Format,
    detail: Detail,
    scope: Option<&str>,
    prices: Option<UnitPrices>,
    history: &History,
) -> Result<Exit, Failure> {
    let jobs = pipeline::job(id, scope, history)?;
    match format {
        Format::Text => terminal::print_in_colour(&render::job::text(&jobs, prices, detail))?,
        Format::Json => terminal::print(&render::job::json(&jobs, prices))?,
    }
    Ok(Exit::Done)
}
