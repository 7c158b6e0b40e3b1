//! The use case of `recommend export`: read whole profiles, one page at a time.

use snugfit_proto::{Cursor, Page, Profile, Selector, Timelines};

use super::error::Error;
use crate::history::{self, History};

/// The profiles to export.
pub(crate) struct Export<'a> {
    history: &'a History,
    selectors: Vec<Selector>,
}

impl<'a> Export<'a> {
    /// Selects the workloads that have the given name and scope, where `None` matches any.
    pub(crate) fn new(
        name: Option<&str>,
        scope: Option<&str>,
        history: &'a History,
    ) -> Result<Self, Error> {
        if name.is_none() && scope.is_none() {
            let selectors = vec![Selector::All];
            return Ok(Self { history, selectors });
        }
        let known = history.read(history::workloads)?;
        let mut selectors = Vec::new();
        for summary in &known {
            if history::matches(&summary.workload, scope, name) {
                selectors.push(Selector::Workload(summary.workload.clone()));
            }
        }
        match name {
            Some(name) if selectors.is_empty() => {
                Err(Error::workload_not_recorded(scope, name, &known))
            }
            _ => Ok(Self { history, selectors }),
        }
    }

    /// Gives each page of profiles to `write`. The store is closed while `write` runs, so that a
    /// slow reader of the output never keeps it locked.
    pub(crate) fn for_each_page<E: From<Error>>(
        &self,
        mut write: impl FnMut(&[Profile]) -> Result<(), E>,
    ) -> Result<(), E> {
        for selector in &self.selectors {
            let mut next = Some(Cursor::default());
            while let Some(cursor) = next
                && let Some(page) = self.read_page(selector, &cursor)?
            {
                write(&page.items)?;
                next = cursor.after(&page);
            }
        }
        Ok(())
    }

    /// Returns the page at `cursor`, or `None` if this machine has no store yet.
    fn read_page(
        &self,
        selector: &Selector,
        cursor: &Cursor,
    ) -> Result<Option<Page<Profile>>, Error> {
        let page = self.history.read(|store| {
            Ok(Some(store.profiles(
                selector,
                Timelines::Include,
                cursor,
            )?))
        })?;
        Ok(page)
    }
}
