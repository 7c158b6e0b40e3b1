//! These tests hold every command that sizes memory to the same answer on the same history.

use std::{fs::File, time::Duration};

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;
use snugfit_engine::{
    advice::{ResourceRequest, WORTHWHILE_SAVING, decide},
    resource::{Measure, Resource},
    sizing::{Goal, Sizing},
};
use snugfit_proto::{Bytes, MilliCpu, Name, Outcome, Profile, Workload};

use crate::support::{CommandExt, Sandbox, jobs::memory_mib, run_of};

/// A workload's runs, all of which had the same request.
#[derive(Clone, Debug)]
struct History {
    request_mib: u64,
    /// The peak in MiB and the outcome of each run, oldest first.
    runs: Vec<(u64, Outcome)>,
    tasks_per_job: usize,
}

impl History {
    /// Returns the runs, oldest first. No two of them overlap.
    fn profiles(&self) -> Vec<Profile> {
        let runs = self.runs.iter().enumerate();
        runs.map(|(index, &(peak_mib, outcome))| self.profile(index, peak_mib, outcome))
            .collect()
    }

    fn profile(&self, index: usize, peak_mib: u64, outcome: Outcome) -> Profile {
        let mut run = run_of("w", peak_mib, 1);
        run.workload = Workload::named(Some("alice"), "w");
        run.platform = Name::fit("grid-engine");
        run.job_id = Some(Name::fit(&(index / self.tasks_per_job).to_string()));
        run.task_id = Some(Name::fit(&(index % self.tasks_per_job).to_string()));
        run.started_at += Duration::from_hours(index as u64);
        run.outcome = outcome;
        run.memory.rss_sum = run.memory.peak;
        run.memory.address_space = run.memory.peak;
        run.allowance.requested_memory = Some(Bytes::mib(self.request_mib));
        run.allowance.requested_cpus = Some(MilliCpu::cpus(1));
        run
    }

    /// Returns what the engine decides for each task of a job that has `tasks` tasks, in MiB.
    fn decision(&self, tasks: usize) -> u64 {
        let newest_first: Vec<_> = self.profiles().into_iter().rev().collect();
        let goal = Goal {
            tasks: tasks as u32,
            ..Goal::default()
        };
        let sizing = Sizing::from_runs(&newest_first, &[Measure::Need], goal);
        let request = ResourceRequest::from_amount(Some(Bytes::mib(self.request_mib)));
        let decision = decide(request, None, sizing.estimate(Resource::Memory)).unwrap();
        decision.value.bytes().unwrap().whole_mib()
    }

    /// Returns what a job file should hold after the advice. A negligible cut is not worth an edit.
    fn in_file(&self, tasks: usize) -> u64 {
        let (decided, request) = (self.decision(tasks), self.request_mib);
        let is_negligible =
            decided < request && decided as f64 > request as f64 * (1.0 - WORTHWHILE_SAVING);
        if is_negligible { request } else { decided }
    }

    fn sandbox(&self) -> Sandbox {
        Sandbox::new().with_runs(self.profiles())
    }
}

/// The sizes stay below one GiB. The report prints those exactly, and they miss no common machine,
/// which the Nextflow config would otherwise adjust for.
fn any_history() -> impl Strategy<Value = History> {
    let outcome = prop_oneof![
        30 => Just(Outcome::Succeeded),
        1 => Just(Outcome::OutOfMemory),
        1 => Just(Outcome::TimedOut),
    ];
    let runs = prop::collection::vec((70..200_u64, outcome), 8..20);
    (150..480_u64, runs, 2..8_usize).prop_map(|(request_mib, runs, tasks_per_job)| History {
        request_mib,
        runs,
        tasks_per_job,
    })
}

/// Returns the memory that a job file holds once its advice is followed.
fn advised(sandbox: &Sandbox, name: &str, text: impl ToString) -> u64 {
    sandbox.write(name, text.to_string());
    let words = format!("advise {name} --workload w --scope alice --format json");
    let result = sandbox.recommend(&words).result();
    if result["status"] == "no_advice" {
        assert_eq!(
            result["findings"][0]["code"], "only-lower-bounds",
            "{result}"
        );
        return result["current"]["memory_mib"].as_u64().unwrap();
    }
    memory_mib(&result)
}

fn for_kubernetes_job(sandbox: &Sandbox, request_mib: u64, tasks: usize) -> u64 {
    let limits = json!({"memory": format!("{request_mib}Mi"), "cpu": "1"});
    let pod = json!({"podProperties": {"containers": [{"resources": {"limits": limits}}]}});
    let job = json!({
        "jobName": "w",
        "jobQueue": "q",
        "jobDefinition": "w",
        "arrayProperties": {"size": tasks},
        "eksPropertiesOverride": pod,
    });
    advised(sandbox, "job.json", job)
}

fn for_grid_engine_script(sandbox: &Sandbox, request_mib: u64, tasks: usize) -> u64 {
    let script = format!("#!/bin/sh\n#$ -l h_rss={request_mib}M\n#$ -t 1-{tasks}\n");
    advised(sandbox, "qsub.sh", script)
}

fn for_slurm_script(sandbox: &Sandbox, request_mib: u64, tasks: usize) -> u64 {
    let script = format!("#!/bin/sh\n#SBATCH --mem={request_mib}M\n#SBATCH --array=1-{tasks}\n");
    advised(sandbox, "sbatch.sh", script)
}

/// Returns the memory that the verifier suggests, or `None` if it leaves the job alone.
fn from_verifier(sandbox: &Sandbox, request_mib: u64, tasks: usize) -> Option<u64> {
    let submission = format!(
        "START\nPARAM USER alice\nPARAM N w\nPARAM l_hard h_rss={request_mib}M\n\
         PARAM t_min 1\nPARAM t_max {tasks}\nPARAM t_step 1\nBEGIN\nQUIT\n"
    );
    sandbox.write("submission", submission);
    let mut verifier = sandbox.recommend_command("jsv --deadline-ms 60000");
    let answer = verifier
        .stdin(File::open(sandbox.path("submission")).unwrap())
        .ran()
        .exits(0);
    number_after(&answer.stdout, "h_rss=")
}

fn number_after(text: &str, marker: &str) -> Option<u64> {
    let (_, rest) = text.split_once(marker)?;
    let mut digits = rest.split(|c: char| !c.is_ascii_digit());
    digits.next()?.parse().ok()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 20,
        ..ProptestConfig::with_cases(16)
    })]

    #[test]
    fn every_command_gives_the_same_answer(history in any_history()) {
        let sandbox = history.sandbox();
        let (request, tasks) = (history.request_mib, history.tasks_per_job);
        let (decided, in_file) = (history.decision(tasks), history.in_file(tasks));

        prop_assert_eq!(for_kubernetes_job(&sandbox, request, tasks), in_file);
        prop_assert_eq!(for_grid_engine_script(&sandbox, request, tasks), in_file);
        prop_assert_eq!(for_slurm_script(&sandbox, request, tasks), in_file);

        // The verifier is silent on any doubt, so it has to answer only if every run succeeded.
        sandbox.recommend("jsv --refresh --consumable job").exits(0);
        let has_no_doubt = history.runs.iter().all(|&(_, outcome)| outcome == Outcome::Succeeded);
        match from_verifier(&sandbox, request, tasks) {
            Some(answer) => prop_assert_eq!(answer, in_file),
            None => prop_assert!(in_file == request || !has_no_doubt),
        }

        let config = sandbox.recommend("nextflow --policy safe --min-memory 1MiB").exits(0).stdout;
        prop_assert_eq!(number_after(&config, "memory = { ["), Some(decided));

        // With no job file, the report sizes by the strictest measure, by which any failure blocks
        // a cut.
        sandbox.recommend("report --output page.html").exits(0);
        let reported = number_after(&sandbox.read("page.html"), "━ advice ").unwrap();
        prop_assert!(reported == decided || (!has_no_doubt && reported == request.max(decided)));

        // The backtest sizes each task as a job of one, so it is asked about one further task.
        sandbox.spool([history.profile(history.runs.len(), 100, Outcome::Succeeded)]);
        sandbox.recommend("backtest --decisions decisions.csv").exits(0);
        let decisions = sandbox.read("decisions.csv");
        let last_attempts = decisions.trim_end().rsplit(',').nth(2).unwrap();
        prop_assert_eq!(last_attempts, Bytes::mib(history.decision(1)).0.to_string());
    }
}

#[test]
fn the_verifier_gives_a_large_array_the_headroom_that_its_script_gets() {
    let runs = (0..10).map(|index| (1050 + index * 11, Outcome::Succeeded));
    let history = History {
        request_mib: 8192,
        runs: runs.collect(),
        tasks_per_job: 1,
    };
    let sandbox = history.sandbox();
    sandbox.recommend("jsv --refresh --consumable job").exits(0);
    let [single, array] = [1, 5000].map(|tasks| for_grid_engine_script(&sandbox, 8192, tasks));
    assert!(single < array);
    assert_eq!(from_verifier(&sandbox, 8192, 1), Some(single));
    assert_eq!(from_verifier(&sandbox, 8192, 5000), Some(array));
}

#[test]
fn a_nextflow_process_gets_the_headroom_of_as_many_tasks_as_its_trace_shows() {
    let first_attempt_and_decision = |peak_mib: u64| {
        let history = History {
            request_mib: 16_384,
            runs: vec![(peak_mib, Outcome::Succeeded); 10],
            tasks_per_job: 10,
        };
        assert!(history.decision(1) < history.decision(10));
        let mut trace = String::from("name\tstatus\texit\trealtime\tpeak_rss\n");
        for task in 0..10 {
            trace += &format!("ALIGN ({task})\tCOMPLETED\t0\t1h\t{peak_mib} MB\n");
        }
        let sandbox = Sandbox::new().with("trace.txt", trace);
        let config = sandbox
            .recommend("nextflow trace.txt --policy safe")
            .exits(0)
            .stdout;
        (
            number_after(&config, "memory = { [").unwrap(),
            history.decision(10),
        )
    };
    let (first_attempt, decision) = first_attempt_and_decision(4500);
    assert_eq!(first_attempt, decision);
    // This decision just misses a machine of 2 GiB, which is no reason to give up the headroom.
    let (first_attempt, decision) = first_attempt_and_decision(1050);
    assert!(first_attempt >= decision, "{first_attempt} {decision}");
}

/// A command that read only the newest runs would miss the old one, and the others would not.
#[test]
fn an_old_run_with_a_large_address_space_counts_however_many_runs_follow_it() {
    let history = History {
        request_mib: 65_536,
        runs: vec![(1000, Outcome::Succeeded); 1001],
        tasks_per_job: 1,
    };
    let mut runs = history.profiles();
    runs[0].memory.address_space = Some(Bytes::mib(30_000));
    let lines: String = runs.iter().map(Profile::to_json_line).collect();
    let sandbox = Sandbox::new().with("runs.jsonl", lines);
    sandbox.recommend("import runs.jsonl").exits(0);
    assert!(advised(&sandbox, "qsub.sh", "#!/bin/sh\n#$ -l h_vmem=64G\n") > 30_000);
}
