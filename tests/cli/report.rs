//! These tests cover the text of the HTML report. The system tests check its layout in a browser.

use snugfit_proto::{Bytes, MilliCpu};

use crate::{
    support::{
        Sandbox,
        jobs::{definition, runs, sized_mib},
    },
    verify::slower_after_cut,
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

/// Returns the distinct heights of the line that shows the request, from the top of the chart down.
fn request_heights(page: &str) -> Vec<u32> {
    let (_, rest) = page.split_once(r#"<path class="asked" d="M"#).unwrap();
    let coordinates = rest.split('"').next().unwrap().split(' ');
    let mut heights: Vec<u32> = coordinates
        .skip(1)
        .step_by(2)
        .map(|y| y.parse().unwrap())
        .collect();
    heights.dedup();
    heights
}

#[test]
fn a_slow_down_after_a_cut_is_the_first_thing_said() {
    let sandbox = slower_after_cut();
    sandbox
        .recommend("report job.json --output out.html")
        .exits(0);
    let page = sandbox.read("out.html");
    let text = text_of(&page);
    let opening = "Where the batch money goesWorse since a changew: tasks take 3.0 times as long";
    assert!(text.starts_with(opening), "{text}");
    for words in [
        "passed the job's time limit of 3h00m",
        "Keep the request",
        "Saved so far$",
        "Still to save$0.00",
    ] {
        assert!(text.contains(words), "no {words} in {text}");
    }
    assert!(!text.contains("would save"), "{text}");
    // The requests of 32 GiB and 6 GiB are drawn on a scale on which 32 GiB is 100 units high.
    assert_eq!(request_heights(&page), [0, 81]);
}

#[test]
fn writing_the_advice_does_not_change_what_past_runs_wasted() {
    let mut limited = runs(1000, 1);
    for run in &mut limited {
        run.allowance.limit_memory = Some(Bytes::mib(32_768));
        run.allowance.limit_cpus = Some(MilliCpu::cpus(8));
        run.machine.cpus = Some(64);
    }
    let sandbox = Sandbox::new()
        .with("job.json", definition(8.0, 32_768))
        .with_runs(limited);
    let report = || {
        sandbox
            .recommend("report job.json --output out.html")
            .exits(0);
        text_of(&sandbox.read("out.html"))
    };
    let before = report();
    sandbox.recommend("job.json --write").exits(0);
    let after = report();
    for text in [&before, &after] {
        assert!(text.contains("128 GiB-hours, 32 CPU-hours"), "{text}");
    }
    assert!(before.contains("would save"), "{before}");
    assert!(after.contains("Still to save$0.00"), "{after}");
}
