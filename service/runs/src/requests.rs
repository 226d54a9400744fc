//! Makes a call that has a `request_id` once, however often it is repeated.
//!
//! [`Answered`] is a stored format, so its tags never change.

use std::sync::atomic::{AtomicBool, Ordering};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use bytes::Bytes;
use parking_lot::Mutex;
use prost::Message;
use sha2::{Digest, Sha256};
use stackwire_proto::v1::{AuditEntry, Input, StateTarget};
use stackwire_store::{NewAuditRecord, Receipt};

use crate::access::{digest, to_record};
use crate::{Damage, Error, InvalidRequest, Service};

const LONGEST_ID: usize = 200;
/// Inputs can hold ephemeral secrets. This much of their digest catches a mistake, and cannot confirm a guess.
const INPUTS_DIGEST_BYTES: usize = 2;

#[derive(Message)]
struct Answered {
    #[prost(bytes = "bytes", tag = "1")]
    request_digest: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    answer: Bytes,
}

/// What tells one call from any other.
#[derive(Default)]
pub(crate) struct Call {
    /// Empty if the call has no id.
    key: String,
    digest: Bytes,
    has_given_receipt: AtomicBool,
    audit: Mutex<Vec<NewAuditRecord>>,
}

impl Service {
    /// `request` is without its id and its `inputs`. Each caller has ids of its own, so none gets another's answer.
    pub(crate) fn call(
        &self,
        method: &str,
        id: String,
        request: &impl Message,
        inputs: &[Input],
    ) -> Result<Call, Error> {
        if id.len() > LONGEST_ID {
            return Err(InvalidRequest::RequestIdTooLong { max_bytes: LONGEST_ID }.into());
        }
        if id.is_empty() {
            return Ok(Call::without_id());
        }
        let of_request = Sha256::new_with_prefix(method).chain_update(request.encode_to_vec()).finalize();
        let add = |digest: Sha256, input: &Input| digest.chain_update(input.encode_length_delimited_to_vec());
        let of_inputs = inputs.iter().fold(Sha256::new(), add).finalize();
        Ok(Call {
            key: format!("request/{}/{}", self::digest(&self.caller().principal), BASE64_URL_SAFE_NO_PAD.encode(id)),
            digest: [&of_request[..], &of_inputs[..INPUTS_DIGEST_BYTES]].concat().into(),
            ..Call::default()
        })
    }
}

impl Call {
    pub(crate) fn without_id() -> Self {
        Self::default()
    }

    /// Has the call's write add this to the audit log.
    pub(crate) fn note(&self, entry: AuditEntry) {
        self.audit.lock().push(to_record(&entry));
    }

    /// For the one write that the call makes. `answer` makes the call's answer from what that write gives.
    pub(crate) fn receipt<T, A: Message>(&self, answer: impl FnOnce(&T) -> A + Send + 'static) -> Option<Receipt<T>> {
        let audit = std::mem::take(&mut *self.audit.lock());
        if self.key.is_empty() && audit.is_empty() {
            return None;
        }
        self.has_given_receipt.store(true, Ordering::Relaxed);
        let request_digest = self.digest.clone();
        let encode = |written: &T| {
            Answered { request_digest, answer: answer(written).encode_to_vec().into() }.encode_to_vec().into()
        };
        Some(Receipt { id: self.key.clone(), audit, answer: Box::new(encode) })
    }
}

/// Takes a request's id out of it. A dry run has none.
pub(crate) fn id_unless_dry(id: &mut String, target: &Option<StateTarget>) -> String {
    let id = std::mem::take(id);
    if target.as_ref().is_some_and(|target| target.dry_run) { String::new() } else { id }
}

impl Service {
    /// Gives the call's earlier answer, or else does `work`, which passes [`Call::receipt`] to its write.
    pub(crate) async fn once<A: Message + Clone + Default + 'static>(
        &self,
        call: &Call,
        work: impl Future<Output = Result<A, Error>>,
    ) -> Result<A, Error> {
        if call.key.is_empty() {
            return work.await;
        }
        if let Some(answer) = self.earlier_answer(call).await? {
            return Ok(answer);
        }
        let answered = async {
            let answer = work.await?;
            if !call.has_given_receipt.load(Ordering::Relaxed) {
                let kept = answer.clone();
                self.store().await?.write_receipt(call.receipt(|()| kept)).await?;
            }
            Ok(answer)
        };
        match answered.await {
            // A repeat that overtook this call makes it fail in some way, such as by holding its deployment.
            Err(error) => self.earlier_answer(call).await?.ok_or(error),
            answer => answer,
        }
    }

    async fn earlier_answer<A: Message + Default>(&self, call: &Call) -> Result<Option<A>, Error> {
        let Some(stored) = self.store().await?.answer(&call.key).await? else { return Ok(None) };
        let Answered { request_digest, answer } = Answered::decode(stored).map_err(Damage::Answer)?;
        if request_digest != call.digest {
            return Err(InvalidRequest::RequestIdReused.into());
        }
        Ok(Some(A::decode(answer).map_err(Damage::Answer)?))
    }

    /// Keeps a reply that is too large for one message. `handle` stands for its content.
    pub async fn keep_reply(&self, handle: &str, reply: Bytes) -> Result<(), Error> {
        Ok(self.store().await?.keep_answer(format!("reply/{handle}"), reply).await?)
    }

    pub async fn kept_reply(&self, handle: &str) -> Result<Option<Bytes>, Error> {
        Ok(self.store().await?.answer(&format!("reply/{handle}")).await?)
    }
}
