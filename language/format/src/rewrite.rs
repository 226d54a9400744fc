//! Replaces outdated forms: `"${x}"` as a whole value, quoted types, and labels without quotes.

use std::borrow::Cow;
use std::ops::Range;

use stackwire_hcl::source::Span;
use stackwire_hcl::syntax::Lexeme::{self, *};
use stackwire_hcl::syntax::TokenKind::*;
use stackwire_hcl::syntax::{Block, Body};
use unicode_properties::{GeneralCategoryGroup, UnicodeGeneralCategory};

use crate::token::Token;

/// `body` is what the tokens parse to.
pub fn apply<'a>(tokens: Vec<Token<'a>>, body: &Body) -> Vec<Token<'a>> {
    let mut rewriter = Rewriter { closers: closers(&tokens), tokens };
    rewriter.body(body, Place::File);
    rewriter.tokens.retain(|token| !token.text.is_empty());
    rewriter.tokens
}

/// For each token that opens a bracket or a quoted string, the index of the one that closes it. For others, their own.
fn closers(tokens: &[Token]) -> Vec<usize> {
    let mut closers: Vec<_> = (0..tokens.len()).collect();
    let mut open = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        if token.nesting() > 0 || token.lexeme == Code(Quote) {
            open.push(at);
        } else if (token.nesting() < 0 || token.lexeme == CloseQuote)
            && let Some(opener) = open.pop()
        {
            closers[opener] = at;
        }
    }
    closers
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    File,
    Variable,
    Other,
}

/// A removed token stays in the list with no text, so that indices hold.
struct Rewriter<'a> {
    tokens: Vec<Token<'a>>,
    closers: Vec<usize>,
}

impl<'a> Rewriter<'a> {
    fn body(&mut self, body: &Body, place: Place) {
        let content = body.content_as_written();
        for attribute in &content.attributes {
            let value = self.within(attribute.expr.span());
            if place == Place::Variable && &*attribute.name == "type" {
                self.variable_type(value, attribute.expr.span().text());
            } else {
                self.value(value);
            }
        }
        for block in &content.blocks {
            self.labels(block);
            let is_variable = place == Place::File && &*block.type_name == "variable";
            self.body(&block.body, if is_variable { Place::Variable } else { Place::Other });
        }
    }

    fn within(&self, span: &Span) -> Range<usize> {
        let index = |offset| self.tokens.partition_point(|token| token.start < offset);
        index(span.range().start)..index(span.range().end)
    }

    fn remove(&mut self, range: Range<usize>) {
        self.tokens[range].iter_mut().for_each(|token| token.text = "".into());
    }

    fn replace(&mut self, range: Range<usize>, lexeme: Lexeme, text: impl Into<Cow<'a, str>>) {
        self.remove(range.clone());
        let first = &mut self.tokens[range.start];
        (first.lexeme, first.text) = (lexeme, text.into());
    }

    /// As in Terraform, comments before a label are dropped.
    fn labels(&mut self, block: &Block) {
        let mut start = self.within(&block.type_span).end;
        for label in &block.labels {
            let end = self.within(&label.span).end;
            self.replace(start..end, Code(Name), quoted(&label.text));
            start = end;
        }
    }

    fn variable_type(&mut self, value: Range<usize>, written: &str) {
        let current = match written {
            "\"string\"" => "string",
            "\"list\"" => "list(string)",
            "\"map\"" => "map(string)",
            "list" => "list(any)",
            "map" => "map(any)",
            "set" => "set(any)",
            _ => return,
        };
        self.replace(value, Code(Name), current);
    }

    /// Takes `"${` and `}"` from around an argument's value, as often as they are there.
    fn value(&mut self, mut value: Range<usize>) {
        let mut following = self.tokens[value.end..].iter().map(|token| token.lexeme);
        let ends_line = following.clone().next() == Some(Code(Newline));
        let ends_block = following.find(|&lexeme| lexeme != BlockComment) == Some(Code(CloseBrace));
        let mut may_have_lines = true;
        while let Some(inner) = self.interpolated(value.clone()) {
            let tokens = &self.tokens[inner.clone()];
            let [first, last] = [inner.start, inner.end - 1].map(|at| self.tokens[at].lexeme);
            let has_lines = may_have_lines && tokens.iter().any(|token| token.lexeme == Code(Newline));
            let needs_parentheses = has_lines && (first, last) != (Code(OpenParenthesis), Code(CloseParenthesis));
            // A heredoc's marker must stay alone on its line.
            if last == CloseHeredoc && (needs_parentheses || !ends_line) {
                return;
            }
            if needs_parentheses {
                self.replace(value.start..inner.start, Code(OpenParenthesis), "(");
                self.replace(inner.end..value.end, Code(CloseParenthesis), ")");
                return;
            }
            let code = self.trimmed(inner.clone(), Token::is_comment);
            // Outside brackets, a line end would end the argument too early, or break a block that is on one line.
            if self.ends_line_outside_brackets(inner.start..if ends_block { inner.end } else { code.end }) {
                return;
            }
            self.remove(value.start..inner.start);
            self.remove(inner.end..value.end);
            (value, may_have_lines) = (code, has_lines);
        }
    }

    /// What stands between `"${` and `}"`, without line ends around it, if the value is nothing else.
    fn interpolated(&self, value: Range<usize>) -> Option<Range<usize>> {
        let [quote, opener, .., closer, last] = &self.tokens[value.clone()] else { return None };
        if [quote, opener, closer, last].map(|token| token.lexeme)
            != [Code(Quote), Interpolation, SequenceEnd, CloseQuote]
        {
            return None;
        }
        let inner = value.start + 2..value.end - 2;
        let mut at = inner.start;
        while at < inner.end {
            match self.tokens[at].lexeme {
                // Terraform also stops at one in a heredoc.
                SequenceEnd => return None,
                Code(Quote) => at = self.closers[at] + 1,
                _ => at += 1,
            }
        }
        Some(self.trimmed(inner, |token| token.lexeme == Code(Newline)))
    }

    fn trimmed(&self, range: Range<usize>, is_extra: fn(&Token<'a>) -> bool) -> Range<usize> {
        let start = range.start + self.tokens[range.clone()].iter().take_while(|token| is_extra(token)).count();
        start..range.end - self.tokens[start..range.end].iter().rev().take_while(|token| is_extra(token)).count()
    }

    fn ends_line_outside_brackets(&self, range: Range<usize>) -> bool {
        let mut at = range.start;
        while at < range.end && !self.tokens[at].ends_line() {
            at = self.closers[at] + 1;
        }
        at < range.end
    }
}

/// A label between quotes, with escapes only for what needs them or cannot be seen.
fn quoted(label: &str) -> String {
    let mut text = String::from('"');
    for (at, character) in label.char_indices() {
        let is_hidden = || {
            matches!(character.general_category_group(), GeneralCategoryGroup::Separator | GeneralCategoryGroup::Other)
        };
        match (character, u32::from(character)) {
            ('\n' | '\r' | '\t' | '"' | '\\', _) => text.extend(character.escape_default()),
            ('$' | '%', _) if label[at + 1..].starts_with('{') => text.extend([character; 2]),
            (' '..='~', _) => text.push(character),
            (_, code @ ..=0xffff) if is_hidden() => text.push_str(&format!("\\u{code:04x}")),
            (_, code) if is_hidden() => text.push_str(&format!("\\U{code:08x}")),
            _ => text.push(character),
        }
    }
    text + "\""
}
