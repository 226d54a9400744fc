//! An HTTP server with scripted answers.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::{Network, Settings};

#[derive(Default)]
struct Script {
    /// A path's last answer is repeated.
    answers: HashMap<String, VecDeque<Vec<u8>>>,
    /// Each request's path, and whether it had a token.
    seen: Vec<(String, bool)>,
}

pub struct Server {
    pub host: String,
    script: Arc<Mutex<Script>>,
}

pub fn answer(status: u16, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let length = body.as_ref().len();
    let head = format!("HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {length}\r\n{headers}\r\n");
    [head.as_bytes(), body.as_ref()].concat()
}

impl Server {
    pub async fn start() -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Server { host: listener.local_addr().unwrap().to_string(), script: Arc::default() };
        let script = server.script.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(stream, script.clone()));
            }
        });
        server
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.host)
    }

    pub fn script(&self, path: &str, answers: impl IntoIterator<Item = Vec<u8>>) {
        self.script.lock().unwrap().answers.insert(path.to_owned(), answers.into_iter().collect());
    }

    pub fn serve(&self, path: &str, body: impl AsRef<[u8]>) {
        self.script(path, [answer(200, "", body)]);
    }

    /// The requests since the last call.
    pub fn take_seen(&self) -> Vec<(String, bool)> {
        std::mem::take(&mut self.script.lock().unwrap().seen)
    }

    /// A network where this server is the registry `example.com`, which stands in for the default one, and has a token.
    pub fn network(&self) -> Network {
        let services =
            ["providers", "modules"].map(|it| (format!("{it}.v1"), self.url(&format!("/{it}/")).parse().unwrap()));
        let mut settings = Settings::default();
        settings.services.insert("example.com".into(), services.into());
        settings.registry = Some("example.com".into());
        settings.tokens.insert(self.host.clone(), "sesame".into());
        Network::new(&settings)
    }
}

async fn serve(stream: TcpStream, script: Arc<Mutex<Script>>) -> std::io::Result<()> {
    let mut stream = BufReader::new(stream);
    let mut head = String::new();
    while stream.read_line(&mut head).await? > 2 {}
    let path = head.split(' ').nth(1).unwrap_or_default();
    let reply = {
        let mut script = script.lock().unwrap();
        script.seen.push((path.to_owned(), head.contains("Bearer sesame")));
        let answers = script.answers.get_mut(path);
        answers.and_then(|answers| if answers.len() > 1 { answers.pop_front() } else { answers.front().cloned() })
    };
    stream.write_all(&reply.unwrap_or_else(|| answer(404, "", ""))).await
}
