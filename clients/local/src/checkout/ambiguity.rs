//! The cases in which it is unclear which state a command means. Each message suggests commands that resolve it.

use stackwire_proto::v1::Origin;

use super::record::{KnownState, StoreKind, StoreRef};
use crate::Error;

pub(super) enum Ambiguity<'a> {
    Copied {
        original: &'a str,
        state: &'a KnownState,
    },
    StoreReplaced {
        state: &'a KnownState,
    },
    StateElsewhere {
        state: &'a KnownState,
        chosen: &'a StoreRef,
    },
    /// `source` is what gives the new name.
    NameChanged {
        stack: &'a str,
        name: &'a str,
        source: &'a str,
    },
    SeveralNames {
        stacks: Vec<&'a str>,
    },
    MovedInRepository {
        stack: &'a str,
        bound: &'a Origin,
        name: &'a str,
    },
}

impl Ambiguity<'_> {
    /// `arguments` are those of the command that was stopped.
    pub(super) fn error(&self, arguments: &[String]) -> Error {
        let with = |flags: &[(&str, &str)]| command_with(arguments, flags);
        let named = |name: &str| with(&[("--stack", name)]);
        Error::AmbiguousState(match self {
            Self::Copied { original, state: KnownState { stack, store, .. } } => {
                let same =
                    if store.kind == StoreKind::Own { with(&[("--stack", stack), store.flag()]) } else { named(stack) };
                format!(
                    "this folder is a copy of `{original}`, with its `.stackwire/`, so it would take the objects of \
                     stack `{stack}`\nIf this is a new stack, give it a name of its own: {}.\nIf it is stack `{stack}`, \
                     say so: {same}.\nIf it replaces the original for good, run `stackwire stacks rebind`.",
                    named("NAME"),
                )
            }
            Self::StoreReplaced { state: KnownState { stack, store, .. } } => format!(
                "the state of stack `{stack}` was {}, but that store is gone or has been replaced by another\nRestore \
                 it from a backup. If it has moved, name its new place with `--store` or `--server`.\nTo go on without \
                 that state, run `stackwire stacks rebind` with the same store.",
                place(store),
            ),
            Self::StateElsewhere { state: KnownState { stack, store, .. }, chosen } => {
                let cause = match (chosen.kind, store.kind) {
                    (StoreKind::Own, StoreKind::Server) => "STACKWIRE_SERVER is not set".to_owned(),
                    (StoreKind::Own, _) => "STACKWIRE_STORE is not set".to_owned(),
                    (StoreKind::Server, _) => format!("STACKWIRE_SERVER names {}", chosen.address),
                    _ => format!("STACKWIRE_STORE names {}", chosen.address),
                };
                format!(
                    "the state of stack `{stack}` is {}, but {cause}\nTo use that state: {}.\nTo use what is {} \
                     instead: {}.\nTo move the state, run `stackwire state export` and `state import`, each with its \
                     store's flag.",
                    place(store),
                    with(&[store.flag()]),
                    place(chosen),
                    with(&[chosen.flag()]),
                )
            }
            Self::NameChanged { stack, name, source } => format!(
                "{source} names the stack `{name}`, but the state of these files is under the name `{stack}`\nTo keep \
                 that state, put `{stack}` there, or run {}.\nTo use stack `{name}` instead: {}.",
                named(stack),
                named(name),
            ),
            Self::SeveralNames { stacks } => format!(
                "these files have state under the name `{}`, and nothing says which stack is meant\nName it with `stack \
                 = \"NAME\"` in stackwire.hcl, or run {}.",
                stacks.join("` and `"),
                named("NAME"),
            ),
            Self::MovedInRepository { stack, bound, name } => format!(
                "stack `{name}` has no state, while stack `{stack}` holds objects and its folder, {bound}, is gone\nIf \
                 that stack has moved here, run `stackwire --stack {stack} stacks rebind`.\nIf this is a new stack, say \
                 so: {}.",
                named(name),
            ),
        })
    }
}

fn place(store: &StoreRef) -> String {
    let preposition = if store.kind == StoreKind::Server { "on" } else { "in" };
    format!("{preposition} {}", store.address)
}

/// The whole command for a shell, with these flags in place of its own, and without the values that can be secret.
fn command_with(arguments: &[String], flags: &[(&str, &str)]) -> String {
    let mut words: Vec<String> = flags.iter().flat_map(|(flag, value)| [flag.to_string(), value.to_string()]).collect();
    let mut rest = arguments.iter();
    while let Some(argument) = rest.next() {
        let (flag, value) = argument.split_once('=').map_or((&**argument, None), |(flag, value)| (flag, Some(value)));
        if !["--stack", "--store", "--server", "--var"].contains(&flag) {
            words.push(argument.clone());
            continue;
        }
        let value = value.or_else(|| rest.next().map(String::as_str)).unwrap_or_default();
        let shown = match flag {
            "--var" => format!("{}=VALUE", value.split_once('=').map_or("NAME", |(name, _)| name)),
            _ if value.contains('@') || value.contains("password=") => "URL".to_owned(),
            _ => value.to_owned(),
        };
        if flags.iter().all(|(replaced, _)| *replaced != flag) {
            words.extend([flag.to_owned(), shown]);
        }
    }
    format!("`stackwire {}`", shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default())
}
