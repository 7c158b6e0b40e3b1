//! This module splits a directive into the options of `qsub`, and refuses what `qsub` refuses.

use std::{iter::Peekable, slice};

use snugfit_engine::finding::{Code, Finding};

use crate::platform::cluster::Token;

const WITHOUT_VALUE: &str = "-clear -cwd -h -hard -help -notify -soft -terse -V -verify";
const WITH_YES_OR_NO: &str = "-b -j -now -pty -R -r -shell";
const WITH_ONE_VALUE: &str = "\
    -@ -A -a -ac -ar -C -c -ckpt -dc -dl -e -hold_jid -hold_jid_ad -i -js -jsv -l -M -m -masterq -N \
    -o -P -p -q -S -sc -sync -t -tc -u -v -w -wd";
/// The options that Univa, Altair or Open Cluster Scheduler add. Their values are not checked.
const OF_OTHER_VARIANTS: &str = "\
    -adds -bamount -bfilter -bgio -binstance -bsort -bstart -bstop -bstrategy -btype -bunit -clearp \
    -clears -dept -jc -masterl -mbind -mods -par -petask -rdi -rou -scope -si -tcon -umask -xd \
    -xd_run_as_image_user -xdv";
const RESERVED_NAMES: [&str; 3] = ["none", "all", "template"];

/// One option of a directive, with its values.
pub(super) struct QsubOption<'a> {
    pub(super) name: &'a Token,
    pub(super) values: Vec<&'a Token>,
}

/// Iterates over the options of one directive. An option's values have to be on its own line.
pub(super) struct Options<'a> {
    words: Peekable<slice::Iter<'a, Token>>,
    previous: Option<&'a Token>,
}

impl<'a> Options<'a> {
    pub(super) fn new(words: &'a [Token]) -> Self {
        Self {
            words: words.iter().peekable(),
            previous: None,
        }
    }

    fn read(&mut self, name: &'a Token) -> Result<QsubOption<'a>, Finding> {
        let text = name.unquoted().text;
        let is_in = |list: &str| list.split(' ').any(|option| option == text);
        let count = match text.as_str() {
            "-pe" => 2,
            "-binding" => {
                let is_instance = |word: &&Token| ["env", "pe", "set"].contains(&&*word.text);
                self.words.next_if(is_instance);
                1
            }
            _ if is_in(WITHOUT_VALUE) => 0,
            _ if is_in(WITH_YES_OR_NO) || is_in(WITH_ONE_VALUE) => 1,
            // Another tool fills in a placeholder, which may stand for any number of options.
            _ if is_in(OF_OTHER_VARIANTS) || name.is_placeholder() && !is_mail_address(&text) => {
                let values = self.words_before_next_option();
                return Ok(QsubOption { name, values });
            }
            _ => {
                self.words_before_next_option();
                return Err(self.unknown_word(name));
            }
        };
        let values: Vec<_> = self.words.by_ref().take(count).collect();
        // Slurm's limit on an array, as in `1-9%2`, is a mistake here and no placeholder.
        let is_filled_in = values.last().is_some_and(|value| {
            value.is_placeholder() && !(text == "-t" && has_slurm_limit(&value.text))
        });
        if values.len() < count && !is_filled_in {
            let message = format!("{text} lacks a value, so qsub refuses the script");
            return Err(refusal(name, message).fix("give the value on the same line"));
        }
        if let [value] = values[..]
            && !is_filled_in
            && let Some(rule) = broken_rule(&text, is_in(WITH_YES_OR_NO), &value.unquoted().text)
        {
            let message = format!("qsub refuses `{text} {}`", value.text);
            return Err(refusal(value, message).fix(rule));
        }
        Ok(QsubOption { name, values })
    }

    fn words_before_next_option(&mut self) -> Vec<&'a Token> {
        let mut words = Vec::new();
        while let Some(word) = self.words.next_if(|word| !word.text.starts_with('-')) {
            words.push(word);
        }
        words
    }

    fn unknown_word(&self, word: &Token) -> Finding {
        let text = &word.text;
        if text.starts_with('-') {
            let message = format!("qsub has no option {text:?}, and refuses the script");
            return refusal(word, message)
                .fix("use one dash, and put a space between an option and its value");
        }
        let message = format!("qsub takes {text:?} for an unknown option");
        match self.previous {
            Some(option) if option.text == "-l" => {
                let message = format!("{message}, since a space ends the list after -l");
                refusal(word, message).fix("write NAME=VALUE,NAME=VALUE with no spaces")
            }
            Some(_) => refusal(word, message)
                .fix("put quotes around a value with spaces, and a # before a comment"),
            None => refusal(word, format!("{message}, since its line starts with #$"))
                .fix("if the line is a comment, put a space after its #"),
        }
    }
}

impl<'a> Iterator for Options<'a> {
    type Item = Result<QsubOption<'a>, Finding>;

    fn next(&mut self) -> Option<Self::Item> {
        let name = self.words.next()?;
        let option = self.read(name);
        self.previous = Some(name);
        Some(option)
    }
}

fn refusal(word: &Token, message: String) -> Finding {
    Finding::new(Code::BadDirective, message).at(word.line)
}

/// Returns what to write instead, if `qsub` refuses this value of the option.
fn broken_rule(option: &str, is_switch: bool, value: &str) -> Option<&'static str> {
    let lower_case = value.to_ascii_lowercase();
    let (is_valid, rule) = match option {
        _ if is_switch => (
            ["y", "yes", "n", "no"].contains(&lower_case.as_str()),
            "write y or n",
        ),
        // Son of Grid Engine refuses commas here, and other variants take them.
        "-m" => (
            value.chars().all(|letter| "beasn,".contains(letter)),
            "write some of the letters b, e, a, s and n",
        ),
        "-N" => (
            !value.starts_with(|first: char| first.is_ascii_digit())
                && !value.contains([' ', '/', ':', '@', '\\', '*', '?'])
                && !RESERVED_NAMES.contains(&lower_case.as_str()),
            "choose a name that starts with a letter, has no space or any of / : @ \\ * ?, and is not none, all \
             or template",
        ),
        "-p" => (
            value
                .parse()
                .is_ok_and(|priority: i32| (-1023..=1024).contains(&priority)),
            "write a number from -1023 to 1024",
        ),
        "-t" => (
            value
                .split(['-', ':', ','])
                .next()
                .is_some_and(|first| first.parse::<u32>().is_ok_and(|first| first > 0))
                && value
                    .chars()
                    .all(|c| c.is_ascii_digit() || c.is_ascii_uppercase() || "-:,_".contains(c)),
            "write a range such as 1-100, whose tasks count from 1; -tc limits how many run at once",
        ),
        _ => return None,
    };
    (!is_valid).then_some(rule)
}

/// Tells the second address of `-M a@b, c@d` from a placeholder such as `@OPTIONS@`.
fn is_mail_address(word: &str) -> bool {
    word.matches('@').count() == 1 && !word.starts_with('@') && !word.contains(['$', '%'])
}

fn has_slurm_limit(range: &str) -> bool {
    let limit = range.split_once('%').map(|(_, limit)| limit);
    limit.is_some_and(|limit| limit.parse::<u32>().is_ok())
}
