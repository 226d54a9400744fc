//! Turns a compiled body into the configuration of one instance.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use stackwire_hcl::convert::convert;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_hcl::eval::{Bindings, Scope, evaluate};
use stackwire_hcl::limits::Budget;
use stackwire_hcl::source::Span;
use stackwire_hcl::syntax::{self, Expr};
use stackwire_hcl::types::Type;
use stackwire_hcl::value::{Marks, Value};

use super::{Blocks, CompiledBody, Item, Repetition, WrittenBlock};
use crate::schema::Field;

impl CompiledBody {
    /// An object that conforms to the schema, with its marks. A part that fails adds an error and is unknown.
    pub fn evaluate(&self, scope: &dyn Scope, diagnostics: &mut Diagnostics) -> Value {
        self.evaluate_marked(scope, Marks::NONE, diagnostics)
    }

    /// `marks` are those of the collection that a `dynamic` block made this body from.
    fn evaluate_marked(&self, scope: &dyn Scope, marks: Marks, diagnostics: &mut Diagnostics) -> Value {
        let mut items = self.items.iter().peekable();
        let parts = self.schema.empty_value().elements().iter().enumerate().map(|(position, unset)| {
            match items.next_if(|(written, _)| *written == position) {
                None => unset.clone(),
                Some((_, Item::Argument(argument, ty))) => {
                    evaluate_argument(argument, ty, scope, diagnostics).with_marks(marks)
                }
                Some((_, Item::Blocks(blocks))) => blocks.evaluate(scope, &self.span, diagnostics),
            }
        });
        self.schema.object(parts).with_marks(marks)
    }
}

fn evaluate_argument(
    argument: &syntax::Attribute,
    ty: &Type,
    scope: &dyn Scope,
    diagnostics: &mut Diagnostics,
) -> Value {
    let value = evaluate(&argument.expr, scope, diagnostics);
    convert(&value, ty).unwrap_or_else(|mut error| {
        // The path may go through the keys of a marked map.
        if !value.deep_marks().is_empty() {
            error.path = Default::default();
        }
        let detail = format!("This value is not valid for `{}`: {error}.", argument.name);
        diagnostics.push(Diagnostic::error("Incorrect argument type", detail).at(argument.expr.span()));
        Value::unknown(ty.clone()).with_marks(value.marks())
    })
}

/// The blocks of one type that have been made so far.
#[derive(Default)]
struct EvaluatedBlocks<'a> {
    headers: Vec<&'a Span>,
    keys: Vec<Arc<str>>,
    objects: Vec<Value>,
    /// Those of the collection as a whole.
    marks: Marks,
    /// Set if it cannot be told yet, or after an error, which blocks there are.
    is_unknown: bool,
    budget: Budget,
}

impl Blocks {
    fn evaluate(&self, scope: &dyn Scope, parent: &Span, diagnostics: &mut Diagnostics) -> Value {
        let mut made = EvaluatedBlocks::default();
        for block in &self.written {
            let outcome = match &block.repetition {
                Some(repetition) => made.add_each(block, repetition, scope, diagnostics),
                None => made.add(block, scope, Marks::NONE, diagnostics),
            };
            made.is_unknown |= diagnostics.report(outcome).is_none();
        }
        let marks = made.marks;
        let known = if made.is_unknown { None } else { diagnostics.report(self.collect(made, parent)) };
        known.unwrap_or_else(|| Value::unknown(Field::Block(self.nested.clone()).implied_type())).with_marks(marks)
    }

    fn collect(&self, made: EvaluatedBlocks, parent: &Span) -> Result<Value, Diagnostic> {
        if self.has_dynamic() {
            self.check_count(made.headers.iter().copied(), parent)?;
        }
        let mut keys = HashSet::new();
        if let Some((_, header)) = made.keys.iter().zip(&made.headers).find(|(key, _)| !keys.insert(*key)) {
            let detail = format!("An earlier `{}` block has the same label. Each needs its own.", self.name);
            return Err(Diagnostic::error("Duplicate block", detail).at(header));
        }
        let value = self.nested.collect(&made.keys, made.objects).map_err(|error| {
            Diagnostic::error("Inconsistent blocks", format!("In the `{}` blocks, {error}.", self.name)).at(parent)
        })?;
        Ok(if self.stands_for_attribute && value.is_empty() { Value::null(value.ty().clone()) } else { value })
    }
}

impl<'a> EvaluatedBlocks<'a> {
    fn add_each(
        &mut self,
        block: &'a WrittenBlock,
        Repetition { for_each, iterator }: &Repetition,
        parent: &dyn Scope,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Diagnostic> {
        let collection = evaluate(for_each, parent, diagnostics);
        let ty = collection.ty();
        let marks = collection.marks();
        if collection.is_null() || ty.is_primitive() {
            let found = if collection.is_null() { "null".to_owned() } else { format!("a {}", ty.keyword()) };
            let detail = format!("A dynamic block needs a list, set, map or object to iterate over, not {found}.");
            return Err(Diagnostic::error("Invalid dynamic for_each value", detail).at(for_each.span()));
        }
        if !collection.is_known() {
            // As in Terraform, blocks become sensitive only once they exist.
            self.marks |= marks.without(Marks::SENSITIVE);
            self.is_unknown = true;
        }
        for (position, value) in collection.elements().iter().enumerate() {
            let key = match collection.keys().get(position) {
                Some(key) => Value::string(key.clone()),
                None if ty.is_set() => value.clone(),
                None => Value::from(position),
            };
            let names = [(iterator.clone(), iteration(key.with_marks(marks), value.clone().with_marks(marks)))];
            let errors = diagnostics.error_count();
            self.add(block, &Bindings { parent, names: &names }, marks, diagnostics)?;
            if diagnostics.error_count() > errors {
                // The other elements would most likely repeat the error.
                self.is_unknown = true;
                break;
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        block: &'a WrittenBlock,
        scope: &dyn Scope,
        marks: Marks,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Diagnostic> {
        if let Some(label) = &block.label {
            self.add_key(label, scope, diagnostics)?;
        }
        let object = block.body.evaluate_marked(scope, marks, diagnostics);
        let too_large = |limit| Diagnostic::error("Too many blocks", format!("These blocks are too large: {limit}."));
        self.budget.add(&object).map_err(|limit| too_large(limit).at(&block.header))?;
        self.objects.push(object);
        self.headers.push(&block.header);
        Ok(())
    }

    fn add_key(&mut self, label: &Expr, scope: &dyn Scope, diagnostics: &mut Diagnostics) -> Result<(), Diagnostic> {
        let key = convert(&evaluate(label, scope, diagnostics), &Type::String).ok().filter(|key| !key.is_null());
        let key =
            key.ok_or_else(|| Diagnostic::error("Invalid block label", "A label must be a string.").at(label.span()))?;
        self.marks |= key.marks();
        self.is_unknown |= !key.is_known();
        self.keys.extend(key.as_shared_str().cloned());
        Ok(())
    }
}

/// The value of an iterator.
fn iteration(key: Value, value: Value) -> Value {
    static TYPE: LazyLock<Type> = LazyLock::new(|| Type::object([("key", Type::Dynamic), ("value", Type::Dynamic)]));
    Value::object_of(&TYPE, |name, _| if &**name == "key" { key.clone() } else { value.clone() })
}
