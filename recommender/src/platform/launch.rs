//! How a task is started, and the edits that name it and put it under the agent.

use snugfit_engine::finding::{Code, Finding};
use snugfit_proto::Workload;

use super::{FileId, Rewrite, edit_target::EditTarget, field::Field};
use crate::document::{Edit, Path};

/// What `recommend instrument` was asked for.
pub(crate) struct InstrumentOptions {
    /// From `--workload`, so it replaces a name in the file.
    pub(crate) name: Option<String>,
    /// For a job that has no name of its own.
    pub(crate) default_name: String,
    pub(crate) wrap: Option<Wrap>,
}

#[derive(Clone)]
pub(crate) struct Wrap {
    pub(crate) agent: Option<String>,
    pub(crate) home: Option<String>,
    pub(crate) collector: Option<String>,
}

impl Wrap {
    pub(super) const USUAL_AGENT: &str = "/usr/local/bin/snugfit-agent";
}

const VARIABLES: [&str; 3] = [Workload::VARIABLE, "SNUGFIT_HOME", "SNUGFIT_COLLECTOR"];

#[derive(Clone)]
pub(super) struct Launch {
    /// Each of [`VARIABLES`] where it is set, or can be set in a map.
    variables: [Option<EditTarget>; 3],
    /// The name and the value of the next items of a list.
    additions: Vec<[EditTarget; 2]>,
    /// Or why there is none to wrap.
    command: Result<Command, &'static str>,
    /// The first folder that outlives the task.
    mount: Option<String>,
    line: usize,
}

#[derive(Clone)]
pub(super) struct Command {
    entry_point: Option<EditTarget>,
    words: Path,
    first_word: Option<String>,
    is_empty: bool,
}

impl Command {
    pub(super) fn read(
        entry_point: Option<Field<'_>>,
        words: &Field<'_>,
    ) -> Result<Self, &'static str> {
        let entry_point =
            entry_point.filter(|field| field.text().is_some() || field.is_placeholder());
        let is_hidden =
            words.parameter.is_some() || (words.is_placeholder() && words.text().is_none());
        if is_hidden
            || entry_point
                .as_ref()
                .is_some_and(|field| field.literal().is_none())
        {
            return Err("a placeholder hides its command");
        } else if entry_point.is_none()
            && words
                .first()
                .text()
                .is_none_or(|word| word.starts_with('-'))
        {
            return Err("only its image knows its command");
        }
        let first_word = entry_point
            .as_ref()
            .unwrap_or(&words.first())
            .text()
            .map(String::from);
        let is_empty = words.items().is_empty();
        Ok(Self {
            entry_point: entry_point.map(|field| field.edit_target()),
            words: words.path.clone(),
            first_word,
            is_empty,
        })
    }

    fn wrapped(&self, agent: &str) -> Vec<Edit> {
        let words = match self.entry_point.as_ref().and(self.first_word.as_deref()) {
            Some(program) => ["run", "--", program],
            None => [agent, "run", "--"],
        };
        let entry_point = self.entry_point.iter().map(|spot| spot.text(agent));
        entry_point
            .chain(Edit::prepend(&self.words, &words, self.is_empty))
            .collect()
    }
}

impl Launch {
    /// `maps` hold variables by name. The first that has one counts, and new ones go in the last.
    pub(super) fn with_maps(
        maps: &[Field<'_>],
        command: Result<Command, &'static str>,
        mount: Option<&str>,
        line: usize,
    ) -> Self {
        let spot = |name| {
            let entries = || maps.iter().map(|map| map.entry(name));
            entries()
                .find(Field::is_set)
                .or(entries().next_back())
                .map(|field| field.edit_target())
        };
        Self {
            variables: VARIABLES.map(spot),
            additions: Vec::new(),
            command,
            mount: mount.map(String::from),
            line,
        }
    }

    /// Each item of `list` has a name and a value.
    pub(super) fn with_list(
        list: &Field<'_>,
        command: Result<Command, &'static str>,
        mount: Option<&str>,
    ) -> Self {
        let spot = |name| {
            Some(
                list.items()
                    .iter()
                    .rfind(|item| item.peek("name").text() == Some(name))?
                    .peek("value")
                    .edit_target(),
            )
        };
        let addition =
            |skipped| ["name", "value"].map(|key| list.past_end(skipped).peek(key).edit_target());
        let additions = (0..VARIABLES.len())
            .filter(|_| !list.is_placeholder())
            .map(addition)
            .collect();
        Self {
            variables: VARIABLES.map(spot),
            additions,
            command,
            mount: mount.map(String::from),
            line: list.line,
        }
    }

    /// `own_name` is the workload that `recommend` looks for as the file stands.
    pub(super) fn instrument(
        &self,
        file: FileId,
        own_name: Option<&str>,
        wish: &InstrumentOptions,
    ) -> (Rewrite, Vec<Finding>) {
        let [is_named, has_home, has_collector] = self
            .variables
            .each_ref()
            .map(|spot| spot.as_ref().is_some_and(|spot| spot.is_set));
        if self.additions.is_empty() && self.variables.iter().any(Option::is_none) {
            let refusal = Finding::new(
                Code::CannotInstrument,
                "a function or a placeholder makes this list of variables",
            )
            .at(self.line);
            return (
                Rewrite::default(),
                vec![refusal.fix(format!("add {} to it yourself", Workload::VARIABLE))],
            );
        }
        let name = wish
            .name
            .clone()
            .or((!is_named).then(|| own_name.unwrap_or(&wish.default_name).to_owned()));
        let Some(Wrap {
            agent,
            home,
            collector,
        }) = &wish.wrap
        else {
            return (
                Rewrite::in_file(file, self.set([name, None, None])),
                Vec::new(),
            );
        };
        let agent = agent.as_deref().unwrap_or(Wrap::USUAL_AGENT);
        let command = match &self.command {
            Ok(command) => command,
            Err(why) => {
                let refusal = Finding::new(
                    Code::CannotWrap,
                    format!("this task cannot be wrapped, since {why}"),
                )
                .at(self.line);
                let fix = format!(
                    "start its work with `{agent} run --` yourself, or use `snugfit-agent watch`"
                );
                return (Rewrite::default(), vec![refusal.fix(fix)]);
            }
        };
        let in_mount = self
            .mount
            .as_ref()
            .filter(|_| !has_home)
            .map(|mount| format!("{}/snugfit", mount.trim_end_matches('/')));
        let home = home.clone().or(in_mount);
        let mut findings = Vec::new();
        if home.is_none() && collector.is_none() && !has_home && !has_collector {
            let message =
                "no writable bucket or share was found, so the task's profiles will vanish with it";
            findings.push(
                Finding::new(Code::ProfilesVanish, message)
                    .at(self.line)
                    .fix("give --home with a folder in one, or give --collector"),
            );
        }
        let mut edits = self.set([name, home, collector.clone()]);
        if !command
            .first_word
            .as_ref()
            .is_some_and(|word| word == agent || word.ends_with("snugfit-agent"))
        {
            edits.extend(command.wrapped(agent));
            let entry_point = if command.entry_point.is_some() {
                ""
            } else {
                ", and any ENTRYPOINT in it must run its arguments"
            };
            findings.push(Finding::new(
                Code::AgentNeeded,
                format!("the image must hold the agent at {agent}{entry_point}"),
            ));
        }
        (Rewrite::in_file(file, edits), findings)
    }

    fn set(&self, values: [Option<String>; 3]) -> Vec<Edit> {
        let (mut edits, mut additions) = (Vec::new(), self.additions.iter());
        for ((name, spot), value) in VARIABLES.into_iter().zip(&self.variables).zip(values) {
            match (value, spot) {
                (None, _) => {}
                (Some(value), Some(spot)) => edits.push(spot.text(&value)),
                (Some(value), None) => edits.extend(
                    additions
                        .next()
                        .into_iter()
                        .flat_map(|[key, spot]| [key.text(name), spot.text(&value)]),
                ),
            }
        }
        edits
    }
}
