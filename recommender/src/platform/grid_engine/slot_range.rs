//! This module parses the number or the range of slots that follows `-pe NAME`.

/// The numbers of slots that a job accepts.
#[derive(Clone, Copy)]
pub(super) struct SlotRange {
    pub(super) fewest: u32,
    /// The most slots that the job accepts, or `None` if the range has no upper end.
    pub(super) most: Option<u32>,
}

impl SlotRange {
    pub(super) const ONE_SLOT: Self = Self {
        fewest: 1,
        most: Some(1),
    };

    /// Parses `6`, `3-6`, `-6` or `3-`. A list of these gives the range that covers all of them.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut items = text.split(',');
        let mut range = Self::parse_item(items.next()?)?;
        for item in items {
            let other = Self::parse_item(item)?;
            range.fewest = range.fewest.min(other.fewest);
            range.most = match (range.most, other.most) {
                (Some(most), Some(other_most)) => Some(most.max(other_most)),
                _ => None,
            };
        }
        Some(range)
    }

    fn parse_item(item: &str) -> Option<Self> {
        let range = match item.split_once('-').unwrap_or((item, item)) {
            ("", last) => Self::between(1, last.parse().ok()?),
            (first, "") => Self {
                fewest: first.parse().ok()?,
                most: None,
            },
            (first, last) => Self::between(first.parse().ok()?, last.parse().ok()?),
        };
        (range.fewest > 0).then_some(range)
    }

    /// Returns the range between two ends, which may be given in either order.
    fn between(first: u32, last: u32) -> Self {
        Self {
            fewest: first.min(last),
            most: Some(first.max(last)),
        }
    }
}
