//! This module turns results into text, JSON, Markdown, HTML and CSV.

pub(crate) mod advice_json;
pub(crate) mod advice_text;
pub(crate) mod backtest;
pub(crate) mod catalog;
pub(crate) mod check_text;
pub(crate) mod job;
mod layout;
pub(crate) mod list;
pub(crate) mod machines;
pub(crate) mod markdown;
pub(crate) mod page;
pub(crate) mod show;
pub(crate) mod size;
mod sparkline;
pub(crate) mod summary;
pub(crate) mod trace;
mod values;
pub(crate) mod verify;

pub(crate) use self::advice_text::Detail;
