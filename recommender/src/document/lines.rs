//! Edits to text that has lines and no tree, such as a shell script.

use std::ops::Range;

use super::{Content, Edit, Path, Problem, Step, edit::Action, without_bom};

/// Finds its line by what that says, so it still holds once other lines have been added.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Anchor {
    number: usize,
    line: String,
    equal_lines_above: usize,
}

/// Each with its number, and without its line end.
pub(crate) fn numbered(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(without_bom(text).lines())
}

impl Anchor {
    fn at(text: &str, number: usize) -> Self {
        let line = numbered(text)
            .nth(number.saturating_sub(1))
            .unwrap_or_default()
            .1;
        let above = numbered(text).take(number.saturating_sub(1));
        let equal_lines_above = above.filter(|(_, other)| *other == line).count();
        Self {
            number,
            line: line.into(),
            equal_lines_above,
        }
    }

    /// The line, without its end.
    fn find(&self, text: &str) -> Result<Range<usize>, Problem> {
        let mut next = text.len() - without_bom(text).len();
        let mut equal = without_bom(text).split_inclusive('\n').filter_map(|whole| {
            let start = std::mem::replace(&mut next, 0);
            next = start + whole.len();
            (whole.lines().next() == Some(&self.line)).then_some(start..start + self.line.len())
        });
        equal
            .nth(self.equal_lines_above)
            .ok_or_else(|| Problem::at(self.number, "this line is edited twice"))
    }

    pub(super) fn number_if_commented(&self, after: usize) -> Option<usize> {
        self.line[after..].contains('#').then_some(self.number)
    }
}

impl Edit {
    /// Replaces `range` of a line of `text`. `name` says what the value is.
    pub(crate) fn in_line(
        text: &str,
        line: usize,
        range: Range<usize>,
        name: &str,
        new: String,
    ) -> Self {
        let anchor = Anchor::at(text, line);
        let from = Content::Text(anchor.line[range.clone()].into());
        let set = Self::set(&named(name), Some(from), Content::Text(new));
        Self {
            action: Action::InLine(anchor, range),
            ..set
        }
    }

    pub(crate) fn line_after(text: &str, line: usize, name: &str, new: String) -> Self {
        let set = Self::set(&named(name), None, Content::Text(new));
        Self {
            action: Action::LineAfter(Anchor::at(text, line)),
            ..set
        }
    }
}

fn named(name: &str) -> Path {
    Path::default().then(Step::Key(name.into()))
}

pub(crate) fn edited(text: &str, edits: &[Edit]) -> Result<String, Problem> {
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let splice = |edit: &Edit| match &edit.action {
        Action::InLine(anchor, range) => {
            let start = anchor.find(text)?.start;
            Ok((start + range.start..start + range.end, edit.to.to_string()))
        }
        Action::LineAfter(anchor) => {
            let end = anchor.find(text)?.end;
            Ok((end..end, format!("{line_end}{}", edit.to)))
        }
        _ => Err(Problem::new(format!("a script has no {}", edit.path))),
    };
    let mut splices = edits.iter().map(splice).collect::<Result<Vec<_>, _>>()?;
    splices.sort_by_key(|(range, _)| range.start);
    let mut text = text.to_owned();
    splices
        .into_iter()
        .rev()
        .for_each(|(range, new)| text.replace_range(range, &new));
    Ok(text)
}
