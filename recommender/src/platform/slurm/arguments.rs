//! This module splits the words of a script's directives into options and values. `sbatch` reads
//! the words of all directives as one command line, so a value may stand on the next line.

use std::{iter::Peekable, slice};

use snugfit_engine::finding::{Code, Finding};

use super::option_table::{self, KnownOption, NoMatch, ValueRule};
use crate::platform::cluster::Token;

/// The name that is given to the word that separates the parts of a heterogeneous job.
pub(super) const HETEROGENEOUS_JOB: &str = "hetjob";

/// An option's usual name with its value, which is empty if it has none, or else a mistake.
type Argument = Result<(&'static str, Token), Finding>;

pub(super) fn split(words: &[Token]) -> Vec<Argument> {
    let mut reader = Reader {
        words: words.iter().peekable(),
        arguments: Vec::new(),
    };
    while let Some(word) = reader.words.next() {
        reader.read_word(word);
    }
    reader.arguments
}

struct Reader<'a> {
    words: Peekable<slice::Iter<'a, Token>>,
    arguments: Vec<Argument>,
}

impl Reader<'_> {
    fn read_word(&mut self, word: &Token) {
        let text = word.text.as_str();
        if text.eq_ignore_ascii_case("hetjob") || text.eq_ignore_ascii_case("packjob") {
            self.arguments.push(Ok((HETEROGENEOUS_JOB, word.clone())));
        } else if text.starts_with(['"', '\'']) && word.unquoted().text.starts_with('-') {
            self.read_word(&word.unquoted());
        } else if text == "--" {
            // This word ends the options, so `sbatch` refuses it only if another follows.
            if let Some(next) = self.words.next() {
                self.refuse(next, stray_word(next));
            }
        } else if text.starts_with("--") {
            self.read_long(word);
        } else if text.starts_with('-') && text.len() > 1 {
            self.read_short(word);
        } else if word.is_placeholder() {
            self.skip_possible_value(word);
        } else {
            self.refuse(word, stray_word(word));
        }
    }

    fn read_long(&mut self, word: &Token) {
        let (spelling, value_offset) = match word.text.split_once('=') {
            Some((spelling, _)) => (spelling, Some(spelling.len() + 1)),
            None => (word.text.as_str(), None),
        };
        match option_table::find_long(spelling) {
            Ok(option) => self.read_value(option, word, value_offset),
            Err(reason) => self.read_unknown(word, spelling, reason),
        }
    }

    /// Reads a word such as `-Hc4`, in which options without a value may precede one with a value.
    fn read_short(&mut self, word: &Token) {
        for (offset, letter) in word.text.char_indices().skip(1) {
            let option = match option_table::find_short(letter) {
                Ok(option) => option,
                Err(reason) => return self.read_unknown(word, &format!("-{letter}"), reason),
            };
            let end = offset + letter.len_utf8();
            if option.value != ValueRule::None {
                return self.read_value(option, word, (end < word.text.len()).then_some(end));
            }
            self.read_value(option, word, None);
        }
    }

    fn read_value(&mut self, option: KnownOption, word: &Token, offset: Option<usize>) {
        let name = option.name;
        let value = match (option.value, offset) {
            (ValueRule::None, Some(_)) => {
                let refusal = refusal(format!("sbatch refuses a value for {name}"));
                return self.refuse(word, refusal.fix(format!("write only {name}")));
            }
            (_, Some(offset)) => word.unquoted_from(offset),
            (ValueRule::Required, None) => match self.words.next() {
                Some(next) => next.unquoted(),
                None => {
                    let refusal = refusal(format!("sbatch refuses {name} without a value"));
                    return self.refuse(word, refusal.fix("give it a value, or remove it"));
                }
            },
            (_, None) => word.unquoted_from(word.text.len()),
        };
        self.arguments.push(Ok((name, value)));
    }

    fn read_unknown(&mut self, word: &Token, spelling: &str, reason: NoMatch) {
        self.skip_possible_value(word);
        let finding = match reason {
            _ if spelling.contains('$') => return,
            NoMatch::AddedElsewhere => return,
            NoMatch::Ambiguous(names) => {
                let message =
                    format!("sbatch refuses {spelling:?}, because several options start with it");
                refusal(message).fix(format!("write one of {}", names.join(", ")))
            }
            // A plugin can add long options, and no short ones.
            NoMatch::Unknown if spelling.starts_with("--") => {
                let message = format!(
                    "sbatch has no option {spelling:?}, so it refuses the script unless a plugin \
                     of the site adds that option"
                );
                Finding::refusal(Code::BadDirective, false, message).fix("see `sbatch --help`")
            }
            NoMatch::Unknown => {
                refusal(format!("sbatch has no option {spelling:?}")).fix("see `sbatch --help`")
            }
        };
        self.refuse(word, finding);
    }

    /// Skips the word after an option whose rule is not known, if that word could be its value.
    fn skip_possible_value(&mut self, option: &Token) {
        self.words
            .next_if(|next| next.line == option.line && !next.text.starts_with('-'));
    }

    fn refuse(&mut self, word: &Token, finding: Finding) {
        self.arguments.push(Err(finding.at(word.line)));
    }
}

fn refusal(message: String) -> Finding {
    Finding::new(Code::BadDirective, message)
}

fn stray_word(word: &Token) -> Finding {
    let message = format!(
        "sbatch refuses {:?}, which is neither an option nor the value of one",
        word.text
    );
    refusal(message).fix("put a value that has spaces in quotes, and start a comment with #")
}
