//! This module runs `recommend catalog`, which shows where the prices come from or imports others.

use super::{
    args::{CatalogArgs, CatalogCommand, Format},
    exit::Exit,
    failure::Failure,
};
use crate::{
    pipeline::catalog::{self, LazyCatalog, today},
    render, terminal,
};

pub(super) fn run(args: &CatalogArgs, catalog: &mut LazyCatalog) -> Result<Exit, Failure> {
    let output = match &args.command {
        None => {
            let sources = catalog::sources(catalog.get()?);
            match args.format {
                Format::Text => render::catalog::text(&sources, today()),
                Format::Json => render::catalog::json(&sources, today()),
            }
        }
        Some(CatalogCommand::Import {
            paths,
            region,
            date,
        }) => {
            let files = catalog::import(paths, region.as_deref(), date.unwrap_or_else(today))?;
            files.iter().map(render::catalog::imported).collect()
        }
        Some(CatalogCommand::Reset) => {
            catalog::reset()?;
            "Only the built-in catalog is left.\n".into()
        }
    };
    terminal::print(&output)?;
    Ok(Exit::Done)
}
