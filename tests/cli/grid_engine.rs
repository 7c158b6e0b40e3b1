//! These tests cover Grid Engine scripts, and how memory is divided among slots.

use serde_json::Value;
use snugfit_proto::{Booked, Bytes, CpuLevel, MilliCpu, Outcome, Profile};

use crate::support::{
    Sandbox,
    jobs::{assert_finding, cluster_runs, cluster_sample, faults, finding, memory_mib},
};

const SITE: &str = "--context qconf-sc.txt --context qconf-sp.txt";

fn example(edit: &str) -> Sandbox {
    let sandbox = Sandbox::new().with_examples("grid-engine");
    sandbox.shell(&format!("sed -i '{edit}' ./*")).exits(0);
    sandbox
}

fn job(request: &str, body: &str) -> Sandbox {
    example("").with(
        "job.sh",
        format!("#!/bin/bash\n#$ -N w\n#$ {request}\n{body}\n"),
    )
}

fn new_values(result: &Value) -> Vec<&str> {
    result["edits"]
        .as_array()
        .unwrap()
        .iter()
        .map(|edit| edit["to"].as_str().unwrap())
        .collect()
}

#[test]
fn the_site_decides_whether_to_divide() {
    let cases = [
        ("", SITE, "1451M"),
        ("", "--consumable yes", "1451M"),
        ("", "--consumable no", "1451M"),
        ("/^h_vmem/s/YES *256M/JOB 256M/", SITE, "8704M"),
        ("", "--consumable JOB", "8704M"),
        ("s/threaded 6/threaded 3-6/", SITE, "2902M"),
        ("s/$pe_slots/$round_robin/", SITE, "8704M"),
        ("s/$pe_slots/2/", SITE, "4352M"),
    ];
    for (edit, flags, size) in cases {
        let sandbox = example(edit);
        let before = sandbox.read("pipeline.sh");
        let result = sandbox.advise(&format!("pipeline.sh --memory 8704MiB {flags}"));
        assert_eq!(
            sandbox.read("pipeline.sh"),
            before.replace("=8G", &format!("={size}")),
            "{edit}"
        );
        finding(&result, "no-headroom");
    }
}

#[test]
fn a_range_is_told_what_its_top_books_and_the_administrator_what_job_gives_up() {
    let result =
        example("s/threaded 6/threaded 3-6/").advise(&format!("pipeline.sh --memory 8704M {SITE}"));
    assert_finding(
        &result,
        "slot-range",
        "6 would book 17412 MiB. A fixed count",
    );
    assert_finding(&result, "consumable-job", "can overfill its host");
}

#[test]
fn an_unknown_site_or_environment_gets_both_answers_and_no_edit() {
    for flags in ["", "--context qconf-sc.txt"] {
        let result = example("").advise(&format!("pipeline.sh --memory 8704MiB {flags}"));
        assert_eq!(result["status"], "no_advice");
        assert_finding(&result, "site-unknown", "h_vmem=1451M");
        assert_finding(&result, "site-unknown", "h_vmem=8704M");
    }
}

#[test]
fn qconf_or_the_agents_can_tell_the_site() {
    let qconf = "#!/bin/sh\ncase $1 in -sc) cat qconf-sc.txt ;; -sp) cat qconf-sp.txt ;; esac\n";
    let sandbox = example("").with("bin/qconf", qconf);
    sandbox.shell("chmod +x bin/qconf").exits(0);
    assert_eq!(
        new_values(&sandbox.advise("pipeline.sh --memory 8704M")),
        ["1451M"]
    );

    let mut runs = cluster_runs("grid-engine", 800, 810);
    for run in &mut runs {
        run.allowance.booked = Booked::PerJob;
    }
    let sandbox = job("-pe threaded 6 -l h_vmem=48G", "").with_runs(runs);
    assert_eq!(
        new_values(&sandbox.advise("job.sh --memory 8704M")),
        ["8704M"]
    );
}

#[test]
fn the_directive_that_qsub_takes_is_the_one_edited() {
    let scripts = [
        "#$ -l h_vmem=1G\n#$ -l h_rt=::30,h_vmem=@ # last\n",
        "#$-l h_vmem=@#comment\n##$ -l h_vmem=1G\n# $ -l h_vmem=1G\n  #$ -l h_vmem=1G\n",
        "#$ -l h_vmem=1G\ncat <<END\n#$ -l h_vmem=@\nEND\n",
        "#$ -A 'a b' -l \"gpu,h_vmem=@\" -soft -l h_vmem=1G\n",
        "#$ -soft -l h_vmem=1G\n#$ -l h_vmem=@\n",
        "#$ -l mem_free=1G\n#$ -l mf=@,h_fsize=1G\n",
        "#$ -l h_vmem=1G\n#$ -clear -l m_mem_free=@\n",
        "# é\r\n#$ -l h_data=@\r\n",
        "\u{feff}#!/bin/sh\n#$ -l h_rss=@,mem_free=@",
    ];
    for script in scripts {
        let sandbox = Sandbox::new().with("job.sh", script.replace('@', "9g"));
        sandbox.advise("job.sh --memory 1500M");
        assert_eq!(sandbox.read("job.sh"), script.replace('@', "1500M"));
    }
}

#[test]
fn a_placeholder_is_left_and_its_value_printed() {
    for placeholder in ["#{MEMORY}", "{x}", "{{ x }}", "<%= x %>", "$MEM", "${MEM}G"] {
        let result = job(&format!("-l h_vmem={placeholder}"), "").advise("job.sh --memory 1500M");
        assert_eq!(result["written"], false);
        assert_finding(&result, "placeholder", "1500M");
    }
}

#[test]
fn address_space_counts_only_where_it_is_limited() {
    let sized = |resource: &str| {
        let sandbox = job(&format!("-l {resource}=48G"), "");
        memory_mib(
            &sandbox
                .with_runs(cluster_runs("grid-engine", 1000, 9000))
                .advise("job.sh"),
        )
    };
    assert!((9000..16_000).contains(&sized("h_vmem")));
    assert!((1000..2000).contains(&sized("mem_free")));
}

#[test]
fn accounting_alone_never_lowers_a_limit_on_address_space() {
    let sandbox = job("-pe threaded 6 -l h_vmem=850M", "");
    sandbox.write("accounting", cluster_sample("ge-accounting-seed-YES.txt"));
    sandbox.recommend("import accounting").exits(0);
    let result = sandbox.advise(&format!("job.sh --workload pe6_850M --cpus 6 {SITE}"));
    assert_eq!(result["status"], "keep");
    assert_finding(&result, "accounting-only", "would do in place of 5100 MiB");
}

#[test]
fn after_a_failure_nothing_is_lowered_until_a_later_success() {
    for (failed, status) in [(4, "keep"), (3, "change")] {
        let mut runs = cluster_runs("grid-engine", 200, 210);
        runs[failed].outcome = Outcome::Failed;
        assert_eq!(
            job("-l h_vmem=48G", "").with_runs(runs).advise("job.sh")["status"],
            status
        );
    }
}

#[test]
fn slots_follow_cpu_use_down_to_a_thread_count_in_the_body() {
    for (body, slots) in [("work", 2000), ("work --threads 4", 4000)] {
        let mut runs = cluster_runs("grid-engine", 800, 810);
        for run in &mut runs {
            run.cpu.mean = Some(MilliCpu::cpus(2));
            run.cpu.levels = vec![CpuLevel {
                cores: MilliCpu::cpus(2),
                duration: run.duration,
            }];
        }
        let sandbox = job("-pe threaded 6 -l h_vmem=8G", body).with_runs(runs);
        let result = sandbox.advise(&format!("job.sh {SITE}"));
        assert_eq!(result["recommended"]["cpu_milli"], slots);
        assert!((810..1620).contains(&memory_mib(&result)));
    }
}

#[test]
fn a_heap_is_never_cut_into() {
    let java = || job("-l h_vmem=48G", "java -Xmx19G -jar a.jar");
    let result = java()
        .with_runs(cluster_runs("grid-engine", 800, 900))
        .advise("job.sh");
    assert!(memory_mib(&result) >= 21 * 1024);
    assert_finding(&result, "memory-floor", "lower it too");
    assert_eq!(
        faults(&java().advise("job.sh --memory 10G")),
        "error:memory-floor warning:no-headroom"
    );
    let canu = job("-pe threaded 16 -l h_vmem=384m", "java -Xmx6g");
    assert_finding(
        &canu.check(&format!("job.sh {SITE}")),
        "memory-floor",
        "address space",
    );
}

#[test]
fn a_limit_that_the_site_sets_by_default_is_raised_too() {
    let sandbox = job("-l mem_free=6G", "");
    sandbox.write(
        "site.txt",
        "h_rss h_rss MEMORY <= YES NO 6G 0\nmem_free mf MEMORY <= YES YES 0 0\n",
    );
    sandbox.advise("job.sh --memory 30822M --context site.txt");
    assert!(
        sandbox
            .read("job.sh")
            .contains("mem_free=30822M\n#$ -l h_rss=30822M\n")
    );
}

#[test]
fn a_grant_that_is_not_the_files_is_pointed_out() {
    let mut runs = cluster_runs("grid-engine", 800, 810);
    runs[4].allowance.requested_memory = Some(Bytes::mib(4096));
    let result = job("-pe threaded 6 -l h_vmem=8G", "")
        .with_runs(runs)
        .advise(&format!("job.sh {SITE}"));
    assert_finding(&result, "granted-differs", "4096 MiB");
}

#[test]
fn check_explains_what_would_stop_or_slow_a_job() {
    let cases = [
        ("-pe threaded 2 -l h_vmem=16G", "error:no-host-fits"),
        ("-l h_vmem=22G", "warning:blocks-host"),
        ("-l h_vmem=1GB", "error:bad-directive"),
        ("-l h_vmem=4000", "warning:unit-mistake"),
        ("-l h_vmem=0100M", "warning:unit-mistake"),
        ("-pe threaded 2 -l h_vmem=1G", ""),
    ];
    for (request, expected) in cases {
        for hosts in ["ge-qconf-se.txt", "ge-qhost.txt"] {
            let sandbox = job(request, "").with("hosts.txt", cluster_sample(hosts));
            let result = sandbox.check(&format!("job.sh {SITE} --context hosts.txt"));
            assert_eq!(faults(&result), expected, "{request} {hosts}");
        }
    }
}

#[test]
fn a_wrapped_script_runs_once_with_its_arguments_and_status() {
    let sandbox = job("-l h_vmem=1G", "echo \"$1\" >>out; exit 3");
    for _ in 0..2 {
        sandbox
            .recommend("instrument job.sh --wrap --write")
            .exits(0);
    }
    assert_eq!(
        sandbox.read("job.sh").matches("snugfit-agent run").count(),
        1
    );
    sandbox.shell("bash job.sh 'a b'").exits(3);
    assert_eq!(
        (sandbox.read("out"), sandbox.export("").len()),
        ("a b\n".into(), 1)
    );
    sandbox
        .recommend("instrument job.sh --wrap --agent /nowhere --write")
        .exits(0);
    sandbox.shell("bash job.sh c").exits(3);
    assert_eq!(sandbox.read("out"), "a b\nc\n");
}

#[test]
fn a_success_beside_the_failure_or_with_no_address_space_settles_nothing() {
    let changes: [fn(&mut [Profile]); 2] = [
        |runs| runs[3].duration = runs[3].duration * 2,
        |runs| runs[4].memory.address_space = None,
    ];
    for change in changes {
        let mut runs = cluster_runs("grid-engine", 200, 210);
        runs[3].outcome = Outcome::Failed;
        change(&mut runs);
        assert_eq!(
            job("-l h_vmem=48G", "").with_runs(runs).advise("job.sh")["status"],
            "keep"
        );
    }
}

#[test]
fn the_flag_alone_divides_neither_an_mpi_job_nor_a_second_limit_on_resident_memory() {
    let words = "job.sh --memory 6000M --consumable yes";
    assert_eq!(
        job("-pe mpi 6 -l h_vmem=8G", "mpirun work").advise(words)["status"],
        "no_advice"
    );
    assert_eq!(
        new_values(&job("-pe smp 6 -l h_vmem=8G,h_rss=8G", "").advise(words)),
        ["1000M"]
    );
}

#[test]
fn options_after_a_quote_get_a_warning() {
    for (directives, is_warned) in [
        ("#$ -A 'a b' -l h_vmem=1G", true),
        ("#$ -l h_vmem=1G -A 'a b' # why", false),
    ] {
        let sandbox = Sandbox::new().with("job.sh", format!("#!/bin/sh\n{directives}\n"));
        let output = sandbox.recommend("check job.sh").exits(0).stdout;
        assert_eq!(
            output.contains("takes the rest of this"),
            is_warned,
            "{output}"
        );
    }
}
