//! `stackwire output`.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::process::ExitCode;

use clap::Args;
use serde::Serialize;
use serde_json::value::RawValue;
use stackwire_proto::data::Data;
use stackwire_proto::v1::{GetOutputsRequest, GetPublishedOutputsRequest, Output, OutputUser};
use stackwire_view::diff::Diff;

use crate::context::Context;
use crate::draw::diff::{self, Marks};
use crate::draw::lines;
use crate::failure::{Failure, Outcome};
use crate::terminal::text::{DIM, PLAIN, Text, YELLOW};

#[derive(Args)]
#[command(after_help = "Examples:
  stackwire output
  stackwire output --deployment production --json
  curl \"$(stackwire output url --raw)\"")]
pub struct OutputArgs {
    /// The output to show [default: all]
    name: Option<String>,
    /// Needed if the stack has several
    #[arg(short, long, value_name = "NAME")]
    deployment: Option<String>,
    /// Print a string, number or bool as it is, with no quotes or newline, even if it is sensitive
    #[arg(long, requires = "name", conflicts_with = "json")]
    raw: bool,
    /// Show sensitive values too
    #[arg(long)]
    show_sensitive: bool,
    /// Show what the stack publishes for other stacks instead, and who uses it
    #[arg(long, conflicts_with = "deployment")]
    published: bool,
}

/// As `terraform output -json` prints one, with Stackwire's additions where they apply.
#[derive(Serialize)]
struct JsonOutput<'a> {
    sensitive: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    r#type: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    stale: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    unknown: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    users: Option<Vec<JsonUser<'a>>>,
}

#[derive(Serialize)]
struct JsonUser<'a> {
    stack: &'a str,
    deployment: &'a str,
    outdated: bool,
}

impl<'a> JsonUser<'a> {
    fn new(OutputUser { stack, deployment, outdated }: &'a OutputUser) -> Self {
        Self { stack, deployment, outdated: *outdated }
    }
}

/// An output, with its users if it is a published one.
type Listed = (Output, Option<Vec<OutputUser>>);

async fn read(context: &mut Context, args: &OutputArgs, show_sensitive: bool) -> Result<Vec<Listed>, Failure> {
    let client = context.client().await?;
    let stack = context.stack().await?;
    if args.published {
        let read = client.get_published_outputs(GetPublishedOutputsRequest { stack, show_sensitive }).await;
        let outputs = context.or_empty("", read)?.outputs;
        return Ok(outputs.into_iter().filter_map(|it| Some((it.output?, Some(it.users)))).collect());
    }
    let request = GetOutputsRequest {
        stack,
        deployment: args.deployment.clone().unwrap_or_default(),
        show_sensitive,
        version: 0,
    };
    let read = client.get_outputs(request.clone()).await;
    Ok(context.or_empty(&request.deployment, read)?.outputs.into_iter().map(|output| (output, None)).collect())
}

pub async fn run(context: &mut Context, args: OutputArgs) -> Outcome {
    let outputs = read(context, &args, args.show_sensitive).await?;
    let Some(name) = &args.name else { return print_all(context, &outputs, &args) };

    let output = find(&outputs, name, &args)?;
    if output.unknown {
        return Err(
            Failure::new(format!("the output `{name}` is not known yet")).hint("an apply that succeeds stores it")
        );
    }
    warn_if_stale(context, output);
    let mut data = Data::stored(output.value.as_ref(), args.show_sensitive);
    // Asked for only now, so that a viewer can use `--raw` on the outputs that are not sensitive.
    let is_masked = output.value.as_ref().is_some_and(|value| value.masked);
    if args.raw && (data.has_sensitive() || is_masked) {
        data = Data::stored(find(&read(context, &args, true).await?, name, &args)?.value.as_ref(), true);
    }
    // A program would take the placeholder for part of the value.
    if data.has_sensitive() || (is_masked && context.options.json) {
        return Err(Failure::new(format!("the output `{name}` is sensitive")).hint("`--show-sensitive` shows it"));
    }
    if context.options.json {
        context.terminal.out_line(&serde_json::to_string(&data)?);
    } else if args.raw {
        print_raw(context, name, data)?;
    } else {
        let mut text = Text::new();
        diff::draw_value(&mut text, &Diff::whole(&data).value_lines(), Marks::None);
        context.terminal.out(&text);
    }
    Ok(ExitCode::SUCCESS)
}

fn find<'a>(outputs: &'a [Listed], name: &str, args: &OutputArgs) -> Result<&'a Output, Failure> {
    outputs.iter().map(|(output, _)| output).find(|output| output.name == name).ok_or_else(|| {
        let names: Vec<_> = outputs.iter().map(|(output, _)| output.name.as_str()).collect();
        let hint =
            if names.is_empty() { "apply stores them".to_owned() } else { format!("it has {}", names.join(", ")) };
        let lacks = if args.published { "the stack publishes no" } else { "the state has no" };
        Failure::new(format!("{lacks} output `{name}`")).hint(hint)
    })
}

fn warn_if_stale(context: &mut Context, output: &Output) {
    if output.stale {
        let warning = format!("The latest apply did not work out `{}`, so this is its last known value.", output.name);
        context.terminal.err(&Text::line(YELLOW, warning));
    }
}

fn as_json((output, users): &Listed) -> (&String, JsonOutput<'_>) {
    let json = JsonOutput {
        sensitive: output.value.as_ref().is_some_and(|value| value.masked || !value.sensitive.is_empty()),
        r#type: serde_json::from_str(&output.type_json).ok(),
        value: output.value.as_ref().and_then(|value| {
            let is_hidden = value.masked && matches!(Data::stored(Some(value), true), Data::Sensitive(_));
            if is_hidden { Some(RawValue::NULL) } else { serde_json::from_str(&value.json).ok() }
        }),
        stale: output.stale,
        unknown: output.unknown,
        users: users.as_ref().map(|users| users.iter().map(JsonUser::new).collect()),
    };
    (&output.name, json)
}

fn print_all(context: &mut Context, outputs: &[Listed], args: &OutputArgs) -> Outcome {
    let data = |output: &Output| {
        if output.unknown { Data::Unknown } else { Data::stored(output.value.as_ref(), args.show_sensitive) }
    };
    if context.options.json {
        context.terminal.out_line(&serde_json::to_string(&outputs.iter().map(as_json).collect::<BTreeMap<_, _>>())?);
    } else if outputs.is_empty() {
        let nothing = if args.published { "The stack publishes no outputs." } else { "The state has no outputs." };
        context.terminal.err(&Text::line(PLAIN, nothing));
    } else if args.published {
        for (output, users) in outputs {
            let mut text = lines::outputs([(&output.name, &data(output))].into_iter(), 0);
            for OutputUser { stack, deployment, outdated } in users.iter().flatten() {
                let remark = if *outdated { ", which was applied with an earlier value" } else { "" };
                text.push(DIM, format!("  # used by {stack}/{deployment}{remark}")).end();
            }
            context.terminal.out(&text);
        }
    } else {
        let values: Vec<_> = outputs.iter().map(|(output, _)| data(output)).collect();
        context.terminal.out(&lines::outputs(outputs.iter().map(|(output, _)| &output.name).zip(&values), 0));
        outputs.iter().for_each(|(output, _)| warn_if_stale(context, output));
    }
    Ok(ExitCode::SUCCESS)
}

fn print_raw(context: &mut Context, name: &str, data: Data) -> Result<(), Failure> {
    let raw = match data {
        Data::String(text) | Data::Number(text) => text,
        Data::Bool(value) => value.to_string(),
        _ => {
            return Err(Failure::new(format!("the output `{name}` is not a string, number or bool"))
                .hint("`--json` prints any value"));
        }
    };
    if io::stdout().is_terminal() {
        context.terminal.out(Text::new().paragraph(0, &raw));
    } else {
        context.terminal.out_exactly(&raw);
    }
    Ok(())
}
