//! These tests run collectors on Debian's PostgreSQL.

use std::net::TcpListener;

use crate::support::{
    Sandbox, conformance, eventually, in_repository,
    load::{Load, assert_kept},
};

/// A PostgreSQL server that requires TLS and a password over TCP. It stops when this value is
/// dropped.
struct Server {
    sandbox: Sandbox,
    port: u16,
}

impl Server {
    fn start() -> Self {
        let port = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let server = Self {
            sandbox: Sandbox::in_folder("/var/tmp").with_certificates(),
            port,
        };
        server
            .sandbox
            .shell("chown -R postgres . && chmod 755 . && chmod 600 server.key")
            .exits(0);
        server.run(&format!(
            r#"initdb --no-sync -E UTF8 -D data &&
                cp server.pem data/server.crt && cp server.key data
            printf 'local all all trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n' \
                >data/pg_hba.conf
            printf "port = {port}\nssl = on\nunix_socket_directories = '$PWD'\n" \
                >>data/postgresql.conf
            pg_ctl -D data -l log start && psql -c "CREATE USER snugfit PASSWORD 'secret'" "#
        ));
        server
    }

    fn run(&self, script: &str) {
        self.sandbox.write(
            "script",
            format!(
                "PATH=$(echo /usr/lib/postgresql/*/bin):$PATH\n\
            export PGHOST=$PWD PGPORT={}\n{script}\n",
                self.port
            ),
        );
        self.sandbox
            .shell("setpriv --reuid postgres --regid postgres --init-groups sh -e script")
            .exits(0);
    }

    fn new_database(&self, name: &str) -> String {
        self.run(&format!("createdb -O snugfit {name}"));
        let ca = self.sandbox.path("ca.pem");
        format!(
            "postgres://snugfit:secret@127.0.0.1:{}/{name}?sslmode=verify-full&sslrootcert={}",
            self.port,
            ca.display()
        )
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.run("pg_ctl -D data -m immediate stop || true");
    }
}

#[test]
#[ignore = "system test"]
fn postgres_conforms() {
    let server = Server::start();
    for (index, case) in conformance::CASES.iter().enumerate() {
        case(
            &Sandbox::new(),
            &server.new_database(&format!("case{index}")),
        );
    }
}

#[test]
#[ignore = "system test"]
fn two_collectors_outlive_a_kill_and_a_crash_of_their_database() {
    let server = Server::start();
    let sandbox = Sandbox::new();
    let store = server.new_database("fleet");
    let [first, second] = [(); 2].map(|()| sandbox.collector_with(&store, "--metrics 127.0.0.1:0"));
    let load = Load::start(&format!("{},{}", first.url, second.url), 12);
    load.wait_for(2000);
    assert!(
        [&first, &second]
            .iter()
            .all(|collector| collector.get("metrics").contains("verdict=\"stored\""))
    );
    drop(first);
    load.wait_for(1000);
    server.run("pg_ctl -D data -m immediate stop");
    eventually("the health check fails", || {
        second.get("healthz").contains("503")
    });
    server.run("pg_ctl -D data -l log start");
    load.wait_for(1000);
    eventually("the health check passes", || {
        second.get("healthz").contains("200 OK")
    });
    assert_kept(&second.client(), &load.finish());
    assert!(!second.log().contains("secret"));
}

#[test]
#[ignore = "system test"]
fn a_database_of_format_1_opens_whole_and_a_newer_or_unproven_one_is_refused() {
    let server = Server::start();
    let sandbox = Sandbox::new().with_certificates();
    let store = server.new_database("old");
    let samples = in_repository("tests/fixtures/format-1");
    server.sandbox.write(
        "dump.sql",
        std::fs::read(samples.join("postgres.sql")).unwrap(),
    );
    server.run("psql -q -v ON_ERROR_STOP=1 -U snugfit -f dump.sql old");
    sandbox
        .run_collector(&format!("verify --store {store}"))
        .exits(0);
    sandbox
        .run_collector(&format!("backup copy --store {store}"))
        .exits(0);
    assert_eq!(
        sandbox.read("copy"),
        std::fs::read_to_string(samples.join("profiles.backup")).unwrap()
    );

    sandbox
        .run_collector(&format!(
            "backup copy --store {}",
            server.new_database("other")
        ))
        .exits(3)
        .says("no store");
    let (address, _) = store.split_once("sslrootcert").unwrap();
    sandbox
        .run_collector(&format!("verify --store {address}sslrootcert=ca.pem"))
        .exits(3)
        .says("sslrootcert=FILE");
    server.run("psql -c 'UPDATE snugfit_format SET version = 2' old");
    sandbox
        .run_collector(&format!("verify --store {store}"))
        .exits(3)
        .says("upgrade snugfit");
}
