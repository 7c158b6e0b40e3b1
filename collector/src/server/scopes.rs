//! The scopes to which a token is limited, and listings that show nothing of the other scopes.

use std::fmt;

use percent_encoding::percent_decode_str;
use snugfit_proto::{Cursor, Page, StoreError, Workload};

/// The scopes whose runs a token may read or write.
#[derive(Clone, Default)]
pub(super) struct Scopes(Vec<Pattern>);

#[derive(Clone, PartialEq, Eq)]
enum Pattern {
    Exact(String),
    Prefix(String),
}

impl Scopes {
    pub(super) fn all() -> Self {
        Self(vec![Pattern::Prefix(String::new())])
    }

    /// Parses words of the form `scope=NAME`, and returns `None` if one has another form. A name may
    /// end in `*`, and may hold escapes such as `%20`. No words at all stand for every scope.
    pub(super) fn parse(words: &[&str]) -> Option<Self> {
        if words.is_empty() {
            return Some(Self::all());
        }
        let decode = |name| Some(percent_decode_str(name).decode_utf8().ok()?.into_owned());
        let mut patterns = Vec::new();
        for word in words {
            let (key, name) = word.split_once('=')?;
            if !key.eq_ignore_ascii_case("scope") {
                return None;
            }
            patterns.push(match name.strip_suffix('*') {
                Some(prefix) => Pattern::Prefix(decode(prefix)?),
                None => Pattern::Exact(decode(name)?),
            });
        }
        Some(Self(patterns))
    }

    pub(super) fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub(super) fn is_all(&self) -> bool {
        self.0.contains(&Pattern::Prefix(String::new()))
    }

    pub(super) fn contains(&self, workload: &Workload) -> bool {
        let scope = workload.scope.as_str();
        self.0.iter().any(|pattern| match pattern {
            Pattern::Exact(name) => scope == name,
            Pattern::Prefix(prefix) => scope.starts_with(prefix),
        })
    }

    /// Returns the next page of a listing, with only the items that lie in these scopes.
    ///
    /// A page token spells out the key of the page's last item, so the page has to end at an item
    /// that the caller may see. A page that ends elsewhere is read again with a smaller size.
    pub(super) fn visible_page<T>(
        &self,
        mut cursor: Cursor,
        workload_of: impl Fn(&T) -> &Workload,
        read: impl Fn(&Cursor) -> Result<Page<T>, StoreError>,
    ) -> Result<Page<T>, StoreError> {
        if self.is_all() {
            return read(&cursor);
        }
        let is_visible = |item: &T| self.contains(workload_of(item));
        loop {
            let mut page = read(&cursor)?;
            let last_visible = page.items.iter().rposition(is_visible);
            cursor = match (last_visible, cursor.after(&page)) {
                (None, Some(next)) => next,
                (Some(last), Some(_)) if last + 1 < page.items.len() => cursor.with_size(last + 1),
                _ => {
                    page.items.retain(is_visible);
                    return Ok(page);
                }
            };
        }
    }
}

impl fmt::Display for Scopes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_all() {
            return f.write_str("all");
        }
        let names = self.0.iter().map(|pattern| match pattern {
            Pattern::Exact(name) => format!("{name:?}"),
            Pattern::Prefix(prefix) => format!("{prefix:?}*"),
        });
        f.write_str(&Vec::from_iter(names).join(", "))
    }
}
