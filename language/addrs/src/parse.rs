//! Reads addresses back from text.
//!
//! Invariant: parsing what an address prints gives an equal address.

use std::str::FromStr;

use unicode_normalization::UnicodeNormalization;

use crate::{
    Action, ActionInstance, ComponentAddr, ComponentInstanceAddr, ConfigResource, DeposedKey, InstanceKey,
    ModuleInstance, ModulePath, ObjectAddr, PartName, Pattern, ProviderConfigAddr, Resource, ResourceInstance,
    ResourceMode, StackInstance, Step,
};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a valid {what}: {problem}")]
pub struct ParseError {
    what: &'static str,
    text: String,
    problem: String,
}

impl ParseError {
    pub(crate) fn new(what: &'static str, text: &str, problem: &str) -> Self {
        ParseError { what, text: text.chars().take(200).collect(), problem: problem.to_owned() }
    }
}

type Parsed<T> = Result<T, &'static str>;

struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn eat(&mut self, prefix: &str) -> bool {
        self.0.strip_prefix(prefix).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, prefix: &str, problem: &'static str) -> Parsed<()> {
        if self.eat(prefix) { Ok(()) } else { Err(problem) }
    }

    fn take_while(&mut self, keep: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.0.split_at(self.0.find(|c| !keep(c)).unwrap_or(self.0.len()));
        self.0 = rest;
        taken
    }

    fn name(&mut self) -> Parsed<&'a str> {
        let name = self.take_while(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-' || !c.is_ascii());
        match name.chars().next() {
            Some(first) if !first.is_ascii_digit() && first != '-' => Ok(name),
            _ => Err("a name is missing"),
        }
    }

    fn key(&mut self) -> Parsed<InstanceKey> {
        if !self.eat("[") {
            return Ok(InstanceKey::None);
        }
        let key = if self.eat("*") {
            InstanceKey::Wildcard
        } else if self.eat("\"") {
            // Every string of the language is in this form, and a keyboard may give another.
            let key = self.quoted()?;
            InstanceKey::Str(if key.is_ascii() { key.into() } else { String::from_iter(key.nfc()).into() })
        } else {
            let digits = self.take_while(|c| c.is_ascii_digit());
            InstanceKey::Int(digits.parse().map_err(|_| "a key is a whole number or a string in double quotes")?)
        };
        self.expect("]", "a key must end with `]`")?;
        Ok(key)
    }

    /// The rest of a string whose opening quote has been read.
    fn quoted(&mut self) -> Parsed<String> {
        let mut text = String::new();
        loop {
            text.push_str(self.take_while(|c| !matches!(c, '"' | '\\' | '$' | '%')));
            if self.eat("$${") {
                text.push_str("${");
            } else if self.eat("%%{") {
                text.push_str("%{");
            } else {
                match self.next().ok_or("a key's closing quote is missing")? {
                    '"' => return Ok(text),
                    '\\' => text.push(self.escape().ok_or("a key has an invalid escape sequence")?),
                    other => text.push(other),
                }
            }
        }
    }

    fn next(&mut self) -> Option<char> {
        let mut chars = self.0.chars();
        let next = chars.next();
        self.0 = chars.as_str();
        next
    }

    fn escape(&mut self) -> Option<char> {
        let length = match self.next()? {
            'n' => return Some('\n'),
            'r' => return Some('\r'),
            't' => return Some('\t'),
            same @ ('"' | '\\') => return Some(same),
            'u' => 4,
            'U' => 8,
            _ => return None,
        };
        let (digits, rest) = self.0.split_at_checked(length)?;
        self.0 = rest;
        char::from_u32(u32::from_str_radix(digits, 16).ok()?)
    }

    /// Reads any number of `KEYWORD.NAME[KEY]` steps, and the dot after them if more follows.
    fn steps<T: FromIterator<Step>>(&mut self, keyword: &str) -> Parsed<T> {
        let mut steps = Vec::new();
        while self.eat(keyword) {
            steps.push(Step { name: self.name()?.into(), key: self.key()? });
            if !self.0.is_empty() && (!self.eat(".") || self.0.is_empty()) {
                return Err("its parts must be joined by dots");
            }
        }
        Ok(steps.into_iter().collect())
    }

    fn module_path(&mut self) -> Parsed<ModulePath> {
        let module: ModuleInstance = self.steps("module.")?;
        let has_keys = module.steps().iter().any(|step| step.key != InstanceKey::None);
        if has_keys { Err("it must have no instance keys") } else { Ok(module.path()) }
    }

    fn type_and_name(&mut self) -> Parsed<(&'a str, &'a str)> {
        let type_name = self.name()?;
        self.expect(".", "it must have the form TYPE.NAME")?;
        Ok((type_name, self.name()?))
    }

    fn resource(&mut self) -> Parsed<Resource> {
        // A managed resource's type can itself be `data` or `ephemeral`: then only its name follows.
        let mut ahead = Cursor(self.0);
        let has_mode = ahead.type_and_name().is_ok() && ahead.eat(".");
        let mode = match () {
            () if has_mode && self.eat("data.") => ResourceMode::Data,
            () if has_mode && self.eat("ephemeral.") => ResourceMode::Ephemeral,
            () => ResourceMode::Managed,
        };
        let (type_name, name) = self.type_and_name()?;
        Ok(Resource::new(mode, type_name, name))
    }

    fn resource_instance(&mut self) -> Parsed<ResourceInstance> {
        Ok(ResourceInstance { module: self.steps("module.")?, resource: self.resource()?, key: self.key()? })
    }

    fn deposed_key(&mut self) -> Parsed<DeposedKey> {
        let digits = self.take_while(|c| matches!(c, '0'..='9' | 'a'..='f'));
        let key = if digits.len() == 8 { u32::from_str_radix(digits, 16).ok() } else { None };
        key.map(DeposedKey).ok_or("a deposed key is eight lower-case hex digits")
    }

    fn object(&mut self) -> Parsed<ObjectAddr> {
        let mut object = ObjectAddr { instance: self.resource_instance()?, deposed: None };
        if self.eat(" (deposed ") {
            object.deposed = Some(self.deposed_key()?);
            self.expect(")", "a closing parenthesis is missing")?;
        }
        Ok(object)
    }

    fn action_instance(&mut self) -> Parsed<ActionInstance> {
        let module = self.steps("module.")?;
        self.expect("action.", "it must have the form action.TYPE.NAME")?;
        let (type_name, name) = self.type_and_name()?;
        let action = Action { type_name: type_name.into(), name: name.into() };
        Ok(ActionInstance { module, action, key: self.key()? })
    }

    fn component(&mut self) -> Parsed<ComponentAddr> {
        let stack = self.steps("stack.")?;
        self.expect("component.", "it must have the form component.NAME")?;
        Ok(ComponentAddr { stack, name: self.name()?.into() })
    }

    fn component_instance(&mut self) -> Parsed<ComponentInstanceAddr> {
        Ok(ComponentInstanceAddr { component: self.component()?, key: self.key()? })
    }

    fn pattern(&mut self) -> Parsed<Pattern> {
        let stack: StackInstance = self.steps("stack.")?;
        let mut pattern = Pattern::from(&stack);
        if self.0.is_empty() && !stack.is_root() {
            return Ok(pattern);
        }
        self.expect("component.", "it must begin with `component.NAME` or `stack.NAME`")?;
        pattern.0.push(PartName::Component(self.name()?.into()).with(self.key()?));
        if self.eat(".") {
            let module: ModuleInstance = self.steps("module.")?;
            pattern = pattern.join(&module);
            if !self.0.is_empty() || module.is_root() {
                pattern.0.push(PartName::Resource(self.resource()?).with(self.key()?));
            }
        }
        Ok(pattern)
    }

    fn provider_config(&mut self) -> Parsed<ProviderConfigAddr> {
        const FORM: &str = "it must have the form provider[\"HOST/NAMESPACE/TYPE\"]";
        self.expect("provider[\"", FORM)?;
        let provider = self.take_while(|c| c != '"').parse().map_err(|_| FORM)?;
        self.expect("\"]", FORM)?;
        let alias = if self.eat(".") { Some(self.name()?.into()) } else { None };
        Ok(ProviderConfigAddr { provider, alias })
    }
}

fn whole<T>(what: &'static str, text: &str, read: impl FnOnce(&mut Cursor) -> Parsed<T>) -> Result<T, ParseError> {
    let mut cursor = Cursor(text);
    let parsed = read(&mut cursor).map_err(|problem| ParseError::new(what, text, problem))?;
    if cursor.0.is_empty() { Ok(parsed) } else { Err(ParseError::new(what, text, "there is extra text at its end")) }
}

macro_rules! from_str {
    ($($name:ident, $what:literal, $read:expr;)*) => {$(
        impl FromStr for $name {
            type Err = ParseError;

            fn from_str(text: &str) -> Result<Self, ParseError> {
                whole($what, text, $read)
            }
        }
    )*};
}

from_str! {
    ModulePath, "module address", |c| c.module_path();
    ModuleInstance, "module instance address", |c| c.steps("module.");
    Resource, "resource address", |c| c.resource();
    ConfigResource, "resource address", |c| Ok(ConfigResource { module: c.module_path()?, resource: c.resource()? });
    ResourceInstance, "resource instance address", |c| c.resource_instance();
    DeposedKey, "deposed key", |c| c.deposed_key();
    ObjectAddr, "object address", |c| c.object();
    ActionInstance, "action address", |c| c.action_instance();
    StackInstance, "stack address", |c| c.steps("stack.");
    ComponentAddr, "component address", |c| c.component();
    ComponentInstanceAddr, "component instance address", |c| c.component_instance();
    Pattern, "address", |c| c.pattern();
    ProviderConfigAddr, "provider configuration address", |c| c.provider_config();
}

impl ComponentInstanceAddr {
    /// Reads `component.app["eu"].aws_vpc.main`, the form in which people name an object of a stack.
    pub fn parse_with_object(text: &str) -> Result<(ComponentInstanceAddr, ObjectAddr), ParseError> {
        whole("object address", text, |cursor| {
            let component = cursor.component_instance()?;
            cursor.expect(".", "it must have the form component.NAME.TYPE.NAME")?;
            Ok((component, cursor.object()?))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::fmt::{Debug, Display};

    use super::*;
    use crate::ProviderAddr;

    fn round_trip<T: FromStr<Err: Debug> + Display>(text: &str) {
        assert_eq!(text.parse::<T>().unwrap().to_string(), text);
    }

    #[test]
    fn addresses_print_as_they_were_written() {
        round_trip::<ModuleInstance>("");
        round_trip::<ModuleInstance>(r#"module.a[0].module.b["x"]"#);
        round_trip::<ConfigResource>("module.a.data.t.n");
        round_trip::<ResourceInstance>("module.a[*].ephemeral.t.größe[*]");
        round_trip::<ObjectAddr>("t.n[3] (deposed 00c0ffee)");
        round_trip::<ActionInstance>(r#"module.a.action.t.n["k"]"#);
        round_trip::<ComponentInstanceAddr>(r#"stack.s["a.b"].component.c["]"]"#);
        round_trip::<ProviderConfigAddr>(r#"provider["registry.terraform.io/a/b"].west"#);
    }

    #[test]
    fn awkward_keys_survive() {
        for key in ["", "a\"b\\c", "${x}%{y}", "$${", "$", "\n\t\r\u{1b}", "é\u{301}'日本😀", "\u{a0}\u{200b}\u{e0001}"]
        {
            let addr = StackInstance::root().component("c").instance(key.into());
            assert_eq!(addr.to_string().parse(), Ok(addr));
        }
        assert_eq!(InstanceKey::from("${é\u{301}\u{a0}").to_string(), "[\"$${é\u{301}\\u00a0\"]");
    }

    #[test]
    fn a_managed_type_can_be_named_like_a_mode() {
        assert_eq!("data.x".parse(), Ok(Resource::new(ResourceMode::Managed, "data", "x")));
    }

    #[test]
    fn malformed_addresses_are_refused() {
        for text in ["", "t", "t.n[", "t.n[x]", "t.n[\"x]", "t.n[\"\\u12\"]", "module.a.", "t.n.x", "t.n[-1]"] {
            assert!(text.parse::<ResourceInstance>().is_err(), "{text}");
        }
    }

    #[test]
    fn provider_addresses_are_normalised() {
        assert_eq!("HashiCorp/AWS".parse(), Ok(ProviderAddr::implied("aws")));
        assert_eq!("terraform.io/builtin/terraform".parse(), Ok(ProviderAddr::built_in()));
        for text in ["", "a/b/c/d", "a/../b", "../a/b", "a/b_c", "a/terraform-provider-b"] {
            assert!(text.parse::<ProviderAddr>().is_err(), "{text}");
        }
    }
}
