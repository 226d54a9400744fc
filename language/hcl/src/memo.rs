//! Remembers results that took a large value to work out, so that many instances pay for them once.
//!
//! Invariant: recalling a result costs no more than comparing small values. Large ones are compared by identity.

use std::any::Any;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::value::Value;

/// Instances that are evaluated side by side may each have other inputs.
const RESULTS_PER_PLACE: usize = 8;
const LARGE_ELEMENTS: usize = 32;
const LARGE_BYTES: usize = 1024;

/// Clones share what they remember.
#[derive(Clone, Debug, Default)]
pub struct Memo(Arc<Mutex<Remembered>>);

#[derive(Debug, Default)]
struct Remembered {
    results: HashMap<usize, Results>,
    /// The latest sequences that were searched. From its second search on, each has the first position of each string.
    searched: VecDeque<(Value, Option<Positions>)>,
}

type Positions = HashMap<Arc<str>, usize>;

#[derive(Debug)]
struct Results {
    /// Keeps the place's address from being used again.
    _owner: Arc<dyn Any + Send + Sync>,
    latest: VecDeque<(Vec<Value>, Value)>,
}

pub(crate) fn is_large(value: &Value) -> bool {
    value.total_elements() >= LARGE_ELEMENTS || value.total_bytes() >= LARGE_BYTES
}

fn is_same(one: &Value, other: &Value) -> bool {
    if is_large(one) { one.is_clone_of(other) } else { one == other }
}

fn push_latest<T>(latest: &mut VecDeque<T>, item: T) {
    latest.truncate(RESULTS_PER_PLACE - 1);
    latest.push_front(item);
}

impl Memo {
    fn lock(&self) -> MutexGuard<'_, Remembered> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For work whose result follows from `owner` and `input` alone.
    pub fn once<T: Any + Send + Sync, E>(
        &self,
        owner: &Arc<T>,
        input: &Value,
        work: impl FnOnce() -> Result<Value, E>,
    ) -> Result<Value, E> {
        if !is_large(input) {
            return work();
        }
        let place = Arc::as_ptr(owner).addr();
        match self.recall(place, std::slice::from_ref(input)) {
            Some(result) => Ok(result),
            None => work().inspect(|result| self.keep(place, owner.clone(), vec![input.clone()], result.clone())),
        }
    }

    /// `place` is the address of what says how the result is worked out.
    pub(crate) fn recall(&self, place: usize, inputs: &[Value]) -> Option<Value> {
        let has_inputs =
            |old: &[Value]| old.len() == inputs.len() && old.iter().zip(inputs).all(|(a, b)| is_same(a, b));
        let mut remembered = self.lock();
        let latest = &mut remembered.results.get_mut(&place)?.latest;
        let found = latest.remove(latest.iter().position(|(old, _)| has_inputs(old))?)?;
        latest.push_front(found);
        latest.front().map(|(_, result)| result.clone())
    }

    pub(crate) fn keep(&self, place: usize, owner: Arc<dyn Any + Send + Sync>, inputs: Vec<Value>, result: Value) {
        let mut remembered = self.lock();
        let results = remembered.results.entry(place).or_insert(Results { _owner: owner, latest: VecDeque::new() });
        push_latest(&mut results.latest, (inputs, result));
    }

    /// Where a string first is in a sequence, if at all. Nothing if the caller has to search by itself.
    pub(crate) fn position(&self, sequence: &Value, needle: &Value) -> Option<Option<usize>> {
        let text = needle.as_str().filter(|_| sequence.len() >= LARGE_ELEMENTS && sequence.is_wholly_known())?;
        let searched = &mut self.lock().searched;
        let Some((_, index)) = searched.iter_mut().find(|(it, _)| it.is_clone_of(sequence)) else {
            push_latest(searched, (sequence.clone(), None));
            return None;
        };
        let items = sequence.elements().iter().enumerate().rev();
        let build = || items.filter_map(|(at, it)| Some((it.as_shared_str()?.clone(), at))).collect();
        Some(index.get_or_insert_with(build).get(text).copied())
    }
}
