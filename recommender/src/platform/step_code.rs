//! This module finds the ways in which the code of a workflow's step depends on its request.

use snugfit_engine::resource::MemoryFloor;

use super::memory_settings;

/// Returns the largest memory setting, such as `-Xmx`, in code that begins on `first_line`.
pub(super) fn memory_floor(code: &str, first_line: usize) -> Option<MemoryFloor> {
    let lines = (first_line..).zip(code.lines());
    let commands = lines.filter(|(_, text)| !text.trim_start().starts_with('#'));
    MemoryFloor::largest(
        commands.filter_map(|(line, text)| memory_settings::in_command(text, line)),
    )
}

/// Returns whether code does more with its number of threads than pass it on, so that a smaller
/// number might become zero or negative. The code calls the number `name`, and passes it on in the
/// `forms`.
pub(super) fn computes_with(code: &str, name: &str, forms: &[&str]) -> bool {
    let is_word_part = |c: char| c.is_alphanumeric() || c == '_';
    code.lines().any(|line| {
        let mut rest = line.to_owned();
        for form in forms {
            let has_arithmetic = line.contains("$((") || line.contains("expr ");
            if line.contains(form)
                && (has_arithmetic || line.split(form).skip(1).any(starts_with_operation))
            {
                return true;
            }
            rest = rest.replace(form, " ");
        }
        // An option such as `--threads` is no use of the variable.
        rest.match_indices(name).any(|(start, _)| {
            let (before, after) = (&rest[..start], &rest[start + name.len()..]);
            !before.ends_with(|c| is_word_part(c) || c == '-') && !after.starts_with(is_word_part)
        })
    })
}

/// Returns whether a text begins with an operator and a number. ` -1` is an option, and no
/// subtraction.
fn starts_with_operation(text: &str) -> bool {
    let operand = text.trim_start().strip_prefix(['-', '/', '*']);
    let is_option = text.starts_with(" -") && !text.starts_with(" - ");
    !is_option
        && operand.is_some_and(|it| it.trim_start().starts_with(|c: char| c.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_number_that_is_passed_on_is_free_to_change() {
        for (code, computes) in [
            ("bwa mem -t {threads} -1 a.fq", false),
            ("sort --threads {threads} - | gzip", false),
            ("tool --n_threads={threads}", false),
            ("tool -t $(({threads} + 0))", true),
            ("tool -t {threads}/2", true),
            ("echo {threads} - 2 | bc", true),
            ("lambda wildcards, threads: threads - 2", true),
        ] {
            assert_eq!(
                super::computes_with(code, "threads", &["{threads}"]),
                computes,
                "{code}"
            );
        }
    }
}
