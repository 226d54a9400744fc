//! A `stackwire serve` on loopback.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use rustix::process::Signal;
use stackwire::client::{Client, RemoteOptions};

use super::{Output, Process, Stack};

pub struct Server {
    pub process: Process,
    pub url: String,
    pub operator_token: String,
    pub viewer_token: String,
    /// The stack whose folder its clients work in.
    pub stack: Stack,
}

impl Stack {
    /// `stackwire serve` in the folder `server` of the home, where it keeps its store and tokens.
    pub fn serve_command(&self, args: &[&str]) -> Command {
        let mut command = self.beside("server", "").command(&["serve", "--json"]);
        if !args.contains(&"--listen") {
            command.args(["--listen", "127.0.0.1:0"]);
        }
        command.args(args);
        command
    }

    pub fn serve(&self, args: &[&str]) -> Server {
        Server::start(self, &mut self.serve_command(args))
    }
}

impl Server {
    /// Blocks until the server of a [`Stack::serve_command`] listens.
    pub fn start(stack: &Stack, command: &mut Command) -> Self {
        let mut process = Process::start(command);
        let ready = process.wait_for_text("viewerTokenFile").json();
        let text = |name: &str| ready[name].as_str().unwrap().to_owned();
        let token = |name| fs::read_to_string(text(name)).unwrap().trim().to_owned();
        let (operator_token, viewer_token) = (token("operatorTokenFile"), token("viewerTokenFile"));
        Self { process, url: text("url"), operator_token, viewer_token, stack: stack.clone() }
    }

    /// `HOST:PORT`.
    pub fn address(&self) -> &str {
        self.url.split_once("://").unwrap().1
    }

    /// The binary as an operator's client of this server.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.stack.bare_command();
        command.env("STACKWIRE_SERVER", &self.url).env("STACKWIRE_TOKEN", &self.operator_token).args(args);
        command
    }

    pub fn spawn(&self, args: &[&str]) -> Process {
        Process::start(&mut self.command(args))
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Output {
        self.spawn(args).wait()
    }

    /// A new token with these grants.
    pub fn token(&self, name: &str, grants: &[&str]) -> String {
        let mut args = vec!["tokens", "create", name];
        args.extend(grants.iter().flat_map(|grant| ["--grant", grant]));
        self.run(&args).succeeds().stdout.trim().to_owned()
    }

    pub fn spawn_as(&self, token: &str, args: &[&str]) -> Process {
        Process::start(self.command(args).env("STACKWIRE_TOKEN", token))
    }

    #[track_caller]
    pub fn run_as(&self, token: &str, args: &[&str]) -> Output {
        self.spawn_as(token, args).wait()
    }

    /// Replaces the settings.
    #[track_caller]
    pub fn set(&self, settings: serde_json::Value) -> Output {
        self.stack.write("../settings.json", &settings.to_string());
        self.run(&["settings", "set", "../settings.json"])
    }

    pub async fn operator(&self) -> Client {
        Client::connect(RemoteOptions::new(&self.url, &self.operator_token)).await.unwrap()
    }

    pub async fn viewer(&self) -> Client {
        Client::connect(RemoteOptions::new(&self.url, &self.viewer_token)).await.unwrap()
    }

    pub fn worker_token(&self, pool: &str) -> String {
        self.run(&["workers", "token", pool]).succeeds().stdout.trim().to_owned()
    }

    /// `stackwire worker` with a new token, in a folder of its own.
    pub fn worker_command(&self, pool: &str, name: &str) -> Command {
        let mut command = self.stack.beside(name, "").command(&["worker", "--pool", pool, "--name", name]);
        command.env("STACKWIRE_SERVER", &self.url).env("STACKWIRE_TOKEN", self.worker_token(pool));
        command
    }

    /// Blocks until it has its lease.
    pub fn worker(&self, pool: &str, name: &str, args: &[&str]) -> Process {
        let mut worker = Process::start(self.worker_command(pool, name).args(args));
        worker.wait_for_text("Working for");
        worker
    }

    /// The whole response to `GET /metrics`.
    pub fn scrape(&self, token: &str) -> String {
        self.get("/metrics", token)
    }

    pub fn get(&self, path: &str, token: &str) -> String {
        self.http("GET", path, token, "")
    }

    /// The whole response.
    pub fn http(&self, method: &str, path: &str, token: &str, body: &str) -> String {
        let (mut stream, mut response) = (TcpStream::connect(self.address()).unwrap(), String::new());
        let headers = format!("Host: localhost\r\nAuthorization: Bearer {token}\r\nContent-Length: {}", body.len());
        write!(stream, "{method} {path} HTTP/1.0\r\n{headers}\r\n\r\n{body}").unwrap();
        stream.read_to_string(&mut response).unwrap();
        response
    }

    /// The value of a series, named without the prefix `stackwire_`.
    #[track_caller]
    pub fn metric(&self, series: &str) -> f64 {
        let (response, start) = (self.scrape(&self.viewer_token), format!("stackwire_{series} "));
        let value = response.lines().find_map(|line| line.strip_prefix(&start));
        value.unwrap_or_else(|| panic!("no {series} in {response}")).parse().unwrap()
    }

    /// Sends SIGTERM, and blocks until it has ended.
    pub fn stop(&mut self) -> Output {
        self.process.signal(Signal::TERM);
        self.process.wait()
    }
}
