//! Functions on timestamps, which are strings in the form of RFC 3339.

mod date_time;
mod duration;
mod layout;

pub(super) use date_time::OffsetDateTime;
use jiff::Timestamp;

use super::{Call, CallError, Function, Outcome, Param, define};
use crate::types::Type;
use crate::value::Value;

pub(super) fn table() -> Vec<Function> {
    vec![
        define("formatdate", ["format", "time"].map(Param::string), Type::String, |call| {
            layout::format(call.str(0), &date_time(call, 1)?).map(Value::from)
        }),
        Function::new("timeadd", ["timestamp", "duration"].map(Param::string), Type::String, timeadd),
        define("timecmp", ["timestamp_a", "timestamp_b"].map(Param::string), Type::Number, |call| {
            Ok(Value::int(date_time(call, 0)?.since_epoch().cmp(&date_time(call, 1)?.since_epoch()) as i64))
        }),
        define("timestamp", [], Type::String, |_| Ok(in_utc(Timestamp::now()))).impure(),
        define("plantimestamp", [], Type::String, |call| {
            Ok(call.context.environment.plan_timestamp.map_or_else(|| call.unknown(), in_utc))
        }),
    ]
}

fn in_utc(timestamp: Timestamp) -> Value {
    OffsetDateTime { local: jiff::tz::Offset::UTC.to_datetime(timestamp), offset_minutes: 0 }.to_string().into()
}

fn date_time(call: &Call, index: usize) -> Outcome<OffsetDateTime> {
    let text = call.str(index);
    let invalid =
        || CallError::at(index, format!("{text:?} is not an RFC 3339 timestamp, such as 2024-05-31T13:45:00Z"));
    OffsetDateTime::parse(text).ok_or_else(invalid)
}

fn timeadd(call: &Call) -> Outcome {
    let start = date_time(call, 0)?;
    let text = call.str(1);
    let invalid = || format!("{text:?} is not a duration such as 1h30m; the units are h, m, s, ms, us and ns");
    let duration = duration::parse(text).ok_or_else(|| CallError::at(1, invalid()))?;
    let local = start.local.checked_add(duration).ok().filter(|local| local.year() >= 0);
    let local = local.ok_or_else(|| CallError::new("the result lies outside the years 0 to 9999").safe_to_show())?;
    Ok(OffsetDateTime { local, ..start }.to_string().into())
}
