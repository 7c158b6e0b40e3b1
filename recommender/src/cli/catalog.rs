//! `recommend catalog`: where the prices come from, and importing others.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use jiff::{Timestamp, civil::Date, tz::TimeZone};
use snugfit_engine::catalog::PriceOrigin;
use snugfit_proto::{Home, create_durable_folder};

use super::{
    Exit, Failure,
    args::{CatalogArgs, CatalogCommand, Format},
};
use crate::{
    document::file,
    prices::{
        Catalog, Imported,
        import::{self, Label},
    },
    render, terminal,
};

pub(super) fn run(args: &CatalogArgs) -> Result<Exit, Failure> {
    match &args.command {
        None => {
            let (sources, today) = (Catalog::load()?.sources(), today());
            warn_of_age(sources.iter().map(|source| &source.origin));
            let render = if args.format == Format::Json {
                render::catalog::json
            } else {
                render::catalog::text
            };
            terminal::print(&render(&sources, today))?;
        }
        Some(CatalogCommand::Import {
            paths,
            region,
            date,
        }) => import(paths, region.as_deref(), date.unwrap_or_else(today))?,
        Some(CatalogCommand::Reset) => {
            let path = home()?.catalog();
            match fs::remove_file(&path) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(unusable(&path, &error));
                }
                _ => terminal::print("Only the built-in catalog is left.\n")?,
            }
        }
    }
    Ok(Exit::Done)
}

pub(super) fn warn_of_age<'a>(origins: impl Iterator<Item = &'a PriceOrigin>) {
    let today = today();
    if let Some(oldest) = origins
        .filter(|origin| origin.is_old(today))
        .min_by_key(|origin| origin.date)
    {
        terminal::warn(format_args!(
            "warning: the {oldest} is over six months old; `recommend catalog import --help` shows how to renew it"
        ));
    }
}

/// Stores all of the files, or none.
fn import(paths: &[PathBuf], region: Option<&str>, date: Date) -> Result<(), Failure> {
    let home = home()?;
    let stored = home.catalog();
    // Held to the end, so that two imports at once both count.
    let lock = create_durable_folder(home.path())
        .and_then(|()| File::create(stored.with_extension("lock")));
    let _lock = lock
        .and_then(|lock| lock.lock().map(|()| lock))
        .map_err(|error| unusable(&stored, &error))?;
    let (mut all, mut said) = (Imported::load(&stored)?, String::new());
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let read = |text: String| {
            import::read(
                &text,
                &Label {
                    file: &name,
                    date,
                    region,
                },
                &all,
            )
        };
        let new = file::read_text(path, import::MAX_SIZE)
            .and_then(read)
            .map_err(|problem| {
                let line = problem
                    .line
                    .map(|line| format!(":{line}"))
                    .unwrap_or_default();
                Failure::Usage(format!(
                    "{}{line}: {problem}. Nothing was imported",
                    path.display()
                ))
            })?;
        said += &render::catalog::imported(&path.display().to_string(), &new);
        all.add(new);
    }
    file::write(&stored, &all.to_json()).map_err(|error| unusable(&stored, &error))?;
    if let Some(example) = all.shapeless().first() {
        terminal::warn(format_args!(
            "warning: types such as {example} have a price and no shape; import the list of types too"
        ));
    }
    Ok(terminal::print(&said)?)
}

fn home() -> Result<Home, Failure> {
    Home::from_env().map_err(|error| Failure::Usage(error.to_string()))
}

fn unusable(path: &Path, error: &io::Error) -> Failure {
    Failure::Usage(format!("cannot change {}: {error}", path.display()))
}

pub(super) fn today() -> Date {
    TimeZone::UTC.to_datetime(Timestamp::now()).date()
}
