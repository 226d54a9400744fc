//! Keeps every reply within what gRPC clients take by default, and serves the whole of those that were larger.
//!
//! Invariant: a whole reply is kept under its caller and that one's grants, so it reaches no other.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use bytes::Bytes;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, ReflectMessage, Value};
use sha2::{Digest, Sha256};
use stackwire_proto::refusal::status;
use stackwire_proto::v1::runs_server::SERVICE_NAME;
use stackwire_proto::v1::{Omitted, ReadOmittedRequest, ReadOmittedResponse, omitted};
use stackwire_proto::{BATCH_BYTES, DESCRIPTORS};
use stackwire_runs::{Caller, Service};
use tonic::{Code, Request, Response, Status};

use crate::access::Admitted;
use crate::grpc::{Answer, Parts};
use crate::status_of;

/// 4 MiB, less room for the list of what is left out.
pub(crate) const MAX_REPLY_BYTES: usize = (4 << 20) - (128 << 10);
/// Texts and bytes over each of these sizes go in turn, until the reply fits.
const VALUE_BYTES: [usize; 3] = [1 << 20, 64 << 10, 4 << 10];
const MAX_LISTED: usize = 100;

static POOL: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(DESCRIPTORS).expect("the build encodes valid descriptors"));

/// Where whole replies wait to be read.
#[async_trait]
pub(crate) trait Replies: Send + Sync {
    async fn keep(&self, key: &str, reply: Bytes) -> Result<(), Status>;

    async fn find(&self, key: &str) -> Result<Option<Bytes>, Status>;
}

#[async_trait]
impl Replies for Service {
    async fn keep(&self, key: &str, reply: Bytes) -> Result<(), Status> {
        self.keep_reply(key, reply).await.map_err(status_of)
    }

    async fn find(&self, key: &str) -> Result<Option<Bytes>, Status> {
        self.kept_reply(key).await.map_err(status_of)
    }
}

/// For a server without a store.
#[derive(Clone, Default)]
pub struct RepliesInMemory(Arc<Mutex<HashMap<String, Bytes>>>);

impl RepliesInMemory {
    pub async fn read(&self, request: Request<ReadOmittedRequest>) -> Answer<Parts<ReadOmittedResponse>> {
        read_omitted(self, request).await
    }
}

#[async_trait]
impl Replies for RepliesInMemory {
    async fn keep(&self, key: &str, reply: Bytes) -> Result<(), Status> {
        self.0.lock().insert(key.to_owned(), reply);
        Ok(())
    }

    async fn find(&self, key: &str) -> Result<Option<Bytes>, Status> {
        Ok(self.0.lock().get(key).cloned())
    }
}

fn key(caller: &Caller, handle: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(format!("{:?}", (&caller.principal, caller.grants(), handle))))
}

/// The encoded reply of `method`, with enough left out.
pub(crate) async fn fit(replies: &dyn Replies, caller: &Caller, method: &str, whole: Bytes) -> Result<Vec<u8>, Status> {
    let reply_type =
        POOL.get_service_by_name(SERVICE_NAME).and_then(|runs| runs.methods().find(|it| it.name() == method));
    let reply_type = reply_type.map(|method| method.output());
    let encoded = whole.clone();
    let shrunk = tokio::task::spawn_blocking(move || shrink(reply_type?, encoded)).await.ok().flatten();
    let (handle, reply) = shrunk.ok_or_else(|| status(Code::Internal, "a large reply cannot be made smaller"))?;
    replies.keep(&key(caller, &handle), whole).await?;
    Ok(reply)
}

/// Gives the handle too.
fn shrink(reply_type: MessageDescriptor, whole: Bytes) -> Option<(String, Vec<u8>)> {
    let handle: String = Sha256::digest(&whole).iter().map(|byte| format!("{byte:02x}")).collect();
    let mut omitted = Omitted { handle: handle.clone(), bytes: whole.len() as u64, fields: Vec::new() };
    let mut reply = DynamicMessage::decode(reply_type, whole).ok()?;
    for size in VALUE_BYTES {
        if reply.encoded_len() > MAX_REPLY_BYTES {
            clear_values(&mut reply, size, "", &mut omitted.fields);
        }
    }
    if reply.encoded_len() > MAX_REPLY_BYTES {
        // What matters most comes first, since the list is cut.
        let values = std::mem::take(&mut omitted.fields);
        cut_lists(&mut reply, "", &mut omitted.fields);
        omitted.fields.extend(values);
    }
    omitted.fields.truncate(MAX_LISTED);
    let field = reply.descriptor().get_field_by_name("omitted")?;
    let mut encoded = reply.encode_to_vec();
    prost::encoding::message::encode(field.number(), &omitted, &mut encoded);
    Some((handle, encoded))
}

fn clear_values(message: &mut DynamicMessage, size: usize, prefix: &str, cleared: &mut Vec<omitted::Field>) {
    for (field, value) in message.fields_mut() {
        clear_value(value, size, format!("{prefix}{}", field.name()), cleared);
    }
}

fn clear_value(value: &mut Value, size: usize, path: String, cleared: &mut Vec<omitted::Field>) {
    let bytes = match value {
        Value::String(text) if text.len() > size => std::mem::take(text).len(),
        Value::Bytes(bytes) if bytes.len() > size => std::mem::take(bytes).len(),
        Value::Message(message) => return clear_values(message, size, &format!("{path}."), cleared),
        Value::List(items) => {
            let items = items.iter_mut().enumerate();
            return items.for_each(|(index, item)| clear_value(item, size, format!("{path}[{index}]"), cleared));
        }
        Value::Map(entries) => {
            let keyed =
                entries.iter_mut().map(|(key, item)| (format!("{path}[{:?}]", key.as_str().unwrap_or("")), item));
            return keyed.for_each(|(path, item)| clear_value(item, size, path, cleared));
        }
        _ => return,
    };
    cleared.push(omitted::Field { path, bytes: bytes as u64 });
}

/// Leaves each list at most half a batch, which suffices for the few lists that a message has.
fn cut_lists(message: &mut DynamicMessage, prefix: &str, cut: &mut Vec<omitted::Field>) {
    const LIST_BYTES: usize = BATCH_BYTES / 2;
    const TAG_BYTES: usize = 4;

    let size = |item: &Value| match item {
        Value::Message(message) => message.encoded_len(),
        other => other.as_str().map_or(0, str::len),
    };
    for (field, value) in message.fields_mut() {
        let path = format!("{prefix}{}", field.name());
        match value {
            Value::Message(message) => cut_lists(message, &format!("{path}."), cut),
            Value::List(items) => {
                if let [Value::Message(only)] = &mut items[..] {
                    cut_lists(only, &format!("{path}[0]."), cut);
                    continue;
                }
                let mut sum = 0;
                let fits = |item: &&Value| {
                    sum += size(item) + TAG_BYTES;
                    sum <= LIST_BYTES
                };
                let kept = items.iter().take_while(fits).count();
                let bytes = items.drain(kept..).map(|item| size(&item) as u64).sum();
                if bytes > 0 {
                    cut.push(omitted::Field { path: format!("{path}[{kept}:]"), bytes });
                }
            }
            Value::Map(entries) if entries.values().map(size).sum::<usize>() > LIST_BYTES => {
                let bytes = entries.drain().map(|(_, item)| size(&item) as u64).sum();
                cut.push(omitted::Field { path, bytes });
            }
            _ => {}
        }
    }
}

pub(crate) async fn read_omitted(
    replies: &dyn Replies,
    request: Request<ReadOmittedRequest>,
) -> Answer<Parts<ReadOmittedResponse>> {
    let found = replies.find(&key(&Admitted::of(&request)?.caller, &request.get_ref().handle)).await?;
    let whole =
        found.ok_or_else(|| status(Code::NotFound, "no reply is kept under this handle; make the call again"))?;
    let length = whole.len();
    let piece =
        move |start: usize| Ok(ReadOmittedResponse { piece: whole.slice(start..whole.len().min(start + BATCH_BYTES)) });
    Ok(Response::new(stream::iter((0..length).step_by(BATCH_BYTES)).map(piece).boxed()))
}
