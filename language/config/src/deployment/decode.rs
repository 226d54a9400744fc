//! Reads deployment files, and checks all that can be checked without a run.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use stackwire_hcl::convert::convert;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_hcl::functions::Files;
use stackwire_hcl::source::{SourceFile, Span};
use stackwire_hcl::syntax::{Block, BodySchema, Content, Expr, parse_by_name};
use stackwire_hcl::types::Type;
use stackwire_hcl::value::Value;
use stackwire_hcl::value::text::is_identifier;

use super::approval::unknown_context;
use super::scope::{BlockContext, Evaluation, declared};
use super::{Check, DEFAULT, Deployment, Deployments, Group, Named, Publication, Store};

const SUFFIXES: [&str; 2] = [".tfdeploy.hcl", ".tfdeploy.json"];

impl Deployments {
    /// Reads the deployment files in a stack's folder. Diagnostics name each by its file name.
    pub fn load(folder: &Path, diagnostics: &mut Diagnostics) -> Self {
        Self::decode(Files::new(folder), &Self::read_files(folder, diagnostics), diagnostics)
    }

    /// The names of the deployment files in a folder, whether or not they can be read.
    pub fn file_names(folder: &Path) -> Vec<String> {
        file_names(folder).unwrap_or_default()
    }

    pub fn read_files(folder: &Path, diagnostics: &mut Diagnostics) -> Vec<Arc<SourceFile>> {
        let names = diagnostics.report(file_names(folder).map_err(|error| unreadable(folder, &error)));
        names.iter().flatten().filter_map(|name| diagnostics.report(read(folder, name))).collect()
    }

    /// Relative paths in the files start at the base directory of `readable`.
    pub fn decode(readable: Files, files: &[Arc<SourceFile>], diagnostics: &mut Diagnostics) -> Self {
        let schema = ["deployment", "deployment_group", "deployment_auto_approve", "identity_token"]
            .into_iter()
            .chain(["publish_output", "upstream_input"])
            .fold(BodySchema::new(), |schema, kind| schema.block(kind, &["name"]))
            .block("locals", &[])
            .block("store", &["type", "name"])
            .block("orchestrate", &["type", "name"]);
        let mut blocks = Vec::new();
        for file in files {
            blocks.extend(parse_by_name(file, diagnostics).content(&schema, diagnostics).blocks);
        }
        let files_found = !files.is_empty();
        let files =
            Self { folder: readable.base_dir().to_owned(), readable, sources: files.to_vec(), ..Self::default() };
        let mut decoder = Decoder { files, seen: BTreeMap::new(), diagnostics };
        blocks.retain(|block| decoder.declare(block));
        // Each kind of block is read after the kinds that it can refer to.
        blocks
            .sort_by_key(|block| ["deployment_group", "deployment"].iter().position(|kind| **kind == *block.type_name));
        blocks.iter().for_each(|block| decoder.read(block));
        if !files_found {
            Arc::make_mut(&mut decoder.files.deployments).insert(DEFAULT.into(), Deployment::default());
        }
        decoder.check_expressions();
        decoder.files
    }
}

fn file_names(folder: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        names.push(entry?.file_name().to_string_lossy().into_owned());
    }
    // Editors and archivers leave hidden copies beside a file.
    names.retain(|name| !name.starts_with('.') && stackwire_common::text::has_extension(name, &SUFFIXES));
    names.sort();
    Ok(names)
}

fn read(folder: &Path, name: &str) -> Result<Arc<SourceFile>, Diagnostic> {
    let path = folder.join(name);
    SourceFile::check_size(name, fs::metadata(&path).map_err(|error| unreadable(&path, &error))?.len())?;
    SourceFile::from_bytes(name, fs::read(&path).map_err(|error| unreadable(&path, &error))?)
}

fn unreadable(path: &Path, error: &io::Error) -> Diagnostic {
    Diagnostic::error("Cannot read deployment files", format!("Cannot read `{}`: {error}.", path.display()))
}

struct Decoder<'a> {
    files: Deployments,
    /// Where each address is declared.
    seen: BTreeMap<String, Span>,
    diagnostics: &'a mut Diagnostics,
}

impl Decoder<'_> {
    fn error(&mut self, summary: &str, detail: impl Into<String>, span: &Span) {
        self.diagnostics.push(Diagnostic::error(summary, detail).at(span));
    }

    fn is_first(&mut self, address: String, span: &Span) -> bool {
        if let Some(first) = self.seen.get(&address) {
            self.error("Duplicate declaration", format!("`{address}` is already declared at {first}."), span);
            return false;
        }
        self.seen.insert(address, span.clone());
        true
    }

    /// Declares a block's name, so that others can refer to it. Returns whether the block should be decoded further.
    fn declare(&mut self, block: &Block) -> bool {
        let Some(label) = block.labels.last() else {
            for local in block.body.just_attributes(self.diagnostics) {
                if self.is_first(format!("local.{}", local.name), &local.name_span) {
                    Arc::make_mut(&mut self.files.locals).exprs.insert(local.name, local.expr);
                }
            }
            return false;
        };
        // The label of a deployment is often a region or an account, and so may start with a digit.
        if label.text.is_empty() || !is_identifier(&format!("_{}", label.text)) {
            self.error("Invalid name", "A name holds only letters, digits, `_` and `-`.", &label.span);
            return false;
        }
        let labels: Vec<&str> = block.labels.iter().map(|label| &*label.text).collect();
        if !self.is_first(format!("{}.{}", block.type_name, labels.join(".")), &block.header_span) {
            return false;
        }
        let name = label.text.clone();
        match &*block.type_name {
            "identity_token" => drop(self.files.identity_tokens.insert(name, Vec::new())),
            "upstream_input" => drop(self.files.upstreams.insert(name.clone(), name)),
            "store" => drop(
                self.files.stores.insert((labels[0].into(), name), Store::Varset { set: String::new(), prefix: "" }),
            ),
            _ => {}
        }
        true
    }

    fn read(&mut self, block: &Block) {
        let Some(name) = block.labels.last().map(|label| label.text.clone()) else { return };
        match &*block.type_name {
            "deployment" => self.deployment(name, block),
            "deployment_group" => self.group(name, block),
            "deployment_auto_approve" => self.rule(name, block),
            "store" => self.store(name, block),
            "upstream_input" => self.upstream(name, block),
            "identity_token" => {
                let content = self.content(block, BodySchema::new().required("audience"));
                if let Some((audience, _)) = self.setting(&content, "audience", &Type::set(Type::String)) {
                    let audience = audience.elements().iter().filter_map(|it| it.as_str().map(String::from));
                    self.files.identity_tokens.insert(name, audience.collect());
                }
            }
            "publish_output" => {
                let content = self.content(block, BodySchema::new().required("value").optional("description"));
                Arc::make_mut(&mut self.files.published)
                    .extend(content.expr("value").map(|value| (name, Publication::new(value.clone()))));
            }
            _ => {
                let detail = "Put the `check` blocks of an `auto_approve` rule into a `deployment_auto_approve` block, \
                              list that in the `auto_approve_checks` of a `deployment_group`, and set the \
                              `deployment_group` of each deployment. A `replan` rule needs no replacement: a run \
                              plans again by itself until nothing is deferred.";
                self.error("`orchestrate` blocks have been replaced", detail, &block.header_span);
            }
        }
    }

    fn content(&mut self, block: &Block, schema: BodySchema) -> Content {
        block.body.content(&schema, self.diagnostics)
    }

    /// An argument that must be known from the files alone. Absent if it is null.
    fn setting(&mut self, content: &Content, name: &str, ty: &Type) -> Option<(Value, Span)> {
        let expr = content.expr(name)?;
        let errors = self.diagnostics.error_count();
        let value = Evaluation::new(&self.files, None, BlockContext::Plain).evaluate(expr, self.diagnostics);
        let problem = match convert(&value, ty) {
            Ok(value) if value.is_null() => return None,
            Ok(value) if value.is_wholly_known() => return Some((value, expr.span().clone())),
            Ok(_) if self.diagnostics.error_count() > errors => return None,
            Ok(_) => format!("`{name}` must be known before a run, so it can use only constants and local values."),
            Err(error) => format!("Unsuitable value for `{name}`: {error}."),
        };
        self.error("Invalid argument", problem, expr.span());
        None
    }

    /// A string argument that must be one of a few words.
    fn choice(&mut self, content: &Content, name: &str, words: &[&'static str]) -> Option<&'static str> {
        let (value, span) = self.setting(content, name, &Type::String)?;
        let word = words.iter().copied().find(|word| value.as_str() == Some(word));
        if word.is_none() {
            self.error("Invalid argument", format!("`{name}` must be \"{}\".", words.join("\" or \"")), &span);
        }
        word
    }

    fn deployment(&mut self, name: Arc<str>, block: &Block) {
        let arguments = ["inputs", "deployment_group", "destroy", "import", "migrate"];
        let content = self.content(block, arguments.into_iter().fold(BodySchema::new(), BodySchema::optional));
        let [destroy, ..] = ["destroy", "import", "migrate"].map(|name| self.setting(&content, name, &Type::Bool));
        let group =
            content.expr("deployment_group").map(|expr| reference(expr, "deployment_group", &self.files.groups));
        let deployment = Deployment {
            destroy: destroy.is_some_and(|(value, _)| value.as_bool() == Some(true)),
            group: group.and_then(|group| self.diagnostics.report(group)),
            span: Some(block.header_span.clone()),
            inputs: content.expr("inputs").cloned(),
        };
        Arc::make_mut(&mut self.files.deployments).insert(name, deployment);
    }

    fn group(&mut self, name: Arc<str>, block: &Block) {
        let arguments = ["auto_approve_checks", "failure_tolerance", "eager_plan"];
        let content = self.content(block, arguments.into_iter().fold(BodySchema::new(), BodySchema::optional));
        self.choice(&content, "eager_plan", &["on", "off"]);
        let failure_tolerance = self.setting(&content, "failure_tolerance", &Type::Number).and_then(|(value, span)| {
            let count = value.as_i64().and_then(|count| u64::try_from(count).ok());
            if count.is_none() {
                self.error("Invalid argument", "`failure_tolerance` must be a whole number, 0 or more.", &span);
            }
            count
        });
        let mut rules = Vec::new();
        if let Some(list) = content.expr("auto_approve_checks") {
            if list.as_list().is_none() {
                self.error("Invalid argument", "Write a list such as `[deployment_auto_approve.NAME]`.", list.span());
            }
            for item in list.as_list().unwrap_or_default() {
                rules.extend(self.diagnostics.report(reference(item, "deployment_auto_approve", &self.files.rules)));
            }
        }
        Arc::make_mut(&mut self.files.groups).insert(name, Group { failure_tolerance, rules });
    }

    fn rule(&mut self, name: Arc<str>, block: &Block) {
        let blocks = self.content(block, BodySchema::new().block("check", &[])).blocks;
        if blocks.is_empty() {
            self.error("Missing check", "A rule needs at least one `check` block.", &block.header_span);
        }
        let check = |block: &Block| {
            let content = self.content(block, BodySchema::new().required("condition").required("reason"));
            Some(Check { condition: content.expr("condition")?.clone(), reason: content.expr("reason")?.clone() })
        };
        let checks = blocks.iter().filter_map(check).collect();
        self.files.rules.insert(name, checks);
    }

    fn store(&mut self, name: Arc<str>, block: &Block) {
        let kind = &block.labels[0];
        let store = match &*kind.text {
            "varset" => {
                let content =
                    self.content(block, BodySchema::new().optional("id").optional("name").required("category"));
                if content.attribute("id").is_some() == content.attribute("name").is_some() {
                    self.error("Invalid store", "A variable set has either an `id` or a `name`.", &block.header_span);
                }
                let category = self.choice(&content, "category", &["terraform", "env"]);
                let set = ["name", "id"].into_iter().find_map(|name| self.setting(&content, name, &Type::String));
                let text = set.as_ref().and_then(|(set, _)| set.as_str()).unwrap_or_default().to_owned();
                if let Some((_, span)) = set.filter(|_| !text.is_ascii() || !text.contains(char::is_alphanumeric)) {
                    let detail = "The set is found through environment variables, so it needs a name in ASCII.";
                    self.error("Invalid store", detail, &span);
                }
                Store::Varset { set: text, prefix: if category == Some("env") { "" } else { "TF_VAR_" } }
            }
            "tfvars" => {
                let content = self.content(block, BodySchema::new().required("path"));
                let path = self.setting(&content, "path", &Type::String);
                Store::Tfvars { path: path.as_ref().and_then(|(path, _)| path.as_str()).unwrap_or_default().to_owned() }
            }
            _ => return self.error("Unknown type of store", "A store is a \"varset\" or a \"tfvars\".", &kind.span),
        };
        self.files.stores.insert((kind.text.clone(), name), store);
    }

    fn upstream(&mut self, name: Arc<str>, block: &Block) {
        let content = self.content(block, BodySchema::new().required("type").required("source"));
        self.choice(&content, "type", &["stack"]);
        let Some((source, span)) = self.setting(&content, "source", &Type::String) else { return };
        match source.as_str().and_then(|source| source.rsplit('/').next()).filter(|stack| !stack.is_empty()) {
            Some(stack) => drop(self.files.upstreams.insert(name, stack.into())),
            None => self.error("Invalid argument", "`source` must end in the name of a stack.", &span),
        }
    }

    /// Evaluates every expression once, with unknowns for all that only a run can know.
    fn check_expressions(&mut self) {
        let files = &self.files;
        let diagnostics = &mut *self.diagnostics;
        let context = unknown_context();
        let no_outputs = BTreeMap::new();
        let mut evaluation = Evaluation::new(files, None, BlockContext::Plain);
        for expr in files.locals.exprs.values() {
            evaluation.evaluate(expr, diagnostics);
        }
        evaluation.place = BlockContext::Check(&context);
        for check in files.rules.values().flatten() {
            check.condition(&mut evaluation, diagnostics);
            check.reason(&mut evaluation, diagnostics);
        }
        evaluation.place = BlockContext::Output(&no_outputs);
        for publication in files.published.values() {
            publication.evaluate(&mut evaluation, diagnostics);
        }
        for name in files.names() {
            files.inputs(name, None, diagnostics);
        }
        diagnostics.deduplicate();
    }
}

/// The name in `KIND.NAME`, which may be in quotes.
fn reference<T>(expr: &Expr, kind: &str, blocks: &Named<T>) -> Result<Arc<str>, Diagnostic> {
    let expr = expr.without_interpolation();
    let traversal = expr.as_traversal().or_else(|| expr.string_as_expression()?.as_traversal());
    match traversal.filter(|traversal| &*traversal.root == kind && traversal.steps.len() == 1) {
        Some(traversal) => Ok(declared(blocks, &traversal)?.0.clone()),
        None => Err(Diagnostic::error("Invalid reference", format!("Write `{kind}.NAME`.")).at(expr.span())),
    }
}
