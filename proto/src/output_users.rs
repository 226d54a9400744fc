//! Names the deployments that use a published value, to those who may read them.

use bytes::BytesMut;
use prost::Message;

use crate::EncodedEvents;
use crate::v1::watch_run_request::EventKind;
use crate::v1::{Event, OutputUser, RunStatus, WatchRunResponse, event};

/// Takes the names of a stack and of one of its deployments.
type MayRead<'a> = &'a dyn Fn(&str, &str) -> bool;

impl OutputUser {
    /// Such as `shop/production, blog/staging, 2 deployments that you may not read`.
    pub fn list(users: &[Self]) -> String {
        let named = users.iter().filter(|user| !user.stack.is_empty());
        let mut parts: Vec<_> = named.map(|user| format!("{}/{}", user.stack, user.deployment)).collect();
        match users.len() - parts.len() {
            0 => {}
            1 => parts.push("a deployment that you may not read".to_owned()),
            hidden => parts.push(format!("{hidden} deployments that you may not read")),
        }
        parts.join(", ")
    }

    pub fn hide(users: &mut [Self], may_read: MayRead) {
        for user in users.iter_mut().filter(|user| !may_read(&user.stack, &user.deployment)) {
            *user = Self::default();
        }
    }
}

impl RunStatus {
    pub fn hide_users(&mut self, may_read: MayRead) {
        for hazard in self.hazards.iter_mut().filter(|hazard| !hazard.users.is_empty()) {
            let named = OutputUser::list(&hazard.users);
            OutputUser::hide(&mut hazard.users, may_read);
            hazard.message = hazard.message.replace(&named, &OutputUser::list(&hazard.users));
        }
    }
}

impl WatchRunResponse {
    #[must_use]
    pub fn hiding_users(&self, may_read: MayRead) -> Self {
        let mut shown = BytesMut::new();
        for encoded in self.encoded_events() {
            let may_name_users =
                matches!(EncodedEvents::kind_of(&encoded), EventKind::Unspecified | EventKind::StoredChange);
            let decoded = if may_name_users { Event::decode(encoded.clone()).ok() } else { None };
            let Some(mut decoded) = decoded else {
                EncodedEvents::append_encoded(&encoded, &mut shown);
                continue;
            };
            match &mut decoded.event {
                Some(event::Event::Status(status)) => status.hide_users(may_read),
                Some(event::Event::StoredChange(change)) => OutputUser::hide(&mut change.users, may_read),
                _ => {}
            }
            EncodedEvents::append(&decoded, &mut shown);
        }
        EncodedEvents(shown.freeze()).into_response()
    }
}
