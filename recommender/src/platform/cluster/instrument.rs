//! This module makes the edits that name a script's workload, and that add the wrapper: a line
//! with which the script runs itself again under the agent.

use std::{borrow::Cow, env, path::Path};

use snugfit_engine::finding::{Code, Finding};
use snugfit_proto::Workload;

use super::{
    directives::{Directives, NewDirective, first_command_line},
    script::Script,
};
use crate::{
    document::{Edit, lines::numbered},
    platform::{
        self, InstrumentOptions, Wrap,
        launch::{COLLECTOR_VARIABLE, HOME_VARIABLE},
    },
};

/// This variable holds the path of the script that is already under the agent. Each job has its own
/// copy of its script, so a job that inherits the variable from its submitter is still measured.
const GUARD_VARIABLE: &str = "SNUGFIT_WRAPPED";
const BOURNE_SHELLS: [&str; 5] = ["sh", "bash", "dash", "ksh", "zsh"];

/// Returns the edits that `options` ask for, or the finding that says why one cannot be made.
pub(super) fn edits(script: &Script, options: &InstrumentOptions) -> Result<Vec<Edit>, Finding> {
    let mut edits = Vec::new();
    if let Some(name) = &options.name {
        edits.push(name_workload(script, name)?);
    }
    if let Some(wrap) = &options.wrap {
        edits.push(add_wrapper(script, wrap).map_err(WrapError::into_finding)?);
    }
    Ok(edits)
}

fn name_workload(script: &Script, name: &str) -> Result<Edit, Finding> {
    let refusal = |reason: &str| {
        Finding::new(Code::CannotInstrument, reason).fix("give the job that name instead")
    };
    let is_allowed = |c: char| c.is_alphanumeric() || "._-/+".contains(c);
    if !name.chars().all(is_allowed) {
        let reason = "a directive can hold only a name of letters, digits and . _ - / +";
        return Err(refusal(reason));
    }
    let variable = Workload::VARIABLE;
    if let Some(old) = script.directives.get(variable) {
        return Ok(script.replace_value(variable, old, name.into()));
    }
    match script.dialect.variable_directive(&script.directives) {
        NewDirective::StartsWith(start) => {
            Ok(script.add_directive(variable, format!("{start}{variable}={name}")))
        }
        NewDirective::Impossible { reason } => Err(refusal(&reason)),
    }
}

/// The reason why a script cannot be given the wrapper.
#[derive(Debug, thiserror::Error)]
enum WrapError {
    #[error("it names no shell")]
    NoShell,
    #[error("{0} is no Bourne shell")]
    OtherInterpreter(String),
    #[error("a path holds a control character")]
    ControlCharacter,
    #[error("its first line is a command")]
    NoHeader,
}

impl WrapError {
    fn into_finding(self) -> Finding {
        let fix = match self {
            Self::NoShell => "start it with #!/bin/bash, if that is its shell",
            _ => "submit a shell script that runs it, and wrap that",
        };
        let message = format!("this script cannot be wrapped, since {self}");
        Finding::new(Code::CannotWrap, message).at(1).fix(fix)
    }
}

/// Returns the edit that adds the wrapper, or that replaces the one that the script has.
fn add_wrapper(script: &Script, wrap: &Wrap) -> Result<Edit, WrapError> {
    let wrapper = wrapper_line(script, wrap)?;
    let text = script.text();
    let guard = guard_test();
    if let Some((number, old)) = numbered(text).find(|(_, line)| line.starts_with(&guard)) {
        let edit = Edit::replace_in_line(text, number, 0..old.len(), "wrapper", wrapper);
        return Ok(edit);
    }
    let header_length = first_command_line(text) - 1;
    if header_length == 0 {
        return Err(WrapError::NoHeader);
    }
    // The wrapper goes below the directives of every scheduler. A script may be written for
    // several, and some of them read nothing below a command.
    let mut last_directive = 1;
    for (number, line) in numbered(text).take(header_length) {
        let mut prefixes = platform::markers().filter_map(|markers| markers.directive);
        if prefixes.any(|prefix| line.starts_with(prefix)) {
            last_directive = number;
        }
    }
    let edit = Edit::insert_line_after(text, last_directive, "wrapper", wrapper);
    Ok(edit)
}

/// Returns the words with which every wrapper starts.
fn guard_test() -> String {
    format!(r#"[ "${{{GUARD_VARIABLE}-}}""#)
}

fn wrapper_line(script: &Script, wrap: &Wrap) -> Result<String, WrapError> {
    let interpreter = interpreter(script);
    let Some((&shell, shell_flags)) = interpreter.split_first() else {
        return Err(WrapError::NoShell);
    };
    if !is_bourne_shell(shell) {
        return Err(WrapError::OtherInterpreter(shell.into()));
    }

    // A scheduler may run a script with the queue's shell, whatever the first line says. `$BASH`
    // therefore counts before the shell that the script names.
    let shell = shell.replace(['"', '$', '`', '}', '\\'], "");
    let mut shell_command = format!(r#""${{BASH:-{shell}}}""#);
    for flag in shell_flags {
        shell_command += &format!(" {}", quoted(flag));
    }
    let mut variables = format!(r#"{GUARD_VARIABLE}="$0""#);
    if let Some(home) = home_folder(wrap) {
        variables += &format!(" {HOME_VARIABLE}={}", quoted(&home));
    }
    if let Some(collector) = &wrap.collector {
        variables += &format!(" {COLLECTOR_VARIABLE}={}", quoted(collector));
    }
    let agent = agent_path(wrap);
    let agent = quoted(&agent);
    let arguments = wrap.agent_arguments().join(" ");

    // The script goes on by itself if it is already wrapped, or if it or the agent cannot be found.
    let guard = guard_test();
    let exceptions = format!(r#"{guard} = "$0" ] || [ ! -f "$0" ] || [ ! -x {agent} ]"#);
    let line = format!(
        r#"{exceptions} || {variables} exec {agent} {arguments} {shell_command} "$0" "$@""#
    );
    if line.contains(char::is_control) {
        return Err(WrapError::ControlCharacter);
    }
    Ok(line)
}

/// Returns the program that runs the script, followed by its flags.
fn interpreter(script: &Script) -> Vec<&str> {
    let mut words = Vec::new();
    if let Some((_, first_line)) = numbered(script.text()).next()
        && let Some(command) = first_line.strip_prefix("#!")
    {
        words.extend(command.split_whitespace());
    }
    if words.first().is_some_and(|word| word.ends_with("/env")) {
        let after_env = words.into_iter().skip(1);
        words = after_env.skip_while(|word| word.starts_with('-')).collect();
    }
    match script.directives.get(Directives::SHELL) {
        Some(shell) if words.first() != Some(&shell.text.as_str()) => vec![&shell.text],
        _ => words,
    }
}

fn is_bourne_shell(path: &str) -> bool {
    let Some(name) = Path::new(path).file_name() else {
        return false;
    };
    BOURNE_SHELLS.iter().any(|shell| name == *shell)
}

/// Returns the agent that the user has named, or else the one beside this program.
fn agent_path(wrap: &Wrap) -> String {
    if let Some(agent) = &wrap.agent {
        return agent.clone();
    }
    match env::current_exe() {
        Ok(program) => program
            .with_file_name("snugfit-agent")
            .display()
            .to_string(),
        Err(_) => Wrap::DEFAULT_AGENT.into(),
    }
}

/// Returns the absolute path of the folder for the job's profiles, unless it is the default one. A
/// job does not inherit this program's environment, and its profiles have to end up where this
/// program looks for them.
fn home_folder(wrap: &Wrap) -> Option<String> {
    let home = match (&wrap.home, env::var(HOME_VARIABLE)) {
        (Some(home), _) => home.clone(),
        (None, Ok(home)) if !home.is_empty() => home,
        (None, _) => return None,
    };
    match std::path::absolute(&home) {
        Ok(path) => Some(path.display().to_string()),
        Err(_) => Some(home),
    }
}

fn quoted(word: &str) -> Cow<'_, str> {
    shlex::try_quote(word).unwrap_or_default()
}
