//! Matches what is written in a body with the fields of a schema.

use std::collections::HashMap;
use std::sync::Arc;

use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics, did_you_mean};
use stackwire_hcl::syntax::{self, Body, BodySchema, Expr};
use stackwire_hcl::types::Type;
use stackwire_hcl::value::Value;

use super::{Blocks, CompiledBody, Item, Repetition, WrittenBlock};
use crate::schema::{Attribute, Block, Field, Nested, Nesting};

const DYNAMIC: &str = "dynamic";

impl CompiledBody {
    /// `body` is what is left of a block once its meta-arguments are taken out. After an error the result still
    /// evaluates, without the parts at fault.
    pub fn new(body: &Body, schema: &Arc<Block>, diagnostics: &mut Diagnostics) -> Self {
        let mut expected = BodySchema::new().block(DYNAMIC, &["type"]);
        let mut block_types = HashMap::new();
        for (name, field) in schema.fields() {
            expected = match (Blocks::of(name, field, body), field) {
                (Some(blocks), _) => {
                    let labels: &[&str] = if blocks.nested.nesting == Nesting::Map { &["key"] } else { &[] };
                    block_types.insert(name.clone(), blocks);
                    expected.block(name.clone(), labels)
                }
                (None, field) => expected.attribute(name.clone(), field.as_attribute().is_some_and(|it| it.required)),
            };
        }

        let content = body.content(&expected, diagnostics);
        for block in &content.blocks {
            let generated = if &*block.type_name == DYNAMIC { block.labels.first() } else { None };
            let name = generated.map_or(&block.type_name, |label| &label.text);
            match (block_types.get_mut(name), generated) {
                (Some(blocks), None) => blocks.written.push(blocks.compile_plain(block, diagnostics)),
                (Some(blocks), Some(_)) => blocks.written.extend(blocks.compile_dynamic(block, diagnostics)),
                (None, _) => {
                    let hint =
                        did_you_mean(name, schema.fields().filter(|it| it.1.as_attribute().is_none()).map(|it| it.0));
                    let detail = format!("There are no `{name}` blocks to generate here.{hint}");
                    let span = generated.map_or(&block.type_span, |label| &label.span);
                    diagnostics.push(Diagnostic::error("Unsupported block type", detail).at(span));
                }
            }
        }

        let span = body.missing_item_span().clone();
        let items = schema.fields().enumerate().filter_map(|(position, (name, field))| {
            let Some(blocks) = block_types.remove(name) else {
                return Some((
                    position,
                    Item::Argument(content.attribute(name)?.clone(), field.as_attribute()?.ty.clone()),
                ));
            };
            if !blocks.has_dynamic() {
                diagnostics.report(blocks.check_count(blocks.written.iter().map(|block| &block.header), &span));
            }
            if blocks.written.is_empty() { None } else { Some((position, Item::Blocks(blocks))) }
        });
        Self { schema: schema.clone(), items: items.collect(), span }
    }
}

impl Blocks {
    /// An empty set of blocks if this field is to be read as blocks in `body`, and otherwise `None`.
    fn of(name: &Arc<str>, field: &Field, body: &Body) -> Option<Self> {
        let (nested, stands_for_attribute) = match field {
            Field::Block(nested) => (nested.clone(), false),
            Field::Attribute(Attribute { nested: None, ty, .. }) => {
                let nesting = match ty {
                    Type::List(_) => Nesting::List,
                    Type::Set(_) => Nesting::Set,
                    _ => return None,
                };
                let object = ty.element_type()?.as_object()?;
                if !body.is_written_as_block(name) {
                    return None;
                }
                let fields = object.iter().map(|(name, ty)| (&**name, Attribute::optional(ty.clone()).into()));
                (Nested::new(nesting, Block::new(fields)), true)
            }
            Field::Attribute(_) => return None,
        };
        Some(Self { name: name.clone(), nested, stands_for_attribute, written: Vec::new() })
    }

    fn compile_plain(&self, block: &syntax::Block, diagnostics: &mut Diagnostics) -> WrittenBlock {
        WrittenBlock {
            header: block.header_span.clone(),
            label: block
                .labels
                .first()
                .map(|label| Expr::literal(Value::string(label.text.clone()), label.span.clone())),
            repetition: None,
            body: CompiledBody::new(&block.body, &self.nested.block, diagnostics),
        }
    }

    fn compile_dynamic(&self, block: &syntax::Block, diagnostics: &mut Diagnostics) -> Option<WrittenBlock> {
        let mut expected = BodySchema::new().required("for_each").optional("iterator").block("content", &[]);
        if self.nested.nesting == Nesting::Map {
            expected = expected.required("labels");
        }
        let content = block.body.content(&expected, diagnostics);
        let mut refuse =
            |detail: &str, span| diagnostics.push(Diagnostic::error("Invalid dynamic block", detail).at(span));

        let iterator = content.expr("iterator").map_or(Some(self.name.clone()), |iterator| {
            let name = iterator.as_keyword();
            if name.is_none() {
                refuse("The iterator must be a single name, without quotes.", iterator.span());
            }
            name
        });
        let label = content.expr("labels").map(|labels| match labels.as_list() {
            Some([label]) => Some(label.clone()),
            _ => {
                refuse("These blocks have one label, so `labels` must be written as a list of one.", labels.span());
                None
            }
        });
        let template = match content.blocks.as_slice() {
            [template] => template,
            others => {
                let span = others.get(1).map_or(block.body.missing_item_span(), |extra| &extra.header_span);
                refuse(
                    "A dynamic block needs exactly one `content` block, the body of each block that it makes.",
                    span,
                );
                return None;
            }
        };
        let body = CompiledBody::new(&template.body, &self.nested.block, diagnostics);
        Some(WrittenBlock {
            header: block.header_span.clone(),
            label: if self.nested.nesting == Nesting::Map { Some(label??) } else { None },
            repetition: Some(Repetition { for_each: content.expr("for_each")?.clone(), iterator: iterator? }),
            body,
        })
    }
}
