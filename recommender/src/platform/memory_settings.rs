//! The settings with which a job's commands and variables allow a program some amount of memory.
//! The program may use that amount on any day, whatever its runs have used so far.

use std::{cmp::Reverse, sync::LazyLock};

use regex_lite::Regex;
use snugfit_engine::resource::MemoryFloor;
use snugfit_proto::Bytes;

use super::{field::Field, sizes::docker_size};

/// One memory setting of a runtime or a tool.
struct Setting {
    /// The setting's name in messages.
    name: &'static str,
    /// A pattern for the program that takes the setting, or `None` if no other program has an
    /// option of that name.
    program: Option<&'static str>,
    /// A pattern for the text that comes directly before the size.
    option: &'static str,
    /// How the program reads a number that has no unit.
    bare_number: BareNumber,
    per_thread: Option<PerThread>,
}

#[derive(Clone, Copy)]
enum BareNumber {
    /// The number counts units of this size.
    Of(Bytes),
    HexadecimalBytes,
}

/// The program takes the size once for each of its threads.
struct PerThread {
    /// A pattern for the text that comes directly before the number of threads.
    option: &'static str,
    /// The size for each thread if the command sets the threads and not the size.
    default_size: Bytes,
}

const BYTES: BareNumber = BareNumber::Of(Bytes(1));
const KIB: BareNumber = BareNumber::Of(Bytes(1024));
const MIB: BareNumber = BareNumber::Of(Bytes::mib(1));
const GIB: BareNumber = BareNumber::Of(Bytes::mib(1024));

const fn anywhere(name: &'static str, option: &'static str, bare_number: BareNumber) -> Setting {
    Setting {
        name,
        program: None,
        option,
        bare_number,
        per_thread: None,
    }
}

const fn of_program(
    name: &'static str,
    program: &'static str,
    option: &'static str,
    bare_number: BareNumber,
) -> Setting {
    Setting {
        program: Some(program),
        ..anywhere(name, option, bare_number)
    }
}

/// To support another setting, add its row here and its example to the test below.
const SETTINGS: &[Setting] = &[
    anywhere("-Xmx", r"-Xm[xs]|-XX:MaxHeapSize=", BYTES),
    anywhere("GOMEMLIMIT", r"\bGOMEMLIMIT=", BYTES),
    anywhere(
        "--max-old-space-size",
        r"--max[-_]old[-_]space[-_]size[= ]+",
        MIB,
    ),
    anywhere(
        "DOTNET_GCHeapHardLimit",
        r"\b(?:DOTNET|COMPlus)_GCHeapHardLimit=",
        BareNumber::HexadecimalBytes,
    ),
    anywhere(
        "--heap-size-hint",
        r"--heap-size-hint=|\bJULIA_HEAP_SIZE_HINT=",
        BYTES,
    ),
    anywhere("R_MAX_VSIZE", r"\bR_MAX_VSIZE=", BYTES),
    anywhere(
        "Spark's memory",
        r"--(?:driver|executor)-memory[= ]+|\bspark\.(?:driver|executor)\.memory=",
        MIB,
    ),
    anywhere(
        "memory_limit",
        r"(?i:\b(?:SET|PRAGMA) +(?:memory_limit|max_memory) *(?:=|TO) *)",
        BYTES,
    ),
    anywhere(
        "STAR's limit",
        r"--limit(?:BAMsortRAM|GenomeGenerateRAM) +",
        BYTES,
    ),
    Setting {
        per_thread: Some(PerThread {
            option: r" (?:-@ *|--threads[= ]+)",
            default_size: Bytes::mib(768),
        }),
        ..of_program(
            "samtools sort -m",
            r#"(?i:samtools)[}"]* +sort"#,
            r" -m *",
            BYTES,
        )
    },
    of_program(
        "bcftools sort -m",
        r#"(?i:bcftools)[}"]* +sort"#,
        r" (?:-m *|--max-mem[= ]+)",
        BYTES,
    ),
    of_program(
        "sambamba sort -m",
        r#"(?i:sambamba)[}"]* +sort"#,
        r" (?:-m *|--memory-limit[= ]+)",
        BYTES,
    ),
    of_program(
        "sort -S",
        r"g?sort",
        r" (?:-[bdfghinrsuVz]*S *|--buffer-size[= ]+)",
        KIB,
    ),
    of_program(
        "SPAdes' --memory",
        r"\w*spades\.py",
        r" (?:-m +|--memory[= ]+)",
        GIB,
    ),
    of_program("plink --memory", r"plink2?", r" --memory +", MIB),
    of_program("kmc -m", r"kmc", r" -m", GIB),
    of_program(
        "Dask's --memory-limit",
        r"dask[- ]worker",
        r" --memory-limit[= ]+",
        BYTES,
    ),
];

/// This pattern matches a program's arguments. A quoted or escaped character, or a redirection such as
/// `2>&1`, does not end them.
const ARGUMENTS: &str = r#" (?:'[^' ]'|"[^" ]"|\\.|>&|&>|[^|;&])*"#;

/// A [`Setting`] with its patterns compiled.
struct Matcher {
    setting: &'static Setting,
    /// This pattern captures the program's arguments, up to the end of its command.
    arguments: Option<Regex>,
    /// This pattern captures the size, which is empty if a variable or a placeholder stands there.
    size: Regex,
    threads: Option<Regex>,
}

static MATCHERS: LazyLock<Vec<Matcher>> =
    LazyLock::new(|| SETTINGS.iter().map(Matcher::new).collect());

impl Matcher {
    fn new(setting: &'static Setting) -> Self {
        let compile = |pattern: String| Regex::new(&pattern).expect("the patterns are valid");
        let value_after = |option: &str| compile(format!(r#"(?:{option})["']?([\w.%]*)"#));
        Self {
            setting,
            arguments: setting.program.map(|program| {
                compile(format!(
                    r#"(?:^|[\s/;|&("'`$\{{])(?:{program})({ARGUMENTS})"#
                ))
            }),
            size: value_after(setting.option),
            threads: setting
                .per_thread
                .as_ref()
                .map(|per_thread| value_after(per_thread.option)),
        }
    }

    /// Returns the size of each use of the setting in `command`. A size is `None` if it is hidden.
    fn sizes_in(&self, command: &str) -> Vec<Option<Bytes>> {
        let Some(arguments) = &self.arguments else {
            return self.written_sizes(command).collect();
        };
        let mut sizes = Vec::new();
        for call in arguments.captures_iter(command) {
            let arguments = &call[1];
            let written = self.written_sizes(arguments).last();
            let threads = self
                .threads
                .as_ref()
                .and_then(|threads| threads.captures(arguments));
            match (threads, &self.setting.per_thread) {
                (Some(threads), Some(per_thread)) => {
                    let each = written.unwrap_or(Some(per_thread.default_size));
                    let count = threads[1].parse::<u32>().ok();
                    sizes.push(each.zip(count).map(|(each, count)| each * count.max(1)));
                }
                _ => sizes.extend(written),
            }
        }
        sizes
    }

    fn written_sizes(&self, text: &str) -> impl Iterator<Item = Option<Bytes>> {
        let values = self.size.captures_iter(text);
        // Go spells the lack of a limit as "off".
        values
            .filter(|value| &value[1] != "off")
            .map(|value| self.parse(&value[1]))
    }

    fn parse(&self, value: &str) -> Option<Bytes> {
        match self.setting.bare_number {
            BareNumber::HexadecimalBytes => {
                let digits = value.to_ascii_lowercase();
                u64::from_str_radix(digits.trim_start_matches("0x"), 16)
                    .ok()
                    .map(Bytes)
            }
            BareNumber::Of(unit) => match value.parse::<f64>() {
                Ok(count) => count.is_finite().then(|| unit.scaled(count)),
                Err(_) => docker_size(value),
            },
        }
    }
}

/// Returns the memory that the settings in one command allow. Different settings are added up,
/// because the programs of a pipeline run at the same time. `line` is the command's place in the
/// job file.
pub(super) fn in_command(command: &str, line: usize) -> Option<MemoryFloor> {
    let command = command.replace('\t', " ");
    // The calls of one tool add up only if they surely run side by side.
    let is_one_pipeline = ![";", "&&", "||"]
        .iter()
        .any(|separator| command.contains(separator));
    let mut names = Vec::new();
    let mut total = Some(Bytes(0));
    for matcher in MATCHERS.iter() {
        let mut sizes = matcher.sizes_in(&command);
        // A hidden size may be anything, so it counts as the largest.
        sizes.sort_by_key(|size| Reverse((size.is_none(), *size)));
        if matcher.arguments.is_none() || !is_one_pipeline {
            sizes.truncate(1);
        }
        if !sizes.is_empty() {
            names.push(matcher.setting.name);
        }
        for size in sizes {
            total = total.zip(size).map(|(total, size)| total + size);
        }
    }
    (!names.is_empty()).then(|| MemoryFloor {
        size: total,
        settings: names.join(", "),
        line,
    })
}

/// Returns the largest amount that any line of a script allows. The script may also be given as a
/// list of words, whose fields are then read as one text. Comment lines do not count.
pub(super) fn in_script(fields: &[Field<'_>]) -> Option<MemoryFloor> {
    let words: Vec<_> = fields.iter().flat_map(Field::texts).collect();
    let script = words.join(" ").replace("\\\n", " ");
    let commands = script
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'));
    let mut floor = MemoryFloor::largest(commands.filter_map(|command| in_command(command, 0)))?;
    // The finding points at the word that holds the setting, if one word holds all of it.
    let holds_setting = |field: &&Field<'_>| {
        field
            .texts()
            .iter()
            .any(|text| in_command(text, 0).is_some())
    };
    let first = fields.iter().find(|field| field.is_set());
    floor.line = fields.iter().find(holds_setting).or(first)?.line;
    Some(floor)
}

/// Returns the memory that an environment variable allows, by its name or by the options in its
/// value.
pub(super) fn in_variable(name: &str, value: &Field<'_>) -> Option<MemoryFloor> {
    in_command(&format!("{name}={}", value.texts().join(" ")), value.line)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const HIDDEN: Option<u64> = None;

    #[test]
    fn each_setting_is_read_as_its_program_reads_it() {
        let examples = [
            ("java -Xms1g -Xmx4g -jar a.jar", Some(4096)),
            ("java -Xmx${HEAP}g", HIDDEN),
            ("export GOMEMLIMIT=12GiB", Some(12_288)),
            (
                "NODE_OPTIONS='--max-old-space-size=6000' node a.js",
                Some(6000),
            ),
            ("DOTNET_GCHeapHardLimit=0x80000000", Some(2048)),
            ("julia --heap-size-hint=2G a.jl", Some(2048)),
            ("R_MAX_VSIZE=8Gb", Some(8192)),
            ("spark-submit --driver-memory 4g a.py", Some(4096)),
            ("duckdb -c \"SET memory_limit = '10GB'\"", Some(10_240)),
            ("STAR --limitBAMsortRAM 1073741824", Some(1024)),
            ("samtools sort -@ 4 -m 3G in.bam", Some(12_288)),
            ("/opt/samtools sort -m3G in.bam", Some(3072)),
            ("samtools sort --threads=2 in.bam", Some(1536)),
            ("samtools sort -@ $NSLOTS -m 3G", HIDDEN),
            ("bcftools sort --max-mem 2G a.vcf", Some(2048)),
            ("sambamba sort -m 5G a.bam", Some(5120)),
            ("cat a | sort -S 12G -o b", Some(12_288)),
            ("sort -nS2048 a", Some(2)),
            ("sort -t'|' -k2 -S 12G a", Some(12_288)),
            ("sort -t \";\" -S 12G a", Some(12_288)),
            ("sort\t-t\\| -S 12G a", Some(12_288)),
            ("sort -S 8G a | uniq -c | sort -S 8G", Some(16_384)),
            ("sort -S 8G a && sort -S 8G b", Some(8192)),
            ("\"${SAMTOOLS}\" sort -@ 4 -m 3G", Some(12_288)),
            ("$SAMTOOLS sort 2>&1 -m 12G", Some(12_288)),
            ("sort --buffer-size=50% a", HIDDEN),
            ("metaspades.py -m 16 -o out", Some(16_384)),
            ("plink2 --memory 8000 --bfile a", Some(8000)),
            ("kmc -k21 -m12 a out tmp", Some(12_288)),
            ("dask worker --memory-limit 4GB", Some(4096)),
            ("java -Xmx1g A | samtools sort -m 2G", Some(3072)),
        ];
        let mut names = String::new();
        for (command, expected_mib) in examples {
            let floor = in_command(command, 1).expect(command);
            assert_eq!(floor.size.map(Bytes::whole_mib), expected_mib, "{command}");
            names += &floor.settings;
        }
        for setting in SETTINGS {
            assert!(
                names.contains(setting.name),
                "{} has no example",
                setting.name
            );
        }
    }

    #[test]
    fn the_same_letters_in_another_program_are_no_setting() {
        let commands = [
            "python3 -m 12G",
            "sort a | ls -S 12G",
            "sort -m a b",
            "resort -S 1G",
            "samtools sort a.bam",
            "samtools view -@ 4 -m 30",
            "GOMEMLIMIT=off",
        ];
        for command in commands {
            assert!(in_command(command, 1).is_none(), "{command}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn a_setting_counts_whatever_stands_around_it(before in "\\PC{0,30}", after in "\\PC{0,30}") {
            let floor = in_command(&format!("{before}; sort -S 3G a; {after}"), 1).unwrap();
            prop_assert!(floor.size.is_none_or(|size| size >= Bytes::mib(3072)));
        }
    }
}
