//! The use cases of `recommend catalog`, and the loading of the catalog for every other command.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use jiff::{Timestamp, civil::Date, tz::TimeZone};
use snugfit_engine::catalog::PriceOrigin;
use snugfit_proto::{Home, create_durable_folder};

use super::{error::Error, write::write_file};
use crate::{
    document::{Problem, file},
    platform::Families,
    prices::{
        Catalog, Imported, LoadError,
        import::{self, Label},
    },
    report::{ImportedPrices, PriceSource},
    terminal,
};

/// The catalog of one call of `recommend`. It is loaded at most once, and only when it is needed,
/// so that a damaged catalog does not stop the commands that use no prices.
#[derive(Default)]
pub(crate) struct LazyCatalog(Option<Catalog>);

/// The reason why a list of machine families cannot be accepted.
#[derive(Debug, thiserror::Error)]
pub(crate) enum FamilyError {
    #[error(
        "{0:?} is not `any` or a family, such as n2 or m6a; `recommend machines --all` lists the \
         types"
    )]
    Unknown(String),
    #[error(transparent)]
    Catalog(#[from] LoadError),
}

impl LazyCatalog {
    /// Returns the catalog, and loads it if this is the first use.
    pub(crate) fn get(&mut self) -> Result<&mut Catalog, LoadError> {
        let catalog = match self.0.take() {
            Some(catalog) => catalog,
            None => Catalog::load()?,
        };
        Ok(self.0.insert(catalog))
    }

    /// Checks that the catalog has every family that is named.
    pub(crate) fn validate_families(&mut self, families: &Families) -> Result<(), FamilyError> {
        let Families::Only(names) = families else {
            return Ok(());
        };
        let catalog = self.get()?;
        match names.iter().find(|name| !catalog.has_family(name)) {
            Some(unknown) => Err(FamilyError::Unknown(unknown.clone())),
            None => Ok(()),
        }
    }
}

/// Returns where each set of prices comes from, and warns if one of them is old.
pub(crate) fn sources(catalog: &Catalog) -> Vec<PriceSource> {
    let sources = catalog.sources();
    warn_of_old_prices(sources.iter().map(|source| &source.origin));
    sources
}

/// Adds the machine types and prices in `paths` to the imported catalog. If one of the files is
/// bad, nothing is added. `region` applies to the prices that name no region, and `date` is the day
/// on which the prices were taken.
pub(crate) fn import(
    paths: &[PathBuf],
    region: Option<&str>,
    date: Date,
) -> Result<Vec<ImportedPrices>, Error> {
    let home = Home::from_env().map_err(Error::NoHome)?;
    let catalog_path = home.catalog();
    let cannot_change = |source| Error::CannotChangeCatalog {
        path: catalog_path.clone(),
        source,
    };
    // The lock is held from reading the catalog until it is written, so that two imports at the
    // same time do not overwrite each other's prices.
    let _lock = lock_catalog(&home).map_err(cannot_change)?;
    let mut catalog = Imported::load(&catalog_path)?;
    let mut results = Vec::new();
    for path in paths {
        let new = read_price_file(path, region, date, &catalog).map_err(|problem| {
            Error::BadPriceFile {
                path: path.clone(),
                problem,
            }
        })?;
        results.push(ImportedPrices {
            file: path.display().to_string(),
            prices: new.price_count(),
            new_types: new.shape_count(),
            zones: new.zone_count(),
        });
        catalog.add(new);
    }
    write_file(&catalog_path, &catalog.to_json())?;
    if let Some(example) = catalog.shapeless().first() {
        terminal::print_to_stderr(format_args!(
            "warning: types such as {example} have a price and no shape; import the list of types \
             too"
        ));
    }
    Ok(results)
}

/// Waits for the lock on the imported catalog. Closing the returned file releases the lock.
fn lock_catalog(home: &Home) -> io::Result<File> {
    create_durable_folder(home.path())?;
    let lock_file = File::create(home.catalog().with_extension("lock"))?;
    lock_file.lock()?;
    Ok(lock_file)
}

fn read_price_file(
    path: &Path,
    region: Option<&str>,
    date: Date,
    earlier: &Imported,
) -> Result<Imported, Problem> {
    let text = file::read_text(path, import::MAX_SIZE)?;
    let label = Label {
        file: &path.file_name().unwrap_or_default().to_string_lossy(),
        date,
        region,
    };
    import::read(&text, &label, earlier)
}

/// Removes everything that was imported, so that only the built-in catalog is left.
pub(crate) fn reset() -> Result<(), Error> {
    let path = Home::from_env().map_err(Error::NoHome)?.catalog();
    match fs::remove_file(&path) {
        Ok(()) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(source) => Err(Error::CannotChangeCatalog { path, source }),
    }
}

/// Prints one warning, which names the oldest of the `origins`, if any of them is out of date.
pub(crate) fn warn_of_old_prices<'a>(origins: impl IntoIterator<Item = &'a PriceOrigin>) {
    let today = today();
    let old = origins.into_iter().filter(|origin| origin.is_old(today));
    if let Some(oldest) = old.min_by_key(|origin| origin.date) {
        terminal::print_to_stderr(format_args!(
            "warning: the {oldest} is over six months old; `recommend catalog import --help` shows \
             how to renew it"
        ));
    }
}

/// Returns today's date in UTC, from which the age of prices is counted.
pub(crate) fn today() -> Date {
    TimeZone::UTC.to_datetime(Timestamp::now()).date()
}
