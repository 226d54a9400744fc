//! A TCP relay to a server, which breaks connections on demand.

use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::support::Server;

pub struct Relay {
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    server: Option<String>,
    /// How many more of the server's bytes pass before the next cut.
    allowance: Option<usize>,
    cuts: u32,
    /// Chooses where each cut after the first comes.
    random: Option<Rng>,
}

impl Relay {
    pub async fn to(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let relay = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        relay.forward_to(Some(server));
        let state = relay.state.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(forward_connection(client, state.clone()));
            }
        });
        relay
    }

    /// Says where new connections go. Without a server they are closed.
    pub fn forward_to(&self, server: Option<&Server>) {
        self.state.lock().server = server.map(|server| server.address().to_owned());
    }

    pub fn cut_after(&self, bytes: usize) {
        self.state.lock().allowance = Some(bytes);
    }

    /// Cuts again and again, each time after some more of the server's bytes.
    pub fn cut_at_random(&self, seed: u64) {
        let mut state = self.state.lock();
        state.random = Some(Rng::with_seed(seed));
        state.allowance = Some(0);
    }

    pub fn cuts(&self) -> u32 {
        self.state.lock().cuts
    }
}

impl State {
    /// How many of these bytes pass.
    fn bytes_to_forward(&mut self, length: usize) -> usize {
        let Some(allowance) = self.allowance else { return length };
        self.allowance = allowance.checked_sub(length);
        self.cuts += u32::from(self.allowance.is_none());
        self.allowance = self.allowance.or_else(|| self.random.as_mut().map(|random| 1 << random.usize(6..17)));
        length.min(allowance)
    }
}

async fn forward_connection(mut client: TcpStream, state: Arc<Mutex<State>>) -> io::Result<()> {
    let Some(address) = state.lock().server.clone() else { return Ok(()) };
    let mut server = TcpStream::connect(address).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) = (client.split(), server.split());
    let answers = async {
        let mut buffer = [0; 4096];
        loop {
            let length = from_server.read(&mut buffer).await?;
            let admitted = state.lock().bytes_to_forward(length);
            to_client.write_all(&buffer[..admitted]).await?;
            if length == 0 || admitted < length {
                return Ok(());
            }
        }
    };
    tokio::select! {
        ended = answers => ended,
        ended = io::copy(&mut from_client, &mut to_server) => ended.map(drop),
    }
}
