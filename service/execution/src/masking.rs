//! The one step between a run's events and its log, which takes the secrets out of them.
//!
//! Invariant: the public form of an event holds no known secret outside an address, and neither form an ephemeral one.
//! Invariant: a long text that is kept apart holds no known secret.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use parking_lot::Mutex;
use regex::Regex;
use stackwire_proto::data::mask::{Masking, mask_text};
use stackwire_proto::data::{long_text, redact_applied, redact_planned, redact_stored, series};
use stackwire_proto::terraform1::diagnostic::PathStep;
use stackwire_proto::terraform1::diagnostic::path_step::Selector;
use stackwire_proto::terraform1::stacks::planned_change::change_description::Description;
use stackwire_proto::terraform1::stacks::stack_change_progress::{Event as Progress, ProvisionerOutput};
use stackwire_proto::terraform1::stacks::{ResourceInstanceObjectInStackAddr, StackChangeProgress, planned_change};
use stackwire_proto::v1::event::Event;
use stackwire_proto::v1::{RunStatus, Snippet};
use stackwire_rpcapi::encoding::LongTexts;
use stackwire_rpcapi::secrets::{Secrets, Wanted};

/// A provisioner's line of this length may go on in its next event.
const CUT_LINE_BYTES: usize = 16 << 10;
/// How much of its end then waits for that event.
const HELD_BYTES: usize = 8 << 10;

static ADDRESS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"(?-u:\b)(?:stack|component)\.[A-Za-z_](?:[A-Za-z0-9_.-]|\[[0-9]+\]|\["(?:[^"\\]|\\.)*"\])*"#).ok()
});

/// An event as a log keeps it.
pub struct LogEntry {
    /// As an operator may ask for it.
    pub event: Event,
    /// As anyone else sees it, if that differs.
    pub public: Option<Event>,
    /// The strings that it has placeholders for, by those.
    pub long_texts: Vec<(String, Bytes)>,
}

/// For an event that is made before the run knows any secret, or apart from its values.
impl From<Event> for LogEntry {
    fn from(event: Event) -> Self {
        Self { event, public: None, long_texts: Vec::new() }
    }
}

#[derive(Default)]
pub(crate) struct Masker {
    pub(crate) secrets: Arc<Secrets>,
    pub(crate) long_texts: Arc<LongTexts>,
    /// The ends of long lines, by the object whose provisioner printed them.
    held: Mutex<HashMap<Option<ResourceInstanceObjectInStackAddr>, ProvisionerOutput>>,
}

impl Masker {
    pub(crate) fn pass(&self, mut event: Event, entries: &mut dyn FnMut(LogEntry)) {
        match &mut event {
            Event::Status(status) => self.mask_status(status),
            Event::Progress(StackChangeProgress { event: Some(Progress::ProvisionerOutput(line)) }) => {
                self.rejoin(line)
            }
            Event::Progress(StackChangeProgress { event: Some(Progress::ProvisionerStatus(status)) }) => {
                let rest = self.held.lock().remove(&status.addr).map(Progress::ProvisionerOutput);
                rest.into_iter()
                    .for_each(|it| entries(self.entry(Event::Progress(StackChangeProgress { event: Some(it) }))));
            }
            _ => {}
        }
        entries(self.entry(event));
    }

    /// A status has only one form, since anyone can list runs.
    pub(crate) fn mask_status(&self, status: &mut RunStatus) {
        self.mask_sentences(&mut status.reasons);
    }

    pub(crate) fn mask_sentences(&self, sentences: &mut [String]) {
        let pass = Pass { secrets: &self.secrets, only_ephemeral: false };
        sentences.iter_mut().for_each(|sentence| _ = pass.text(sentence));
    }

    /// Moves the cut in a long line to where it splits no secret.
    fn rejoin(&self, line: &mut ProvisionerOutput) {
        let is_cut = line.output.len() >= CUT_LINE_BYTES && self.secrets.has_any(Wanted::default());
        let mut held = self.held.lock();
        if let Some(earlier) = held.remove(&line.addr) {
            line.output.insert_str(0, &earlier.output);
        }
        if is_cut {
            let cut = line.output.floor_char_boundary(line.output.len() - HELD_BYTES);
            let places = self.secrets.find(&line.output, Wanted { only_ephemeral: false, lines: true });
            let cut = places.iter().find(|place| place.contains(&cut)).map_or(cut, |place| place.start);
            let output = line.output.split_off(cut);
            held.insert(
                line.addr.clone(),
                ProvisionerOutput { output, addr: line.addr.clone(), name: line.name.clone() },
            );
        }
    }

    /// Those that stay apart from the event. One that holds a secret goes back into it, to be masked with the rest.
    fn long_texts_of(&self, event: &mut Event) -> Vec<(String, Bytes)> {
        let mut apart = Vec::new();
        if self.long_texts.is_empty() {
            return apart;
        }
        let holds_secret = |text: &str| !self.secrets.find(text, Wanted::default()).is_empty();
        long_text::restore(event, &mut |placeholder| {
            let text = self.long_texts.get(placeholder)?;
            let is_masked = holds_secret(&text) || holds_secret(placeholder);
            let text = Bytes::from_owner(Arc::<[u8]>::from(text));
            if is_masked {
                return Some(text);
            }
            apart.push((placeholder.to_owned(), text));
            None
        });
        apart
    }

    fn entry(&self, mut event: Event) -> LogEntry {
        let long_texts = self.long_texts_of(&mut event);
        let mut public = may_hold_secrets(&mut event).then(|| event.clone());
        if let Some(form) = &mut public {
            let is_redacted = match form {
                Event::PlannedChange(change) => redact_planned(change),
                Event::AppliedChange(change) => redact_applied(change),
                Event::StoredChange(change) => redact_stored(change),
                Event::Status(_)
                | Event::Progress(_)
                | Event::Diagnostic(_)
                | Event::Graph(_)
                | Event::Schema(_)
                | Event::Decision(_) => false,
            };
            if (Pass { secrets: &self.secrets, only_ephemeral: false }).event(form) || is_redacted {
                Pass { secrets: &self.secrets, only_ephemeral: true }.event(&mut event);
            } else {
                public = None;
            }
        }
        LogEntry { event, public, long_texts }
    }
}

/// Most progress is only addresses and numbers, and is spared a copy.
fn may_hold_secrets(event: &mut Event) -> bool {
    match event {
        Event::Progress(progress) => text_of(progress).is_some(),
        Event::Status(_) | Event::Graph(_) | Event::Schema(_) | Event::Decision(_) => false,
        Event::PlannedChange(_) | Event::AppliedChange(_) | Event::StoredChange(_) | Event::Diagnostic(_) => true,
    }
}

/// The text that a provider, a provisioner or an expression has put into a progress event.
fn text_of(progress: &mut StackChangeProgress) -> Option<&mut String> {
    match progress.event.as_mut()? {
        Progress::ProvisionerOutput(it) => Some(&mut it.output),
        Progress::ActionInvocationProgress(it) => Some(&mut it.message),
        Progress::Retrying(it) => Some(&mut it.error),
        Progress::WaitingForLimit(it) => Some(&mut it.key),
        Progress::ResourceInstancePlannedChange(it) => Some(&mut it.imported.as_mut()?.import_id),
        Progress::DeferredResourceInstancePlannedChange(it) => {
            Some(&mut it.change.as_mut()?.imported.as_mut()?.import_id)
        }
        Progress::ComponentInstances(_)
        | Progress::StackInstances(_)
        | Progress::ExpansionUnknown(_)
        | Progress::ComponentInstanceStatus(_)
        | Progress::ComponentInstanceChanges(_)
        | Progress::ResourceInstanceStatus(_)
        | Progress::ProvisionerStatus(_)
        | Progress::ActionInvocationPlanned(_)
        | Progress::ActionInvocationStatus(_)
        | Progress::StillWorking(_)
        | Progress::RemovedInstance(_)
        | Progress::StepDone(_)
        | Progress::ResourceOutcome(_)
        | Progress::ActionOutcome(_)
        | Progress::ComponentOutcome(_)
        | Progress::Settling(_)
        | Progress::UndecidedObject(_)
        | Progress::SharedObject(_)
        | Progress::UnchangedObjects(_)
        | Progress::EphemeralResourceStatus(_) => None,
    }
}

/// Makes one form of an event. Each of its functions says whether it found a secret.
struct Pass<'a> {
    secrets: &'a Secrets,
    only_ephemeral: bool,
}

impl Pass<'_> {
    fn event(&self, event: &mut Event) -> bool {
        let wanted = Wanted { only_ephemeral: self.only_ephemeral, lines: false };
        if !self.secrets.has_any(wanted) {
            return false;
        }
        let find = |text: &str| self.secrets.find(text, wanted);
        let mut values = |values: Vec<&mut _>| Masking::new(&find).series(values);
        match event {
            Event::PlannedChange(change) => match resource_of(change) {
                Some(resource) => {
                    let mut masking = Masking::new(&find);
                    let imported = resource.imported.as_mut();
                    imported.is_some_and(|it| self.text(&mut it.import_id) | self.text(&mut it.generated_config))
                        | series::of_resource(resource, &mut |values| masking.series(values))
                        | masking.paths(&mut resource.replace_paths, true)
                }
                None => series::of_planned(change, &mut values),
            },
            Event::AppliedChange(change) => series::of_applied(change, &mut values),
            Event::StoredChange(change) => series::of_stored(change, &mut values),
            Event::Progress(progress) => text_of(progress).is_some_and(|text| self.text(text)),
            Event::Diagnostic(it) => {
                let in_text = it.diagnostic.as_mut().is_some_and(|it| {
                    self.text(&mut it.summary) | self.text(&mut it.detail) | self.attribute_path(&mut it.attribute_path)
                });
                it.snippet.as_mut().is_some_and(|snippet| self.snippet(snippet)) | in_text
            }
            Event::Status(_) | Event::Graph(_) | Event::Schema(_) | Event::Decision(_) => false,
        }
    }

    fn places(&self, text: &str) -> Vec<Range<usize>> {
        let mut places = self.secrets.find(text, Wanted { only_ephemeral: self.only_ephemeral, lines: true });
        if !places.is_empty() {
            let addresses: Vec<_> = ADDRESS.iter().flat_map(|it| it.find_iter(text)).map(|it| it.range()).collect();
            places.retain(|place| !addresses.iter().any(|it| it.start < place.start && place.end <= it.end));
        }
        places
    }

    fn text(&self, text: &mut String) -> bool {
        let places = self.places(text);
        if !places.is_empty() {
            *text = mask_text(text, &places);
        }
        !places.is_empty()
    }

    /// The first step is an attribute of the schema. A later one may be a key that was made from a secret.
    fn attribute_path(&self, path: &mut [PathStep]) -> bool {
        path.iter_mut().skip(1).fold(false, |found, step| match &mut step.selector {
            Some(Selector::AttributeName(key) | Selector::ElementKeyString(key)) => self.text(key) | found,
            _ => found,
        })
    }

    fn snippet(&self, snippet: &mut Snippet) -> bool {
        let places = self.places(&snippet.text);
        for offset in [&mut snippet.highlight_start, &mut snippet.highlight_end] {
            let before = &places[..places.partition_point(|place| place.start < *offset as usize)];
            let end = before.last().map_or(0, |place| place.end).max(*offset as usize);
            *offset = mask_text(snippet.text.get(..end).unwrap_or(&snippet.text), before).len() as u32;
        }
        self.text(&mut snippet.text)
    }
}

pub(crate) fn resource_of(
    change: &mut planned_change::ChangeDescription,
) -> Option<&mut planned_change::ResourceInstance> {
    match change.description.as_mut()? {
        Description::ResourceInstancePlanned(resource) => Some(resource),
        Description::ResourceInstanceDeferred(deferred) => deferred.resource_instance.as_mut(),
        _ => None,
    }
}
