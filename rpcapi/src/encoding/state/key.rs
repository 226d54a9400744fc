//! The keys of raw state, which descriptions use too: four letters for the kind, then addresses between commas.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use stackwire_addrs::{ComponentInstanceAddr, ObjectAddr};

use super::StateError;
use crate::encoding::Malformed;

const OBJECT: &str = "RSRC";
const COMPONENT: &str = "CMPT";
const OUTPUT: &str = "OTPT";
const VARIABLE: &str = "VRBL";
/// Spelt so that a reader that does not know this kind keeps it.
const PENDING_OPERATION: &str = "opnT";
const KIND_LENGTH: usize = 4;
const CURRENT: &str = "cur";

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Key {
    Object {
        component: ComponentInstanceAddr,
        addr: ObjectAddr,
    },
    Component(ComponentInstanceAddr),
    Output(Arc<str>),
    Variable(Arc<str>),
    PendingOperation {
        component: ComponentInstanceAddr,
        addr: ObjectAddr,
        id: u32,
    },
    /// Of a kind from another version. Its last letter, in upper case, asks for it to be kept.
    Kept(String),
    /// Of a kind from another version. Its last letter, in lower case, asks for the next apply to delete it.
    Discarded(String),
}

impl Key {
    /// How the keys start that stand for a real object, or for one that may exist.
    pub const OBJECT_PREFIXES: &[&str] = &[OBJECT, PENDING_OPERATION];
    /// The same with those of component instances.
    pub const COMPONENT_PREFIXES: &[&str] = &[COMPONENT, OBJECT, PENDING_OPERATION];
    pub const PENDING_PREFIXES: &[&str] = &[PENDING_OPERATION];
    pub const OUTPUT_PREFIX: &str = "OTPToutput.";

    pub fn is_of_object(key: &str) -> bool {
        key.starts_with(OBJECT)
    }

    /// The name in the key of an output, without parsing any other kind.
    pub fn output_name(key: &str) -> Option<&str> {
        key.strip_prefix(Self::OUTPUT_PREFIX)
    }
}

/// A key of an unknown kind is refused if its first letter is in upper case.
impl FromStr for Key {
    type Err = StateError;

    fn from_str(key: &str) -> Result<Self, StateError> {
        let damaged = |problem| StateError::Damaged { key: key.to_owned(), problem };
        let (kind, rest) = key
            .split_at_checked(KIND_LENGTH)
            .filter(|(kind, _)| kind.bytes().all(|letter| letter.is_ascii_alphabetic()))
            .ok_or_else(|| damaged(Malformed::new("its key does not start with four letters")))?;
        match kind {
            OBJECT | COMPONENT | OUTPUT | VARIABLE | PENDING_OPERATION => parse_known(kind, rest).map_err(damaged),
            _ if kind.starts_with(char::is_uppercase) => Err(StateError::Unsupported(key.to_owned())),
            _ if kind.ends_with(char::is_uppercase) => Ok(Key::Kept(key.to_owned())),
            _ => Ok(Key::Discarded(key.to_owned())),
        }
    }
}

fn parse_known(kind: &str, rest: &str) -> Result<Key, Malformed> {
    let misshapen = || Malformed::new("its key does not have the form of its kind");
    let named = |prefix| rest.strip_prefix(prefix).filter(|name| !name.is_empty()).map(Arc::from).ok_or_else(misshapen);
    let object = |instance: &str, generation: &str| -> Result<_, Malformed> {
        let deposed = if generation == CURRENT { None } else { Some(generation.parse()?) };
        Ok(ObjectAddr { instance: instance.parse()?, deposed })
    };
    Ok(match (kind, &fields(rest)[..]) {
        (OBJECT, [component, instance, generation]) => {
            Key::Object { component: component.parse()?, addr: object(instance, generation)? }
        }
        (PENDING_OPERATION, [component, instance, generation, id]) => Key::PendingOperation {
            component: component.parse()?,
            addr: object(instance, generation)?,
            id: u32::from_str_radix(id, 16).map_err(|_| misshapen())?,
        },
        (COMPONENT, [component]) => Key::Component(component.parse()?),
        (OUTPUT, _) => Key::Output(named("output.")?),
        (VARIABLE, _) => Key::Variable(named("var.")?),
        _ => return Err(misshapen()),
    })
}

/// Splits at the commas that are outside quoted instance keys.
fn fields(text: &str) -> Vec<&str> {
    let mut is_quoted = false;
    let mut is_escaped = false;
    let is_separator = |c: char| {
        is_quoted ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        c == ',' && !is_quoted
    };
    text.split(is_separator).collect()
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut object = |kind, component: &ComponentInstanceAddr, addr: &ObjectAddr| match addr.deposed {
            None => write!(f, "{kind}{component},{},{CURRENT}", addr.instance),
            Some(deposed) => write!(f, "{kind}{component},{},{deposed}", addr.instance),
        };
        match self {
            Key::Object { component, addr } => object(OBJECT, component, addr),
            Key::PendingOperation { component, addr, id } => {
                object(PENDING_OPERATION, component, addr).and_then(|()| write!(f, ",{id:08x}"))
            }
            Key::Component(component) => write!(f, "{COMPONENT}{component}"),
            Key::Output(name) => write!(f, "{OUTPUT}output.{name}"),
            Key::Variable(name) => write!(f, "{VARIABLE}var.{name}"),
            Key::Kept(key) | Key::Discarded(key) => f.write_str(key),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_print_as_they_were_read() {
        for text in [
            r#"RSRCstack.in["a,b"].component.c["x,\"y\\"],module.k[0].lab_object.r["p,q"],cur"#,
            "RSRCcomponent.c,data.lab_echo.e,0badf00d",
            "opnTcomponent.c,lab_object.r[1],cur,0000002a",
            r#"CMPTcomponent.c["a,b"]"#,
            "OTPToutput.id",
            "VRBLvar.name",
        ] {
            assert_eq!(text.parse::<Key>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn the_letters_of_an_unknown_kind_say_what_to_do() {
        assert_eq!("NewTx".parse::<Key>(), Err(StateError::Unsupported("NewTx".into())));
        assert_eq!("newTx".parse(), Ok(Key::Kept("newTx".into())));
        assert_eq!("nEWtx".parse(), Ok(Key::Discarded("nEWtx".into())));
    }

    #[test]
    fn misshapen_keys_are_damage() {
        for text in ["", "RSR", "RSRé", "12345", "RSRCcomponent.c,a.b", "RSRCcomponent.c,a.b,new", "VRBLname"] {
            assert!(matches!(text.parse::<Key>(), Err(StateError::Damaged { .. })), "{text}");
        }
    }
}
