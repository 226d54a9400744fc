//! The built-in functions, and the mechanism that they share with provider-defined ones.
//!
//! Each module declares its functions in a table. `try` and `can` are not here: they take expressions rather than
//! values, so the evaluator implements them.

mod call;
mod conversion;
mod crypto;
mod csv;
mod dates;
mod encoding;
mod environment;
mod files;
mod float;
mod format;
mod function;
mod json;
mod lists;
mod maps;
mod network;
mod numbers;
mod param;
mod patterns;
mod queries;
mod sets;
mod strings;
mod templates;
mod yaml;

use std::sync::{Arc, LazyLock};

pub use call::{Call, CallError};
pub use environment::{Context, Environment, Phase, StopCheck, TemplateRenderer};
pub use files::{FilePolicy, FileRead, Files, LeftOutKind, names_in};
pub use function::Function;
pub use param::Param;

use crate::types::Type;
use crate::value::Value;

type Outcome<T = Value> = Result<T, CallError>;

/// Sorted by name, and built on first use.
static BUILT_IN: LazyLock<Vec<Function>> = LazyLock::new(|| {
    let tables = [
        conversion::table(),
        crypto::table(),
        csv::table(),
        dates::table(),
        encoding::table(),
        files::table(),
        format::table(),
        json::table(),
        lists::table(),
        maps::table(),
        network::table(),
        numbers::table(),
        patterns::table(),
        queries::table(),
        sets::table(),
        strings::table(),
        templates::table(),
        yaml::table(),
    ];
    let mut all: Vec<Function> = tables.into_iter().flatten().collect();
    all.sort_unstable_by(|a, b| a.name().cmp(b.name()));
    all
});

/// The built-in function with this name, which may begin with `core::`.
pub fn lookup(name: &str) -> Option<&'static Function> {
    let name = name.strip_prefix("core::").unwrap_or(name);
    BUILT_IN.get(BUILT_IN.binary_search_by(|function| function.name().cmp(name)).ok()?)
}

/// The names of the built-in functions, in order.
pub fn names() -> impl Iterator<Item = &'static str> {
    BUILT_IN.iter().map(Function::name)
}

/// Declares a function from one string to another.
fn text_function(name: &'static str, body: impl Fn(&str) -> Outcome<String> + Send + Sync + 'static) -> Function {
    define(name, [Param::string("str")], Type::String, move |call| body(call.str(0)).map(Value::from))
}

fn string_list<T: Into<Arc<str>>>(texts: impl IntoIterator<Item = T>) -> Value {
    Value::list(Type::String, texts.into_iter().map(Value::string))
}

/// Declares a function of the usual kind, whose result is never null.
fn define(
    name: &'static str,
    params: impl IntoIterator<Item = Param>,
    returns: Type,
    body: impl Fn(&Call) -> Outcome + Send + Sync + 'static,
) -> Function {
    Function::new(name, params, returns, body).never_null()
}
