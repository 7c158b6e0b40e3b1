//! These tests open the report in headless Chromium.

use snugfit_proto::Workload;

use crate::support::{CommandExt, Sandbox, load::full_profile};

/// This page shows the report in a frame as wide as a phone, and then replaces its own text with
/// what it measured.
const PROBE: &str = r#"<iframe src="report.html" width="360" onload="
    const page = this.contentDocument;
    const count = (selector) => page.querySelectorAll(selector).length;
    const overflow = page.documentElement.scrollWidth - page.documentElement.clientWidth;
    const active = count('script, img, [onload], [src]');
    document.body.textContent = `found ${overflow} ${count('details')} ${active} end`;
"></iframe>"#;

/// Runs Chromium without a network, so that a page cannot load anything from elsewhere.
fn chromium(sandbox: &Sandbox, words: &str) -> String {
    let mut command = sandbox.command("unshare");
    command.args([
        "--net",
        "chromium",
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--user-data-dir=profile",
    ]);
    command
        .args(words.split(' '))
        .env("HOME", sandbox.path(""))
        .ran()
        .exits(0)
        .stdout
}

#[track_caller]
fn assert_fits_a_phone(sandbox: &Sandbox, files: &str, workloads: usize) {
    sandbox
        .recommend(&format!("report {files} --output report.html"))
        .exits(0);
    sandbox.write("probe.html", PROBE);
    let found = chromium(
        sandbox,
        "--allow-file-access-from-files --dump-dom probe.html",
    );
    assert!(
        found.contains(&format!("found 0 {workloads} 0 end")),
        "{found}"
    );
}

#[test]
#[ignore = "system test"]
fn the_report_holds_with_no_data_hostile_names_and_two_thousand_workloads() {
    let sandbox = Sandbox::new();
    assert_fits_a_phone(&sandbox, "", 0);

    let sandbox = sandbox.with_fleet();
    let names = [
        "<script>alert(1)</script>",
        "\"><img src=x onload=alert(1)>",
        "</svg></details>\u{202e}",
        &"W".repeat(256),
    ];
    sandbox.spool(names.iter().zip(0..).map(|(name, task)| {
        let mut run = full_profile("", 0, task);
        run.workload = Workload::named(Some(name), name);
        run
    }));
    sandbox.write(
        "etl.yaml",
        sandbox.read("etl.yaml").replace('#', "# </pre><script>"),
    );
    assert_fits_a_phone(&sandbox, "etl.yaml", 8);
    chromium(&sandbox, "--print-to-pdf=report.pdf report.html");
    assert!(
        std::fs::read(sandbox.path("report.pdf"))
            .unwrap()
            .starts_with(b"%PDF")
    );

    let many = (0..2000).map(|job| full_profile(&format!("w{job}"), job, 0).to_json_line());
    let sandbox = Sandbox::new().with("runs.jsonl", many.collect::<String>());
    sandbox.recommend("import runs.jsonl").exits(0);
    assert_fits_a_phone(&sandbox, "", 2000);
}
