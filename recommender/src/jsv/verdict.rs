//! What a submission's memory should be. It is written out as a script, and advised on like one.

use std::path::Path;

use snugfit_proto::{Bytes, Workload};

use super::{Submission, snapshot};
use crate::{
    advice::{
        Decision, Stated,
        booking::{self, Needs},
    },
    catalog::{Catalog, Imported},
    document::{Document, file},
    platform::{self, File, FileId, Situation, Wishes},
    sizing::Target,
};

/// The names of jobs that were given none, which have nothing in common.
const NO_NAMES: [&str; 4] = ["STDIN", "QLOGIN", "QRLOGIN", "INTERACTIVE"];

pub(super) struct Correction {
    /// The whole of the new `l_hard`.
    pub(super) resources: String,
    pub(super) summary: String,
    /// A raise could leave the job with no host, so it is never more than a suggestion.
    pub(super) lowers_only: bool,
}

/// `None` for no change, and for any doubt.
pub(super) fn correction(
    job: &Submission,
    snapshot: &Path,
    scope: Option<&str>,
) -> Option<Correction> {
    let name = job
        .workload
        .as_deref()
        .or(job.get("N"))
        .or_else(|| job.get("CMDNAME")?.rsplit('/').next())?;
    if NO_NAMES.contains(&name) || job.get("CLIENT").is_some_and(|client| client != "qsub") {
        return None;
    }
    let (header, entry) =
        snapshot::look_up(snapshot, &Workload::named(scope.or(job.get("USER")), name))?;
    let file = |(index, text)| File {
        id: FileId(index),
        name: name.into(),
        document: Document::plain(text),
        is_context: index > 0,
    };
    let files: Vec<_> = [job.as_script()?]
        .into_iter()
        .chain(header.site.into_iter().filter(|text| !text.is_empty()))
        .enumerate()
        .map(file)
        .collect();
    let wishes = Wishes {
        consumable: header.consumable,
        seen: entry.booked,
        ..Wishes::default()
    };
    let situation = Situation {
        wishes: &wishes,
        catalog: &Catalog::new(Imported::default()),
    };
    let (_, unit) = platform::read(&files, situation)
        .into_iter()
        .next()?
        .ok()?
        .into_iter()
        .next()?;
    let booking = unit.request().booking()?;

    // Whoever asks for more than any run had may know of a larger input.
    let whole = booking.whole(booking.amounts.first()?)?;
    if booking.slots.count.get()? > entry.most_slots
        || entry.most_memory.is_none_or(|most| whole > most)
    {
        return None;
    }
    let target = |&(measure, size): &(_, Bytes)| {
        (
            measure,
            Target {
                least: size,
                ample: size,
                may_lower: true,
            },
        )
    };
    let needs = Needs {
        memory: entry.memory.iter().map(target).collect(),
        ..Needs::default()
    };
    let advice = booking::decide(booking, Stated::default(), &needs);
    let Decision::Change(change) = advice.decision else {
        return None;
    };
    let pairs = || {
        booking
            .amounts
            .iter()
            .zip(&change.amounts)
            .filter_map(|(amount, new)| Some((amount, (*new)?)))
    };
    let rewrite = unit.rewrite(&change);
    if rewrite.obstacle.is_some() || pairs().any(|(amount, _)| amount.value.written().is_none()) {
        return None;
    }
    let edits: Vec<_> = rewrite.edits.into_iter().map(|(_, edit)| edit).collect();
    let edited = files[0].document.edited(&edits).ok()?;
    let changes: Vec<_> = edits
        .iter()
        .filter_map(|edit| {
            Some(format!(
                "{}={} in place of {}",
                edit.path,
                edit.to,
                edit.from.as_ref()?
            ))
        })
        .collect();
    Some(Correction {
        resources: edited.text().lines().next()?.strip_prefix("#$ -l ")?.into(),
        summary: format!(
            "{}: {} runs show that {} in all is enough",
            changes.join(", "),
            entry.runs,
            change.request.memory
        ),
        lowers_only: pairs().all(|(amount, new)| Some(new) < amount.value.get()),
    })
}

impl Submission {
    fn get(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str)
    }

    fn as_script(&self) -> Option<String> {
        let is_one_word = |text: &&str| {
            !text.contains(|c: char| c.is_whitespace() || c.is_control() || "#'\"".contains(c))
        };
        let mut script = format!("#$ -l {}\n", self.get("l_hard").filter(is_one_word)?);
        if let Some(name) = self.get("pe_name") {
            let count = |key| self.get(key)?.parse::<u32>().ok();
            script += &format!(
                "#$ -pe {} {}-{}\n",
                Some(name).filter(is_one_word)?,
                count("pe_min")?,
                count("pe_max")?
            );
        }
        let commands = self.commands().unwrap_or_default();
        let commands = commands
            .lines()
            .filter(|line| !line.trim_start().starts_with('#'));
        Some(commands.fold(script, |script, line| script + line + "\n"))
    }

    /// For the heap that they set. The server runs as another user, maybe on a host without the file.
    fn commands(&self) -> Option<String> {
        let is_script_here = self.get("CONTEXT") == Some("client") && self.get("b") != Some("y");
        file::read(
            Path::new(self.get("CMDNAME").filter(|_| is_script_here)?)
                .canonicalize()
                .ok()
                .filter(|path| path.is_file())?
                .as_path(),
        )
        .ok()
    }
}
