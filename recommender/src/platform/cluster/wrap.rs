//! The line that has a script run itself again under the agent.

use std::{borrow::Cow, env, path::Path};

use snugfit_engine::finding::{Code, Finding};
use snugfit_proto::Workload;

use super::{Script, first_command};
use crate::{
    document::{Edit, lines::numbered},
    platform::{InstrumentOptions, Wrap},
};

/// Holds the path of the script that is under the agent. Each job has its own copy of its script, so
/// a job that inherits this from the one that submitted it is still measured.
const GUARD: &str = "SNUGFIT_WRAPPED";
const SHELLS: [&str; 5] = ["sh", "bash", "dash", "ksh", "zsh"];

pub(super) fn edits(script: &Script, wish: &InstrumentOptions) -> Result<Vec<Edit>, Finding> {
    let name = wish.name.as_deref().map(|name| naming(script, name));
    let wrap = wish.wrap.as_ref().map(|wrap| wrapping(script, wrap));
    name.into_iter().chain(wrap).collect()
}

fn naming(script: &Script, name: &str) -> Result<Edit, Finding> {
    let refusal =
        |why: &str| Finding::new(Code::CannotInstrument, why).fix("give the job that name instead");
    let (text, variable) = (&script.text, Workload::VARIABLE);
    if !name
        .chars()
        .all(|c| c.is_alphanumeric() || "._-/+".contains(c))
    {
        return Err(refusal(
            "a directive can hold only a name of letters, digits and . _ - / +",
        ));
    }
    match script.directives.get(variable) {
        Some(old) => Ok(Edit::replace_in_line(
            text,
            old.line,
            old.range(),
            variable,
            name.into(),
        )),
        None if script.directives.get("--export").is_some() => {
            Err(refusal("the script has its own --export"))
        }
        None => {
            let line = script.directives.last_in_header.unwrap_or(1);
            Ok(Edit::insert_line_after(
                text,
                line,
                variable,
                format!("{}{variable}={name}", script.dialect.export),
            ))
        }
    }
}

fn wrapping(script: &Script, wrap: &Wrap) -> Result<Edit, Finding> {
    let refusal = |why: String| {
        Finding::new(
            Code::CannotWrap,
            format!("this script cannot be wrapped, since {why}"),
        )
        .at(1)
        .fix("submit a shell script that runs it, and wrap that")
    };
    let text = &script.text;
    let interpreter = interpreter(script);
    let Some(&shell) = interpreter.first() else {
        return Err(refusal("it names no shell".into())
            .fix("start it with #!/bin/bash, if that is its shell"));
    };
    if !Path::new(shell)
        .file_name()
        .is_some_and(|name| SHELLS.iter().any(|known| name == *known))
    {
        return Err(refusal(format!("{shell} is no Bourne shell")));
    }
    let beside_us =
        env::current_exe().map(|own| own.with_file_name("snugfit-agent").display().to_string());
    let agent = wrap
        .agent
        .clone()
        .or(beside_us.ok())
        .unwrap_or(Wrap::USUAL_AGENT.into());
    // A job does not get our environment, and its profiles have to end up where we look.
    let home = wrap.home.clone().or(env::var("SNUGFIT_HOME")
        .ok()
        .filter(|home| !home.is_empty()));
    let home =
        home.map(|home| std::path::absolute(&home).map_or(home, |path| path.display().to_string()));
    let variables = [
        ("SNUGFIT_HOME", home),
        ("SNUGFIT_COLLECTOR", wrap.collector.clone()),
    ];
    let variables: String = variables
        .iter()
        .filter_map(|(name, value)| Some(format!(" {name}={}", quoted(value.as_ref()?))))
        .collect();
    let flags: String = interpreter
        .iter()
        .skip(1)
        .map(|flag| format!(" {}", quoted(flag)))
        .collect();
    // Grid Engine may run a script with the queue's shell, whatever its first line says.
    let (agent, shell) = (
        quoted(&agent),
        format!(
            "${{BASH:-{}}}",
            shell.replace(['"', '$', '`', '}', '\\'], "")
        ),
    );
    let line = format!(
        r#"[ "${{{GUARD}-}}" = "$0" ] || [ ! -f "$0" ] || [ ! -x {agent} ] || {GUARD}="$0"{variables} exec {agent} run -- "{shell}"{flags} "$0" "$@""#
    );
    if line.contains(char::is_control) {
        return Err(refusal("a path holds a control character".into()));
    }
    let start = format!("[ \"${{{GUARD}-}}\"");
    Ok(
        match (
            numbered(text).find(|(_, old)| old.starts_with(&start)),
            first_command(text),
        ) {
            (Some((number, old)), _) => {
                Edit::replace_in_line(text, number, 0..old.len(), "wrapper", line)
            }
            (None, 1) => return Err(refusal("its first line is a command".into())),
            (None, first) => {
                // A script may be for both schedulers, and sbatch reads nothing below a command.
                let header = numbered(text).take(first - 1);
                let directives = header
                    .filter(|(_, line)| line.starts_with("#$") || line.starts_with("#SBATCH"));
                Edit::insert_line_after(
                    text,
                    directives.last().map_or(1, |(number, _)| number),
                    "wrapper",
                    line,
                )
            }
        },
    )
}

/// With its flags.
fn interpreter(script: &Script) -> Vec<&str> {
    let shebang = numbered(&script.text)
        .next()
        .and_then(|(_, line)| line.strip_prefix("#!"));
    let mut words: Vec<_> = shebang.unwrap_or_default().split_whitespace().collect();
    if words.first().is_some_and(|word| word.ends_with("/env")) {
        words = words
            .into_iter()
            .skip(1)
            .skip_while(|word| word.starts_with('-'))
            .collect();
    }
    match script.directives.get("-S") {
        Some(shell) if words.first() != Some(&&*shell.text) => vec![&shell.text],
        _ => words,
    }
}

fn quoted(word: &str) -> Cow<'_, str> {
    shlex::try_quote(word).unwrap_or_default()
}
