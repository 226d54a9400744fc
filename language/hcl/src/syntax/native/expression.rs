//! Parses expressions.

use std::sync::Arc;

use super::lexer::{self, Kind, Token};
use super::{Opened, Parsed, Parser, mistake};
use crate::number::{Number, NumberError};
use crate::source::Span;
use crate::syntax::ast::{Access, BinaryOperator, Branch, ExprKind, For, UnaryOperator};
use crate::syntax::{Call, Expr, ObjectItem, Traversal, TraversalStep};
use crate::value::Value;

/// A number in either syntax.
pub(in crate::syntax) fn number(text: &str, span: &Span) -> Parsed<Value> {
    match text.parse::<Number>() {
        Ok(number) => Ok(Value::from(number)),
        Err(NumberError::Syntax) => Err(mistake("Invalid number", "This cannot be read as a number.", span)),
        Err(error) => Err(mistake("Invalid number", format!("This cannot be used: {error}."), span)),
    }
}

fn binary_operator(kind: Kind) -> Option<BinaryOperator> {
    Some(match kind {
        Kind::Or => BinaryOperator::Or,
        Kind::And => BinaryOperator::And,
        Kind::Equal => BinaryOperator::Equal,
        Kind::NotEqual => BinaryOperator::NotEqual,
        Kind::Less => BinaryOperator::Less,
        Kind::LessOrEqual => BinaryOperator::LessOrEqual,
        Kind::Greater => BinaryOperator::Greater,
        Kind::GreaterOrEqual => BinaryOperator::GreaterOrEqual,
        Kind::Plus => BinaryOperator::Add,
        Kind::Minus => BinaryOperator::Subtract,
        Kind::Star => BinaryOperator::Multiply,
        Kind::Slash => BinaryOperator::Divide,
        Kind::Percent => BinaryOperator::Modulo,
        _ => return None,
    })
}

/// The `k, v in collection` of a `for` expression or directive.
pub(super) struct ForHeader {
    key_name: Option<Arc<str>>,
    value_name: Arc<str>,
    collection: Expr,
}

impl ForHeader {
    pub(super) fn yielding(self, value: Expr) -> For {
        let Self { key_name, value_name, collection } = self;
        For { key_name, value_name, collection, key: None, value, groups: false, condition: None }
    }
}

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Parsed<Expr> {
        let start = self.token.start;
        let mut last = self.operations(0)?;
        let mut branches = Vec::new();
        while self.eat(Kind::Question) {
            self.descend()?;
            branches.push(Branch { condition: last, result: self.expression()? });
            self.depth -= 1;
            self.expect(Kind::Colon, "`:` and the result for a false condition")?;
            last = self.operations(0)?;
        }
        Ok(if branches.is_empty() { last } else { self.node(ExprKind::Conditional(branches.into(), last), start) })
    }

    /// Parses a chain of the operators that have at least the given precedence.
    fn operations(&mut self, precedence: u8) -> Parsed<Expr> {
        let start = self.token.start;
        let first = self.operand()?;
        let mut rest = Vec::new();
        while let Some(operator) = binary_operator(self.token.kind).filter(|it| it.precedence() >= precedence) {
            self.advance();
            rest.push((operator, self.operations(operator.precedence() + 1)?));
        }
        Ok(if rest.is_empty() { first } else { self.node(ExprKind::Binary(first, rest.into()), start) })
    }

    fn operand(&mut self) -> Parsed<Expr> {
        let start = self.token.start;
        let base = match self.token.kind {
            Kind::Minus => return self.unary(UnaryOperator::Negate),
            Kind::Bang => return self.unary(UnaryOperator::Not),
            Kind::Name => {
                let name = self.advance();
                if !matches!(self.token.kind, Kind::OpenParenthesis | Kind::DoubleColon) {
                    return self.reference(name);
                }
                self.call(name)
            }
            Kind::Number => self.number().map(|value| self.node(ExprKind::Literal(value), start)),
            Kind::Quote | Kind::Heredoc => self.string(),
            Kind::OpenParenthesis => self.parentheses(),
            Kind::OpenBracket => self.tuple(),
            Kind::OpenBrace => self.object(),
            _ => Err(self.expected("an expression")),
        }?;
        let accesses = self.accesses()?;
        Ok(self.accessed(base, accesses, start))
    }

    fn unary(&mut self, operator: UnaryOperator) -> Parsed<Expr> {
        self.descend()?;
        let start = self.advance().start;
        let operand = self.operand()?;
        self.depth -= 1;
        Ok(self.node(ExprKind::Unary(operator, operand), start))
    }

    fn number(&mut self) -> Parsed<Value> {
        let token = self.advance();
        number(self.text(token), &self.span(token))
    }

    /// Parses what follows a name that is not called.
    fn reference(&mut self, name: Token) -> Parsed<Expr> {
        let mut accesses = self.accesses()?;
        let span = self.span(name);
        let base = match self.text(name) {
            "true" => Expr::literal(Value::from(true), span),
            "false" => Expr::literal(Value::from(false), span),
            "null" => Expr::literal(Value::NULL, span),
            root => {
                let written_out = accesses.iter().take_while(|access| matches!(access, Access::Step(_))).count();
                let mut steps = Vec::with_capacity(written_out);
                steps.extend(accesses.drain(..written_out).filter_map(|access| match access {
                    Access::Step(step) => Some(step),
                    _ => None,
                }));
                let span = steps.last().map(|last| span.to(last.span())).unwrap_or(span);
                Expr::new(ExprKind::Reference(Traversal { root: root.into(), steps, span: span.clone() }), span)
            }
        };
        Ok(self.accessed(base, accesses, name.start))
    }

    fn accessed(&self, base: Expr, accesses: Vec<Access>, start: usize) -> Expr {
        if accesses.is_empty() { base } else { self.node(ExprKind::Access(base, accesses.into()), start) }
    }

    fn accesses(&mut self) -> Parsed<Vec<Access>> {
        let mut accesses = Vec::new();
        let mut full_splats = Vec::new();
        let depth = self.depth;
        loop {
            match self.token.kind {
                Kind::Dot => self.dotted_access(&mut accesses)?,
                Kind::OpenBracket => {
                    let access = self.bracketed_access()?;
                    if matches!(access, Access::Splat { .. }) {
                        self.descend()?;
                        full_splats.push(accesses.len());
                    }
                    accesses.push(access);
                }
                _ => break,
            }
        }
        self.depth = depth;
        for splat in full_splats {
            extend_splat(&mut accesses[splat..]);
        }
        Ok(accesses)
    }

    /// Parses `.name`, `.0`, or `.*` with the dotted steps that it applies to.
    fn dotted_access(&mut self, accesses: &mut Vec<Access>) -> Parsed<()> {
        let start = self.advance().start;
        if !self.eat(Kind::Star) {
            accesses.push(self.step_after_dot(start)?);
            return Ok(());
        }
        let splat = accesses.len();
        accesses.push(Access::Splat { length: 0, span: self.span_from(start) });
        while self.at(Kind::Dot) {
            let start = self.advance().start;
            if self.at(Kind::Star) {
                let detail = "One `.*` cannot follow another. Write `[*]` to nest splats.";
                return Err(mistake("Invalid splat", detail, &self.span(self.token)));
            }
            accesses.push(self.step_after_dot(start)?);
        }
        extend_splat(&mut accesses[splat..]);
        Ok(())
    }

    fn step_after_dot(&mut self, start: usize) -> Parsed<Access> {
        if !self.at(Kind::Number) {
            let name = self.expect(Kind::Name, "the name of an attribute")?;
            let name = self.text(name).into();
            let span = self.span_from(start);
            return Ok(Access::Step(TraversalStep::Attribute { name, span }));
        }
        if self.text(self.token).contains('.') {
            let detail = "Indices after dots cannot be chained. Write them in brackets, as in `[0][1]`.";
            return Err(mistake("Invalid index", detail, &self.span(self.token)));
        }
        Ok(Access::Step(TraversalStep::Index { key: self.number()?, span: self.span_from(start) }))
    }

    fn bracketed_access(&mut self) -> Parsed<Access> {
        let opened = self.open(false)?;
        let key = if self.eat(Kind::Star) { None } else { Some(self.expression()?) };
        self.close(opened, Kind::CloseBracket, "`]`")?;
        let span = self.span_from(opened.token.start);
        Ok(match key {
            None => Access::Splat { length: 0, span },
            Some(key) => match key.kind() {
                ExprKind::Literal(key) => Access::Step(TraversalStep::Index { key: key.clone(), span }),
                _ => Access::Index { key, span },
            },
        })
    }

    fn parentheses(&mut self) -> Parsed<Expr> {
        let opened = self.open(false)?;
        let inner = self.expression()?;
        self.close(opened, Kind::CloseParenthesis, "`)`")?;
        Ok(self.node(ExprKind::Parentheses(inner), opened.token.start))
    }

    fn call(&mut self, first: Token) -> Parsed<Expr> {
        let name = self.function_name(first)?;
        let name_span = self.span_from(first.start);
        let opened = self.open(false)?;
        let arguments = self.elements(Kind::CloseParenthesis)?;
        let expands_last = self.eat(Kind::Ellipsis);
        self.close(opened, Kind::CloseParenthesis, if expands_last { "`)` after `...`" } else { "`,` or `)`" })?;
        Ok(self.node(ExprKind::Call(Box::new(Call { name, name_span, arguments, expands_last })), first.start))
    }

    fn function_name(&mut self, first: Token) -> Parsed<Arc<str>> {
        let mut name = std::borrow::Cow::Borrowed(self.text(first));
        while self.eat(Kind::DoubleColon) {
            let part = self.expect(Kind::Name, "the name of a function")?;
            name.to_mut().extend(["::", self.text(part)]);
        }
        if self.at(Kind::OpenParenthesis) { Ok(name.into()) } else { Err(self.expected("`(` and the arguments")) }
    }

    /// Parses expressions between commas, with an optional comma after the last.
    fn elements(&mut self, closer: Kind) -> Parsed<Vec<Expr>> {
        let mut elements = Vec::new();
        while !self.at(closer) && !self.at(Kind::End) {
            elements.push(self.expression()?);
            if !self.eat(Kind::Comma) {
                break;
            }
        }
        Ok(elements)
    }

    fn tuple(&mut self) -> Parsed<Expr> {
        let opened = self.open(false)?;
        if self.at_keyword("for") {
            return self.for_expression(opened);
        }
        let elements = self.elements(Kind::CloseBracket)?;
        self.close(opened, Kind::CloseBracket, "`,` or `]`")?;
        Ok(self.node(ExprKind::Tuple(elements.into()), opened.token.start))
    }

    fn object(&mut self) -> Parsed<Expr> {
        let opened = self.open(false)?;
        if self.at_keyword("for") {
            return self.for_expression(opened);
        }
        self.sees_newlines = true;
        let mut items = Vec::new();
        while !self.at(Kind::CloseBrace) && !self.at(Kind::End) {
            let key = self.object_key()?;
            if !self.eat(Kind::Colon) {
                self.expect(Kind::Assign, "`=` and a value after the key")?;
            }
            items.push(ObjectItem { key, value: self.expression()? });
            if !self.eat(Kind::Comma) && !self.eat(Kind::Newline) {
                break;
            }
            while self.eat(Kind::Newline) {}
        }
        self.close(opened, Kind::CloseBrace, "`,`, a new line or `}`")?;
        Ok(self.node(ExprKind::Object(items.into()), opened.token.start))
    }

    fn object_key(&mut self) -> Parsed<Expr> {
        let first = self.token;
        if self.at(Kind::Name)
            && matches!(lexer::next(self.input.text, first.end, true).kind, Kind::Assign | Kind::Colon)
        {
            self.advance();
            return Ok(self.node(ExprKind::NameKey(self.text(first).into()), first.start));
        }
        let key = self.expression()?;
        Ok(match key.kind() {
            ExprKind::Reference(traversal) => self.node(ExprKind::DottedKey(traversal.clone()), first.start),
            _ => key,
        })
    }

    fn for_expression(&mut self, opened: Opened) -> Parsed<Expr> {
        let header = self.for_header()?;
        self.expect(Kind::Colon, "`:` after the collection")?;
        let mut each = Box::new(header.yielding(self.expression()?));
        let makes_object = opened.token.kind == Kind::OpenBrace;
        if makes_object {
            self.expect(Kind::Arrow, "`=>` and a value, as a `for` in braces makes an object")?;
            each.key = Some(std::mem::replace(&mut each.value, self.expression()?));
            each.groups = self.eat(Kind::Ellipsis);
        }
        if self.at_keyword("if") {
            self.advance();
            each.condition = Some(self.expression()?);
        }
        let (closer, description) = if makes_object { (Kind::CloseBrace, "`}`") } else { (Kind::CloseBracket, "`]`") };
        self.close(opened, closer, description)?;
        Ok(self.node(ExprKind::For(each), opened.token.start))
    }

    /// Parses from the keyword `for` to the end of the collection.
    pub(super) fn for_header(&mut self) -> Parsed<ForHeader> {
        self.advance();
        let mut names = (None, self.expect(Kind::Name, "the name of a variable after `for`")?);
        if self.eat(Kind::Comma) {
            names = (Some(names.1), self.expect(Kind::Name, "the name of a second variable")?);
        }
        if !self.at_keyword("in") {
            return Err(self.expected("`in` and a collection"));
        }
        self.advance();
        let key_name = names.0.map(|name| self.text(name).into());
        let value_name = self.text(names.1).into();
        Ok(ForHeader { key_name, value_name, collection: self.expression()? })
    }
}

/// Makes the splat that starts the slice apply to the rest of the slice.
fn extend_splat(accesses: &mut [Access]) {
    if let [Access::Splat { length, .. }, rest @ ..] = accesses {
        *length = rest.len();
    }
}
