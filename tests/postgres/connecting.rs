//! Store URLs: TLS, credentials, and what is shown of them.

use crate::cluster::*;
use crate::support::{self, Output, Stack};

const SECRET_OBJECT: &str = "resource \"lab_object\" \"a\" {\n  name   = \"a\"\n  secret = \"covert\"\n}";

fn file(name: &str) -> String {
    folder().join(name).display().to_string()
}

#[test]
async fn the_server_is_checked_as_sslmode_says() {
    let (stack, database) = (Stack::of_module(SECRET_OBJECT), Database::create());
    let list = |host, parameters: &str| {
        stack.run(&["runs", "list", "--store", &format!("{}?{parameters}", database.url_at(host))])
    };
    let [trusted, stranger] = ["authority.pem", "stranger.pem"].map(|name| format!("sslrootcert={}", file(name)));

    list("localhost", &format!("sslmode=verify-full&{trusted}")).succeeds();
    list("127.0.0.1", &format!("sslmode=verify-full&{trusted}")).fails().says("for another host name");
    list("127.0.0.1", &format!("sslmode=verify-ca&{trusted}")).succeeds();
    for parameters in [&stranger, &format!("sslmode=verify-ca&{stranger}"), "sslmode=verify-full"] {
        list("localhost", parameters).fails().says("is not trusted");
    }
    list("127.0.0.1", "sslmode=require&channel_binding=require").succeeds();
    list("127.0.0.1", "sslmode=disable").succeeds();
    list("localhost", "sslrootcert=missing.pem").fails().says("missing.pem");

    let _servers = database.serve::<1>(&stack, &[]);
    let encrypted = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
                     WHERE datname = current_database() AND application_name LIKE 'stackwire %'";
    support::wait_until("only encrypted connections", || database.sql(encrypted) == "t");
}

#[test]
async fn a_password_a_certificate_or_a_socket_lets_one_in() {
    let (stack, database) = (Stack::of_module(SECRET_OBJECT), Database::create());
    let Database { name, password, port } = &database;
    let list = |url: String| stack.command(&["runs", "list", "--store", &url]);

    // The owner of a database needs no other rights.
    database.sql(&format!("CREATE ROLE certified LOGIN; ALTER DATABASE {name} OWNER TO certified"));
    let certified = format!("postgres://certified@localhost:{port}/{name}");
    Output::of(&mut list(certified.clone())).fails().says("certificate");
    let (certificate, key) = (file("certified.pem"), file("certified.key"));
    Output::of(&mut list(format!("{certified}?sslcert={certificate}&sslkey={key}"))).succeeds();

    let on_socket = format!("postgres://tester@/{name}?host={}&port={port}", folder().display());
    Output::of(&mut list(on_socket.clone())).fails().says("password missing");
    Output::of(list(on_socket).env("PGPASSWORD", password)).succeeds();
}

#[test]
async fn no_password_or_state_is_shown_or_logged() {
    let (stack, database) = (Stack::of_module(SECRET_OBJECT), Database::create());
    let (url, password) = (database.url(), &database.password);
    let as_bytes = format!("{:?}", b"covert");
    let run = |url: &str, args: &[&str]| {
        let output = Output::of(stack.command(args).env("STACKWIRE_STORE", url).env("RUST_LOG", "trace"));
        output.never_says(password).never_says("covert").never_says(as_bytes.trim_matches(['[', ']']))
    };
    run(&url, &["apply", "--auto-approve"]).succeeds();
    run(&url, &["serve", "--help"]).succeeds();
    assert!(database.holds("covert") && !database.holds(password));

    let wrong = |from: &str, to: &str| run(&url.replacen(from, to, 1), &["serve", "--listen", "127.0.0.1:0"]).fails();
    wrong("@", "x@").says("password authentication failed");
    wrong("/test_", "/none_").says("does not exist");
    wrong("tester:", "tester:a@").says("write `@` as %40");
    wrong("://", ":/").says("postgres://USER@HOST/DATABASE");
    wrong("postgres", "mysql").says("`mysql://`");
    wrong("lease=", "least=").says("a parameter is unknown");
    let _outage = database.crash();
    run(&url, &["runs", "list"]).fails().says(&format!("cannot connect to postgres://localhost:{}/", database.port));
}
