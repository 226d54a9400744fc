//! The reasons to stop before a command takes any state, each with the commands that go on.

use super::record::{KnownState, StoreKind, StoreRef};
use crate::client::Error;

pub(super) enum Doubt<'a> {
    Copied { original: &'a str, state: &'a KnownState },
    StateElsewhere { state: &'a KnownState, chosen: &'a StoreRef },
    NameChanged { state: &'a KnownState, name: &'a str },
    SeveralNames { stacks: Vec<&'a str> },
}

impl Doubt<'_> {
    /// `command` is the one that was stopped, such as `plan`.
    pub(super) fn error(&self, command: &str) -> Error {
        let with = |flags: &str| format!("`stackwire {flags} {command}`");
        Error::precondition(match self {
            Self::Copied { original, state: KnownState { stack, store, .. } } => {
                let own = if store.kind == StoreKind::Own { format!(" {}", store.flag()) } else { String::new() };
                format!(
                    "this folder is a copy of `{original}`, with its `.stackwire/`, so it would take the objects of \
                     stack `{stack}`\nIf this is a new stack, give it a name of its own: {}.\nIf it is stack `{stack}`, \
                     say so: {}. If it replaces the original for good: `stackwire stacks rebind`.",
                    with("--stack NAME"),
                    with(&format!("--stack {stack}{own}")),
                )
            }
            Self::StateElsewhere { state: KnownState { stack, store, .. }, chosen }
                if store.address == chosen.address =>
            {
                format!(
                    "the state of stack `{stack}` was {}, but the store that is there now is another one\nRestore the \
                     first store from a backup. To use the one that is there now: {}.",
                    place(store),
                    with(&chosen.flag()),
                )
            }
            Self::StateElsewhere { state: KnownState { stack, store, .. }, chosen } => {
                let cause = match (chosen.kind, store.kind) {
                    (StoreKind::Own, StoreKind::Server) => "STACKWIRE_SERVER is not set".to_owned(),
                    (StoreKind::Own, _) => "STACKWIRE_STORE is not set".to_owned(),
                    (StoreKind::Server, _) => format!("STACKWIRE_SERVER names {}", chosen.address),
                    _ => format!("STACKWIRE_STORE names {}", chosen.address),
                };
                format!(
                    "the state of stack `{stack}` is {}, but {cause}\nTo use that state: {}.\nTo use what is {} \
                     instead: {}, or from now on: `stackwire stacks rebind`.\n`stackwire state export` and `state \
                     import`, each with its store's flag, move the state.",
                    place(store),
                    with(&store.flag()),
                    place(chosen),
                    with(&chosen.flag()),
                )
            }
            Self::NameChanged { state: KnownState { stack, .. }, name } => format!(
                "stackwire.hcl names the stack `{name}`, but the state of these files is under the name `{stack}`\nTo \
                 keep that state, write `stack = \"{stack}\"` there, or run {}.\nTo use stack `{name}` instead: {}.",
                with(&format!("--stack {stack}")),
                with(&format!("--stack {name}")),
            ),
            Self::SeveralNames { stacks } => format!(
                "these files have state under the name `{}`, and nothing says which stack is meant\nName it with `stack \
                 = \"NAME\"` in stackwire.hcl, or run {}.",
                stacks.join("` and `"),
                with("--stack NAME"),
            ),
        })
    }
}

fn place(store: &StoreRef) -> String {
    let preposition = if store.kind == StoreKind::Server { "on" } else { "in" };
    format!("{preposition} {}", store.address)
}
