//! These helpers read the manual's pages, and keep the parts that come from the code up to date.

use std::{env, fs, ops::Range, path::PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use walkdir::WalkDir;

use super::in_repository;

/// A fenced block of code.
pub(crate) struct Block {
    pub(crate) language: String,
    /// The place of the block's lines in the page, without its fences.
    pub(crate) contents: Range<usize>,
}

pub(crate) fn blocks(page: &str) -> Vec<Block> {
    let mut blocks = Vec::new();
    for (event, range) in Parser::new(page).into_offset_iter() {
        if let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) = event {
            let fenced = &page[range.clone()];
            let first_line = range.start + fenced.find('\n').unwrap() + 1;
            let closing_fence = range.start + fenced.rfind('\n').unwrap() + 1;
            blocks.push(Block {
                language: language.to_string(),
                contents: first_line..closing_fence,
            });
        }
    }
    blocks
}

/// Returns the paths of all pages, including those at the top of the repository.
pub(crate) fn pages() -> Vec<PathBuf> {
    let top = WalkDir::new(in_repository("")).max_depth(1);
    top.into_iter()
        .chain(WalkDir::new(in_repository("docs")))
        .map(|entry| entry.unwrap().into_path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .collect()
}

/// Returns whether the tests are to rewrite the manual, and not only to check it.
pub(crate) fn is_updating() -> bool {
    env::var_os("UPDATE_DOCS").is_some()
}

/// Asserts that the page at `path` has `generated` after its introduction, or puts it there.
#[track_caller]
pub(crate) fn assert_generated(path: &str, generated: &str) {
    const MARKER: &str = "<!-- The rest of this page is generated. See CONTRIBUTING.md. -->\n";
    let page = fs::read_to_string(in_repository(path)).unwrap();
    let (introduction, _) = page.split_once(MARKER).unwrap();
    let expected = format!("{introduction}{MARKER}{generated}");
    if page != expected {
        assert!(
            is_updating(),
            "{path} is outdated; run `UPDATE_DOCS=1 cargo test manual`"
        );
        fs::write(in_repository(path), expected).unwrap();
    }
}
