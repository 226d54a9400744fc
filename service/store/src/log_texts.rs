//! The long strings of a run's log, which are written in pieces so that no copy of one is made.

use bytes::Bytes;

use crate::sql::{Tx, params};
use crate::{Result, Store};

const CONTENT: &str = "log_texts.content";
const PIECE_BYTES: usize = 1 << 20;

impl Store {
    /// Nothing if the run has none for this placeholder.
    pub async fn log_text(&self, run: &str, placeholder: String) -> Result<Option<Bytes>> {
        let run = run.to_owned();
        self.backend.read(move |tx| Box::pin(read(tx, run, placeholder))).await
    }
}

async fn read(tx: Tx<'_>, id: String, placeholder: String) -> Result<Option<Bytes>> {
    let run = crate::runs::find_run(tx, &id).await?.number;
    let statement = "SELECT content FROM log_texts WHERE run = $1 AND placeholder = $2 AND piece = $3";
    let mut text = Vec::new();
    for piece in 0_u64.. {
        let row = params![run, &placeholder, piece];
        let Some(content) = tx.scalar(statement, row).await? else { break };
        text.extend_from_slice(&tx.open(CONTENT, row, content)?);
    }
    Ok(if text.is_empty() { None } else { Some(text.into()) })
}

pub(crate) async fn write(tx: Tx<'_>, run: u64, placeholder: &String, text: &Bytes) -> Result<()> {
    let statement = "INSERT INTO log_texts (run, placeholder, piece, content) VALUES ($1, $2, $3, $4)";
    for (piece, content) in (0_u64..).zip(text.chunks(PIECE_BYTES)) {
        let sealed = tx.seal(CONTENT, params![run, placeholder, piece], &text.slice_ref(content))?;
        tx.execute(statement, params![run, placeholder, piece, &sealed]).await?;
    }
    Ok(())
}
