//! Works out from a runtime's options whether its heap follows the memory limit.

use snugfit_proto::Bytes;

const JVM_DEFAULT_PERCENT: f64 = 25.0;
const NODE_DEFAULT_PERCENT: f64 = 50.0;
const DOTNET_DEFAULT_PERCENT: f64 = 75.0;

/// The options of `java` whose value is the next word.
const JAVA_OPTIONS_WITH_VALUE: [&str; 11] = [
    "-cp",
    "-classpath",
    "--class-path",
    "-p",
    "--module-path",
    "--upgrade-module-path",
    "--add-modules",
    "--add-opens",
    "--add-exports",
    "--add-reads",
    "--source",
];
/// The options of `node` whose value is the next word.
const NODE_OPTIONS_WITH_VALUE: [&str; 6] =
    ["-r", "--require", "--import", "--loader", "-e", "--eval"];

/// How a runtime chooses its largest heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum HeapSetting {
    PercentOfLimit(u32),
    Fixed(Bytes),
}

impl HeapSetting {
    /// The percentage is rounded down, because a smaller share calls for a larger limit.
    fn from_percent(percent: f64) -> Self {
        Self::PercentOfLimit((percent as u32).clamp(1, 100))
    }
}

/// What a process was started with. It may hold secrets, so it must never be stored.
pub(super) struct Invocation<'a> {
    pub(super) words: Vec<&'a str>,
    /// The `NAME=VALUE` entries, separated by NUL characters.
    pub(super) environment: &'a str,
}

impl<'a> Invocation<'a> {
    fn variable(&self, name: &str) -> Option<&'a str> {
        self.environment
            .split('\0')
            .find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='))
    }

    fn options_in(&self, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let words = self.variable(name).unwrap_or_default().split_whitespace();
        words.map(|word| word.trim_matches(['"', '\'']))
    }

    /// Returns the options before the program's name. Later words belong to that program.
    fn leading_options(&self, with_value: &[&str]) -> Vec<&'a str> {
        let mut options = Vec::new();
        let mut words = self.words.iter().copied().skip(1);
        while let Some(word) = words.next() {
            if with_value.contains(&word) {
                words.next();
            } else if word.starts_with(['-', '@']) && word != "--" {
                options.push(word);
            } else {
                break;
            }
        }
        options
    }

    /// Returns a JVM's setting. `reported` is the JVM's own list of its options, which includes
    /// those from files and from other launchers, but which may be cut short or empty.
    pub(super) fn jvm_setting(&self, reported: &str) -> HeapSetting {
        // A later option overrides an earlier one.
        let mut options: Vec<&str> = self.options_in("JAVA_TOOL_OPTIONS").collect();
        if self
            .words
            .first()
            .is_some_and(|name| name.ends_with("java"))
        {
            options.extend(self.options_in("JDK_JAVA_OPTIONS"));
            options.extend(reported.split(' '));
            options.extend(self.leading_options(&JAVA_OPTIONS_WITH_VALUE));
        } else {
            options.extend(reported.split(' '));
        }
        options.extend(self.options_in("_JAVA_OPTIONS"));

        if let Some(size) = last_value(&options, &["-Xmx", "-XX:MaxHeapSize="], parse_java_size) {
            return HeapSetting::Fixed(size);
        }
        let fraction = last_value(&options, &["-XX:MaxRAMFraction="], parse_positive);
        let percent = last_value(&options, &["-XX:MaxRAMPercentage="], parse_positive)
            .or(fraction.map(|fraction| 100.0 / fraction))
            .unwrap_or(JVM_DEFAULT_PERCENT);
        match last_value(&options, &["-XX:MaxRAM="], parse_java_size) {
            Some(memory) => HeapSetting::Fixed(memory.scaled(percent / 100.0)),
            None => HeapSetting::from_percent(percent),
        }
    }

    pub(super) fn node_setting(&self) -> HeapSetting {
        // Node.js accepts underscores in place of hyphens.
        let spelled: Vec<String> = self
            .options_in("NODE_OPTIONS")
            .chain(self.leading_options(&NODE_OPTIONS_WITH_VALUE))
            .map(|option| option.replace('_', "-"))
            .collect();
        let options: Vec<&str> = spelled.iter().map(String::as_str).collect();
        let percent = last_value(
            &options,
            &["--max-old-space-size-percentage="],
            parse_positive,
        );
        let names = ["--max-old-space-size=", "--max-heap-size="];
        match (percent, last_value(&options, &names, parse_positive)) {
            (None, Some(mib)) => HeapSetting::Fixed(Bytes::mib(1).scaled(mib)),
            _ => HeapSetting::from_percent(percent.unwrap_or(NODE_DEFAULT_PERCENT)),
        }
    }

    pub(super) fn dotnet_setting(&self) -> HeapSetting {
        // These variables hold hexadecimal numbers, and zero leaves a setting unset.
        let number = |name: &str| {
            let text = self
                .variable(&format!("DOTNET_{name}"))
                .or_else(|| self.variable(&format!("COMPlus_{name}")))?;
            let number = u64::from_str_radix(text.trim_start_matches("0x"), 16).ok()?;
            (number > 0).then_some(number)
        };
        match (number("GCHeapHardLimit"), number("GCHeapHardLimitPercent")) {
            (Some(size), _) => HeapSetting::Fixed(Bytes(size)),
            (None, Some(percent)) => HeapSetting::from_percent(percent as f64),
            (None, None) => HeapSetting::from_percent(DOTNET_DEFAULT_PERCENT),
        }
    }
}

/// Returns the value of the last option that starts with one of the `prefixes`.
fn last_value<T>(options: &[&str], prefixes: &[&str], parse: fn(&str) -> Option<T>) -> Option<T> {
    let text = options.iter().rev().find_map(|option| {
        prefixes
            .iter()
            .find_map(|prefix| option.strip_prefix(prefix))
    })?;
    parse(text)
}

fn parse_positive(text: &str) -> Option<f64> {
    text.parse().ok().filter(|&number| number > 0.0)
}

fn parse_java_size(text: &str) -> Option<Bytes> {
    let digits = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let shift = match text[digits.len()..].to_ascii_lowercase().as_str() {
        "" => 0,
        "k" => 10,
        "m" => 20,
        "g" => 30,
        "t" => 40,
        _ => return None,
    };
    let size = digits.parse::<u64>().ok()?.checked_mul(1 << shift)?;
    (size > 0).then_some(Bytes(size))
}
