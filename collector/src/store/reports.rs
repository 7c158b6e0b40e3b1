//! The merge of a batch of reported profiles into a store.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use snugfit_proto::{Invalid, Profile, ProfileId, Receipt, Writer};

use super::{
    changes::{Changes, Contents},
    namesakes,
    record::Record,
    trust::{self, Conflict, Correction, Sender, Trust},
};

/// A stored profile stays under this many bytes. A larger value would push sled's pages into blob
/// files, which sled never syncs.
const MAX_STORED: usize = 4096;
/// The entry that names a report's token adds at most this many bytes to a profile.
const MAX_WRITER_BYTES: usize = 32;

/// A profile that someone asks a store to keep.
#[derive(Clone)]
pub(crate) struct Submission {
    pub(crate) profile: Profile,
    pub(crate) sender: Sender,
}

/// A store's answer to a [`Submission`].
#[derive(Clone)]
pub(crate) struct Answer {
    pub(crate) receipt: Receipt,
    pub(crate) correction: Option<Correction>,
}

impl From<Receipt> for Answer {
    fn from(receipt: Receipt) -> Self {
        Self {
            receipt,
            correction: None,
        }
    }
}

/// Returns the changes that merge `submissions` into a store, and an answer to each.
pub(super) fn plan<C: Contents>(
    store: &mut C,
    mut submissions: Vec<Submission>,
) -> Result<(Changes, Vec<Answer>), C::Error> {
    let now = Timestamp::now();
    // A correction may change a report's id, so it has to come before the stored profiles are loaded.
    let mut checks = Vec::with_capacity(submissions.len());
    for Submission { profile, sender } in &mut submissions {
        let check = validate(profile, sender.trust);
        checks.push(check.map(|()| trust::correct_report(profile, sender.trust, now)));
    }
    let mut batch = Batch {
        known: load_known(store, &submissions)?,
        earlier: BTreeMap::new(),
        now,
    };
    let mut answers = Vec::with_capacity(submissions.len());
    for (Submission { profile, sender }, check) in submissions.into_iter().zip(checks) {
        answers.push(match check {
            Ok(was_ahead) => batch.add(store, profile, &sender, was_ahead)?,
            Err(problem) => Receipt::Rejected(problem.to_string()).into(),
        });
    }
    let mut changes = Changes {
        added: Vec::with_capacity(batch.earlier.len()),
        ..Changes::default()
    };
    for (id, earlier) in batch.earlier {
        changes
            .added
            .extend(batch.known.remove(&id).map(|profile| *profile));
        changes.replaced.extend(earlier.map(|profile| *profile));
    }
    Ok((changes, answers))
}

fn validate(profile: &Profile, trust: Trust) -> Result<(), Invalid> {
    match trust {
        Trust::Exact => profile.validate_stored(MAX_STORED - 1),
        Trust::Full | Trust::AddOnly => profile.validate(),
    }
}

/// The state of a write while its reports are merged one by one.
struct Batch {
    /// The profiles that the reports may be merged with, as the write has left them so far. They
    /// are boxed, because a map moves its values around.
    known: BTreeMap<ProfileId, Box<Profile>>,
    /// This map has an entry for each id that changes, with the profile that it held before.
    earlier: BTreeMap<ProfileId, Option<Box<Profile>>>,
    now: Timestamp,
}

impl Batch {
    fn add<C: Contents>(
        &mut self,
        store: &mut C,
        mut report: Profile,
        sender: &Sender,
        was_ahead: bool,
    ) -> Result<Answer, C::Error> {
        report.id = namesakes::choose_id(&report, &self.known);
        let (mut report, conflict) = match self.merge(report, sender, was_ahead) {
            Ok(receipt) => {
                return Ok(Answer {
                    receipt,
                    correction: was_ahead.then_some(Correction::Clock),
                });
            }
            Err(refused) => *refused,
        };
        // The task's final report may yet be accepted, and would leave this checkpoint behind.
        if conflict == Conflict::LowerPeak && !report.is_final() {
            return Ok(Receipt::Duplicate.into());
        }
        report.id = trust::separate_id(&report.id, &report.workload);
        if !self.known.contains_key(&report.id) {
            for stored in store.profiles(vec![&report.id])? {
                self.known.insert(stored.id.clone(), stored.into());
            }
        }
        let id = report.id.clone();
        Ok(match self.merge(report, sender, was_ahead) {
            Ok(receipt) => Answer {
                receipt,
                correction: Some(Correction::StoredApart { id, conflict }),
            },
            Err(_) => Receipt::Rejected(conflict.to_string()).into(),
        })
    }

    /// Merges a report with what is known under its id. If the sender is not trusted to do that, the
    /// report is returned with the reason.
    fn merge(
        &mut self,
        mut report: Profile,
        sender: &Sender,
        was_ahead: bool,
    ) -> Result<Receipt, Box<(Profile, Conflict)>> {
        let (mut profile, receipt) = match self.known.get(&report.id) {
            None => (report.normalized(), Receipt::Stored),
            Some(known) => {
                if was_ahead && report.workload == known.workload {
                    trust::reuse_corrected_times(&mut report, known);
                }
                let merged = match sender.trust {
                    Trust::Exact | Trust::Full => Profile::clone(known).merge(report.clone()),
                    Trust::AddOnly => match trust::refine(known, &report) {
                        Ok(merged) => merged,
                        Err(conflict) => return Err(Box::new((report, conflict))),
                    },
                };
                let Some(changed) = fit_if_changed(known, merged) else {
                    return Ok(Receipt::Duplicate);
                };
                if sender.trust == Trust::AddOnly && trust::is_sealed(known, self.now) {
                    return Err(Box::new((report, Conflict::Sealed)));
                }
                (changed, Receipt::Merged)
            }
        };
        if let Some(token_id) = &sender.token_id {
            profile.add_writer(Writer {
                token_id: token_id.clone(),
                received_at: self.now,
            });
        }
        let id = profile.id.clone();
        let earlier = self.known.insert(id.clone(), profile.into());
        self.earlier.entry(id).or_insert(earlier);
        Ok(receipt)
    }
}

/// Returns the stored profiles that any of the `submissions` may have to be merged with.
fn load_known<C: Contents>(
    store: &mut C,
    submissions: &[Submission],
) -> Result<BTreeMap<ProfileId, Box<Profile>>, C::Error> {
    let reports = || submissions.iter().map(|submission| &submission.profile);
    let mut first_ids = Vec::new();
    let mut ranges = Vec::new();
    for report in reports().filter(|report| namesakes::may_have_namesakes(report)) {
        first_ids.push(namesakes::first_id(&report.id));
        ranges.push(namesakes::id_range(&report.id));
    }
    let ids: BTreeSet<&ProfileId> = reports()
        .map(|report| &report.id)
        .chain(&first_ids)
        .collect();
    let mut profiles = store.profiles(ids.into_iter().collect())?;
    if !ranges.is_empty() {
        profiles.extend(store.profiles_within(ranges)?);
    }
    let with_id = |profile: Profile| (profile.id.clone(), Box::new(profile));
    Ok(profiles.into_iter().map(with_id).collect())
}

/// Makes a merged profile small enough to store. Returns `None` if it adds nothing to `known`.
fn fit_if_changed(known: &Profile, mut merged: Profile) -> Option<Profile> {
    let mut encoded = merged.clone().encode();
    // The encoded forms are compared, because encoding rounds times to milliseconds.
    let encoded_known = known.clone().encode();
    if encoded != encoded_known && encoded.len() + MAX_WRITER_BYTES >= MAX_STORED {
        // Only these two lists can be long, and advice on memory needs neither.
        merged.timeline = None;
        merged.cpu.levels.clear();
        encoded = merged.clone().encode();
    }
    (encoded != encoded_known).then_some(merged)
}

#[cfg(test)]
mod tests {
    use snugfit_proto::{Bytes, CpuLevel, Machine, MilliCpu, Millis, Name, Source, Workload};

    use super::*;

    #[test]
    fn the_largest_report_stays_under_4_kib_whatever_is_merged_into_it() {
        let blank = Profile {
            id: Name::fit("task"),
            workload: Workload::named(None, "etl"),
            ..Profile::default()
        };
        let mut large = Profile {
            source: Source::Run,
            ..blank.clone()
        };
        while large.validate().is_ok() {
            large.cpu.levels.push(CpuLevel {
                cores: MilliCpu(0),
                duration: Millis(0),
            });
        }
        large.cpu.levels.pop();
        let name = || Some(Name::fit(&"x".repeat(999)));
        let mut names = Profile {
            job_id: name(),
            task_id: name(),
            user: name(),
            cluster: name(),
            account: name(),
            partition: name(),
            machine: Machine {
                machine_type: name(),
                arch: name(),
                kernel: name(),
                ..Machine::default()
            },
            ..blank
        };
        names.memory.peak = Some(Bytes(u64::MAX));
        names.input = Some(Bytes(u64::MAX));

        let merge = |known: &Profile, report| fit_if_changed(known, known.clone().merge(report));
        let merged = merge(&large, names.clone()).unwrap();
        assert_eq!(merged.memory.peak, names.memory.peak);
        assert!(merged.clone().encode().len() < MAX_STORED);
        assert_eq!(merge(&merged, large), None);
    }
}
