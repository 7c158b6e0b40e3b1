//! This test has a real Prometheus scrape a collector, and run the queries of the Grafana dashboard.

use std::{fs, net::TcpListener, process::Stdio};

use serde_json::Value;

use crate::support::{
    CommandExt, Running, Sandbox, eventually, in_repository, jobs::cluster_sample,
};

#[test]
#[ignore = "system test"]
fn every_query_of_the_dashboard_has_an_answer() {
    let accounting = cluster_sample("slurm-sacct-users.txt").replace("idle64", "a\"b\\c");
    let sandbox = Sandbox::new().with("sacct.txt", accounting);
    let first = sandbox.collector("store");
    sandbox
        .recommend(&format!("import sacct.txt {}", first.flag()))
        .exits(0);
    drop(first);
    let collector = sandbox.collector_with("store", "--metrics 127.0.0.1:0 --metrics-workloads 2");
    let target = collector.metrics_address();
    sandbox.write(
        "prometheus.yml",
        format!("scrape_configs: [{{job_name: s, scrape_interval: 1s, static_configs: [{{targets: ['{target}']}}]}}]"),
    );
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let _prometheus = Running::start(
        sandbox
            .command("prometheus")
            .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"])
            .arg(format!("--web.listen-address={address}"))
            .stderr(Stdio::null()),
    );
    let ask = |query: &str| {
        let mut promtool = sandbox.command("promtool");
        promtool.args(["query", "instant", &format!("http://{address}"), query]);
        promtool.ran().stdout
    };
    eventually("the collector is scraped", || {
        ask("sum(snugfit_workload_runs)").contains("=> 4 ")
    });

    let dashboard = fs::read_to_string(in_repository("deploy/grafana-dashboard.json")).unwrap();
    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    for panel in dashboard["panels"].as_array().unwrap() {
        for target in panel["targets"].as_array().unwrap() {
            let answer = ask(target["expr"].as_str().unwrap());
            assert!(
                answer.contains("=>") && !answer.contains("NaN"),
                "{target}: {answer}"
            );
        }
    }
}
