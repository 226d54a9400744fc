//! Parses bodies: arguments and blocks.

use super::lexer::{Kind, Token};
use super::{Parsed, Parser, mistake, recovery, too_deep};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::limits::MAX_DEPTH;
use crate::syntax::body::{Items, without_repeats};
use crate::syntax::{Attribute, Block, Body, Content, Label};

/// A file with more mistakes than this is probably not HCL at all.
const MAX_MISTAKES: usize = 50;

pub(super) fn parse_file(parser: Parser<'_>, diagnostics: &mut Diagnostics) -> Body {
    let input = parser.input;
    let content = BodyParser { parser, diagnostics, mistakes: 0, depth: 0 }.items();
    Body::new(Items::Native(content), input.span(0..input.text.len()), input.span(0..0))
}

struct BodyParser<'a> {
    parser: Parser<'a>,
    diagnostics: &'a mut Diagnostics,
    mistakes: usize,
    /// How many blocks are open.
    depth: usize,
}

impl BodyParser<'_> {
    /// Parses up to the end of the file, or the brace that closes the open block.
    fn items(&mut self) -> Content {
        let mut content = Content::default();
        loop {
            while self.parser.eat(Kind::Newline) {}
            if self.parser.at(Kind::End) || (self.parser.at(Kind::CloseBrace) && self.depth > 0) {
                content.attributes = without_repeats(content.attributes, self.diagnostics);
                return content;
            }
            let start = self.parser.token.start;
            if let Err(mistake) = self.item(&mut content) {
                self.recover(start, *mistake);
            }
        }
    }

    fn recover(&mut self, item_start: usize, mistake: Diagnostic) {
        let parser = &mut self.parser;
        // A token that cannot start an item most likely belongs to an earlier syntax error.
        let is_leftover = self.mistakes > 0 && parser.token.start == item_start && !parser.at(Kind::Invalid);
        if !is_leftover {
            self.diagnostics.push(mistake);
            self.mistakes += 1;
        }
        let text = parser.input.text;
        let gives_up = self.mistakes >= MAX_MISTAKES;
        let end = if gives_up { text.len() } else { recovery::end_of_item(text, item_start, parser.token.start) };
        (parser.sees_newlines, parser.depth) = (true, 0);
        parser.resume_at(end);
    }

    fn item(&mut self, content: &mut Content) -> Parsed<()> {
        let name = self.parser.expect(Kind::Name, "the name of an argument or a block type, without quotes")?;
        let after = if self.parser.eat(Kind::Assign) {
            content.attributes.push(self.attribute(name)?);
            "a new line after the argument"
        } else {
            content.blocks.push(self.block(name)?);
            "a new line after the block"
        };
        if self.parser.at(Kind::End) { Ok(()) } else { self.parser.expect(Kind::Newline, after).map(drop) }
    }

    fn attribute(&mut self, name: Token) -> Parsed<Attribute> {
        let parser = &mut self.parser;
        let expr = parser.expression()?;
        let span = parser.span_from(name.start);
        Ok(Attribute { name: parser.text(name).into(), expr, name_span: parser.span(name), span })
    }

    fn block(&mut self, name: Token) -> Parsed<Block> {
        let labels = self.labels()?;
        let header_span = self.parser.span_from(name.start);
        let expected = if labels.is_empty() { "`=` for an argument, or `{` for a block" } else { "a label or `{`" };
        let open = self.parser.expect(Kind::OpenBrace, expected)?;
        let content = match self.parser.token.kind {
            _ if self.depth == MAX_DEPTH => return Err(too_deep(&self.parser.span(open))),
            Kind::Newline | Kind::CloseBrace | Kind::End => self.lines(open),
            _ => self.single_argument()?,
        };
        let parser = &self.parser;
        let body = Body::new(Items::Native(content), parser.span_from(open.start), parser.span(open));
        Ok(Block { type_name: parser.text(name).into(), labels, body, type_span: parser.span(name), header_span })
    }

    fn labels(&mut self) -> Parsed<Vec<Label>> {
        let parser = &mut self.parser;
        let mut labels = Vec::new();
        loop {
            let token = parser.token;
            let text = match token.kind {
                Kind::Name => {
                    parser.advance();
                    parser.text(token).into()
                }
                Kind::Quote => parser.label()?,
                _ => return Ok(labels),
            };
            labels.push(Label { text, span: parser.span_from(token.start) });
        }
    }

    fn lines(&mut self, open: Token) -> Content {
        self.depth += 1;
        let content = self.items();
        self.depth -= 1;
        // After another mistake, recovery may have skipped the brace.
        if !self.parser.eat(Kind::CloseBrace) && self.mistakes == 0 {
            let detail = "The file ends before this block's closing `}`.";
            self.diagnostics.push(*mistake("Unclosed block", detail, &self.parser.span(open)));
            self.mistakes += 1;
        }
        content
    }

    fn single_argument(&mut self) -> Parsed<Content> {
        let name = self.parser.expect(Kind::Name, "an argument or a new line")?;
        self.parser.expect(Kind::Assign, "`=` (a block on one line cannot hold another block)")?;
        let attributes = vec![self.attribute(name)?];
        self.parser
            .expect(Kind::CloseBrace, "`}` (a block that starts on one line holds one argument, and ends there)")?;
        Ok(Content { attributes, blocks: Vec::new() })
    }
}
