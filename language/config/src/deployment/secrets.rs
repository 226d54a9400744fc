//! Takes the values of `store` and `identity_token` blocks from the environment and from files.
//!
//! Invariant: no diagnostic holds such a value, or points into a file of them.

use std::fs;
use std::path::Path;

use stackwire_common::environment;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_hcl::eval::read_variables;
use stackwire_hcl::source::SourceFile;
use stackwire_hcl::syntax::Traversal;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::{Marks, Value};

use super::scope::{Evaluation, declared, invalid};
use super::{DeploymentEnv, Store};

const STORE_PREFIX: &str = "STACKWIRE_STORE";

impl Evaluation<'_> {
    pub(super) fn identity_token(&self, traversal: &Traversal) -> Result<(Value, usize), Diagnostic> {
        let (name, _) = declared(&self.files.identity_tokens, traversal)?;
        let variable = token_variable(name);
        let found = match (traversal.attribute(1).map(|name| &**name), self.around) {
            (Some("jwt" | "jwt_filename"), None) => Ok(Value::unknown(Type::String)),
            (Some("jwt"), Some(around)) => self.variable_or_file(around, &variable, None).map_err(|problem| {
                format!("{problem} A server that is started with `--issuer` issues such tokens itself.")
            }),
            (Some("jwt_filename"), Some(around)) => (around.environment)(&format!("{variable}_FILE"))
                .map(|path| Value::string(self.files.folder.join(path).to_string_lossy()))
                .ok_or_else(|| format!("Set the environment variable {variable}_FILE where the run takes place.")),
            _ => return Err(invalid("An identity token has the attributes `jwt` and `jwt_filename`.", traversal)),
        };
        Ok((found.map_err(|problem| unavailable(problem, traversal))?.with_marks(Marks::SECRET), 2))
    }

    pub(super) fn store(&self, traversal: &Traversal) -> Result<(Value, usize), Diagnostic> {
        let word = |step| traversal.attribute(step).map(|name| &**name).or_else(|| traversal.index(step)?.as_str());
        let is_stable = word(2) == Some("stable") && word(3).is_some();
        let key_step = if is_stable { 3 } else { 2 };
        let (Some(kind), Some(name), Some(key)) = (word(0), word(1), word(key_step)) else {
            return Err(invalid("Write `store.TYPE.NAME.KEY`, with the key spelled out.", traversal));
        };
        let Some(store) = self.files.stores.get(&(kind.into(), name.into())) else {
            return Err(invalid(format!("No deployment file declares `store.{kind}.{name}`."), traversal));
        };
        let found = match (store, self.around) {
            (_, None) => Ok(Value::DYNAMIC),
            (Store::Varset { set, prefix }, Some(around)) => {
                self.set_value(around, set, key, &format!("{prefix}{key}"))
            }
            (Store::Tfvars { path }, Some(_)) => from_variable_file(&self.files.folder, path, key),
        };
        let marks = if is_stable { Marks::STABLE } else { Marks::SECRET };
        Ok((found.map_err(|problem| unavailable(problem, traversal))?.with_marks(marks), key_step + 1))
    }

    /// `fallback` is the variable that a CI system would set for the key.
    fn set_value(&self, around: &DeploymentEnv, set: &str, key: &str, fallback: &str) -> Result<Value, String> {
        let words: Vec<_> = set.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let set = words.join("_");
        // With two underscores between them, no other set and key can spell the same name.
        let [exact, short] = [&[STORE_PREFIX, &set, "", key][..], &[STORE_PREFIX, &set, key]].map(variable_name);
        let is_set =
            |name: &str| (around.environment)(name).or((around.environment)(&format!("{name}_FILE"))).is_some();
        let variable = if is_set(&exact) || short.contains("__") { exact } else { short };
        self.variable_or_file(around, &variable, Some(fallback).filter(|name| !environment::is_own(name)))
    }

    /// The value of `variable`, else the text of the file that `variable_FILE` names, else the value of `fallback`.
    fn variable_or_file(
        &self,
        around: &DeploymentEnv,
        variable: &str,
        fallback: Option<&str>,
    ) -> Result<Value, String> {
        if let Some(text) = (around.environment)(variable) {
            return Ok(Value::string(text));
        }
        if let Some(path) = (around.environment)(&format!("{variable}_FILE")) {
            let file = read(&self.files.folder.join(path))?;
            return Ok(Value::string(file.text()[file.content_start()..].trim_end_matches(['\r', '\n'])));
        }
        fallback.and_then(around.environment).map(Value::string).ok_or_else(|| {
            let fallback = fallback.map(|name| format!(" or {name}")).unwrap_or_default();
            format!(
                "Where the run takes place, set {variable}{fallback} to it, or {variable}_FILE to a file that holds it."
            )
        })
    }
}

pub(super) fn token_variable(name: &str) -> String {
    variable_name(&["STACKWIRE_IDENTITY_TOKEN", name])
}

/// Joins the parts in upper case, with `_` between them and for each character that a shell would not take.
fn variable_name(parts: &[&str]) -> String {
    parts.join("_").chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' }).collect()
}

fn read(path: &Path) -> Result<std::sync::Arc<SourceFile>, String> {
    let bytes = fs::read(path).map_err(|error| format!("Cannot read `{}`: {error}.", path.display()))?;
    SourceFile::from_bytes(path.to_string_lossy(), bytes).map_err(|diagnostic| diagnostic.detail)
}

fn from_variable_file(folder: &Path, written: &str, key: &str) -> Result<Value, String> {
    let path = &folder.join(written);
    if path.try_exists().is_ok_and(|exists| !exists) {
        return Err(format!(
            "There is no file `{written}` where the run takes place. A store's file is not uploaded, so on a server \
             its path must be an absolute one there."
        ));
    }
    let mut diagnostics = Diagnostics::new();
    let assignments = read_variables(&read(path)?, &mut diagnostics);
    if let Some(error) = diagnostics.iter().find(|diagnostic| diagnostic.is_error()) {
        let line = error.subject.as_ref().map_or(1, |span| span.start().line);
        return Err(format!("`{}` has a mistake on line {line}.", path.display()));
    }
    let found = assignments.into_iter().find(|assignment| &*assignment.name == key);
    found.map(|assignment| assignment.value).ok_or_else(|| format!("`{}` does not set `{key}`.", path.display()))
}

fn unavailable(problem: String, traversal: &Traversal) -> Diagnostic {
    Diagnostic::error(format!("No value for `{}`", traversal.span.text()), problem).at(&traversal.span)
}
