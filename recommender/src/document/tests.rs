use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

/// Returns an edit that sets the value at `dotted_path`, in which numbers are list indices and all
/// other words are keys, as in `a.0.b`.
fn edit(dotted_path: &str, to: Content) -> Edit {
    let mut path = Path::default();
    for word in dotted_path.split('.') {
        path = path.then(match word.parse() {
            Ok(index) => Step::Index(index),
            Err(_) => Step::Key(word.into()),
        });
    }
    Edit::set(&path, None, to)
}

/// Returns `text` with the value at `path` set to 7.
fn set(text: &str, path: &str) -> Result<String, Problem> {
    Ok(Document::parse(text.into())?
        .with_edits(&[edit(path, Content::Number(7))])?
        .text)
}

#[track_caller]
fn assert_edits(cases: &[(&str, &str, &str)]) {
    for &(before, path, after) in cases {
        assert_eq!(
            set(before, path).map_err(|p| p.message).as_deref(),
            Ok(after),
            "in {before:?}"
        );
    }
}

#[track_caller]
fn assert_refusals(cases: &[(&str, usize, &str)]) {
    for &(text, line, cause) in cases {
        let problem = set(text, "a.m").unwrap_err();
        assert!(problem.message.contains(cause), "{text:?} gave {problem:?}");
        assert_eq!(problem.line, Some(line), "{text:?} gave {problem:?}");
    }
}

#[test]
fn a_value_is_replaced_with_the_same_quoting() {
    assert_edits(&[
        ("# é\nm: 1  # ü\nz: 2", "m", "# é\nm: 7  # ü\nz: 2"),
        ("\u{feff}m: '1'\r\n", "m", "\u{feff}m: '7'\r\n"),
        ("{\n\t\"m\":\t\"1\",\n}", "m", "{\n\t\"m\":\t\"7\",\n}"),
        (
            "{i: ${X}, j: {{ y }}, m: 1}",
            "m",
            "{i: ${X}, j: {{ y }}, m: 7}",
        ),
        (
            r#"{"s": "\ud83d\ude00 \/ ${", "m": 1, "e": {}}"#,
            "m",
            r#"{"s": "\ud83d\ude00 \/ ${", "m": 7, "e": {}}"#,
        ),
        (
            "z: 1\nz: 2\nm:   # none\ny: 3\n",
            "m",
            "z: 1\nz: 2\nm: 7   # none\ny: 3\n",
        ),
        ("---\nm: null\n---\n", "m", "---\nm: 7\n---\n"),
    ]);
}

#[test]
fn an_entry_is_added_to_a_block_after_its_siblings() {
    assert_edits(&[
        (
            "a:\n  b: 1 # x\n\n# next\nc: 2\n",
            "a.m",
            "a:\n  b: 1 # x\n  m: 7\n\n# next\nc: 2\n",
        ),
        ("a:\r\n- b: 1", "a.0.m", "a:\r\n- b: 1\r\n  m: 7"),
        (
            "a:\n    b:\n",
            "c.0.d.m",
            "a:\n    b:\nc:\n    - d:\n          m: 7\n",
        ),
        (
            "a:\n  s: |\n    #!/bin/sh\n    # x\nc: 2\n",
            "a.m",
            "a:\n  s: |\n    #!/bin/sh\n    # x\n  m: 7\nc: 2\n",
        ),
        (
            "a:\n  s: |+\n    x\n\n  # y\n",
            "a.m",
            "a:\n  s: |+\n    x\n\n  m: 7\n  # y\n",
        ),
        ("a:\n  s: |\n    x", "a.m", "a:\n  m: 7\n  s: |\n    x"),
        (
            "x: &x {b: 1}\na:\n  <<: *x\n",
            "a.m",
            "x: &x {b: 1}\na:\n  <<: *x\n  m: 7\n",
        ),
        ("a:\nb: []\n", "a.m", "a: {m: 7}\nb: []\n"),
        ("a:\nb: []\n", "b.0.m", "a:\nb: [{m: 7}]\n"),
    ]);
}

#[test]
fn an_entry_is_added_between_braces_in_their_layout() {
    assert_edits(&[
        (
            r#"{"a": {"b": 1}}"#,
            "a.c.m",
            r#"{"a": {"b": 1, "c": {"m": 7}}}"#,
        ),
        (r#"{"a":{}}"#, "a.m", r#"{"a":{"m":7}}"#),
        ("a: [ # x\n ]", "a.0.m", "a: [{m: 7} # x\n ]"),
        ("a: {b: 1} # x\n", "a.m", "a: {b: 1, m: 7} # x\n"),
        (
            "{\n  \"b\": 1 # x\n}",
            "m",
            "{\n  \"b\": 1, # x\n  \"m\": 7\n}",
        ),
        (
            "{\r\n\t\"b\": 1,\r\n}",
            "c.m",
            "{\r\n\t\"b\": 1,\r\n\t\"c\": {\r\n\t\t\"m\": 7\r\n\t},\r\n}",
        ),
        (
            "{\"a\": [{\n  \"b\": 1}]}",
            "a.0.m",
            "{\"a\": [{\n  \"b\": 1,\n  \"m\": 7}]}",
        ),
    ]);
}

#[test]
fn a_shared_tagged_or_ambiguous_value_is_refused() {
    assert_refusals(&[
        ("a:\n  m: &size 1\nb: *size\n", 2, "anchor"),
        ("b: &spec {m: 1}\na: *spec\n", 2, "alias"),
        ("b: &spec {m: 1}\na:\n  <<: *spec\n", 1, "merged"),
        ("a:\n  m: !Ref Size\n", 2, "tag"),
        ("a:\n  m: 1\n  m: 2\n", 3, "twice"),
        ("a: ${ALL}\n", 1, "something else"),
    ]);
}

#[test]
fn a_broken_file_is_refused_at_its_line() {
    assert_refusals(&[
        ("", 1, "empty"),
        ("a:\n  m: 1\n b: 2\n", 3, "not valid"),
        ("{\n\"a\": 1\n\"b\": 2\n}", 3, "not valid"),
        ("{\n// note\n\"a\": 1\n}", 2, "comments"),
        ("a: 1\n{% if x %}\nb: 2\n{% endif %}\n", 2, "template"),
        (
            "{\"a\": 1,\n%{ if x }\n\"b\": 2\n%{ endif }\n}",
            2,
            "template",
        ),
        ("a: 1\n---\na: 2\n", 3, "second document"),
        ("a: &a [*a]\n", 1, "holds it"),
    ]);
}

#[test]
fn deep_nesting_and_alias_bombs_are_refused() {
    let level = |n: usize| format!("l{n}: &l{n} [{}]\n", format!("*l{},", n - 1).repeat(10));
    let bomb = format!("l0: &l0 x\n{}", (1..30).map(level).collect::<String>());
    let nested = format!("{}1{}", "[".repeat(100), "]".repeat(100));
    assert_refusals(&[(&bomb, 7, "500000 values"), (&nested, 1, "64 levels")]);
}

#[test]
fn numbers_are_read_as_yaml_1_1_reads_them() {
    let document =
        Document::parse("[1_000, 010, '010', 0x10, 0, 1.5, -1, 1e3, _1]".into()).unwrap();
    let numbers: Vec<_> = document
        .root
        .items()
        .unwrap()
        .iter()
        .map(Node::whole_number)
        .collect();
    assert_eq!(
        numbers,
        [
            Some(1000),
            Some(8),
            Some(10),
            Some(16),
            Some(0),
            None,
            None,
            None,
            None
        ]
    );
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<u32>().prop_map(Value::from),
        r"[\PC\n\t]{0,8}".prop_map(Value::from)
    ];
    let value = leaf.prop_recursive(3, 20, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::btree_map("[a-c]", inner, 0..3).prop_map(|map| json!(map)),
        ]
    });
    prop::collection::btree_map("[a-c]", value, 0..3).prop_map(|map| json!(map))
}

/// Generates a few random lines of YAML, which usually do not form a valid file.
fn any_lines() -> impl Strategy<Value = String> {
    let line = concat!(
        r" {0,4}(- )?([abm]:|\? a|<<:)? ?",
        r"(1|é|\|\+?|>-|&x|\*x|!t|\{\}|\[\]|\{a: 1,?\}|\{m\}|\[a: 1\]|'q'|\$\{v\}|~|\{|\})?",
        r"( # c)?\r?\n",
    );
    let lines = prop::collection::vec(prop::string::string_regex(line).unwrap(), 1..5);
    (lines, any::<bool>()).prop_map(|(lines, trim)| {
        if trim {
            lines.concat().trim_end().into()
        } else {
            lines.concat()
        }
    })
}

proptest! {
    #![proptest_config(crate::seeded(3000))]

    #[test]
    fn json_stays_json_with_just_that_value_set(
        before in any_json(),
        path in "[a-c](\\.[a-c01]){0,2}",
        text in "[ -#%-z]{0,6}",
        layout in 0..3,
    ) {
        let source = match layout {
            0 => before.to_string(),
            1 => format!("{before:#}"),
            _ => format!("{before:#}\n").replace("\n  ", "\r\n\t"),
        };
        let edit = edit(&path, Content::Text(text.clone()));
        let mut expected = before;
        let slot = edit.path.steps().iter().try_fold(&mut expected, |value, step| match step {
            Step::Key(key) if value.is_null() || value.is_object() => Some(&mut value[key]),
            Step::Index(0) if value.is_null() => {
                *value = json!([null]);
                value.get_mut(0)
            }
            Step::Index(index) => {
                let items = value.as_array_mut()?;
                if *index == items.len() {
                    items.push(Value::Null);
                }
                items.get_mut(*index)
            }
            Step::Key(_) => None,
        });
        let edited = Document::parse(source).unwrap().with_edits(&[edit]);
        match slot {
            Some(slot) if !slot.is_object() && !slot.is_array() => {
                *slot = text.into();
                let actual: Value = serde_json::from_str(&edited.unwrap().text).unwrap();
                prop_assert_eq!(actual, expected);
            }
            _ => prop_assert!(edited.is_err()),
        }
    }

    #[test]
    fn any_text_is_edited_or_refused_and_keeps_its_comments(
        source in any_lines(),
        path in "[abm](\\.[am01]){0,2}",
    ) {
        if let Ok(edited) = set(&source, &path) {
            prop_assert_eq!(edited.matches("# c").count(), source.matches("# c").count());
            prop_assert_eq!(set(&edited, &path).unwrap(), edited);
        }
    }
}

#[test]
fn an_item_is_added_to_a_list_like_those_before_it() {
    assert_edits(&[
        ("a: [1]", "a.1", "a: [1, 7]"),
        ("a:\n- 'x' # c\nb: 1", "a.1", "a:\n- 'x' # c\n- '7'\nb: 1"),
        (
            "a:\r\n  - k: 1\r\n    l: 2\r\n",
            "a.1.m",
            "a:\r\n  - k: 1\r\n    l: 2\r\n  - m: 7\r\n",
        ),
        (
            "{\"a\": [\n  {\"k\": 1}\n]}",
            "a.1.m",
            "{\"a\": [\n  {\"k\": 1},\n  {\"m\": 7}\n]}",
        ),
    ]);
}

#[test]
fn a_list_is_narrowed_and_words_are_replaced_in_place() {
    let path = edit("a", Content::Number(0)).path;
    let edited = |text: &str, edit| {
        Document::parse(text.into())
            .unwrap()
            .with_edits(&[edit])
            .unwrap()
            .text
    };
    assert_eq!(
        edited("a:\n- 'x'\n- y\nb: 1", Edit::keep_only(&path, vec![], "z")),
        "a:\n- 'z'\nb: 1"
    );
    assert_eq!(
        edited(
            "a: \"-v ${D}:/d -m 2g --shm 2g\"",
            Edit::replace_words(&path, "-m 2g", "-m 3g".into())
        ),
        "a: \"-v ${D}:/d -m 3g --shm 2g\""
    );
}
