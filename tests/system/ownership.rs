//! These tests check that root and other users leave a file's owner and access list as they were.

use std::fs;

use crate::support::{COLLECTOR, RECOMMEND, Sandbox, jobs::gcp_job, run_of};

const AS_NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups";

fn shared_sandbox() -> Sandbox {
    let sandbox = Sandbox::in_folder("/var/tmp");
    fs::copy(COLLECTOR, sandbox.path("collector")).unwrap();
    fs::copy(RECOMMEND, sandbox.path("recommend")).unwrap();
    sandbox.shell("chmod 777 .").exits(0);
    sandbox
}

#[test]
#[ignore = "system test"]
fn a_store_stays_with_its_owner_when_root_maintains_it() {
    let sandbox = shared_sandbox().with("runs", run_of("w", 1, 1).to_json_line());
    sandbox.recommend("import runs").exits(0);
    sandbox
        .shell("./collector backup copy --store home/store; chmod 644 copy")
        .exits(0);
    sandbox.shell("install -d -o 65534 -g 65534 store").exits(0);
    for task in [
        "restore copy",
        "verify",
        "compact",
        "remove --workload w",
        "restore copy",
    ] {
        sandbox
            .shell(&format!("umask 077; ./collector {task} --store store"))
            .exits(0);
        assert_eq!(
            sandbox.shell("find store ! -uid 65534").stdout,
            "",
            "{task}"
        );
    }
    sandbox.shell("chmod 640 store/db").exits(0);
    sandbox
        .shell(&format!("{AS_NOBODY} ./collector compact --store store"))
        .exits(0);
    assert_eq!(sandbox.shell("stat -c %a store/db").stdout, "640\n");
}

#[test]
#[ignore = "system test"]
fn an_edit_keeps_the_owner_and_the_access_list_or_is_refused() {
    let job = gcp_job("cpuMilli: 1000, memoryMib: 900", "", "");
    let cases = [
        ("chown 1000:1000 job.yaml", "", true),
        ("chown 1000:1000 job.yaml", AS_NOBODY, false),
        (
            "chown 1000:65534 job.yaml; chmod 664 job.yaml",
            AS_NOBODY,
            true,
        ),
        (
            "chown 65534:65534 job.yaml; setfacl -m u:1000:rw job.yaml",
            AS_NOBODY,
            true,
        ),
        ("setfacl -m u:65534:rw job.yaml", AS_NOBODY, true),
        ("setfacl -d -m u:1000:rw .", "", true),
    ];
    for (set_up, user, is_written) in cases {
        let sandbox = shared_sandbox().with("job.yaml", &job);
        sandbox.shell(set_up).exits(0);
        let access = || sandbox.shell("getfacl -n job.yaml; ls -A").exits(0).stdout;
        let before = access();
        let ran = sandbox.shell(&format!(
            "{user} ./recommend job.yaml --memory 2GiB --cpus 1 --write"
        ));
        assert_eq!(ran.status.success(), is_written, "{set_up}: {ran:?}");
        assert_eq!(sandbox.read("job.yaml") != job, is_written, "{set_up}");
        assert_eq!(access(), before, "{set_up}");
    }
}
