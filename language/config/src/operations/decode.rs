//! Reads `stackwire.hcl`, and checks it against the modules.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use globset::Glob;
use regex::Regex;
use stackwire_hcl::diagnostic::{Diagnostics, did_you_mean};
use stackwire_hcl::syntax::{Block, BodySchema, Content, Expr};
use stackwire_hcl::types::Type;
use stackwire_sources::source::is_host;
use stackwire_sources::{Bundle, Location};

use super::{Limit, Moves, OperationRule, Operations, Promotion, Retry};
use crate::decode::{self, Report, Schema, optional, sentence};
use crate::load::Loader;
use crate::module::{Module, ProvisionerKind};
use crate::names;
use stackwire_sources::cache::names_in;

const FILE_NAME: &str = "stackwire.hcl";
const DEFAULT_ATTEMPTS: u32 = 5;
const DEFAULT_BACKOFF: Duration = Duration::from_secs(1);
/// Longer than any operation, and short enough that adding it to a clock cannot overflow.
const LONGEST: Duration = Duration::from_secs(365 * 86_400);

impl Operations {
    pub(crate) fn load(loader: &mut Loader, folder: &Location, diagnostics: &mut Diagnostics) -> Self {
        let Some(content) = read_file(loader, folder, diagnostics) else { return Self::default() };
        stack_argument(&content, diagnostics);
        registry_argument(&content, diagnostics);
        Self {
            allow_local_exec: decode::flag(&content, "allow_local_exec", diagnostics),
            upload: upload_argument(&content, diagnostics),
            rules: content.blocks_of("operations").filter_map(|block| rule(block, diagnostics)).map(Arc::new).collect(),
            moves: Moves::decode(content.blocks_of("moved"), diagnostics),
            promotions: promotions(&content, diagnostics),
        }
    }

    /// The name that the file in a folder gives its stack. No other file is read, so their mistakes do not matter.
    pub fn stack_name(folder: &Path, diagnostics: &mut Diagnostics) -> Option<String> {
        stack_argument(&read_alone(folder, diagnostics)?, diagnostics)
    }

    /// The same for the registry that it chooses: a host, or `opentofu`.
    pub fn registry(folder: &Path, diagnostics: &mut Diagnostics) -> Option<String> {
        registry_argument(&read_alone(folder, diagnostics)?, diagnostics)
    }

    pub(crate) fn check_against(&self, modules: &[&Module], deferred_diagnostics: &mut Diagnostics) {
        let provisioners = modules.iter().flat_map(|module| module.provisioners());
        for provisioner in provisioners.filter(|it| it.kind == ProvisionerKind::LocalExec && !self.allow_local_exec) {
            let detail = format!(
                "It runs commands on the machine that applies the stack. \
                 To allow that, put `allow_local_exec = true` in `{FILE_NAME}`, beside the root stack's files."
            );
            deferred_diagnostics.error(&provisioner.span, "The local-exec provisioner is not allowed", detail);
        }
        if self.rules.is_empty() || modules.iter().any(|module| module.is_broken) {
            return;
        }
        let types: BTreeSet<_> = modules.iter().flat_map(|it| it.resources.keys()).map(|it| &*it.type_name).collect();
        for rule in self.rules.iter().filter(|rule| !types.iter().any(|name| rule.glob.is_match(name))) {
            let glob = rule.glob.glob().glob();
            let detail = format!("No resource in this stack has a type like `{glob}`.{}", did_you_mean(glob, &types));
            deferred_diagnostics.warning(&rule.span, "Operations block matches nothing", detail);
        }
    }
}

fn read_file(loader: &mut Loader, folder: &Location, diagnostics: &mut Diagnostics) -> Option<Content> {
    static FILE: Schema = Schema::new(|| {
        optional(&["stack", "registry", "allow_local_exec", "upload"])
            .block("operations", &["resource types"])
            .block("moved", &[])
            .block("deployment", &["name"])
    });
    let name = names_in(&folder.path()).into_iter().filter(|name| name.eq_ignore_ascii_case(FILE_NAME)).max()?;
    Some(loader.parse(folder, &name, diagnostics)?.content(&FILE, diagnostics))
}

fn promotions(content: &Content, diagnostics: &mut Diagnostics) -> BTreeMap<Arc<str>, Promotion> {
    static BLOCK: Schema = Schema::new(|| BodySchema::new().required("after"));
    let mut all = BTreeMap::<Arc<str>, Promotion>::new();
    for block in decode::distinct(&content.blocks, "deployment", diagnostics) {
        let content = block.body.content(&BLOCK, diagnostics);
        let Some(expr) = content.expr("after") else { continue };
        let Some(names) = expr.as_list() else {
            diagnostics.error(expr.span(), "Invalid `after`", "It is a list of deployments, such as `[\"staging\"]`.");
            continue;
        };
        let after = names.iter().filter_map(|name| decode::string(name, diagnostics)).collect();
        all.insert(decode::label_texts(block).concat().into(), Promotion { after, span: expr.span().clone() });
    }
    for (name, promotion) in &all {
        let mut seen = BTreeSet::new();
        let mut pending = Vec::from_iter(&promotion.after);
        while let Some(earlier) = pending.pop() {
            if seen.insert(earlier.as_str()) {
                pending.extend(all.get(earlier.as_str()).into_iter().flat_map(|it| &it.after));
            }
        }
        if seen.contains(&**name) {
            let detail =
                format!("`{name}` comes after itself, directly or through others, so it could never be applied.");
            diagnostics.error(&promotion.span, "Cycle in the order of promotion", detail);
        }
    }
    all
}

fn read_alone(folder: &Path, diagnostics: &mut Diagnostics) -> Option<Content> {
    let bundle = Bundle::only(folder.to_owned());
    read_file(&mut Loader::new(&bundle), bundle.working_folder()?, diagnostics)
}

fn registry_argument(content: &Content, diagnostics: &mut Diagnostics) -> Option<String> {
    let expr = content.expr("registry")?;
    let registry = decode::string(expr, diagnostics)?;
    if registry != "opentofu" && !is_host(&registry) {
        let detail = "It is `opentofu`, or a host such as `registry.terraform.io`.";
        diagnostics.error(expr.span(), "Invalid registry", detail);
        return None;
    }
    Some(registry)
}

fn stack_argument(content: &Content, diagnostics: &mut Diagnostics) -> Option<String> {
    let expr = content.expr("stack")?;
    let name = decode::string(expr, diagnostics)?;
    if let Err(problem) = names::check("stack", &name) {
        diagnostics.error(expr.span(), "Invalid stack name", sentence(problem));
        return None;
    }
    Some(name)
}

fn upload_argument(content: &Content, diagnostics: &mut Diagnostics) -> Vec<String> {
    let path = |expr| {
        let path = decode::string(expr, diagnostics)?;
        let problem = match Glob::new(&path) {
            _ if path.is_empty() || path.starts_with(['/', '~']) => "It must start at the stack's folder.".to_owned(),
            Err(error) => sentence(error.kind()),
            Ok(_) => return Some(path),
        };
        diagnostics.error(expr.span(), "Invalid path to upload", problem);
        None
    };
    let mut mistakes = Diagnostics::new();
    let paths = decode::list(content, "upload", &mut mistakes).iter().filter_map(path).collect();
    diagnostics.extend(mistakes);
    paths
}

fn rule(block: &Block, diagnostics: &mut Diagnostics) -> Option<OperationRule> {
    static RULE: Schema = Schema::new(|| optional(&["timeout", "settle"]).block("limit", &[]).block("retry", &[]));
    let content = block.body.content(&RULE, diagnostics);
    let label = &block.labels[0];
    let glob = Glob::new(&label.text).map_err(|it| diagnostics.error(&label.span, "Invalid glob", sentence(it.kind())));
    let timeout = duration(&content, "timeout", diagnostics);
    if let (Some(Duration::ZERO), Some(expr)) = (timeout, content.expr("timeout")) {
        diagnostics.error(
            expr.span(),
            "Invalid duration",
            "A timeout must be longer than zero. For none, leave it out.",
        );
    }
    let settle = duration(&content, "settle", diagnostics);
    let limits = content.blocks_of("limit").filter_map(|block| limit(block, diagnostics)).collect();
    let retries = content.blocks_of("retry").map(|block| retry(block, diagnostics)).collect();
    let span = block.header_span.clone();
    Some(OperationRule { glob: glob.ok()?.compile_matcher(), timeout, settle, limits, retries, span })
}

fn limit(block: &Block, diagnostics: &mut Diagnostics) -> Option<Limit> {
    static LIMIT: Schema = Schema::new(|| BodySchema::new().optional("key").required("max"));
    let content = block.body.content(&LIMIT, diagnostics);
    let key = content.expr("key").cloned();
    for traversal in key.iter().flat_map(Expr::traversals).filter(|traversal| &*traversal.root != "self") {
        let detail = "A limit's key can refer only to `self`, the object that is changing.";
        diagnostics.error(&traversal.span, "Invalid reference", detail);
    }
    Some(Limit { key, max: positive(&content, "max", diagnostics)? as usize, span: block.header_span.clone() })
}

fn retry(block: &Block, diagnostics: &mut Diagnostics) -> Retry {
    static RETRY: Schema = Schema::new(|| optional(&["attempts", "backoff"]).required("on"));
    let content = block.body.content(&RETRY, diagnostics);
    if let Some(expr) = content.expr("on").filter(|expr| expr.as_list().is_some_and(<[_]>::is_empty)) {
        diagnostics.error(expr.span(), "Nothing to retry on", "List a regular expression for each error to retry.");
    }
    Retry {
        on: decode::list(&content, "on", diagnostics).iter().filter_map(|expr| pattern(expr, diagnostics)).collect(),
        attempts: positive(&content, "attempts", diagnostics).unwrap_or(DEFAULT_ATTEMPTS),
        backoff: duration(&content, "backoff", diagnostics).unwrap_or(DEFAULT_BACKOFF),
        span: block.header_span.clone(),
    }
}

fn pattern(expr: &Expr, diagnostics: &mut Diagnostics) -> Option<Regex> {
    let report = |problem: regex::Error, diagnostics: &mut Diagnostics| {
        // The regex crate's message starts with the pattern, which the diagnostic's snippet already shows.
        let problem = problem.to_string();
        let cause = problem.rsplit("error: ").next().unwrap_or_default().trim_end_matches('.');
        diagnostics.error(expr.span(), "Invalid regular expression", sentence(cause));
    };
    Regex::new(&decode::string(expr, diagnostics)?).map_err(|problem| report(problem, diagnostics)).ok()
}

fn positive(content: &Content, name: &str, diagnostics: &mut Diagnostics) -> Option<u32> {
    let expr = content.expr(name)?;
    let whole = decode::typed(expr, &Type::Number, diagnostics)?.as_i64();
    whole.and_then(|number| u32::try_from(number).ok()).filter(|&number| number > 0).or_else(|| {
        let detail = format!("`{name}` must be a whole number from 1 to {}.", u32::MAX);
        diagnostics.error(expr.span(), "Unsuitable value", detail);
        None
    })
}

fn duration(content: &Content, name: &str, diagnostics: &mut Diagnostics) -> Option<Duration> {
    let expr = content.expr(name)?;
    parse_duration(&decode::string(expr, diagnostics)?).or_else(|| {
        let detail = format!(
            "`{name}` must be a length of time up to a year, such as \"90s\" or \"1h30m\". \
             The units are `ms`, `s`, `m`, `h` and `d`."
        );
        diagnostics.error(expr.span(), "Invalid duration", detail);
        None
    })
}

fn parse_duration(text: &str) -> Option<Duration> {
    const UNITS: [(&str, f64); 5] = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3_600.0), ("d", 86_400.0)];
    let mut rest = text.trim();
    let mut total = Duration::ZERO;
    loop {
        let (amount, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.')?);
        let (after, seconds) = UNITS.iter().find_map(|(unit, seconds)| Some((after.strip_prefix(unit)?, seconds)))?;
        total = total.checked_add(Duration::try_from_secs_f64(amount.parse::<f64>().ok()? * seconds).ok()?)?;
        rest = after.trim_start();
        if rest.is_empty() {
            return if total <= LONGEST { Some(total) } else { None };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_add_up_their_parts() {
        for (text, millis) in [("50ms", 50), ("1.5s", 1_500), ("1h30m", 5_400_000), ("2d 1s", 172_801_000), ("0s", 0)] {
            assert_eq!(parse_duration(text), Some(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "30", "s", "-1s", "1x", "1min", "1e3s", "1..2s", "366d", "99999999999999999999999h", "1s2"] {
            assert_eq!(parse_duration(text), None, "{text}");
        }
    }
}
