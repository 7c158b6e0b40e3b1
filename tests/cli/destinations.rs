//! These tests check that profiles and tokens go only where the user has sent them.

use crate::support::{CommandExt, Sandbox, jobs::gcp_job};

fn sandbox() -> Sandbox {
    Sandbox::new().with("job.yaml", gcp_job("memoryMib: 900", "", ""))
}

#[test]
fn only_flush_sends_the_runs_that_were_not_meant_for_a_collector() {
    let sandbox = sandbox();
    sandbox
        .agent("run --workload private -- true")
        .ran()
        .exits(0);
    let collector = sandbox.collector("store");
    let flag = collector.flag();
    sandbox
        .recommend(&format!("job.yaml {flag} -- true"))
        .exits(0);
    sandbox.agent(&format!("run {flag} -- true")).ran().exits(0);
    assert_eq!((sandbox.spooled(), sandbox.export(&flag).len()), (1, 2));
    sandbox.agent(&format!("flush {flag}")).ran().exits(0);
    assert_eq!((sandbox.spooled(), sandbox.export(&flag).len()), (0, 3));
}

#[test]
fn a_repositorys_collector_is_named_and_gets_only_the_run_that_was_measured_there() {
    let sandbox = sandbox();
    sandbox
        .agent("run --collector http://127.0.0.1:0 -- true")
        .ran()
        .exits(0);
    let collector = sandbox.collector("store");
    sandbox.write("snugfit.toml", format!("collector = {:?}", collector.url));
    let mut advise = sandbox.recommend_command("job.yaml -- true");
    let ran = advise.env("SNUGFIT_TOKEN", "secret").ran().exits(0);
    ran.says(&collector.url)
        .says("snugfit.toml names, and sending it your token");
    assert_eq!(
        (sandbox.spooled(), sandbox.export(&collector.flag()).len()),
        (1, 1)
    );
}

#[test]
fn a_bound_token_goes_only_to_its_collector() {
    let sandbox = sandbox().with("tokens", "read secret");
    let own = sandbox.collector_with("own", "--tokens tokens");
    let other = sandbox.collector_with("other", "--metrics 127.0.0.1:0");
    let list_at = |url: &str| {
        sandbox.write("snugfit.toml", format!("collector = {url:?}"));
        let mut list = sandbox.recommend_command("list");
        list.env("SNUGFIT_TOKEN", format!("{} secret", own.url))
            .ran()
    };
    assert!(!list_at(&own.url).exits(0).stderr.contains("snugfit.toml"));
    list_at(&other.url).exits(2).says("the token is bound to");
    assert!(!other.get("metrics").contains("ListWorkloads"));
}

#[test]
fn a_certificate_authority_with_a_plain_url_is_an_error() {
    let sandbox = sandbox().with_certificates();
    let collector = sandbox.collector_with("store", "--metrics 127.0.0.1:0");
    let flags = format!("{} --tls-ca ca.pem", collector.flag());
    sandbox
        .recommend(&format!("list {flags}"))
        .exits(2)
        .says("write https://");
    sandbox
        .agent(&format!("run {flags} -- true"))
        .ran()
        .exits(0)
        .says("write https://");
    assert!(!collector.get("metrics").contains("method="));
}
