//! Parses quoted strings, heredocs and template files.
//!
//! A template is first read as a flat list of pieces, with one piece of text for each line. That is the unit on which
//! `~` and the indentation of `<<-` work. The pieces are then nested by their directives.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use unicode_segmentation::UnicodeSegmentation;

use super::expression::ForHeader;
use super::lexer::{self, Kind, Token};
use super::{Parsed, Parser, mistake, text};
use crate::diagnostic::Diagnostic;
use crate::syntax::Expr;
use crate::syntax::ast::{Branch, ExprKind};
use crate::value::Value;

#[derive(Clone, Copy, PartialEq)]
enum Form<'a> {
    Quoted,
    Heredoc { marker: &'a str },
    Bare,
}

struct Piece<'a> {
    part: Part<'a>,
    range: Range<usize>,
}

enum Part<'a> {
    Text(Cow<'a, str>),
    Interpolation(Expr),
    If(Expr),
    For(ForHeader),
    /// `else`, `endif` or `endfor`.
    Closer(&'a str),
}

type Pieces<'a> = std::iter::Peekable<std::vec::IntoIter<Piece<'a>>>;

impl<'a> Parser<'a> {
    pub(super) fn bare_template(&mut self) -> Parsed<Expr> {
        self.template(Form::Bare, Token { kind: Kind::End, start: 0, end: 0 })
    }

    /// Parses the string that the next token opens.
    pub(super) fn string(&mut self) -> Parsed<Expr> {
        let opener = self.token;
        if opener.kind == Kind::Heredoc {
            return self.template(Form::Heredoc { marker: lexer::heredoc_marker(self.text(opener)) }, opener);
        }
        match self.plain_string()? {
            Some(text) => Ok(self.node(ExprKind::Literal(Value::from(&*text)), opener.start)),
            None => self.template(Form::Quoted, opener),
        }
    }

    pub(super) fn label(&mut self) -> Parsed<Arc<str>> {
        let detail = "A block's label is a plain string on one line, without `${…}` or `%{…}`.";
        let text =
            self.plain_string()?.ok_or_else(|| mistake("Invalid block label", detail, &self.span(self.token)))?;
        Ok(text.into())
    }

    /// Consumes the quoted string that the next token opens, if it is nothing but text.
    fn plain_string(&mut self) -> Parsed<Option<Cow<'a, str>>> {
        let (text, end) = self.literal(self.token.end, Form::Quoted)?;
        let is_closed = self.input.text[end..].starts_with('"');
        if is_closed {
            self.resume_at(end + 1);
        }
        Ok(if is_closed { Some(text) } else { None })
    }

    fn literal(&self, start: usize, form: Form<'_>) -> Parsed<(Cow<'a, str>, usize)> {
        match text::literal(&self.input.text[start..], form == Form::Quoted) {
            Ok((text, length)) => Ok((text, start + length)),
            Err(escape) => Err(mistake(
                "Invalid escape sequence",
                r#"The escapes are \n, \r, \t, \", \\ and, for a Unicode character, \uXXXX and \UXXXXXXXX."#,
                &self.input.span(start + escape.start..start + escape.end),
            )),
        }
    }

    fn template(&mut self, form: Form<'a>, opener: Token) -> Parsed<Expr> {
        let outside = (self.sees_newlines, self.depth);
        self.sees_newlines = false;
        let (mut pieces, end) = self.pieces(form, opener)?;
        (self.sees_newlines, self.depth) = outside;
        if self.text(opener).starts_with("<<-") {
            remove_indentation(&mut pieces);
        }
        self.resume_at(end);
        let range = opener.start..end;
        match &pieces[..] {
            [Piece { part: Part::Interpolation(inner), .. }] => {
                Ok(Expr::new(ExprKind::Interpolation(inner.clone()), self.input.span(range)))
            }
            _ => self.nest(pieces, range),
        }
    }

    /// Reads up to the end of the template, which it returns too.
    fn pieces(&mut self, form: Form<'a>, opener: Token) -> Parsed<(Vec<Piece<'a>>, usize)> {
        let mut pieces: Vec<Piece<'a>> = Vec::new();
        let mut at = opener.end;
        let mut strips_next = false;
        let outer_depth = self.depth;
        loop {
            if let Some(end) = self.end_of_template(form, opener, at)? {
                return Ok((pieces, end));
            }
            let start = at;
            let part = if let [b'$' | b'%', b'{', after @ ..] = &self.input.text.as_bytes()[at..] {
                let strips_previous = after.starts_with(b"~");
                if let Some(Piece { part: Part::Text(text), .. }) = pieces.last_mut()
                    && strips_previous
                {
                    keep(text, 0..text.trim_end().len());
                }
                let part = self.sequence(Token { kind: Kind::OpenBrace, start, end: start + 2 }, strips_previous)?;
                match part {
                    Part::If(_) | Part::For(_) => self.descend()?,
                    Part::Closer("endif" | "endfor") if self.depth > outer_depth => self.depth -= 1,
                    _ => {}
                }
                (at, strips_next) = (self.token.end, self.at(Kind::StripCloseBrace));
                part
            } else {
                let mut text;
                (text, at) = self.literal(at, form)?;
                if std::mem::take(&mut strips_next) {
                    let kept = text.len() - text.trim_start().len()..text.len();
                    keep(&mut text, kept);
                }
                Part::Text(text)
            };
            pieces.push(Piece { part, range: start..at });
        }
    }

    /// The offset after the closing delimiter, if that is what comes at `at`.
    fn end_of_template(&self, form: Form<'_>, opener: Token, at: usize) -> Parsed<Option<usize>> {
        let (before, rest) = self.input.text.split_at(at);
        match form {
            Form::Bare => Ok(if rest.is_empty() { Some(at) } else { None }),
            Form::Quoted if rest.is_empty() || rest.starts_with(['\n', '\r']) => Err(mistake(
                "Unclosed string",
                r"A quoted string ends on the line where it starts. For several lines, write \n or use a heredoc.",
                &self.input.span(at..at),
            )),
            Form::Quoted => Ok(if rest.starts_with('"') { Some(at + 1) } else { None }),
            Form::Heredoc { marker } if rest.is_empty() => {
                let ending = format!("a line with only `{marker}` on it, followed by a line end");
                Err(self.never_ends("heredoc", opener.start..at, &ending))
            }
            Form::Heredoc { marker } if before.ends_with('\n') => {
                let line = rest.split_once('\n').map(|(line, _)| line).filter(|line| line.trim() == marker);
                Ok(line.map(|line| at + line.trim_end_matches('\r').len()))
            }
            Form::Heredoc { .. } => Ok(None),
        }
    }

    /// Parses `${…}` or `%{…}`, and stops at its closing brace, since what follows is text.
    fn sequence(&mut self, opener: Token, strips_previous: bool) -> Parsed<Part<'a>> {
        self.descend()?;
        self.resume_at(opener.end + usize::from(strips_previous));
        let part = match self.text(self.token) {
            _ if self.text(opener) == "${" => Part::Interpolation(self.expression()?),
            "for" => Part::For(self.for_header()?),
            "if" => {
                self.advance();
                Part::If(self.expression()?)
            }
            closer @ ("else" | "endif" | "endfor") => {
                self.advance();
                Part::Closer(closer)
            }
            _ => return Err(self.expected("`if`, `else`, `endif`, `for` or `endfor` (write `%%{` for a literal `%{`)")),
        };
        self.depth -= 1;
        match self.token.kind {
            Kind::CloseBrace | Kind::StripCloseBrace => Ok(part),
            Kind::End | Kind::Quote => Err(self.unclosed(opener)),
            _ => Err(self.expected("`}` (write `$${` for a literal `${`)")),
        }
    }

    fn nest(&self, pieces: Vec<Piece<'a>>, range: Range<usize>) -> Parsed<Expr> {
        let mut pieces = pieces.into_iter().peekable();
        let parts = self.parts(&mut pieces)?;
        match pieces.next() {
            Some(stray) => Err(self.unbalanced(stray.range, "No open directive matches this one.")),
            None => Ok(self.joined(parts, range)),
        }
    }

    /// Takes pieces up to a closing directive.
    fn parts(&self, pieces: &mut Pieces<'a>) -> Parsed<Vec<Expr>> {
        let mut parts = Vec::new();
        while let Some(Piece { part, mut range }) = pieces.next_if(|piece| !matches!(piece.part, Part::Closer(_))) {
            parts.push(match part {
                Part::Text(mut text) => {
                    while let Some(Piece { part: Part::Text(more), range: next }) = pieces.peek() {
                        text.to_mut().push_str(more);
                        range.end = next.end;
                        pieces.next();
                    }
                    Expr::literal(Value::from(&*text), self.input.span(range))
                }
                Part::Interpolation(expr) => expr,
                Part::If(condition) => self.if_directive(condition, range, pieces)?,
                Part::For(header) => self.for_directive(header, range, pieces)?,
                Part::Closer(_) => break,
            });
        }
        Ok(parts)
    }

    fn if_directive(&self, condition: Expr, opener: Range<usize>, pieces: &mut Pieces<'a>) -> Parsed<Expr> {
        let when_true = self.parts(pieces)?;
        let has_else = pieces.next_if(|piece| matches!(piece.part, Part::Closer("else"))).is_some();
        let when_false = if has_else { self.parts(pieces)? } else { Vec::new() };
        let range = self.close_directive("endif", opener, pieces)?;
        let branch = Branch { condition, result: self.joined(when_true, range.clone()) };
        let kind = ExprKind::Conditional(Box::new([branch]), self.joined(when_false, range.clone()));
        Ok(Expr::new(kind, self.input.span(range)))
    }

    fn for_directive(&self, header: ForHeader, opener: Range<usize>, pieces: &mut Pieces<'a>) -> Parsed<Expr> {
        let parts = self.parts(pieces)?;
        let range = self.close_directive("endfor", opener, pieces)?;
        let each = ExprKind::For(Box::new(header.yielding(self.joined(parts, range.clone()))));
        let span = self.input.span(range);
        Ok(Expr::new(ExprKind::Repetition(Expr::new(each, span.clone())), span))
    }

    /// Takes the closing directive, and returns the range of the whole construct.
    fn close_directive(&self, keyword: &str, opener: Range<usize>, pieces: &mut Pieces<'a>) -> Parsed<Range<usize>> {
        match pieces.next() {
            Some(Piece { part: Part::Closer(found), range }) if found == keyword => Ok(opener.start..range.end),
            Some(other) => Err(self.unbalanced(other.range, &format!("Expected `%{{ {keyword} }}` here."))),
            None => Err(self.never_ends("directive", opener.start..self.consumed, &format!("`%{{ {keyword} }}`"))),
        }
    }

    /// The mistake of a construct that is still open at the end of `range`.
    fn never_ends(&self, construct: &str, range: Range<usize>, ending: &str) -> Box<Diagnostic> {
        let end = self.input.span(range.end..range.end);
        let whole = self.input.span(range);
        let detail = format!("The {construct} that starts on line {} must end with {ending}.", whole.line());
        Box::new(Diagnostic::error(format!("Unclosed {construct}"), detail).at(&end).within(&whole))
    }

    fn unbalanced(&self, range: Range<usize>, detail: &str) -> Box<Diagnostic> {
        mistake("Unbalanced template directive", detail, &self.input.span(range))
    }

    fn joined(&self, parts: Vec<Expr>, range: Range<usize>) -> Expr {
        let span = self.input.span(range);
        match parts.iter().map(Expr::kind).take(2).collect::<Vec<_>>()[..] {
            [] => Expr::literal(Value::from(""), span),
            [ExprKind::Literal(text)] if text.as_str().is_some() => Expr::literal(text.clone(), span),
            _ => Expr::new(ExprKind::Template(parts.into()), span),
        }
    }
}

fn keep(text: &mut Cow<'_, str>, range: Range<usize>) {
    *text = match text {
        Cow::Borrowed(text) => Cow::Borrowed(&text[range]),
        Cow::Owned(text) => Cow::Owned(text[range].to_owned()),
    };
}

/// Removes the indentation that all lines of a `<<-` heredoc share. Blank lines neither count nor change.
fn remove_indentation(pieces: &mut [Piece<'_>]) {
    let mut lines = Vec::new();
    let mut starts_line = true;
    for piece in pieces {
        let Part::Text(text) = &mut piece.part else {
            if starts_line {
                return;
            }
            continue;
        };
        let ends_line = text.ends_with('\n');
        if std::mem::replace(&mut starts_line, ends_line) && !(ends_line && text.trim_start().is_empty()) {
            lines.push(text);
        }
    }
    let indentation = |line: &str| line[..line.len() - line.trim_start().len()].graphemes(true).count();
    let shared = lines.iter().map(|line| indentation(line)).min().unwrap_or(0);
    for line in lines {
        let kept = line.graphemes(true).take(shared).map(str::len).sum()..line.len();
        keep(line, kept);
    }
}
