//! Keeps the messages of a stream small.

use prost::Message;

/// The size that messages of a stream keep to, well below the 4 MiB that gRPC clients take by default.
pub const BATCH_BYTES: usize = 1 << 20;

/// Splits items into the contents of messages of about [`BATCH_BYTES`].
pub fn in_batches<T: Message>(items: Vec<T>) -> Vec<Vec<T>> {
    let mut batches = Vec::<Vec<T>>::new();
    let mut bytes = 0;
    for item in items {
        let length = item.encoded_len();
        bytes += length;
        match batches.last_mut() {
            Some(batch) if bytes <= BATCH_BYTES => batch.push(item),
            _ => {
                batches.push(vec![item]);
                bytes = length;
            }
        }
    }
    batches
}
