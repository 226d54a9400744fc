//! `stackwire console`.

use std::io::{self, Read};
use std::process::ExitCode;

use clap::Args;
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{CompletionType, Config, Editor};
use stackwire_hcl::syntax::is_unfinished;
use stackwire_proto::data::Data;
use stackwire_proto::v1::{EvaluateRequest, EvaluateResponse};
use stackwire_view::diff::Diff;

use super::deployments::declared;
use crate::context::Context;
use crate::draw::diagnostic::is_error;
use crate::draw::diff::{Marks, draw_value};
use crate::failure::{Failure, Outcome, exit_code};
use crate::terminal::prompt;
use crate::terminal::text::{DIM, Text};

#[derive(Args)]
#[command(after_help = "Examples:
  stackwire console -d production
  stackwire console -d production --in 'component.app[\"eu\"].module.queue'
  echo 'component.db.endpoint' | stackwire console -d production")]
pub struct ConsoleArgs {
    /// Needed if the stack has several
    #[arg(short, long, value_name = "NAME")]
    deployment: Option<String>,
    /// Evaluate inside this instance of an embedded stack, a component or a module [default: the root stack]
    #[arg(long = "in", value_name = "ADDRESS")]
    within: Option<String>,
}

pub async fn run(context: &mut Context, args: ConsoleArgs) -> Outcome {
    let stack = context.stack().await?;
    let stored = context.checkout().await?.listed().await?.unwrap_or_default().deployments;
    let mut known = declared(context).await?.unwrap_or_default();
    known.extend(stored.into_iter().map(|it| it.name).filter(|name| !known.contains(name)).collect::<Vec<_>>());
    let deployment = match (args.deployment, &known[..]) {
        (None, [only]) => only.clone(),
        (Some(name), _) if known.is_empty() || known.contains(&name) => name,
        (None, []) => String::new(),
        (name, _) => {
            let problem =
                name.map_or("has several deployments".to_owned(), |name| format!("has no deployment `{name}`"));
            return Err(Failure::new(format!("stack `{stack}` {problem}"))
                .hint(format!("name one with `-d`: {}", known.join(", "))));
        }
    };
    let request = EvaluateRequest { stack, deployment, address: args.within.unwrap_or_default(), ..Default::default() };
    if prompt::can_ask() {
        return converse(context, &request).await;
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).map_err(|error| Failure::new(format!("cannot read stdin: {error}")))?;
    let text =
        stackwire_common::text::decode(&bytes).map_err(|error| Failure::new(format!("cannot read stdin: {error}")))?;
    let response = evaluate(context, &request, expressions(&text)).await?;
    let of_results = response.results.iter().flat_map(|result| &result.diagnostics);
    Ok(exit_code(!response.diagnostics.iter().chain(of_results).any(is_error)))
}

/// One for each line, or for as many lines as it takes to close what has been opened.
fn expressions(text: &str) -> Vec<String> {
    let mut all: Vec<String> = Vec::new();
    let mut goes_on = false;
    for line in text.lines() {
        match all.last_mut() {
            Some(last) if goes_on => *last += &format!("\n{line}"),
            _ if line.trim().is_empty() || ["#", "//"].iter().any(|it| line.trim_start().starts_with(it)) => continue,
            _ => all.push(line.to_owned()),
        }
        goes_on = all.last().is_some_and(|last| is_unfinished(last));
    }
    all
}

/// Reads the files and the state anew, so that an edit or an apply shows at once.
async fn evaluate(
    context: &mut Context,
    request: &EvaluateRequest,
    expressions: Vec<String>,
) -> Result<EvaluateResponse, Failure> {
    let request =
        EvaluateRequest { configuration: Some(context.configuration().await?), expressions, ..request.clone() };
    let response = context.client().await?.evaluate(request).await?;
    if context.options.json {
        context.print_json("EvaluateResponse", &response)?;
        return Ok(response);
    }
    context.print_diagnostics(&response.diagnostics);
    for result in &response.results {
        context.print_diagnostics(&result.diagnostics);
        if result.value.is_some() {
            let mut text = Text::new();
            draw_value(&mut text, &Diff::whole(&Data::stored(result.value.as_ref(), false)).value_lines(), Marks::None);
            context.terminal.out(&text);
        }
        if result.incomplete {
            context.terminal.err(&Text::line(DIM, "The state does not have all of this value."));
        }
    }
    context.terminal.flush();
    Ok(response)
}

/// The history is not written to a file, since a line may hold a secret.
async fn converse(context: &mut Context, request: &EvaluateRequest) -> Outcome {
    let broken = |error: ReadlineError| Failure::new(format!("cannot read from the terminal: {error}"));
    let first = evaluate(context, request, Vec::new()).await?;
    if first.diagnostics.iter().any(is_error) {
        return Ok(ExitCode::FAILURE);
    }
    let config = Config::builder().auto_add_history(true).completion_type(CompletionType::List).build();
    let mut editor = Editor::<Names, DefaultHistory>::with_config(config).map_err(broken)?;
    editor.set_helper(Some(Names(first.names)));
    loop {
        match editor.readline("> ") {
            Ok(line) if line.trim() == "exit" => return Ok(ExitCode::SUCCESS),
            Ok(line) if line.trim().is_empty() => {}
            Ok(line) => match evaluate(context, request, vec![line]).await {
                Ok(response) => editor.set_helper(Some(Names(response.names))),
                Err(failure) => context.terminal.err(&failure.text()),
            },
            Err(ReadlineError::Interrupted) => {}
            Err(ReadlineError::Eof) => return Ok(ExitCode::SUCCESS),
            Err(error) => return Err(broken(error)),
        }
        context.terminal.flush();
    }
}

/// What an expression can refer to.
struct Names(Vec<String>);

impl Completer for Names {
    type Candidate = String;

    fn complete(&self, line: &str, end: usize, _: &rustyline::Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        let start = line[..end].trim_end_matches(|c: char| c.is_alphanumeric() || "_-.".contains(c)).len();
        let typed = &line[start..end];
        let functions = stackwire_hcl::functions::names().map(|name| format!("{name}("));
        // One part at a time, or a resource would come with all of its attributes.
        let next_part = |name: String| {
            let length = name.strip_prefix(typed)?.find('.').map_or(name.len(), |dot| typed.len() + dot);
            Some(name[..length].to_owned())
        };
        let found: std::collections::BTreeSet<_> =
            self.0.iter().cloned().chain(functions).filter_map(next_part).collect();
        Ok((start, found.into_iter().collect()))
    }
}

impl Validator for Names {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(if is_unfinished(context.input()) { ValidationResult::Incomplete } else { ValidationResult::Valid(None) })
    }
}

impl rustyline::hint::Hinter for Names {
    type Hint = String;
}

impl rustyline::highlight::Highlighter for Names {}

impl rustyline::Helper for Names {}
