//! This module describes how a container's task is started, and makes the edits that name its
//! workload and put its command under the agent.

use snugfit_engine::finding::{Code, Finding};
use snugfit_proto::Workload;

use super::{FileId, Rewrite, edit_target::EditTarget, field::Field};
use crate::document::{Edit, Path};

pub(super) const HOME_VARIABLE: &str = "SNUGFIT_HOME";
pub(super) const COLLECTOR_VARIABLE: &str = "SNUGFIT_COLLECTOR";
/// Instrumenting a task may set each of these variables.
const VARIABLES: [&str; 3] = [Workload::VARIABLE, HOME_VARIABLE, COLLECTOR_VARIABLE];

/// What `recommend instrument` was asked for.
pub(crate) struct InstrumentOptions {
    /// The workload's name from `--workload`, which replaces any name in the file.
    pub(crate) name: Option<String>,
    /// The workload's name for a job that has no name of its own.
    pub(crate) default_name: String,
    /// How to put the task under the agent, or `None` if its command is to stay as it is.
    pub(crate) wrap: Option<Wrap>,
}

/// The user's choices for running a task under the agent.
#[derive(Clone)]
pub(crate) struct Wrap {
    /// The path of the agent where the task runs.
    pub(crate) agent: Option<String>,
    /// The folder in which the agent is to keep its profiles.
    pub(crate) home: Option<String>,
    /// The address of the collector to which the agent is to send its profiles.
    pub(crate) collector: Option<String>,
    /// Whether the agent is to print the task's use as it ends.
    pub(crate) prints_summary: bool,
}

impl Wrap {
    pub(super) const DEFAULT_AGENT: &str = "/usr/local/bin/snugfit-agent";

    /// Returns the words that go between the agent and the task's command.
    pub(super) fn agent_arguments(&self) -> &'static [&'static str] {
        if self.prints_summary {
            &["run", "--summary", "--"]
        } else {
            &["run", "--"]
        }
    }
}

/// The command that a container runs.
#[derive(Clone)]
pub(super) struct Command {
    /// The place of the entry point, if the file sets one.
    entry_point: Option<EditTarget>,
    /// The path of the list of words. They are the entry point's arguments if there is one.
    words: Path,
    has_words: bool,
    /// The program that is run, which is the entry point or else the first word.
    program: Option<String>,
}

impl Command {
    /// Reads the command. The error is a clause that tells the user why it cannot be wrapped.
    pub(super) fn read(
        entry_point: Option<Field<'_>>,
        words: &Field<'_>,
    ) -> Result<Self, &'static str> {
        let entry_point =
            entry_point.filter(|field| field.text().is_some() || field.is_placeholder());
        let are_words_hidden =
            words.parameter.is_some() || (words.is_placeholder() && words.text().is_none());
        let is_entry_point_hidden = entry_point.as_ref().is_some_and(Field::is_placeholder);
        if are_words_hidden || is_entry_point_hidden {
            return Err("a placeholder hides its command");
        }
        let program = match (&entry_point, words.first().text()) {
            (Some(entry_point), _) => entry_point.text(),
            (None, Some(word)) if !word.starts_with('-') => Some(word),
            (None, _) => return Err("only its image knows its command"),
        };
        Ok(Self {
            entry_point: entry_point.as_ref().map(Field::edit_target),
            words: words.path.clone(),
            has_words: !words.items().is_empty(),
            program: program.map(String::from),
        })
    }

    fn is_under_agent(&self, agent: &str) -> bool {
        let program = self.program.as_deref();
        program.is_some_and(|program| program == agent || program.ends_with("snugfit-agent"))
    }

    /// Returns the edits that put `AGENT run --` before the command.
    fn wrap(&self, agent: &str, arguments: &[&str]) -> Vec<Edit> {
        let prepend = |words: &[&str]| Edit::prepend(&self.words, words, !self.has_words);
        let (Some(entry_point), Some(program)) = (&self.entry_point, &self.program) else {
            return prepend(&[&[agent], arguments].concat());
        };
        let mut edits = vec![entry_point.text(agent)];
        edits.extend(prepend(&[arguments, &[program]].concat()));
        edits
    }
}

/// How a task is started: its variables, its command and the storage that it mounts.
#[derive(Clone)]
pub(super) struct Launch {
    /// Each of [`VARIABLES`], in the same order.
    variables: [Variable; 3],
    /// The places of the items that can be appended, if the variables are a list.
    new_items: Vec<NewItem>,
    /// The task's command, or a clause that tells the user why it cannot be wrapped.
    command: Result<Command, &'static str>,
    /// The first mounted folder whose contents outlive the task.
    mount: Option<String>,
    line: usize,
}

#[derive(Clone)]
struct Variable {
    name: &'static str,
    /// The place of the variable's value, or `None` if a list needs a new item for it.
    target: Option<EditTarget>,
}

impl Variable {
    fn is_set(&self) -> bool {
        self.target.as_ref().is_some_and(|target| target.is_set)
    }
}

/// The places of the name and the value of an item that a list of variables does not have yet.
#[derive(Clone)]
struct NewItem {
    name: EditTarget,
    value: EditTarget,
}

/// The values to write to a task's variables. `None` leaves a variable as it is.
#[derive(Default)]
struct NewValues {
    workload: Option<String>,
    home: Option<String>,
    collector: Option<String>,
}

impl Launch {
    /// Describes a task whose variables are in `maps` from names to values. The first map that has
    /// a variable counts, and a new variable goes in the last map.
    pub(super) fn with_maps(
        maps: &[Field<'_>],
        command: Result<Command, &'static str>,
        mount: Option<&str>,
        line: usize,
    ) -> Self {
        let variable = |name| {
            let existing = maps.iter().find(|map| map.entry(name).is_set());
            let map = existing.or(maps.last());
            let target = map.map(|map| map.entry(name).edit_target());
            Variable { name, target }
        };
        Self {
            variables: VARIABLES.map(variable),
            new_items: Vec::new(),
            command,
            mount: mount.map(String::from),
            line,
        }
    }

    /// Describes a task whose variables are a `list` of items that each have a name and a value.
    /// The last item with a variable's name counts.
    pub(super) fn with_list(
        list: &Field<'_>,
        command: Result<Command, &'static str>,
        mount: Option<&str>,
    ) -> Self {
        let items = list.items();
        let variable = |name| {
            let has_name = |item: &&Field<'_>| item.peek("name").text() == Some(name);
            let item = items.iter().rfind(has_name);
            let target = item.map(|item| item.peek("value").edit_target());
            Variable { name, target }
        };
        let mut new_items = Vec::new();
        if !list.is_placeholder() {
            for offset in 0..VARIABLES.len() {
                let item = list.appended_item(offset);
                new_items.push(NewItem {
                    name: item.peek("name").edit_target(),
                    value: item.peek("value").edit_target(),
                });
            }
        }
        Self {
            variables: VARIABLES.map(variable),
            new_items,
            command,
            mount: mount.map(String::from),
            line: list.line,
        }
    }

    /// Returns the edits that `options` ask for, and any findings about them. `current_name` is the
    /// workload that `recommend` looks for as the file stands.
    pub(super) fn instrument(
        &self,
        file: FileId,
        current_name: Option<&str>,
        options: &InstrumentOptions,
    ) -> (Rewrite, Vec<Finding>) {
        match self.edits(current_name, options) {
            Ok((edits, findings)) => (Rewrite::in_file(file, edits), findings),
            Err(refusal) => (Rewrite::default(), vec![refusal.at(self.line)]),
        }
    }

    fn edits(
        &self,
        current_name: Option<&str>,
        options: &InstrumentOptions,
    ) -> Result<(Vec<Edit>, Vec<Finding>), Finding> {
        let mut variables = self.variables.iter();
        if self.new_items.is_empty() && variables.any(|variable| variable.target.is_none()) {
            let message = "a function or a placeholder makes this list of variables";
            let fix = format!("add {} to it yourself", Workload::VARIABLE);
            return Err(Finding::new(Code::CannotInstrument, message).fix(fix));
        }
        let [workload, home, collector] = &self.variables;
        let mut values = NewValues {
            workload: options.name.clone(),
            ..NewValues::default()
        };
        if values.workload.is_none() && !workload.is_set() {
            values.workload = Some(current_name.unwrap_or(&options.default_name).into());
        }
        let Some(wrap) = &options.wrap else {
            return Ok((self.set_variables(values), Vec::new()));
        };

        let agent = wrap.agent.as_deref().unwrap_or(Wrap::DEFAULT_AGENT);
        let command = match &self.command {
            Ok(command) => command,
            Err(reason) => return Err(cannot_wrap(reason, agent)),
        };
        values.collector = wrap.collector.clone();
        values.home = match (&wrap.home, &self.mount) {
            (Some(folder), _) => Some(folder.clone()),
            (None, Some(mount)) if !home.is_set() => {
                Some(format!("{}/snugfit", mount.trim_end_matches('/')))
            }
            (None, _) => None,
        };
        let has_home = values.home.is_some() || home.is_set();
        let has_collector = values.collector.is_some() || collector.is_set();
        let mut findings = Vec::new();
        if !has_home && !has_collector {
            findings.push(profiles_vanish().at(self.line));
        }
        let mut edits = self.set_variables(values);
        if !command.is_under_agent(agent) {
            edits.extend(command.wrap(agent, wrap.agent_arguments()));
            findings.push(agent_needed(command, agent));
        }
        Ok((edits, findings))
    }

    fn set_variables(&self, values: NewValues) -> Vec<Edit> {
        let values = [values.workload, values.home, values.collector];
        let mut new_items = self.new_items.iter();
        let mut edits = Vec::new();
        for (variable, value) in self.variables.iter().zip(values) {
            let Some(value) = value else {
                continue;
            };
            if let Some(target) = &variable.target {
                edits.push(target.text(&value));
            } else if let Some(item) = new_items.next() {
                edits.push(item.name.text(variable.name));
                edits.push(item.value.text(&value));
            }
        }
        edits
    }
}

fn cannot_wrap(reason: &str, agent: &str) -> Finding {
    let message = format!("this task cannot be wrapped, since {reason}");
    let fix =
        format!("start its work with `{agent} run --` yourself, or use `snugfit-agent watch`");
    Finding::new(Code::CannotWrap, message).fix(fix)
}

fn profiles_vanish() -> Finding {
    let message =
        "no writable bucket or share was found, so the task's profiles will vanish with it";
    Finding::new(Code::ProfilesVanish, message)
        .fix("give --home with a folder in one, or give --collector")
}

fn agent_needed(command: &Command, agent: &str) -> Finding {
    let mut message = format!("the image must hold the agent at {agent}");
    if command.entry_point.is_none() {
        message += ", and any ENTRYPOINT in it must run its arguments";
    }
    Finding::new(Code::AgentNeeded, message)
}
