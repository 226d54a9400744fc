//! A token with its text, and what the layout needs to know about it.

use std::borrow::Cow;

use stackwire_hcl::source::SourceFile;
use stackwire_hcl::syntax::Lexeme::{self, *};
use stackwire_hcl::syntax::TokenKind::*;
use unicode_properties::GeneralCategory::OtherLetter;
use unicode_properties::UnicodeGeneralCategory;
use unicode_segmentation::UnicodeSegmentation;

pub struct Token<'a> {
    pub lexeme: Lexeme,
    pub text: Cow<'a, str>,
    /// Its offset in the file.
    pub start: usize,
}

pub fn read(file: &SourceFile) -> Vec<Token<'_>> {
    let offset = file.content_start();
    let source = &file.text()[offset..];
    stackwire_hcl::syntax::tokens(source)
        .map(|(lexeme, range)| Token { lexeme, start: offset + range.start, text: source[range].into() })
        .collect()
}

impl Token<'_> {
    /// 1 if it opens a bracket of any kind, and -1 if it closes one.
    pub fn nesting(&self) -> isize {
        match self.lexeme {
            Code(OpenBrace | OpenBracket | OpenParenthesis) | Interpolation | Directive => 1,
            Code(CloseBrace | CloseBracket | CloseParenthesis) | SequenceEnd => -1,
            _ => 0,
        }
    }

    pub fn is_comment(&self) -> bool {
        matches!(self.lexeme, LineComment | BlockComment)
    }

    /// The line ends in a heredoc or a block comment do not count.
    pub fn ends_line(&self) -> bool {
        matches!(self.lexeme, Code(Newline) | LineComment)
    }

    pub fn width(&self) -> usize {
        match self.lexeme {
            // Terraform starts a new token after these, so a combining mark does not join them.
            Text => self.text.split_inclusive(['$', '%']).map(clusters).sum(),
            _ => clusters(&self.text),
        }
    }
}

/// Counts grapheme clusters as Unicode 15.0 does, which Terraform follows.
fn clusters(text: &str) -> usize {
    if text.is_ascii() {
        return text.len() - text.matches("\r\n").count();
    }
    // Later versions join the consonants of an Indic conjunct, which are the only letters that a cluster has after a mark.
    let is_mark = |character| format!("a{character}").graphemes(true).count() == 1;
    let later_consonants = |cluster: &str| {
        let pairs = cluster.chars().zip(cluster.chars().skip(1));
        pairs
            .filter(|&(first, next)| next.general_category() == OtherLetter && is_mark(first) && !is_mark(next))
            .count()
    };
    text.graphemes(true).map(|cluster| 1 + later_consonants(cluster)).sum()
}
