//! The shape of a configuration block and of the object that it stands for.
//!
//! Invariant: a block's fields are sorted by name, so they are parallel to the elements of its values.

use std::collections::BTreeMap;
use std::sync::Arc;

use stackwire_hcl::types::Type;
use stackwire_hcl::value::{PathError, Step, Value, text};

#[derive(Clone, Debug)]
pub struct Block {
    fields: Box<[Field]>,
    ty: Type,
    empty: Value,
    holds: AttributeKinds,
    pub docs: Docs,
}

/// Which kinds of attribute a block has at any depth, so that the rules about them can skip the rest.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct AttributeKinds {
    pub computed: bool,
    pub sensitive: bool,
    pub write_only: bool,
    pub blocks: bool,
}

#[derive(Clone, Debug)]
pub enum Field {
    Attribute(Attribute),
    Block(Nested),
}

#[derive(Clone, Debug)]
pub struct Attribute {
    /// What a configured value is converted to. With `nested`, the attributes that may be left out are optional.
    pub ty: Type,
    /// The schema of the objects inside, for an attribute that has one.
    pub nested: Option<Nested>,
    pub required: bool,
    pub optional: bool,
    pub computed: bool,
    pub sensitive: bool,
    pub write_only: bool,
    pub docs: Docs,
}

/// Objects of one schema inside another: nested blocks, or a nested attribute's.
#[derive(Clone, Debug)]
pub struct Nested {
    pub nesting: Nesting,
    pub block: Arc<Block>,
    pub min_items: usize,
    /// Zero for no limit.
    pub max_items: usize,
    /// The provider decides on these blocks if none is written.
    pub computed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nesting {
    /// One object, or null.
    Single,
    /// One object, which is empty rather than null if the block is left out.
    Group,
    List,
    Set,
    Map,
}

#[derive(Clone, Debug, Default)]
pub struct Docs {
    pub description: String,
    pub is_markdown: bool,
    /// Present if the thing is deprecated; empty if the provider does not say why.
    pub deprecation: Option<String>,
}

impl Block {
    pub fn new<'a>(fields: impl IntoIterator<Item = (&'a str, Field)>) -> Self {
        let fields: BTreeMap<_, _> = fields.into_iter().map(|(name, field)| (text::normalize(name), field)).collect();
        let empty = Value::object(fields.iter().map(|(name, field)| (&**name, field.empty_value())));
        let mut holds = AttributeKinds::default();
        for field in fields.values() {
            let inner = field.nested().map(|nested| nested.block.holds).unwrap_or_default();
            let own = |flag: fn(&Attribute) -> bool| field.as_attribute().is_some_and(flag);
            holds.computed |= inner.computed || field.is_computed();
            holds.sensitive |= inner.sensitive || own(|attribute| attribute.sensitive);
            holds.write_only |= inner.write_only || own(|attribute| attribute.write_only);
            holds.blocks |= field.as_attribute().is_none();
        }
        let ty = Type::object(fields.iter().map(|(name, field)| (&**name, field.implied_type())));
        Self { ty, fields: fields.into_values().collect(), empty, holds, docs: Docs::default() }
    }

    /// The type of the block's values, by which they are encoded.
    pub fn implied_type(&self) -> &Type {
        &self.ty
    }

    /// The value of a block with nothing in it: null attributes, and no nested blocks.
    pub fn empty_value(&self) -> &Value {
        &self.empty
    }

    /// The value that stands for no object.
    pub fn null_value(&self) -> Value {
        Value::null(self.ty.clone())
    }

    /// In the order of their names.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = (&Arc<str>, &Field)> {
        self.empty.keys().iter().zip(&self.fields)
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.get(self.ty.as_object()?.position(name)?)
    }

    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.field(name)?.as_attribute()
    }

    /// The attributes that a path passes through or ends at, outermost first.
    pub fn attributes_along(&self, mut steps: &[Step]) -> Vec<&Attribute> {
        let mut block = self;
        let mut found = Vec::new();
        while let [Step::Attribute(name) | Step::Key(name), rest @ ..] = steps
            && let Some(field) = block.field(name)
        {
            found.extend(field.as_attribute());
            let Some(nested) = field.nested() else { break };
            block = &nested.block;
            steps = if nested.nesting.is_collection() { rest.get(1..).unwrap_or_default() } else { rest };
        }
        found
    }

    pub(crate) fn holds(&self) -> AttributeKinds {
        self.holds
    }

    /// An object of this block, from its elements in the order of the fields.
    pub(crate) fn object(&self, elements: impl IntoIterator<Item = Value>) -> Value {
        let mut elements = elements.into_iter();
        Value::object_of(&self.ty, |_, ty| elements.next().unwrap_or_else(|| Value::null(ty.clone())))
    }
}

impl Default for Block {
    fn default() -> Self {
        Self::new([])
    }
}

impl Field {
    pub fn as_attribute(&self) -> Option<&Attribute> {
        match self {
            Self::Attribute(attribute) => Some(attribute),
            Self::Block(_) => None,
        }
    }

    pub fn nested(&self) -> Option<&Nested> {
        match self {
            Self::Attribute(attribute) => attribute.nested.as_ref(),
            Self::Block(nested) => Some(nested),
        }
    }

    pub fn is_computed(&self) -> bool {
        match self {
            Self::Attribute(attribute) => attribute.computed,
            Self::Block(nested) => nested.computed,
        }
    }

    /// Whether the provider decides on its value, since this one of the configuration leaves that open.
    pub(crate) fn is_left_to_provider(&self, config: &Value) -> bool {
        let has_no_blocks = || self.as_attribute().is_none() && *config == self.empty_value();
        self.is_computed() && (config.is_null() || has_no_blocks())
    }

    pub fn implied_type(&self) -> Type {
        match self {
            Self::Attribute(attribute) => attribute.ty.without_optional(),
            Self::Block(nested) if nested.is_mixed() => Type::Dynamic,
            Self::Block(nested) => nested.nesting.around(nested.block.ty.clone()),
        }
    }

    pub(crate) fn empty_value(&self) -> Value {
        match self {
            Self::Attribute(attribute) => Value::null(attribute.ty.clone()),
            Self::Block(nested) => nested.empty_value(),
        }
    }
}

impl From<Attribute> for Field {
    fn from(attribute: Attribute) -> Self {
        Self::Attribute(attribute)
    }
}

impl From<Nested> for Field {
    fn from(nested: Nested) -> Self {
        Self::Block(nested)
    }
}

impl Attribute {
    pub fn optional(ty: Type) -> Self {
        Self {
            ty,
            nested: None,
            required: false,
            optional: true,
            computed: false,
            sensitive: false,
            write_only: false,
            docs: Docs::default(),
        }
    }

    pub fn required(ty: Type) -> Self {
        Self { required: true, optional: false, ..Self::optional(ty) }
    }

    /// An attribute that only the provider sets.
    pub fn computed(ty: Type) -> Self {
        Self { computed: true, optional: false, ..Self::optional(ty) }
    }

    /// An optional attribute that holds objects with the attributes of `nested`.
    pub fn nested(nested: Nested) -> Self {
        let members = nested.block.fields().filter_map(|(name, field)| {
            let member = field.as_attribute()?;
            Some((name.clone(), member.ty.clone(), member.optional || member.computed))
        });
        let ty = nested.nesting.around(Type::object_with_optional(members));
        Self { nested: Some(nested), ..Self::optional(ty) }
    }

    pub fn is_computed_only(&self) -> bool {
        self.computed && !self.optional
    }
}

impl Nested {
    pub fn new(nesting: Nesting, block: Block) -> Self {
        Self { nesting, block: Arc::new(block), min_items: 0, max_items: 0, computed: false }
    }

    /// Whether the blocks may differ in type, so that a tuple or an object holds them rather than a list or a map.
    pub(crate) fn is_mixed(&self) -> bool {
        matches!(self.nesting, Nesting::List | Nesting::Map) && self.block.ty.has_dynamic()
    }

    /// The value of no blocks.
    pub(crate) fn empty_value(&self) -> Value {
        match self.nesting {
            Nesting::Single => self.block.null_value(),
            Nesting::Group => self.block.empty.clone(),
            Nesting::List if self.is_mixed() => Value::empty_tuple(),
            Nesting::Map if self.is_mixed() => Value::empty_object(),
            Nesting::List => Value::list(self.block.ty.clone(), []),
            Nesting::Set => Value::set(self.block.ty.clone(), []),
            Nesting::Map => Value::map::<&str>(self.block.ty.clone(), []),
        }
    }

    /// The value of these blocks. Only those of a map have `keys`.
    pub(crate) fn collect(&self, keys: &[Arc<str>], mut blocks: Vec<Value>) -> Result<Value, PathError> {
        let element = self.block.ty.clone();
        let entries = |blocks: Vec<Value>| keys.iter().cloned().zip(blocks);
        Ok(match self.nesting {
            Nesting::Single | Nesting::Group => blocks.pop().unwrap_or_else(|| self.empty_value()),
            Nesting::List if self.is_mixed() => Value::tuple(blocks),
            Nesting::Map if self.is_mixed() => Value::object(entries(blocks)),
            Nesting::List => Value::list(element, blocks),
            Nesting::Map => Value::map(element, entries(blocks)),
            Nesting::Set => Value::from_elements(&Type::set(element), blocks)?,
        })
    }

    /// The objects in a value of this field.
    pub(crate) fn objects<'a>(&self, value: &'a Value) -> &'a [Value] {
        if self.nesting.is_collection() { value.elements() } else { std::slice::from_ref(value) }
    }

    /// A value of this field with each object replaced.
    pub(crate) fn map_objects(&self, value: &Value, mut replace: impl FnMut(&Value) -> Value) -> Value {
        if self.nesting.is_collection() { value.map_elements(replace) } else { replace(value) }
    }
}

impl Nesting {
    pub fn is_collection(self) -> bool {
        matches!(self, Self::List | Self::Set | Self::Map)
    }

    fn around(self, object: Type) -> Type {
        match self {
            Self::Single | Self::Group => object,
            Self::List => Type::list(object),
            Self::Set => Type::set(object),
            Self::Map => Type::map(object),
        }
    }
}
