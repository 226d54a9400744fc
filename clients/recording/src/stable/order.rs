//! One order for the events of a plan or an apply, which keeps to the stream's grammar.
//!
//! The events of one object stay in their order, which concurrency cannot change.

use std::collections::BTreeSet;

use serde_json::Value as Json;

#[derive(Default)]
pub(super) struct Order {
    /// The deposed keys that the plan has. Any other is made by a replacement, and is part of that one's story.
    planned_keys: BTreeSet<String>,
}

/// Which kinds come first, and then the component instance, the part of its life, and the subject.
type Key = (u8, String, u8, String);

/// The one field of a message that is a `oneof` case.
fn case<'j>(message: &'j Json, others: &[&str]) -> (&'j str, &'j Json) {
    let found = message.as_object().and_then(|fields| fields.iter().find(|(name, _)| !others.contains(&name.as_str())));
    found.map_or(("", &Json::Null), |(name, body)| (name, body))
}

fn text(json: &Json) -> String {
    json.as_str().unwrap_or_default().to_owned()
}

impl Order {
    pub(super) fn sort(&mut self, events: &mut [Json]) {
        let addrs = events.iter().map(|event| &event["plannedChange"]["resourceInstancePlanned"]["addr"]);
        self.planned_keys.extend(addrs.filter_map(|addr| addr["deposedKey"].as_str()).map(str::to_owned));
        events.sort_by_cached_key(|event| self.key(event));
    }

    fn key(&self, event: &Json) -> Key {
        let by = |rank, subject| (rank, String::new(), 0, subject);
        match case(event, &["round", "stage"]) {
            ("graph", _) => by(0, String::new()),
            ("schema", schema) => by(1, schema.to_string()),
            ("progress", progress) => self.of_progress(progress),
            ("plannedChange", change) => match case(change, &[]) {
                ("planApplyable", _) => by(7, String::new()),
                (kind, body) => by(4, format!("{} {kind} {}", self.subject(body), body["name"])),
            },
            ("appliedChange", change) => {
                let key = text(&change["key"]);
                let deposed = key.rsplit_once(',').filter(|(_, end)| key.starts_with("RSRC") && *end != "cur");
                by(
                    4,
                    deposed.map_or(key.clone(), |(instance, end)| {
                        format!("{instance} {}", self.planned_keys.contains(end))
                    }),
                )
            }
            ("storedChange", change) => by(5, format!("{} {}", change["kind"], change["name"])),
            ("diagnostic", diagnostic) => by(6, diagnostic.to_string()),
            ("status", _) => by(9, String::new()),
            _ => by(8, String::new()),
        }
    }

    fn of_progress(&self, progress: &Json) -> Key {
        let (kind, body) = case(progress, &[]);
        let part = match (kind, body["status"].as_str()) {
            ("stackInstances" | "componentInstances" | "expansionUnknown" | "removedInstance", _) => {
                return (2, text(&body["blockAddr"]), 0, body.to_string());
            }
            ("componentInstanceStatus", Some("PENDING" | "PLANNING" | "APPLYING")) => 0,
            ("componentInstanceStatus" | "componentInstanceChanges" | "componentOutcome", _) => 2,
            _ => 1,
        };
        (3, text(&addr_in(body)["componentInstanceAddr"]), part, self.subject(body))
    }

    fn subject(&self, body: &Json) -> String {
        let addr = addr_in(body);
        let holder = body.get("actionInvocation").unwrap_or(body);
        let trigger = holder.get("resourceActionTrigger").unwrap_or(&holder["trigger"]);
        let is_deposed = addr["deposedKey"].as_str().is_some_and(|key| self.planned_keys.contains(key));
        let names = ["componentInstanceAddr", "resourceInstanceAddr", "actionInvocationInstanceAddr"];
        format!("{} {is_deposed} {trigger}", names.map(|name| text(&addr[name])).join(" "))
    }
}

fn addr_in(body: &Json) -> &Json {
    let holder = ["change", "resourceInstance", "actionInvocation"]
        .iter()
        .find_map(|name| body.get(name).filter(|it| it.is_object()));
    &holder.unwrap_or(body)["addr"]
}
