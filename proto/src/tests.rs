use jiff::{SignedDuration, Timestamp};
use proptest::{option, prelude::*, test_runner::RngSeed};
use prost::Message;

use crate::*;

fn report(source: Source, revision: u32, outcome: Outcome, peak_mib: u64) -> Profile {
    Profile {
        id: Name::fit("task"),
        workload: Workload::named(None, "etl"),
        source,
        revision,
        outcome,
        memory: MemoryUse {
            peak: Some(Bytes::mib(peak_mib)),
            peak_basis: PeakBasis::Need,
            ..MemoryUse::default()
        },
        ..Profile::default()
    }
}

prop_compose! {
    /// Generates a report whose fields come from small sets of values, so that reports often tie.
    fn any_report()(
        (source, revision, outcome, basis) in (0..4i32, 0..3u32, 0..8i32, 0..5i32),
        [peak, rss_sum, limit, input]
            in prop::array::uniform4(option::of((0..3u64).prop_map(Bytes))),
        (oom_kills, updated_at) in (option::of(0..2u32), 0..2i64),
        (peak_is_lower_bound, peak_may_be_missed) in any::<(bool, bool)>(),
        (name, cores, time) in ("[aé\"]", 0..900_000u32, 0..1u64 << 40),
    ) -> Profile {
        let cores = MilliCpu(cores);
        let duration = Millis(time);
        Profile {
            workload: Workload::named(None, &name),
            updated_at: Timestamp::from_millisecond(updated_at).unwrap(),
            duration,
            oom_kills,
            job_id: limit.map(|_| Name::fit(&name)),
            machine: Machine { memory_total: input, ..Machine::default() },
            memory: MemoryUse {
                peak,
                peak_basis: basis.into(),
                peak_is_lower_bound,
                peak_may_be_missed,
                rss_sum,
                ..MemoryUse::default()
            },
            cpu: CpuUse { levels: vec![CpuLevel { cores, duration }], ..CpuUse::default() },
            disk: DiskUse { peak: limit, filled: rss_sum, ..DiskUse::default() },
            gpu: GpuUse { peak_memory: input, watched: peak.map(|_| duration), busy_percent: vec![revision as u8], ..GpuUse::default() },
            allowance: Allowance {
                limit_memory: limit,
                requested_memory: input,
                booked: source.into(),
                ..Allowance::default()
            },
            input,
            timeline: peak.map(|peak| Timeline {
                step: duration,
                memory: vec![peak],
                cpu: vec![cores],
            }),
            ..report(source.into(), revision, outcome.into(), 0)
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        ..ProptestConfig::with_cases(2000)
    })]

    #[test]
    fn merge_ignores_order_and_repeats(a in any_report(), b in any_report(), c in any_report()) {
        let all = a.clone().merge(b.clone()).merge(c.clone());
        prop_assert_eq!(&all, &c.merge(b.clone()).merge(a.clone()));
        prop_assert_eq!(&all, &all.clone().merge(b));
        prop_assert_eq!(a.clone().merge(a.clone()), a.normalized());
    }

    #[test]
    fn merge_loses_no_kill(a in any_report(), b in any_report()) {
        let killed = a.ran_out_of_memory() || b.ran_out_of_memory();
        let read = a.merge(b).as_read_at(Timestamp::UNIX_EPOCH);
        prop_assert_eq!(read.outcome == Outcome::OutOfMemory, killed);
    }

    #[test]
    fn json_and_protobuf_lose_nothing(profile in any_report()) {
        prop_assert_eq!(&Profile::from_json(profile.to_json_line().as_bytes()).unwrap(), &profile);
        let bytes = v1::Profile::from(profile.clone()).encode_to_vec();
        let message = v1::Profile::decode(bytes.as_slice()).unwrap();
        prop_assert_eq!(Profile::try_from(message).unwrap(), profile);
    }

    #[test]
    fn any_text_fits_a_distinct_name(text in "(?s).{0,300}") {
        let name: Name = Name::fit(&text);
        prop_assert!(Name::<256>::try_from(name.to_string()).is_ok());
        prop_assert_ne!(name, Name::fit(&format!("{text}\n")));
    }
}

#[test]
fn a_late_checkpoint_adds_its_peak_but_never_replaces_a_final_profile() {
    let last = report(Source::Run, 2, Outcome::Succeeded, 100);
    let merged = last.merge(report(Source::Watch, 9, Outcome::Running, 120));
    assert_eq!(merged, report(Source::Run, 2, Outcome::Succeeded, 120));
}

#[test]
fn an_import_with_cache_neither_replaces_the_need_nor_is_lost() {
    let mut imported = report(Source::Import, 5, Outcome::Failed, 900);
    imported.memory.peak_basis = PeakBasis::WithCache;
    let merged = imported.merge(report(Source::Run, 1, Outcome::Succeeded, 100));
    assert_eq!(merged.outcome, Outcome::Succeeded);
    assert_eq!(merged.memory.peak, Some(Bytes::mib(100)));
    assert_eq!(merged.memory.with_cache, Some(Bytes::mib(900)));
}

#[test]
fn a_running_task_is_lost_after_five_minutes_of_silence() {
    let after = |seconds| {
        let now = Timestamp::UNIX_EPOCH + SignedDuration::from_secs(seconds);
        let read = report(Source::Run, 1, Outcome::Running, 1).as_read_at(now);
        (read.outcome, read.memory.peak_is_lower_bound)
    };
    assert_eq!(after(299), (Outcome::Running, true));
    assert_eq!(after(300), (Outcome::Lost, true));
}

#[test]
fn the_schedulers_reason_wins_where_the_agent_cannot_know_it() {
    use Outcome::{Failed, Lost, OutOfMemory, Preempted, Running, Succeeded, TimedOut, Unknown};
    // The columns are the agent's outcome, the scheduler's, and the one that readers see.
    for (measured, imported, expected) in [
        (Failed, TimedOut, TimedOut),
        (Succeeded, TimedOut, TimedOut),
        (Running, TimedOut, TimedOut),
        (OutOfMemory, TimedOut, OutOfMemory),
        (Failed, Preempted, Preempted),
        (Succeeded, Preempted, Succeeded),
        (Failed, Succeeded, Failed),
        (Succeeded, Succeeded, Succeeded),
        (Lost, Failed, Failed),
        (Unknown, Succeeded, Succeeded),
    ] {
        let merged = report(Source::Run, 1, measured, 100)
            .merge(report(Source::Import, 1, imported, 90))
            .as_read_at(Timestamp::MAX);
        let is_whole = measured == Succeeded && imported == Succeeded;
        assert_eq!(
            (merged.outcome, merged.memory.peak_is_lower_bound),
            (expected, !is_whole),
            "{measured:?} and {imported:?}"
        );
    }
}

#[test]
fn a_retry_is_recognised_however_its_platform_counts() {
    let is_retry = |platform, attempt| {
        let profile = Profile {
            platform: Name::fit(platform),
            attempt: Some(attempt),
            ..Profile::default()
        };
        profile.is_retry()
    };
    for (platform, first) in [("gcp-batch", 0), ("aws-batch", 1), ("nextflow", 1)] {
        assert!(!is_retry(platform, first), "{platform}");
        assert!(is_retry(platform, first + 1), "{platform}");
    }
}

#[test]
fn ids_keep_their_spelling_and_their_parts_apart() {
    let id = |job, task| {
        let platform = "gcp-batch";
        ProfileId::scheduled(ScheduledTask {
            platform,
            job,
            task,
            ..ScheduledTask::default()
        })
    };
    assert_eq!(id("etl-1f0c", "3").as_str(), "gcp-batch//etl-1f0c/3//0");
    assert_ne!(id("a/b", "c"), id("a", "b/c"));
}

#[test]
fn json_from_a_later_release_is_read_unless_its_schema_is_newer() {
    let line = report(Source::Run, 1, Outcome::Failed, 1).to_json_line();
    let widened = line.replace("\"failed\"", "\"evicted\",\"gpu_bytes\":1");
    assert_eq!(
        Profile::from_json(widened.as_bytes()).unwrap().outcome,
        Outcome::Unknown
    );
    let newer = line.replace("\"schema\":1", "\"schema\":2");
    assert!(matches!(
        Profile::from_json(newer.as_bytes()),
        Err(JsonError::Newer(2))
    ));
}

#[test]
fn what_only_the_other_agent_knew_is_kept() {
    let mut watched = report(Source::Watch, 3, Outcome::Succeeded, 120);
    watched.job_id = Some(Name::fit("j"));
    watched.machine.machine_type = Some(Name::fit("e2"));
    watched.memory.peak_may_be_missed = true;
    let merged = watched
        .clone()
        .merge(report(Source::Run, 1, Outcome::Succeeded, 100));
    assert_eq!(
        merged,
        Profile {
            source: Source::Run,
            revision: 1,
            ..watched
        }
    );
}

#[test]
fn a_launchers_small_heap_does_not_outrank_the_main_programs() {
    let with_heap = |outcome, limit_percent, max_mib, live_mib| {
        let mut profile = report(Source::Run, 1, outcome, 100);
        profile.memory.heap = Some(Heap {
            runtime: Runtime::Jvm,
            limit_percent,
            max: Some(Bytes::mib(max_mib)),
            live: Some(Bytes::mib(live_mib)),
            was_full: false,
        });
        profile
    };
    let launcher = with_heap(Outcome::Running, Some(25), 16_000, 10);
    let main = with_heap(Outcome::Succeeded, None, 8000, 3000);
    assert_eq!(launcher.merge(main.clone()), main);
}

#[test]
fn a_failed_step_is_not_hidden_by_a_later_one() {
    let later = Profile {
        updated_at: Timestamp::MAX,
        ..report(Source::Run, 1, Outcome::Succeeded, 1)
    };
    assert_eq!(
        later
            .merge(report(Source::Run, 1, Outcome::Failed, 1))
            .outcome,
        Outcome::Failed
    );
}
