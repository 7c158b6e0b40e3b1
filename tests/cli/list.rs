//! These tests cover an administrator's questions: who wastes what, in which period, and which names
//! belong together.

use serde_json::{Value, json};

use crate::support::{
    Sandbox, eventually,
    jobs::{assert_finding, cluster_sample, finding},
};

const GROUPS: &str = "[groups]\nalign = \"align_S*\"\n";

/// Returns a history in which carol used 1 of 64 CPUs for a day in December, and dave used 2 of
/// 16 GiB for four hours in December and for four days in June.
fn cluster() -> Sandbox {
    let sandbox = Sandbox::new().with("sacct.txt", cluster_sample("slurm-sacct-users.txt"));
    sandbox.recommend("import sacct.txt").exits(0);
    sandbox
}

/// Returns the given fields of each row that `list` prints.
fn listed(sandbox: &Sandbox, flags: &str, fields: &[&str]) -> Value {
    let output = sandbox
        .recommend(&format!("list --format json {flags}"))
        .exits(0)
        .json();
    let rows = output["groups"]
        .as_array()
        .or(output["workloads"].as_array());
    let cells = |row: &Value| Value::from_iter(fields.iter().map(|field| row[field].clone()));
    rows.unwrap().iter().map(cells).collect()
}

#[test]
fn idle_cpus_count_as_waste_and_the_request_stands_beside_the_use() {
    let sandbox = cluster();
    let rows = listed(&sandbox, "", &["workload", "requested_cpus"]);
    assert_eq!(
        rows,
        json!([["idle64", 64.0], ["align_S002", 1.0], ["align_S001", 1.0]])
    );
    for words in ["list", "show idle64"] {
        let text = sandbox.recommend(words).exits(0).stdout;
        assert!(
            text.contains("3600/4096 MiB") && text.contains("0.96/64"),
            "{text}"
        );
    }
}

#[test]
fn runs_are_added_up_by_user_account_and_partition_within_a_period() {
    let sandbox = cluster();
    for (by, first, second) in [
        ("user", "carol", "dave"),
        ("account", "chem", "bio"),
        ("partition", "big", "batch"),
    ] {
        let rows = listed(&sandbox, &format!("--by {by}"), &["name", "runs"]);
        assert_eq!(rows, json!([[first, 1], [second, 3]]));
    }
    let fields = ["runs", "unused_gib_hours", "memory_used_percent"];
    let of_dave = |flags: &str| listed(&sandbox, &format!("--scope dave {flags}"), &fields);
    assert_eq!(
        of_dave("--by user --since 2026-12-01"),
        json!([[2, 56.0, 12.5]])
    );
    assert_eq!(of_dave("--since 2026-12-02"), json!([[1, 28.0, 12.5]]));
    assert_eq!(of_dave("--until 2026-12-01"), json!([[1, 1344.0, 12.5]]));
    sandbox
        .recommend("list --since 2026-12-01 --until 2026-11-01")
        .exits(2)
        .says("later than");
}

#[test]
fn the_sites_prices_decide_the_order_and_the_dollars() {
    let prices = "[prices]\nusd_per_gib_hour = 0.5\nusd_per_cpu_hour = 0\n";
    let sandbox = cluster().with("snugfit.toml", prices);
    let rows = listed(&sandbox, "--by user", &["name", "waste_usd"]);
    assert_eq!(rows[0], json!(["dave", 700.0]));
    sandbox.recommend("report --output r.html").exits(0);
    let page = sandbox.read("r.html");
    assert!(
        page.contains("$0.5 for a GiB-hour") && page.contains("$700"),
        "{page}"
    );
    for bad in ["-1", "nan", "1e300", "0"] {
        sandbox.write("snugfit.toml", prices.replace("0.5", bad));
        sandbox
            .recommend("list")
            .exits(2)
            .says("prices: each price");
    }
}

#[test]
fn a_suggested_group_works_when_it_is_pasted_and_changes_no_stored_run() {
    let script = "#!/bin/sh\n#SBATCH -J align_S003 --mem=16G\nwork\n";
    let sandbox = cluster().with("job.sh", script);
    let result = sandbox.advise("job.sh --scope dave");
    assert_finding(
        &result,
        "no-history",
        r#""align" = "align_S[0-9][0-9][0-9]""#,
    );
    let text = sandbox.recommend("list").stdout;
    sandbox.write("snugfit.toml", &text[text.find("[groups]").unwrap()..]);

    let rows = listed(&sandbox, "--scope dave", &["workload", "runs"]);
    assert_eq!(rows, json!([["align", 3]]));
    assert!(!sandbox.recommend("list").stdout.contains("[groups]"));
    let result = sandbox.advise("job.sh --scope dave");
    assert_eq!(
        (&result["workload"], &result["evidence"]["runs"]),
        (&json!("align"), &json!(3))
    );
    assert_eq!(result["written"], true);
    let shown = sandbox.recommend("show align_S001 --format json").json();
    let jobs = shown["profiles"]
        .as_array()
        .unwrap()
        .iter()
        .map(|run| run["job_id"].clone());
    assert_eq!(Value::from_iter(jobs), json!(["102", "101", "103"]));
    assert_eq!(sandbox.export("--workload align_S002").len(), 2);
}

#[test]
fn a_group_is_listed_in_order_across_pages_and_its_largest_member_decides_the_size() {
    let mut trace = String::from("workload,started_at,duration_s,peak_memory_bytes\n");
    for index in 0..1200_u64 {
        let peak = if index == 7 { 8_u64 << 30 } else { 1 << 30 };
        trace += &format!(
            "align_S{},2026-12-01T00:{:02}:{:02}Z,60,{peak}\n",
            index % 350,
            index / 60,
            index % 60
        );
    }
    let sandbox = Sandbox::new()
        .with("trace.csv", trace)
        .with("snugfit.toml", GROUPS);
    sandbox.recommend("import trace.csv").exits(0);
    assert_eq!(
        listed(&sandbox, "--since 2026-12-01T00:05Z", &["runs"]),
        json!([[900]])
    );
    sandbox.write("job.sh", "#!/bin/sh\n#SBATCH -J align_S9999 --mem=64G\n");
    let evidence = &sandbox.advise("job.sh")["evidence"];
    assert_eq!(
        (&evidence["runs"], &evidence["peak_memory_mib"]),
        (&json!(1200), &json!(8192))
    );
    sandbox.write("snugfit.toml", "[groups]\nalign = \"align_[\"\n");
    sandbox.recommend("list").exits(2).says("groups: ");
}

#[test]
fn the_report_has_the_same_groupings_and_period_and_a_private_page_for_each_user() {
    let sandbox = cluster().with("snugfit.toml", GROUPS);
    let strange = cluster_sample("slurm-sacct-users.txt")
        .replace("carol", "../<b>")
        .replace("100", "900");
    sandbox.write("strange.txt", strange);
    sandbox.recommend("import strange.txt").exits(0);
    sandbox
        .recommend("report --output all.html --by account --since 2026-12-01")
        .exits(0);
    let page = sandbox.read("all.html");
    assert!(
        page.contains("4 runs of 3 workloads, from 2026-12-01"),
        "{page}"
    );
    assert!(page.contains("Waste by account") && !page.contains("Waste by user"));

    sandbox
        .recommend("report --output pages --per-user")
        .exits(0)
        .says("3 users");
    let page = sandbox.read("pages/dave.html");
    assert!(
        page.contains("3 runs of 1 workload")
            && !page.contains("carol")
            && !page.contains("idle64")
    );
    assert!(
        sandbox
            .read("pages/%..%2F%3Cb%3E.html")
            .contains("../&lt;b&gt;")
    );
}

#[test]
fn accounting_lowers_cpus_only_as_far_as_its_mean_proves() {
    let advise = |options: &str, flags: &str| {
        let script = format!("#!/bin/sh\n#SBATCH -J idle64 --mem=8G {options}\nwork\n");
        cluster()
            .with("job.sh", script)
            .advise(&format!("job.sh --scope carol {flags}"))
    };
    // The mean is 0.958, so 20 CPUs add at most 4.8% to the run time.
    let result = advise("-c 64 --time=7-0", "");
    assert_eq!(result["recommended"]["cpu_milli"], 20_000);
    assert!(finding(&result, "idle-cpus").contains("at most 4.8% longer"));
    for (options, flags, cpus) in [
        ("-c 8", "", 8000),
        ("-c 64 --time=25:00:00", "", 64_000),
        ("-n 64", "", 64_000),
        ("-c 64", "--resources memory", 64_000),
        ("-c 64", "--max-slowdown 50%", 2000),
    ] {
        assert_eq!(
            advise(options, flags)["recommended"]["cpu_milli"],
            cpus,
            "{options} {flags}"
        );
    }
    assert_finding(
        &advise("-c 8", ""),
        "idle-cpus",
        "no run used more than 1.0",
    );
}

#[test]
fn metrics_name_only_as_many_workloads_as_the_operator_allows() {
    let sandbox = cluster();
    let mut collector = sandbox.collector("store");
    let odd = cluster_sample("slurm-sacct-users.txt").replace("idle64", "a\"b\\c");
    sandbox.write("odd.txt", odd);
    sandbox
        .recommend(&format!("import odd.txt {}", collector.flag()))
        .exits(0);
    for (flags, series) in [
        ("", vec![r#"{scope="",workload=""} 4.0"#]),
        (
            "--metrics-workloads 1",
            vec![
                r#"{scope="carol",workload="a\"b\\c"} 1.0"#,
                r#"{scope="",workload=""} 3.0"#,
            ],
        ),
    ] {
        drop(collector);
        collector = sandbox.collector_with("store", &format!("--metrics 127.0.0.1:0 {flags}"));
        eventually("the runs are counted", || {
            let metrics = collector.get("metrics");
            let lines = metrics
                .lines()
                .filter_map(|line| line.strip_prefix("snugfit_workload_runs"));
            lines.eq(series.iter().copied())
        });
    }
}

#[test]
fn a_mean_that_leaves_a_doubt_lowers_no_cpus() {
    let job = |id: u32, state: &str, elapsed: &str, cpu: &str, shape: &str| {
        let common = format!("{state}|2026-12-0{id}T00:00:00|{elapsed}|{cpu}|{shape}");
        format!("{id}|carol|{common}|8G||w\n{id}.batch||{common}||1G|batch\n")
    };
    let idle = job(1, "COMPLETED", "01:00:00", "00:01:00", "64|1");
    for (rows, cpus) in [
        (idle.clone(), 1),
        (
            idle.clone() + &job(2, "OUT_OF_MEMORY", "00:10:00", "00:10:00", "64|1"),
            64,
        ),
        (
            job(1, "CANCELLED", "10:00:00", "25-00:00:00", "64|1")
                + &idle
                    .replace("-01T", "-02T")
                    .replace("1|carol", "2|carol")
                    .replace("1.batch", "2.batch"),
            64,
        ),
        (job(1, "COMPLETED", "01:00:00", "00:00:00", "64|1"), 64),
        (job(1, "COMPLETED", "01:00:00", "00:01:00", "64|2"), 64),
        (job(1, "COMPLETED", "01:00:00", "01:00:00", "1|1"), 64),
    ] {
        let header =
            "JobID|User|State|Start|Elapsed|TotalCPU|AllocCPUS|NNodes|ReqMem|MaxRSS|JobName";
        let sandbox = Sandbox::new()
            .with("sacct.txt", format!("{header}\n{rows}"))
            .with(
                "job.sh",
                "#!/bin/sh\n#SBATCH -J w --mem=8G -c 64 -t 7-0\nwork\n",
            );
        sandbox.recommend("import sacct.txt").exits(0);
        let result = sandbox
            .recommend("job.sh --scope carol --format json")
            .result();
        let advised = result["recommended"]["cpu_milli"]
            .as_u64()
            .unwrap_or(64_000);
        assert_eq!(advised, cpus * 1000, "{rows}");
    }
}
