//! Takes the long strings out of the objects that events describe, so that no event holds a copy.

use std::borrow::Cow;
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use parking_lot::Mutex;
use stackwire_hcl::value::Value;
use stackwire_proto::data::long_text::{MAX_INLINE_BYTES, placeholder};

/// The strings that have been taken out, by their placeholders.
#[derive(Debug, Default)]
pub struct LongTexts {
    texts: Mutex<HashMap<String, Arc<str>>>,
    ids: RandomState,
}

impl LongTexts {
    pub fn is_empty(&self) -> bool {
        self.texts.lock().is_empty()
    }

    pub fn get(&self, placeholder: &str) -> Option<Arc<str>> {
        self.texts.lock().get(placeholder).cloned()
    }

    /// For when no event that names one is left. A string that comes again gets the same placeholder.
    pub fn clear(&self) {
        self.texts.lock().clear();
    }

    fn add(&self, text: &Arc<str>) -> String {
        let placeholder = placeholder(text.len(), self.ids.hash_one(text));
        self.texts.lock().entry(placeholder.clone()).or_insert_with(|| text.clone());
        placeholder
    }
}

/// The value as its description has it.
pub(super) fn shortened<'a>(value: &'a Value, texts: Option<&LongTexts>) -> Cow<'a, Value> {
    match texts {
        Some(texts) if value.total_bytes() > MAX_INLINE_BYTES => {
            // An ephemeral part is never described, and a sensitive one keeps its mark.
            Cow::Owned(value.ephemeral_as_null().transform(|_, part| match part.as_shared_str() {
                Some(text) if text.len() > MAX_INLINE_BYTES => Value::string(texts.add(text)).with_marks(part.marks()),
                _ => part,
            }))
        }
        _ => Cow::Borrowed(value),
    }
}
