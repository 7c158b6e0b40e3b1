//! This helper runs Debian's PostgreSQL.

use std::net::TcpListener;

use super::Sandbox;

/// A PostgreSQL server that requires TLS and a password over TCP. It stops when this value is
/// dropped.
pub(crate) struct Server {
    pub(crate) sandbox: Sandbox,
    port: u16,
}

impl Server {
    pub(crate) fn start() -> Self {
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

    /// Runs a script as the database's administrator, and returns its output.
    pub(crate) fn run(&self, script: &str) -> String {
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
            .exits(0)
            .stdout
    }

    pub(crate) fn new_database(&self, name: &str) -> String {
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
