//! Stands between a store and its database, and fails as a network does.

use std::io;
use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    Open,
    /// Once the store sends this text, no connection carries anything, yet the database sees none of them close.
    StallsAt(&'static str),
    Stalled,
    /// The connection that carries this text passes on its next commit, and breaks instead of answering.
    LosesTheCommitAfter(&'static str),
}

pub struct Relay {
    pub address: SocketAddr,
    flow: watch::Sender<Flow>,
}

impl Relay {
    pub async fn to(database: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let relay = Self { address: listener.local_addr().unwrap(), flow: watch::Sender::new(Flow::Open) };
        let (database, flow) = (database.to_owned(), relay.flow.clone());
        tokio::spawn(async move {
            while let Ok((store, _)) = listener.accept().await {
                tokio::spawn(carry(store, TcpStream::connect(&database).await.unwrap(), flow.clone()));
            }
        });
        relay
    }

    pub fn set(&self, flow: Flow) {
        self.flow.send_replace(flow);
    }
}

async fn carry(mut store: TcpStream, mut database: TcpStream, flow: watch::Sender<Flow>) -> io::Result<()> {
    let (mut sent, mut answered, mut is_doomed) = (Vec::new(), Vec::new(), false);
    loop {
        // With little room, a read would cut a statement in the middle of the text that is looked for.
        [&mut sent, &mut answered].into_iter().for_each(|buffer| buffer.reserve(1 << 16));
        let length = tokio::select! {
            length = store.read_buf(&mut sent) => length?,
            length = database.read_buf(&mut answered) => length?,
        };
        let says = |text: &str| String::from_utf8_lossy(&sent).contains(text);
        let now = *flow.borrow();
        match now {
            Flow::StallsAt(text) if says(text) => drop(flow.send_replace(Flow::Stalled)),
            Flow::LosesTheCommitAfter(text) => is_doomed |= says(text),
            _ => {}
        }
        let _ = flow.subscribe().wait_for(|flow| *flow != Flow::Stalled).await.map(drop);
        if length == 0 || (is_doomed && String::from_utf8_lossy(&answered).contains("COMMIT")) {
            return Ok(());
        }
        database.write_all(&std::mem::take(&mut sent)).await?;
        store.write_all(&std::mem::take(&mut answered)).await?;
    }
}
