//! `format` and `formatlist`: a `printf` for values.

use dashu_int::IBig;
use dashu_int::ops::UnsignedAbs;

use super::json::to_json;
use super::{Call, CallError, Function, Outcome, Param, define};
use crate::convert::convert;
use crate::limits::{self, Budget};
use crate::number::{Notation, Number};
use crate::types::Type;
use crate::value::text::graphemes;
use crate::value::{Kind, Refinements, Value};

pub(super) fn table() -> Vec<Function> {
    let operand = || Param::any("value").allow_null().allow_unknown().allow_untyped();
    vec![
        define("format", [Param::string("format")], Type::String, format).variadic(operand()),
        define("formatlist", [Param::string("format")], Type::list(Type::String), formatlist).variadic(operand()),
    ]
}

fn format(call: &Call) -> Outcome {
    let pattern = call.str(0);
    let operands = &call.args[1..];
    if operands.iter().all(Value::is_wholly_known) {
        return render(pattern, operands);
    }
    let prefix = pattern.split_once('%').map(|(literal, _)| Refinements::safe_prefix(literal)).unwrap_or_default();
    Ok(Value::refined(Type::String, Refinements { prefix, ..Refinements::not_null() }))
}

fn formatlist(call: &Call) -> Outcome {
    let operands = &call.args[1..];
    let is_iterated = |operand: &Value| operand.ty().is_sequence() && !operand.is_null();
    let mut length = None;
    for (index, operand) in operands.iter().enumerate().filter(|(_, operand)| operand.has_known_length()) {
        if is_iterated(operand) && *length.get_or_insert(operand.len()) != operand.len() {
            return Err(CallError::at(index + 1, "all the lists must have the same length").safe_to_show());
        }
    }
    let is_open = |operand: &Value| is_iterated(operand) || (operand.ty().is_dynamic() && !operand.is_known());
    if operands.iter().any(|operand| is_open(operand) && !operand.has_known_length()) {
        return Ok(call.unknown());
    }
    let mut lines = Vec::new();
    let mut budget = Budget::default();
    for position in 0..length.unwrap_or(1) {
        let pick = |operand: &Value| if is_iterated(operand) { &operand.elements()[position] } else { operand }.clone();
        let row: Vec<Value> = operands.iter().map(pick).collect();
        let is_known = row.iter().all(Value::is_wholly_known);
        let line = if is_known { render(call.str(0), &row)? } else { Value::unknown_not_null(Type::String) };
        budget.add(&line)?;
        lines.push(line);
    }
    Ok(Value::list(Type::String, lines))
}

fn render(pattern: &str, operands: &[Value]) -> Outcome {
    let mut out = String::new();
    let mut rest = pattern;
    let mut next = 0;
    let mut used = 0;
    while let Some((literal, after)) = rest.split_once('%') {
        out.push_str(literal);
        rest = after;
        if eat(&mut rest, '%') {
            out.push('%');
            continue;
        }
        let verb = Verb::parse(&mut rest)?;
        let index = verb.operand.unwrap_or(next);
        let missing = || CallError::at(0, format!("the format needs {} values, but has {}", index + 1, operands.len()));
        let text = verb.apply(operands.get(index).ok_or_else(missing)?);
        out.push_str(&text.map_err(|error| error.about(index + 1))?);
        limits::check_bytes(out.len())?;
        next = index + 1;
        used = used.max(next);
    }
    if used < operands.len() {
        return Err(CallError::at(used + 1, "the format has no verb for this value").safe_to_show());
    }
    out.push_str(rest);
    Ok(out.into())
}

fn eat(rest: &mut &str, expected: char) -> bool {
    rest.strip_prefix(expected).map(|after| *rest = after).is_some()
}

fn take_while<'a>(rest: &mut &'a str, test: impl Fn(char) -> bool) -> &'a str {
    let taken;
    (taken, *rest) = rest.split_at(rest.find(|character| !test(character)).unwrap_or(rest.len()));
    taken
}

fn take_number(rest: &mut &str) -> Outcome<usize> {
    let digits = take_while(rest, |character| character.is_ascii_digit()).bytes();
    let number = digits.fold(0usize, |sum, digit| sum.saturating_mul(10).saturating_add(usize::from(digit - b'0')));
    limits::check_bytes(number)?;
    Ok(number)
}

/// What follows a `%`: flags, width, precision, the operand's number in brackets, and a letter.
struct Verb<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    operand: Option<usize>,
    letter: char,
}

impl<'a> Verb<'a> {
    fn parse(rest: &mut &'a str) -> Outcome<Verb<'a>> {
        let flags = take_while(rest, |character| "0#-+ ".contains(character));
        let width = take_number(rest)?;
        let precision = if eat(rest, '.') { Some(take_number(rest)?) } else { None };
        let mut operand = None;
        if eat(rest, '[') {
            operand = if rest.starts_with('0') { None } else { take_number(rest)?.checked_sub(1) };
            if operand.is_none() || !eat(rest, ']') {
                return Err(
                    CallError::at(0, "a value's number is written in brackets and counts from 1").safe_to_show()
                );
            }
        }
        match rest.chars().next() {
            Some(letter) if "vtsqbdoxXeEfgG".contains(letter) && eat(rest, letter) => {
                Ok(Verb { flags, width, precision, operand, letter })
            }
            Some(other) => Err(CallError::at(0, format!("{other:?} is not a verb; write %% for a percent sign"))),
            None => Err(CallError::at(0, "the format ends in the middle of a verb; write %% for a percent sign")),
        }
    }

    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    fn apply(&self, operand: &Value) -> Outcome<String> {
        let operand = match self.letter {
            'v' => return self.natural(operand).map(|text| self.pad(text)),
            't' => convert(operand, &Type::Bool),
            's' | 'q' => convert(operand, &Type::String),
            _ => convert(operand, &Type::Number),
        }?;
        match operand.kind() {
            Kind::Bool(flag) => Ok(flag.to_string()),
            Kind::String(text) => self.text(text).map(|text| self.pad(text)),
            Kind::Number(number) if "eEfgG".contains(self.letter) => Ok(self.fraction(number)),
            Kind::Number(number) => match number.to_integer() {
                Some(integer) => Ok(self.integer(integer)),
                None => Err(CallError::new(format!("%{} requires a whole number", self.letter)).safe_to_show()),
            },
            _ => Err(CallError::new(format!("%{} cannot format null", self.letter)).safe_to_show()),
        }
    }

    fn natural(&self, operand: &Value) -> Outcome<String> {
        match operand.kind() {
            Kind::String(text) if !self.has('#') => Ok(text.to_owned()),
            Kind::Number(number) if !self.has('#') => Ok(number.format(Notation::Compact, None)),
            _ => to_json(operand),
        }
    }

    fn text(&self, text: &str) -> Outcome<String> {
        let kept = match self.precision {
            Some(precision @ 1..) => graphemes(text).take(precision).collect(),
            _ => text.to_owned(),
        };
        if self.letter == 'q' { to_json(&kept.into()) } else { Ok(kept) }
    }

    fn pad(&self, text: String) -> String {
        let missing = self.width - graphemes(&text).take(self.width).count();
        let padding = if self.has('0') { "0" } else { " " }.repeat(missing);
        if self.has('-') { text + &padding } else { padding + &text }
    }

    fn integer(&self, integer: IBig) -> String {
        let sign = self.sign(integer < IBig::ZERO);
        let size = integer.unsigned_abs();
        if size.is_zero() && self.precision == Some(0) {
            return String::new();
        }
        let (prefix, digits) = match self.letter {
            'b' => ("0b", format!("{size:b}")),
            'o' => ("0", format!("{size:o}")),
            'x' => ("0x", format!("{size:x}")),
            'X' => ("0X", format!("{size:X}")),
            _ => ("", size.to_string()),
        };
        let zeros = "0".repeat(self.precision.unwrap_or(0).saturating_sub(digits.len()));
        let head = [sign, if self.has('#') { prefix } else { "" }].concat();
        self.pad_number(&head, &(zeros + &digits), self.precision.is_none() && !self.has('-'))
    }

    fn fraction(&self, number: &Number) -> String {
        let text = match self.letter {
            'f' => number.format(Notation::Plain, self.precision.or(Some(6))),
            'e' | 'E' => number.format(Notation::Scientific, self.precision.or(Some(6))),
            _ => number.format(Notation::Compact, self.precision),
        };
        let text = if self.letter.is_ascii_uppercase() { text.replace('e', "E") } else { text };
        let sign = match text.starts_with('+') {
            true if self.has(' ') => " ",
            true => "+",
            false => self.sign(text.starts_with('-')),
        };
        self.pad_number(sign, text.trim_start_matches(['+', '-']), !number.is_infinite())
    }

    fn sign(&self, negative: bool) -> &'static str {
        if negative { "-" } else { ["+", " "].into_iter().find(|flag| self.flags.contains(flag)).unwrap_or("") }
    }

    fn pad_number(&self, head: &str, digits: &str, may_pad_with_zeros: bool) -> String {
        let missing = self.width.saturating_sub(head.len() + digits.len());
        if self.has('0') && may_pad_with_zeros {
            [head, &"0".repeat(missing), digits].concat()
        } else if self.has('-') {
            [head, digits, &" ".repeat(missing)].concat()
        } else {
            [&" ".repeat(missing), head, digits].concat()
        }
    }
}
