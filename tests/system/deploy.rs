//! These tests cover the packages and recipes in `deploy/`, built from the static programs under
//! test.

use std::{fs, path::Path};

use crate::support::{AGENT, Sandbox, docker::Image, in_repository};

/// Returns a sandbox that holds the packages, and the tarball's contents in `unpacked`.
pub(crate) fn packaged() -> Sandbox {
    let sandbox = Sandbox::in_folder("/var/tmp");
    let package = in_repository("deploy/package");
    let binaries = Path::new(AGENT).parent().unwrap();
    let unpack = "mkdir unpacked && tar -xzf snugfit-*.tar.gz -C unpacked --strip-components 1";
    sandbox
        .shell(&format!(
            "'{}' . '{}' && {unpack}",
            package.display(),
            binaries.display()
        ))
        .exits(0);
    sandbox
}

/// Runs `script` with throw-away layers over the system's folders, and no systemd or network.
fn on_a_scratch_system(sandbox: &Sandbox, script: &str) -> String {
    let layers = r#"set -eu; mkdir layers; mount -t tmpfs none layers; mount -t tmpfs none /run
        for folder in /etc /usr /var/lib /var/log; do
            layer=$PWD/layers/$(echo $folder | tr / _); mkdir -p $layer/upper $layer/work
            mount -t overlay none -o \
                lowerdir=$folder,upperdir=$layer/upper,workdir=$layer/work $folder
        done"#;
    sandbox.write("script", format!("{layers}\n{script}"));
    sandbox
        .shell("unshare --mount --net sh script")
        .exits(0)
        .stdout
}

#[test]
#[ignore = "system test"]
fn the_deb_installs_upgrades_and_purges_and_the_rpm_holds_the_same_files() {
    let script = r#"dpkg -i snugfit_*.deb >&2
        systemd-analyze verify snugfit-agent.service snugfit-collector.service 2>&1
        echo SNUGFIT_COLLECTOR=mine >>/etc/snugfit/agent.env
        systemctl --root / enable snugfit-agent
        dpkg-deb -R snugfit_*.deb next; sed -i 's/^Version.*/Version: 99/' next/DEBIAN/control
        dpkg-deb -Znone -b next next.deb >&2; dpkg -i next.deb >&2
        tail -1 /etc/snugfit/agent.env; systemctl --root / is-enabled snugfit-agent
        SNUGFIT_HOME=/var/lib/snugfit-agent /usr/bin/snugfit-agent run -- true
        rpm -qlp snugfit-*.rpm | while read -r path; do test -e "$path"; done
        rpm -qlp snugfit-*.rpm | grep -c '^/usr/bin/'
        dpkg --purge snugfit >&2
        find /etc /usr/bin /usr/lib/systemd /usr/share/doc /var/lib \
            -maxdepth 4 -xdev -name '*snugfit*'"#;
    assert_eq!(
        on_a_scratch_system(&packaged(), script),
        "SNUGFIT_COLLECTOR=mine\nenabled\n3\n"
    );
}

#[test]
#[ignore = "system test"]
fn baking_can_be_repeated_and_leaves_no_spool_or_identity() {
    let script = r#"state() {
            find /etc/snugfit /etc/systemd/system/*.wants/snugfit* /usr/bin/snugfit* -xtype f |
                sort | xargs md5sum
        }
        echo secret >token; echo certificate >ca
        bake() { unpacked/bake-image --token-file token --ca ca https://collector:7733; }
        if unpacked/bake-image --token-file missing https://collector:7733; then exit 1; fi
        unpacked/bake-image http://old:1; bake; first=$(state)
        echo 0123 >/etc/machine-id; SNUGFIT_HOME=/var/lib/snugfit-agent snugfit-agent run -- true
        bake; test "$first" = "$(state)"
        test ! -e /var/lib/snugfit-agent; cat /etc/machine-id
        stat -c %a /etc/snugfit/agent.token
        grep ^SNUGFIT /etc/snugfit/agent.env; systemctl --root / is-enabled snugfit-agent"#;
    assert_eq!(
        on_a_scratch_system(&packaged(), script),
        "600\nSNUGFIT_COLLECTOR=https://collector:7733\nSNUGFIT_TOKEN_FILE=/etc/snugfit/agent.token\n\
         SNUGFIT_TLS_CA=/etc/snugfit/ca.pem\nenabled\n"
    );
}

/// No systemd runs here, so a stub of `systemctl` prints the request to start the agent. Stubs of
/// the clouds' programs print the token.
#[test]
#[ignore = "system test"]
fn each_start_up_recipe_installs_and_starts_the_agent() {
    let sandbox = packaged();
    let recipe = |name: &str| fs::read_to_string(in_repository("deploy/cloud").join(name)).unwrap();
    let tarball = sandbox
        .shell("printf file://%s $PWD/snugfit-*.tar.gz")
        .stdout;
    let user_data = recipe("aws-user-data.txt");
    let ray = recipe("ray-cluster.yaml")
        .split_once(">-")
        .unwrap()
        .1
        .replace('\n', " ")
        .replace("sudo ", "");
    let scripts = [
        recipe("startup-script.sh"),
        user_data.split("\n\n").nth(2).unwrap().into(),
        ray,
    ];
    for (index, script) in scripts.iter().enumerate() {
        sandbox.write(
            &format!("recipe{index}"),
            script
                .replace("https://files.example.com/snugfit.tar.gz", &tarball)
                .replace(
                    "https://files.example.com/",
                    &format!("file://{}", sandbox.path("").display()),
                ),
        );
    }
    let script = r#"printf '#!/bin/sh\necho "$*" | grep restart || test "$1" = daemon-reload\n' |
            install /dev/stdin /usr/local/sbin/systemctl
        for program in aws gcloud; do
            printf '#!/bin/sh\necho secret\n' | install /dev/stdin /usr/local/sbin/$program
        done
        echo certificate >ca.pem
        for recipe in recipe?; do
            TMPDIR=$PWD PATH=/usr/local/sbin:$PATH sh $recipe
            grep -q ^SNUGFIT_COLLECTOR=https:// /etc/snugfit/agent.env
            cat /etc/snugfit/agent.token /etc/snugfit/ca.pem
            rm -r /usr/bin/snugfit-agent /etc/snugfit
        done"#;
    assert_eq!(
        on_a_scratch_system(&sandbox, script),
        "restart snugfit-agent\nsecret\ncertificate\n".repeat(3)
    );
}

/// The client's image holds only snugfit's programs and a name service file that asks for a module.
#[test]
#[ignore = "system test"]
fn the_static_agent_finds_the_composed_collector_by_dns() {
    let sandbox = packaged();
    let name = format!("snugfit-test-{}", std::process::id());
    let script = format!(
        r#"export SNUGFIT_IMAGE={name} SNUGFIT_PUBLISH=127.0.0.1:
        compose="docker-compose -p {name} -f {0}/compose.yaml"
        trap '$compose down --volumes >&2; docker rmi {name} {name}-bare >&2' EXIT; set -e
        DOCKER_BUILDKIT=0 docker build -q -t {name} -f {0}/Dockerfile unpacked >&2
        $compose up -d >&2
        mkdir unpacked/etc; echo 'hosts: myhostname [!SUCCESS=return]' >unpacked/etc/nsswitch.conf
        tar -C unpacked -c bin etc | docker import - {name}-bare >&2
        bare="docker run --rm --network {name}_default \
            -e SNUGFIT_COLLECTOR=collector:7733 {name}-bare"
        $bare /bin/snugfit-agent run --workload by-dns -- /bin/recommend --version >&2
        $bare /bin/recommend export"#,
        in_repository("deploy/collector").display()
    );
    assert_eq!(sandbox.shell(&script).exits(0).json()["workload"], "by-dns");
}

#[test]
#[ignore = "system test"]
fn a_wrapped_job_needs_no_collector_and_no_agent_on_the_host() {
    let image = Image::build();
    let job = r#"{"taskGroups": [{"taskSpec": {"volumes": [{"gcs": {}, "mountPath": "/disk"}],
        "runnables": [{"container": {"entrypoint": "/shapes", "commands": ["steady"]}}]}}]}"#;
    let sandbox = Sandbox::new().with("etl.json", job);
    sandbox
        .recommend("instrument etl.json --wrap --write")
        .exits(0);
    let spec = sandbox.json("etl.json")["taskGroups"][0]["taskSpec"].clone();
    let container = &spec["runnables"][0]["container"];
    let variables = spec["environment"]["variables"].as_object().unwrap();
    let options: String = variables
        .iter()
        .map(|(name, value)| format!("-e {name}={value} "))
        .collect();
    let words: Vec<_> = container["commands"]
        .as_array()
        .unwrap()
        .iter()
        .map(ToString::to_string)
        .collect();
    image
        .run(
            &format!("{options} --entrypoint {}", container["entrypoint"]),
            &words.join(" "),
        )
        .exits(0);

    sandbox
        .recommend(&format!(
            "import {}",
            image.rig.sandbox.path("snugfit").display()
        ))
        .exits(0);
    let evidence = sandbox.advise("etl.json")["evidence"].clone();
    assert!(
        evidence["succeeded"] == 1
            && (194..208).contains(&evidence["peak_memory_mib"].as_u64().unwrap()),
        "{evidence}"
    );
}
