//! This module lists every option of `sbatch`, as of Slurm 22.05, and finds the one that a spelling
//! stands for. The options that snugfit does not use matter too, because they decide which words
//! are values and which abbreviations are ambiguous.

use super::options::{CLUSTERS, NTASKS_PER_NODE};

/// The options that need a value.
const WITH_VALUE: &str = "\
    --account --acctg-freq --array --batch --bb --bbf --begin --chdir --cluster-constraint \
    --clusters --comment --constraint --container --context --core-spec --cores-per-socket \
    --cpu-freq --cpus-per-gpu --cpus-per-task --deadline --delay-boot --dependency \
    --distribution --error --exclude --export --export-file --extra-node-info --gid --gpu-bind \
    --gpu-freq --gpus --gpus-per-node --gpus-per-socket --gpus-per-task --gres --gres-flags \
    --hint --input --job-name --kill-on-invalid-dep --licenses --mail-type --mail-user \
    --mcs-label --mem --mem-bind --mem-per-cpu --mem-per-gpu --mincpus --network --nodefile \
    --nodelist --nodes --ntasks --ntasks-per-core --ntasks-per-gpu --ntasks-per-node \
    --ntasks-per-socket --ntasks-per-tres --open-mode --output --partition --power --prefer \
    --priority --profile --qos --reservation --signal --sockets-per-node --switches \
    --thread-spec --threads-per-core --time --time-min --tmp --uid --wait-all-nodes --wckey \
    --wrap";
/// The options that may have a value in the same word.
const WITH_OPTIONAL_VALUE: &str = "\
    --exclusive --get-user-env --nice --no-kill --propagate --requeue";
/// The options that take no value.
const WITHOUT_VALUE: &str = "\
    --contiguous --help --hold --ignore-pbs --no-requeue --overcommit --oversubscribe --parsable \
    --quiet --reboot --spread-job --test-only --usage --use-min-nodes --verbose \
    --version --wait";
/// Other full names of options, each with the option's usual name.
const ALIASES: [(&str, &str); 2] = [
    ("--tasks-per-node", NTASKS_PER_NODE),
    ("--cluster", CLUSTERS),
];
const SHORT_FORMS: [(char, &str); 34] = [
    ('A', "--account"),
    ('a', "--array"),
    ('b', "--begin"),
    ('D', "--chdir"),
    ('M', "--clusters"),
    ('C', "--constraint"),
    ('S', "--core-spec"),
    ('c', "--cpus-per-task"),
    ('d', "--dependency"),
    ('m', "--distribution"),
    ('e', "--error"),
    ('x', "--exclude"),
    ('B', "--extra-node-info"),
    ('G', "--gpus"),
    ('h', "--help"),
    ('H', "--hold"),
    ('i', "--input"),
    ('J', "--job-name"),
    ('L', "--licenses"),
    ('k', "--no-kill"),
    ('F', "--nodefile"),
    ('w', "--nodelist"),
    ('N', "--nodes"),
    ('n', "--ntasks"),
    ('o', "--output"),
    ('O', "--overcommit"),
    ('s', "--oversubscribe"),
    ('p', "--partition"),
    ('q', "--qos"),
    ('Q', "--quiet"),
    ('t', "--time"),
    ('v', "--verbose"),
    ('V', "--version"),
    ('W', "--wait"),
];
/// The starts of options that later releases of Slurm or widely used plugins add.
const ADDED_ELSEWHERE: &str = "\
    --consolidate-segments --container- --no-container- --oom-kill-step --resv-ports \
    --segment --spread-segments --stepmgr --tres- --x11";

/// An option of `sbatch`.
#[derive(Clone, Copy)]
pub(super) struct KnownOption {
    /// The option's usual name, however a script spells it.
    pub(super) name: &'static str,
    pub(super) value: ValueRule,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ValueRule {
    /// The value is the rest of the word, or else the next word, whatever that is.
    Required,
    /// The value is the rest of the word, if there is any.
    Optional,
    None,
}

/// The reason why a spelling stands for none of the listed options.
pub(super) enum NoMatch {
    /// It is the start of each of these options.
    Ambiguous(Vec<&'static str>),
    /// A later release or a plugin is known to have it.
    AddedElsewhere,
    Unknown,
}

fn all() -> impl Iterator<Item = KnownOption> {
    let lists = [
        (WITH_VALUE, ValueRule::Required),
        (WITH_OPTIONAL_VALUE, ValueRule::Optional),
        (WITHOUT_VALUE, ValueRule::None),
    ];
    lists.into_iter().flat_map(|(names, value)| {
        names
            .split(' ')
            .map(move |name| KnownOption { name, value })
    })
}

fn named(name: &str) -> Result<KnownOption, NoMatch> {
    all()
        .find(|option| option.name == name)
        .ok_or(NoMatch::Unknown)
}

pub(super) fn find_short(letter: char) -> Result<KnownOption, NoMatch> {
    let form = SHORT_FORMS.into_iter().find(|form| form.0 == letter);
    named(form.ok_or(NoMatch::Unknown)?.1)
}

/// Finds the option of which `spelling`, which starts with two dashes, is a name or the only start.
pub(super) fn find_long(spelling: &str) -> Result<KnownOption, NoMatch> {
    let spellings = all()
        .map(|option| (option.name, option.name))
        .chain(ALIASES);
    let mut candidates = Vec::new();
    for (full, name) in spellings {
        if full == spelling {
            return named(name);
        } else if full.starts_with(spelling) {
            candidates.push(name);
        }
    }
    let is_added = |start| spelling.starts_with(start);
    match candidates[..] {
        [name] => named(name),
        [] if ADDED_ELSEWHERE.split(' ').any(is_added) => Err(NoMatch::AddedElsewhere),
        [] => Err(NoMatch::Unknown),
        _ => Err(NoMatch::Ambiguous(candidates)),
    }
}
