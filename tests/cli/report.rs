//! These tests cover the text of the HTML report. The system tests check its layout in a browser.

use snugfit_proto::{Bytes, MilliCpu};

use crate::support::{
    Sandbox,
    jobs::{runs, sized_mib},
};

fn text_of(page: &str) -> String {
    let body = page.split_once("<body>").unwrap().1;
    body.split('<')
        .filter_map(|part| part.split_once('>'))
        .map(|(_, text)| text)
        .collect::<Vec<_>>()
        .join("")
}

#[test]
fn the_sums_are_those_of_the_runs() {
    // The runs request four hours of the machine that sets the rate, which costs $0.388472 an hour.
    let mut asked = runs(8192, 2);
    for run in &mut asked {
        run.allowance.requested_memory = Some(Bytes::mib(32_768));
        run.allowance.requested_cpus = Some(MilliCpu::cpus(8));
    }
    let sandbox = Sandbox::new().with_runs(asked);
    sandbox.recommend("report --output out.html").exits(0);
    let text = text_of(&sandbox.read("out.html"));
    // The advice drops six CPUs and some memory. The report prices a CPU like 7.5 GiB.
    let saved_gib = 6.0 * 7.5 + (32_768 - sized_mib(8192)) as f64 / 1024.0;
    let saved_usd = 4.0 * 0.388_472 * saved_gib / (8.0 * 7.5 + 32.0);
    for words in [
        "Requested$1.55128 GiB-hours, 32 CPU-hours",
        "Used$0.3932 GiB-hours, 8.0 CPU-hours",
        &format!("would save${saved_usd:.2}"),
        "as of 2026-",
    ] {
        assert!(text.contains(words), "no {words} in {text}");
    }
}

#[test]
fn it_ranks_warns_and_shows_a_job_files_diff() {
    let sandbox = Sandbox::new().with_fleet();
    let before = sandbox.read("etl.yaml");
    sandbox
        .recommend("report etl.yaml missing.yaml --output out.html")
        .exits(2)
        .says("missing.yaml");
    sandbox
        .recommend("report etl.yaml --output etl.yaml")
        .exits(2);
    assert_eq!(sandbox.read("etl.yaml"), before);
    let text = text_of(&sandbox.read("out.html"));
    let position = |words: &str| {
        text.find(words)
            .unwrap_or_else(|| panic!("no {words} in {text}"))
    };
    let order = [
        "At risk",
        "assemble: a run was killed",
        "by waste",
        "etl",
        "render",
        "Peak against input",
        "After ",
        "+++ etl.yaml",
    ];
    assert!(order[..5].iter().map(|words| position(words)).is_sorted());
    assert!(
        order[5..]
            .iter()
            .all(|words| position(words) > position("Each workload"))
    );
}
