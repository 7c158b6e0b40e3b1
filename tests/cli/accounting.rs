//! These tests cover the import of the schedulers' own accounting records.

use serde_json::{Value, json};

use crate::support::{
    Sandbox,
    jobs::{cluster_sample, definition},
    mib,
};

fn imported(contents: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("history", contents);
    sandbox.recommend("import history").exits(0);
    sandbox
}

/// Returns the outcome, the peak in MiB, the peak's basis and the requested MiB of the workload's
/// newest run.
fn summary(sandbox: &Sandbox, workload: &str) -> Value {
    let run = &sandbox.export(&format!("--workload {workload}"))[0];
    let size = |key: &str| run[key].is_u64().then(|| mib(&run[key]) as u64);
    json!([
        run["outcome"],
        size("peak_memory_bytes"),
        run["peak_basis"],
        size("requested_memory_bytes")
    ])
}

#[test]
fn the_accounting_file_and_qacct_agree() {
    let file = "ge-accounting-seed-YES.txt";
    let qacct = "ge-qacct-j-seed-YES.txt";
    for (first, second) in [(file, qacct), (qacct, file)] {
        let sandbox = imported(cluster_sample(first)).with("again", cluster_sample(second));
        assert_eq!(
            summary(&sandbox, "pe6_142M"),
            json!(["succeeded", 804, "summed_rss", 852])
        );
        assert_eq!(
            summary(&sandbox, "serial_800M"),
            json!(["failed", 204, "summed_rss", 800])
        );
        assert_eq!(
            summary(&sandbox, "sum_touched"),
            json!(["out_of_memory", 399, "summed_rss", 300])
        );
        let output = sandbox.recommend("import history again").exits(0).stdout;
        assert_eq!(
            output,
            "Profiles imported: 0. Known already: 24. Problems: 0.\n"
        );
    }
}

#[test]
fn kills_for_time_and_by_hand_are_not_taken_for_memory() {
    let sandbox = imported(cluster_sample("ge-accounting-misc.txt"));
    let outcomes = ["o_h_rt", "o_qdel", "o_exit137", "o_s_vmem"]
        .map(|name| summary(&sandbox, name)[0].clone());
    assert_eq!(
        json!(outcomes),
        json!(["timed_out", "failed", "failed", "out_of_memory"])
    );
    assert_eq!(summary(&sandbox, "o_spike")[1], 301);
}

#[test]
fn sacct_is_read_with_its_steps_and_units() {
    let sandbox = imported(cluster_sample("slurm-sacct-default.txt"));
    assert_eq!(
        summary(&sandbox, "percpu142"),
        json!(["succeeded", 807, "summed_rss", 852])
    );
    assert_eq!(
        summary(&sandbox, "mem142"),
        json!(["out_of_memory", 207, "summed_rss", 142])
    );
    assert_eq!(summary(&sandbox, "two_tasks")[1], 213);
    assert_eq!(summary(&sandbox, "two_steps")[1], 423);
    assert_eq!(summary(&sandbox, "a|b")[0], "succeeded");
    assert_eq!(sandbox.export("--workload ident").len(), 2);

    let bare_bytes = imported(cluster_sample("slurm-sacct-noconvert.txt"));
    assert_eq!(summary(&bare_bytes, "percpu142")[1], 807);
    let unsampled = imported(cluster_sample("slurm-sacct-poll30-nokill.txt"));
    assert_eq!(summary(&unsampled, "sum_touched")[1], Value::Null);
    let old = "JobID|State|AllocCPUS|ReqMem|MaxRSS|JobName\n1|COMPLETED|6|142Mc||w\n\
        1.batch|COMPLETED|6|142Mc|1G|batch\n";
    assert_eq!(
        summary(&imported(old), "w"),
        json!(["succeeded", 1024, "summed_rss", 852])
    );
}

#[test]
fn how_a_history_was_saved_makes_no_difference() {
    for name in [
        "ge-accounting-seed-YES.txt",
        "ge-qacct-j-seed-YES.txt",
        "slurm-sacct-default.txt",
    ] {
        let text = cluster_sample(name);
        let windows = format!(
            "\u{feff}# last month\r\n\r\n{}",
            text.replace('\n', "\r\n\r\n")
        );
        let wide: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let clean = imported(text).export("");
        assert_eq!(imported(windows).export(""), clean, "{name}");
        assert_eq!(imported(wide).export(""), clean, "{name}");
    }
}

#[test]
fn a_bad_record_is_reported_by_its_line_and_the_rest_are_kept() {
    let cases = [
        (
            "ge-accounting-seed-YES.txt",
            ":serial_800M:",
            ":serial:800M:",
            11,
        ),
        (
            "ge-qacct-j-seed-YES.txt",
            "jobnumber    2 ",
            "jobnumber    two ",
            11,
        ),
        (
            "slurm-sacct-default.txt",
            "|sum_touched|FAILED|",
            "|sum_touched|?|",
            15,
        ),
    ];
    for (name, old, new, kept) in cases {
        let text = cluster_sample(name);
        let above = &text[..text.find(old).unwrap()];
        let start = if name.contains("qacct") {
            &above[..above.rfind("qname").unwrap()]
        } else {
            above
        };
        let sandbox = Sandbox::new().with("history", text.replace(old, new));
        let line = start.matches('\n').count() + 1;
        sandbox
            .recommend("import history")
            .exits(2)
            .says(&format!("history:{line}: "));
        assert_eq!(sandbox.export("").len(), kept, "{name}");
    }
}

#[test]
fn a_job_with_parts_on_other_hosts_is_a_lower_bound_and_a_long_line_hides_none() {
    let sample = cluster_sample("ge-accounting-seed-YES.txt");
    let job = sample
        .lines()
        .find(|line| line.contains(":pe6_850M:"))
        .unwrap();
    let mut part: Vec<_> = job.split(':').collect();
    part[41] = "1.node02";
    let sandbox = Sandbox::new().with(
        "history",
        [job, &"x".repeat(2 << 20), &part.join(":")].join("\n"),
    );
    sandbox
        .recommend("import history")
        .exits(2)
        .says("history:2: this line is over 1 MiB");
    assert_eq!(sandbox.export("")[0]["peak_is_lower_bound"], true);
}

/// Imports a history that is saved as Latin-1, and checks that the line with its only `é` is the
/// only problem.
fn imported_as_latin_1(text: &str) -> Sandbox {
    let line = text[..text.find('é').unwrap()].matches('\n').count() + 1;
    let bytes: Vec<u8> = text.chars().map(|c| c.try_into().unwrap()).collect();
    let sandbox = Sandbox::new();
    sandbox.write("history", bytes);
    let ran = sandbox.recommend("import history").exits(2).says(&format!(
        "history:{line}: this is not UTF-8 text; save the file as UTF-8"
    ));
    assert!(ran.stdout.ends_with("Problems: 1.\n"), "{}", ran.stdout);
    sandbox
}

const TWO_SLURM_JOBS: &str = "JobID|State|NTasks|ReqMem|MaxRSS|JobName\n\
    1|COMPLETED||8G||first\n1.batch|COMPLETED|1||100M|batch\n1.0|COMPLETED|1||4000M|solver\n\
    2|COMPLETED||8G||second\n2.batch|COMPLETED|1||200M|batch\n";

#[test]
fn a_slurm_job_with_a_latin_1_name_is_left_out_with_its_steps() {
    let sandbox = imported_as_latin_1(&TWO_SLURM_JOBS.replace("second", "sécond"));
    assert_eq!(sandbox.export("").len(), 1);
    assert_eq!(
        summary(&sandbox, "first"),
        json!(["succeeded", 4100, "summed_rss", 8192])
    );
}

#[test]
fn a_slurm_job_that_lost_a_step_lowers_nothing_until_the_step_is_imported() {
    let long_name = "x".repeat(2 << 20);
    let overlong = Sandbox::new().with("history", TWO_SLURM_JOBS.replace("solver", &long_name));
    overlong.recommend("import history").exits(2);
    for sandbox in [
        imported_as_latin_1(&TWO_SLURM_JOBS.replace("solver", "solvér")),
        imported_as_latin_1(&TWO_SLURM_JOBS.replace("1.0|", "1é0|")),
        overlong,
    ] {
        assert_eq!(
            summary(&sandbox, "first"),
            json!(["succeeded", 100, "largest_process", 8192])
        );
        assert_eq!(
            summary(&sandbox, "second"),
            json!(["succeeded", 200, "summed_rss", 8192])
        );
        sandbox.write("job.json", definition(1.0, 16_000).to_string());
        let advice = sandbox.advise("job.json --workload first");
        assert_eq!(advice["status"], "no_advice");

        sandbox.write("history", TWO_SLURM_JOBS);
        sandbox.recommend("import history").exits(0);
        assert_eq!(
            summary(&sandbox, "first"),
            json!(["succeeded", 4100, "summed_rss", 8192])
        );
    }
}

#[test]
fn a_latin_1_line_costs_qacct_a_job_only_if_its_value_is_needed() {
    let sample = cluster_sample("ge-qacct-j-seed-YES.txt");
    let all = imported(&sample).export("");
    let mut without_first = all.clone();
    without_first.retain(|run| run["job_id"] != "9");
    assert_eq!(without_first.len(), all.len() - 1);
    let mut without_queue = all.clone();
    for run in without_queue.iter_mut().filter(|run| run["job_id"] == "9") {
        run.as_object_mut().unwrap().remove("partition");
    }
    let cases = [
        ("sum_touched", "sum_touché", &without_first),
        ("399.840MB", "399é840MB", &without_first),
        ("h_vmem=300M", "h_vmem=300M,site=é", &without_first),
        ("category", "catégory", &without_first),
        ("defaultdepartment", "département", &all),
        ("all.q", "général.q", &without_queue),
    ];
    for (old, new, kept) in cases {
        let sandbox = imported_as_latin_1(&sample.replacen(old, new, 1));
        assert_eq!(&sandbox.export(""), kept, "{new}");
    }
}

#[test]
fn a_parallel_task_with_a_latin_1_name_still_makes_its_job_a_lower_bound() {
    let sample = cluster_sample("ge-qacct-j-seed-YES.txt");
    let mut blocks = sample.split("=\n");
    let job = blocks.find(|block| block.contains("pe6_850M")).unwrap();
    let task = job.replace("\naccount", "\npe_taskid    1.nodé\naccount");
    let sandbox = imported_as_latin_1(&format!("{job}\n{task}"));
    assert_eq!(sandbox.export("")[0]["peak_is_lower_bound"], true);
}

#[test]
fn concatenated_histories_may_each_have_a_byte_order_mark() {
    for name in ["ge-accounting-seed-YES.txt", "slurm-sacct-default.txt"] {
        let text = cluster_sample(name);
        let twice = format!("\u{feff}{text}").repeat(2);
        assert_eq!(imported(twice).export(""), imported(text).export(""));
    }
}
