//! Writes and reads the audit log.
//!
//! Invariant: a secret is given out only once its entry is stored.

use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use prost::Message;
use stackwire_proto::BATCH_BYTES;
use stackwire_proto::v1::audit_entry::Action;
use stackwire_proto::v1::{AuditEntry, ListAuditRequest, ListAuditResponse, Permission};
use stackwire_store::{AuditFilter, NewAuditRecord, RunRecord};

use super::Place;
use crate::catalog::{LARGEST_PAGE_SIZE, page_of, unless_empty};
use crate::requests::Call;
use crate::{Damage, Error, Service};

/// Of any text in an entry.
const LONGEST_TEXT: usize = 1000;
const REFUSALS_A_MINUTE: u32 = 100;
/// For all callers without a name together, since anybody can be one.
const NAMELESS_REFUSALS_A_MINUTE: u32 = 10;

/// The stack, deployment and run of an entry.
#[derive(Default)]
pub(crate) struct About(pub String, pub String, pub String);

impl From<Place<'_>> for About {
    fn from(place: Place) -> Self {
        match place {
            Place::Anywhere | Place::Server => Self::default(),
            Place::SomewhereIn(stack) | Place::Stack(stack) => Self(stack.to_owned(), String::new(), String::new()),
            Place::Deployment(stack, name) => Self(stack.to_owned(), name.to_owned(), String::new()),
        }
    }
}

impl From<&RunRecord> for About {
    fn from(run: &RunRecord) -> Self {
        Self(run.deployment.stack.clone(), run.deployment.name.clone(), run.id.clone())
    }
}

/// How often each caller has been refused in this minute, which bounds what any can add to the store.
#[derive(Default)]
pub(crate) struct Refusals(Mutex<HashMap<String, (Instant, u32)>>);

impl Refusals {
    fn admit(&self, principal: &str) -> bool {
        let mut counts = self.0.lock();
        counts.retain(|_, (since, _)| since.elapsed() < Duration::from_secs(60));
        let (_, count) = counts.entry(principal.to_owned()).or_insert((Instant::now(), 0));
        *count += 1;
        *count <= if principal.is_empty() { NAMELESS_REFUSALS_A_MINUTE } else { REFUSALS_A_MINUTE }
    }
}

impl Service {
    pub(crate) fn audit_entry(&self, action: Action, About(stack, deployment, run): About, detail: &str) -> AuditEntry {
        let text = |text: &str| text[..text.floor_char_boundary(LONGEST_TEXT)].replace(char::is_control, " ");
        AuditEntry {
            who: self.caller().name.clone(),
            action: action.into(),
            call: text(&self.1.call),
            stack: text(&stack),
            deployment: text(&deployment),
            run,
            detail: text(detail),
            ..AuditEntry::default()
        }
    }

    pub(crate) fn note_edit(&self, call: &Call, place: Place, detail: &str) {
        call.note(self.audit_entry(Action::EditState, place.into(), detail));
    }

    /// Whoever has opened the store can read it without this program, and may not be able to write to it.
    pub(crate) async fn note_reading(&self, action: Action, about: About) -> Result<(), Error> {
        if !self.caller().is_owner() {
            self.store().await?.add_to_audit(to_record(&self.audit_entry(action, about, ""))).await?;
        }
        Ok(())
    }

    /// For a caller who has been refused before any call was made for it.
    pub async fn note_unauthenticated(&self, problem: &str) {
        self.note_refusal(About::default(), problem).await;
    }

    pub(super) async fn note_refusal(&self, about: About, problem: &str) {
        let (caller, entry) = (self.caller(), self.audit_entry(Action::Refused, about, problem));
        let note = async { Ok::<_, Error>(self.store().await?.add_to_audit(to_record(&entry)).await?) };
        if !self.0.refusals.admit(&caller.principal) || note.await.is_err() {
            tracing::warn!(
                who = entry.who,
                call = entry.call,
                problem = entry.detail,
                "a refusal is not in the audit log"
            );
        }
    }

    pub async fn list_audit(&self, request: ListAuditRequest) -> Result<ListAuditResponse, Error> {
        let place = if request.stack.is_empty() { Place::Anywhere } else { Place::SomewhereIn(&request.stack) };
        self.require(Permission::Administer, place).await?;
        let (before, size) = page_of(&request.page_token, request.page_size)?;
        let (who, stack) =
            (unless_empty(request.who.replace('\0', " ")), unless_empty(request.stack.replace('\0', " ")));
        let mut filter = AuditFilter { who, stack, before, limit: size + 1 };
        let [start, end] = [request.start_time, request.end_time].map(|it| SystemTime::try_from(it?).ok());
        let (mut page, mut bytes) = (ListAuditResponse::default(), 0);
        loop {
            let records = self.store().await?.audit(filter.clone()).await?;
            let is_last = records.len() < filter.limit as usize;
            for record in records {
                filter.before = Some(record.number);
                let entry = AuditEntry::decode(record.content).map_err(Damage::Access)?;
                let is_in_time = start.is_none_or(|it| it <= record.time) && end.is_none_or(|it| record.time < it);
                if is_in_time && admits(&request, &entry) && self.caller().may(Permission::Administer, place_of(&entry))
                {
                    bytes += entry.encoded_len();
                    if page.entries.len() == size as usize || (bytes > BATCH_BYTES && !page.entries.is_empty()) {
                        return Ok(ListAuditResponse { next_page_token: (record.number + 1).to_string(), ..page });
                    }
                    page.entries.push(AuditEntry { number: record.number, time: Some(record.time.into()), ..entry });
                }
            }
            if is_last {
                return Ok(page);
            }
            filter.limit = LARGEST_PAGE_SIZE;
        }
    }
}

pub(crate) fn to_record(entry: &AuditEntry) -> NewAuditRecord {
    NewAuditRecord { who: entry.who.clone(), stack: entry.stack.clone(), content: entry.encode_to_vec().into() }
}

fn admits(request: &ListAuditRequest, entry: &AuditEntry) -> bool {
    (request.actions.is_empty() || request.actions.contains(&entry.action))
        && [(&request.deployment, &entry.deployment), (&request.run, &entry.run)]
            .iter()
            .all(|(wanted, found)| wanted.is_empty() || wanted == found)
}

fn place_of(entry: &AuditEntry) -> Place<'_> {
    match (&*entry.stack, &*entry.deployment) {
        ("", _) => Place::Server,
        (stack, "") => Place::Stack(stack),
        (stack, name) => Place::Deployment(stack, name),
    }
}
