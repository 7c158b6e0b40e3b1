//! This module recognises the options of `sbatch` that snugfit uses, and parses their values.

use snugfit_proto::Bytes;

pub(super) const MEM: &str = "--mem";
pub(super) const MEM_PER_CPU: &str = "--mem-per-cpu";
pub(super) const MEM_PER_GPU: &str = "--mem-per-gpu";
pub(super) const CPUS_PER_TASK: &str = "--cpus-per-task";
pub(super) const CPUS_PER_GPU: &str = "--cpus-per-gpu";
pub(super) const NTASKS: &str = "--ntasks";
pub(super) const NTASKS_PER_NODE: &str = "--ntasks-per-node";
pub(super) const NODES: &str = "--nodes";
pub(super) const JOB_NAME: &str = "--job-name";
pub(super) const EXPORT: &str = "--export";
pub(super) const TIME: &str = "--time";
pub(super) const ARRAY: &str = "--array";
pub(super) const EXCLUSIVE: &str = "--exclusive";

/// The options that take a value. Each row has the option's full name, its shortest abbreviation
/// that no other option of `sbatch` shares, and the letter of its short form.
const OPTIONS: [(&str, &str, Option<char>); 12] = [
    (MEM, "--mem", None),
    (MEM_PER_CPU, "--mem-per-c", None),
    (MEM_PER_GPU, "--mem-per-g", None),
    (CPUS_PER_TASK, "--cpus-per-t", Some('c')),
    (CPUS_PER_GPU, "--cpus-per-g", None),
    (NTASKS, "--ntasks", Some('n')),
    (NTASKS_PER_NODE, "--ntasks-per-n", None),
    (NODES, "--nodes", Some('N')),
    (JOB_NAME, "--j", Some('J')),
    (EXPORT, "--export", None),
    (TIME, "--time", Some('t')),
    (ARRAY, "--ar", Some('a')),
];
/// These short options take no value, so another option's letter can follow them in the same word.
const SWITCHES: [char; 6] = ['H', 'O', 'Q', 's', 'v', 'W'];

/// An option that a word of a directive names.
pub(super) struct RecognisedOption {
    /// The option's full name, however the word spells it.
    pub(super) name: &'static str,
    /// The offset of the value within the word, or `None` if the value is the next word.
    pub(super) value_offset: Option<usize>,
}

/// Returns the option that `word` names, if it is one that takes a value and that snugfit uses.
pub(super) fn recognise(word: &str) -> Option<RecognisedOption> {
    if word.starts_with("--") {
        recognise_long(word)
    } else {
        recognise_short(word)
    }
}

fn recognise_long(word: &str) -> Option<RecognisedOption> {
    let (spelling, value_offset) = match word.split_once('=') {
        Some((spelling, _)) => (spelling, Some(spelling.len() + 1)),
        None => (word, None),
    };
    let (name, ..) = OPTIONS.into_iter().find(|(name, abbreviation, _)| {
        name.starts_with(spelling) && spelling.starts_with(abbreviation)
    })?;
    Some(RecognisedOption { name, value_offset })
}

fn recognise_short(word: &str) -> Option<RecognisedOption> {
    let mut characters = word.strip_prefix('-')?.trim_start_matches(SWITCHES).chars();
    let letter = characters.next()?;
    let (name, ..) = OPTIONS
        .into_iter()
        .find(|(.., short_form)| *short_form == Some(letter))?;
    let value = characters.as_str();
    let value_offset = (!value.is_empty()).then_some(word.len() - value.len());
    Some(RecognisedOption { name, value_offset })
}

/// Parses a whole number with a unit of K, M, G or T, in either case and with or without a B. A
/// number without a unit is in MiB. The size is rounded up to whole MiB.
pub(super) fn parse_size(text: &str) -> Option<Bytes> {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let number: u64 = text[..text.len() - unit.len()].parse().ok()?;
    let bytes_per_unit: u64 = match unit.to_ascii_lowercase().as_str() {
        "k" | "kb" => 1 << 10,
        "" | "m" | "mb" => 1 << 20,
        "g" | "gb" => 1 << 30,
        "t" | "tb" => 1 << 40,
        _ => return None,
    };
    let size = Bytes(number.saturating_mul(bytes_per_unit));
    Some(Bytes::mib(size.whole_mib()))
}

/// Parses a whole number above zero.
pub(super) fn parse_count(text: &str) -> Option<u32> {
    text.parse().ok().filter(|&count| count > 0)
}
