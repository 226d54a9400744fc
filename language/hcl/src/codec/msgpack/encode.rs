//! Writes values as MessagePack.

use rmp::encode::{self as write, ByteBuf};

use super::{REFINED_UNKNOWN, refinement};
use crate::codec::{element_constraint, json, prepare, room_for};
use crate::number::Number;
use crate::types::Type;
use crate::value::{Kind, PathError, Refinements, Value};

/// Readers refuse large refinements, so a longer prefix is cut.
const LONGEST_PREFIX: usize = 256;

/// Encodes an unmarked value, converting it to `ty` first if need be.
pub fn encode(value: &Value, ty: &Type) -> Result<Vec<u8>, PathError> {
    let value = prepare(value, ty)?;
    let mut writer = Writer(ByteBuf::with_capacity(room_for(&value, 3)));
    writer.value(&value, ty);
    Ok(writer.0.into_vec())
}

/// Writing to a buffer cannot fail, which is why results are dropped here.
struct Writer(ByteBuf);

impl Writer {
    fn value(&mut self, value: &Value, ty: &Type) {
        if ty.is_dynamic() && !value.ty().is_dynamic() {
            self.array(2);
            let _ = write::write_bin(&mut self.0, &json::encode_type(value.ty()));
            return self.value(value, value.ty());
        }
        match value.kind() {
            Kind::Null => drop(write::write_nil(&mut self.0)),
            Kind::Unknown => self.unknown(value.refinements()),
            Kind::Bool(flag) => self.bool(flag),
            Kind::Number(number) => self.number(number),
            Kind::String(text) => self.string(text),
            Kind::List(items) | Kind::Set(items) | Kind::Tuple(items) => {
                self.array(items.len());
                items.iter().enumerate().for_each(|(at, item)| self.value(item, element_constraint(ty, at)));
            }
            Kind::Map(entries) | Kind::Object(entries) => {
                self.map(entries.len());
                for (at, (key, item)) in entries.enumerate() {
                    self.string(key);
                    self.value(item, element_constraint(ty, at));
                }
            }
        }
    }

    /// An integer or a float if that is exact, else decimal text.
    fn number(&mut self, number: &Number) {
        if let Some(integer) = number.to_i64() {
            self.int(integer);
        } else if !number.is_integer()
            && let Some(float) = number.to_exact_f64()
        {
            let _ = write::write_f64(&mut self.0, float);
        } else {
            self.string(&number.to_string());
        }
    }

    fn unknown(&mut self, range: &Refinements) {
        let (extension, payload) =
            if *range == Refinements::default() { (0, vec![0]) } else { (REFINED_UNKNOWN, encode_refinements(range)) };
        let _ = write::write_ext_meta(&mut self.0, payload.len() as u32, extension);
        self.0.as_mut_vec().extend(payload);
    }

    fn bool(&mut self, flag: bool) {
        let _ = write::write_bool(&mut self.0, flag);
    }

    fn int(&mut self, integer: i64) {
        let _ = write::write_sint(&mut self.0, integer);
    }

    fn string(&mut self, text: &str) {
        let _ = write::write_str(&mut self.0, text);
    }

    fn array(&mut self, length: usize) {
        let _ = write::write_array_len(&mut self.0, length as u32);
    }

    fn map(&mut self, length: usize) {
        let _ = write::write_map_len(&mut self.0, length as u32);
    }
}

fn encode_refinements(range: &Refinements) -> Vec<u8> {
    let prefix = match range.prefix.len() {
        ..=LONGEST_PREFIX => range.prefix.clone(),
        _ => Refinements::safe_prefix(&range.prefix[..range.prefix.floor_char_boundary(LONGEST_PREFIX - 1)]),
    };
    let bound = |bound: &crate::value::Bound| Value::tuple([bound.number.clone().into(), bound.inclusive.into()]);
    let entries = [
        (refinement::IS_NULL, if range.not_null { Some(Value::bool(false)) } else { None }),
        (refinement::PREFIX, if prefix.is_empty() { None } else { Some(prefix.into()) }),
        (refinement::MIN, range.min.as_ref().map(bound)),
        (refinement::MAX, range.max.as_ref().map(bound)),
        (refinement::MIN_LENGTH, if range.min_length > 0 { Some(range.min_length.into()) } else { None }),
        (refinement::MAX_LENGTH, range.max_length.map(Value::from)),
    ];
    let mut writer = Writer(ByteBuf::new());
    writer.map(entries.iter().filter(|(_, value)| value.is_some()).count());
    for (key, value) in entries.into_iter().filter_map(|(key, value)| Some((key, value?))) {
        writer.int(key);
        writer.value(&value, value.ty());
    }
    writer.0.into_vec()
}
