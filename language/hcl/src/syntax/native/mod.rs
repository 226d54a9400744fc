//! A recursive-descent parser for the native syntax.
//!
//! Invariant: a mistake abandons one argument or block header, and parsing resumes after it.
//! Invariant: no text is read more than a constant number of times.

mod expression;
mod lexer;
mod recovery;
mod structure;
mod template;
mod text;
mod tokens;

use std::ops::Range;
use std::sync::Arc;

pub(super) use expression::number;
pub use lexer::Kind;
use lexer::Token;
pub use tokens::{Lexeme, tokens};

use super::ast::ExprKind;
use super::{Body, Expr};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::limits::MAX_DEPTH;
use crate::source::{SourceFile, Span};

pub(crate) const UNSUPPORTED_LINE_ENDS: &str = "Unsupported line ends";

/// The mistake is boxed to keep the frames of the recursive functions small.
pub(super) type Parsed<T> = Result<T, Box<Diagnostic>>;

pub(super) fn parse_body(file: &Arc<SourceFile>, diagnostics: &mut Diagnostics) -> Body {
    let input = Input::file(file);
    match diagnostics.report(input.check_size().and_then(|()| input.check_line_ends())) {
        Some(()) => structure::parse_file(Parser::new(input, true), diagnostics),
        None => Body::empty(file.span(0..0)),
    }
}

pub(super) fn parse_expression(input: Input<'_>, diagnostics: &mut Diagnostics) -> Expr {
    parse_whole(input, diagnostics, |parser| {
        let expr = parser.expression()?;
        if parser.at(Kind::End) { Ok(expr) } else { Err(parser.expected("the end of the expression")) }
    })
}

pub(super) fn parse_template(input: Input<'_>, diagnostics: &mut Diagnostics) -> Expr {
    parse_whole(input, diagnostics, Parser::bare_template)
}

fn parse_whole<'a>(input: Input<'a>, diagnostics: &mut Diagnostics, rule: fn(&mut Parser<'a>) -> Parsed<Expr>) -> Expr {
    let parsed = input.check_size().and_then(|()| rule(&mut Parser::new(input, false)).map_err(|mistake| *mistake));
    diagnostics.report(parsed).unwrap_or_else(|| Expr::new(ExprKind::Invalid, input.span(0..input.text.len())))
}

/// The refusal of input that nests too deeply, in either syntax.
pub(super) fn too_deep(span: &Span) -> Box<Diagnostic> {
    mistake("Nesting is too deep", format!("This goes past the limit of {MAX_DEPTH} levels of nesting."), span)
}

pub(super) fn mistake(summary: &'static str, detail: impl Into<String>, span: &Span) -> Box<Diagnostic> {
    Box::new(Diagnostic::error(summary, detail).at(span))
}

/// Text to parse, and where it comes from.
#[derive(Clone, Copy)]
pub(super) struct Input<'a> {
    text: &'a str,
    file: &'a Arc<SourceFile>,
    origin: Origin<'a>,
}

#[derive(Clone, Copy)]
enum Origin<'a> {
    /// The text stands in the file from this offset on.
    Verbatim(usize),
    /// The text was decoded from this string, whose escapes shift the offsets.
    Decoded(&'a Span),
}

impl<'a> Input<'a> {
    pub(super) fn file(file: &'a Arc<SourceFile>) -> Self {
        let start = file.content_start();
        Self { text: &file.text()[start..], file, origin: Origin::Verbatim(start) }
    }

    /// The decoded `text` of the quoted string at `span`.
    pub(super) fn quoted(text: &'a str, span: &'a Span) -> Self {
        let written = span.text().strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        let origin =
            if written == Some(text) { Origin::Verbatim(span.range().start + 1) } else { Origin::Decoded(span) };
        Self { text, file: span.file(), origin }
    }

    pub(super) fn text(&self) -> &'a str {
        self.text
    }

    pub(super) fn check_size(&self) -> Result<(), Diagnostic> {
        SourceFile::check_size(self.file.name(), self.text.len() as u64)
    }

    /// With CR alone for a line end, a leading comment would run to the end of the file and hide every declaration.
    fn check_line_ends(&self) -> Result<(), Diagnostic> {
        let text = self.text.trim_end();
        if text.contains('\n') {
            return Ok(());
        }
        let Some(at) = text.find('\r') else { return Ok(()) };
        let detail = format!("`{}` ends its lines with CR alone. Save it with LF or CRLF line ends.", self.file.name());
        Err(Diagnostic::error(UNSUPPORTED_LINE_ENDS, detail).at(&self.span(at..at + 1)))
    }

    pub(super) fn span(&self, range: Range<usize>) -> Span {
        match self.origin {
            Origin::Verbatim(offset) => self.file.span(offset + range.start..offset + range.end),
            Origin::Decoded(span) => span.clone(),
        }
    }
}

struct Parser<'a> {
    input: Input<'a>,
    /// The next token, which is not consumed yet.
    token: Token,
    /// Where the last consumed token ends.
    consumed: usize,
    /// Whether a line end is a token, as in bodies and objects, or just space, as in brackets.
    sees_newlines: bool,
    depth: usize,
}

/// An open bracket, and how to carry on after it closes.
#[derive(Clone, Copy)]
struct Opened {
    token: Token,
    saw_newlines: bool,
}

impl<'a> Parser<'a> {
    fn new(input: Input<'a>, sees_newlines: bool) -> Self {
        Self { input, token: lexer::next(input.text, 0, sees_newlines), consumed: 0, sees_newlines, depth: 0 }
    }

    fn resume_at(&mut self, offset: usize) {
        self.consumed = offset;
        self.token = lexer::next(self.input.text, offset, self.sees_newlines);
    }

    fn advance(&mut self) -> Token {
        let token = self.token;
        self.resume_at(token.end);
        token
    }

    fn at(&self, kind: Kind) -> bool {
        self.token.kind == kind
    }

    fn at_keyword(&self, keyword: &str) -> bool {
        self.at(Kind::Name) && self.text(self.token) == keyword
    }

    fn eat(&mut self, kind: Kind) -> bool {
        let found = self.at(kind);
        if found {
            self.advance();
        }
        found
    }

    fn expect(&mut self, kind: Kind, description: &str) -> Parsed<Token> {
        if self.at(kind) { Ok(self.advance()) } else { Err(self.expected(description)) }
    }

    fn text(&self, token: Token) -> &'a str {
        &self.input.text[token.start..token.end]
    }

    fn span(&self, token: Token) -> Span {
        self.input.span(token.start..token.end)
    }

    /// From `start` to the end of the last consumed token.
    fn span_from(&self, start: usize) -> Span {
        self.input.span(start..self.consumed)
    }

    fn node(&self, kind: ExprKind, start: usize) -> Expr {
        Expr::new(kind, self.span_from(start))
    }

    /// Increases the nesting depth. The caller decreases it again, unless it fails.
    fn descend(&mut self) -> Parsed<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH { Err(too_deep(&self.span(self.token))) } else { Ok(()) }
    }

    /// Consumes an opening bracket.
    fn open(&mut self, sees_newlines: bool) -> Parsed<Opened> {
        self.descend()?;
        let saw_newlines = std::mem::replace(&mut self.sees_newlines, sees_newlines);
        Ok(Opened { token: self.advance(), saw_newlines })
    }

    /// Consumes the closing bracket `kind`. The description names everything that could come here.
    fn close(&mut self, opened: Opened, kind: Kind, description: &str) -> Parsed<()> {
        if self.at(Kind::End) {
            return Err(self.unclosed(opened.token));
        }
        self.depth -= 1;
        self.sees_newlines = opened.saw_newlines;
        self.expect(kind, description).map(drop)
    }

    fn unclosed(&self, opener: Token) -> Box<Diagnostic> {
        let detail = format!("This `{}` is never closed.", self.text(opener));
        mistake("Unclosed bracket", detail, &self.span(opener))
    }

    /// The mistake of finding the next token in place of what is described.
    fn expected(&self, description: &str) -> Box<Diagnostic> {
        let text = self.text(self.token);
        let span = self.span(self.token);
        let found = match self.token.kind {
            Kind::Invalid => return mistake("Invalid character", lexer::explain_invalid(text), &span),
            Kind::End => "nothing more".to_owned(),
            Kind::Newline => "the end of the line".to_owned(),
            Kind::Quote | Kind::Heredoc => "a string".to_owned(),
            Kind::Number => "a number".to_owned(),
            _ => format!("`{text}`"),
        };
        mistake("Invalid syntax", format!("Expected {description}, but found {found}."), &span)
    }
}
