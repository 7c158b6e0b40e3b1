use proptest::prelude::*;

use super::{
    amount::{self, Place},
    syntax::Outline,
};

/// These pieces are valid anywhere in a task, and look like the parts that are edited.
const DISTRACTIONS: [&str; 6] = [
    "# runtime { memory: \"1 GB\" } it's\n",
    "meta { memory: \"9 GB\" note: 'a } b' }\n",
    "String s = \"~{if true then \"}\" else 'é'} runtime {\"\n",
    "Map[String, Int] m = {\"memory\": 1}\n",
    "Boolean b = 1 <= 2 && 3 == 3\n",
    "output { Int memory = 3 }\n",
];
const COMMANDS: [&str; 3] = [
    "command <<< echo '${x' \"~{sep(\">>>\", a)}\" # runtime { memory: 1 } >>>\n",
    "command { echo ${s} ~{m[\"}\"]} ' }\n",
    "command <<<\n  task t { runtime { memory: \"2 GB\" } }\n>>>\n",
];

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(400)
    })]

    #[test]
    fn the_memory_is_found_among_any_distractions(
        before in prop::collection::vec(prop::sample::select(&DISTRACTIONS[..]), 0..4),
        command in prop::sample::select(&COMMANDS[..]),
        newline in prop::sample::select(&["\n", "\r\n"][..]),
        mib in 1..100_000u64,
    ) {
        let request = format!("runtime {{ docker: 'é' memory: \"{mib} MiB\" cpu: 2 }}");
        let text = format!("version 1.1\ntask t {{\n{}{command}{request}\n}}", before.concat());
        let text = text.replace('\n', newline);
        let outline = Outline::parse(&text).unwrap();
        let Place::Literal(literal) = amount::memory(&outline.tasks[0], &[]).place else {
            panic!("no literal in {text}");
        };
        let line = text.lines().nth(literal.line - 1).unwrap();
        prop_assert_eq!(&line[literal.range], format!("{mib} MiB"));
    }

    #[test]
    fn no_text_causes_a_panic(
        pieces in prop::collection::vec(
            prop::sample::select(&[
                "task t {", "workflow w {", "runtime {", "input {", "}", "}", "memory:", "cpu:", "x", "=",
                "\"", "'", "~{", "\\", "é", "<<<", ">>>", "command", "call", ".", "+", "4", " ", "\n", "[",
                "\"~{x} GB\"", "select_first([x, 1])",
            ][..]),
            0..24,
        ),
    ) {
        let text = pieces.concat();
        match Outline::parse(&text) {
            Ok(outline) => {
                for task in &outline.tasks {
                    prop_assert!(amount::memory(task, &[]).setting.line <= text.lines().count());
                }
            }
            Err(problem) => prop_assert!(problem.line.is_some()),
        }
    }
}
