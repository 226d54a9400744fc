//! `stackwire output`.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::process::ExitCode;

use clap::Args;
use serde::Serialize;
use serde_json::value::RawValue;
use stackwire::proto::v1::{GetOutputsRequest, Output};
use stackwire::view::data::Data;
use stackwire::view::diff::Diff;

use crate::context::Context;
use crate::draw::diff::Pen;
use crate::draw::lines;
use crate::failure::{Failure, Outcome};
use crate::terminal::text::{PLAIN, Text};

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
}

/// As `terraform output -json` prints one.
#[derive(Serialize)]
struct JsonOutput<'a> {
    sensitive: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    r#type: Option<&'a RawValue>,
    value: Option<&'a RawValue>,
}

pub async fn run(context: &mut Context, args: OutputArgs) -> Outcome {
    let show_sensitive = args.show_sensitive;
    let (stack, deployment) = (context.stack().await?, args.deployment.unwrap_or_default());
    let request = GetOutputsRequest { stack, deployment, show_sensitive };
    let client = context.client().await?;
    let outputs = client.get_outputs(request.clone()).await?.outputs;
    let Some(name) = &args.name else { return print_all(context, &outputs, show_sensitive) };

    let mut data = Data::stored(find(&outputs, name)?.value.as_ref(), show_sensitive);
    // Asked for only now, so that a viewer can use `--raw` on the outputs that are not sensitive.
    if args.raw && data.has_sensitive() {
        let outputs = client.get_outputs(GetOutputsRequest { show_sensitive: true, ..request }).await?.outputs;
        data = Data::stored(find(&outputs, name)?.value.as_ref(), true);
    }
    if data.has_sensitive() {
        return Err(Failure::new(format!("the output `{name}` is sensitive")).hint("`--show-sensitive` shows it"));
    }
    if context.options.json {
        context.terminal.out_line(&serde_json::to_string(&data)?);
    } else if args.raw {
        print_raw(context, name, data)?;
    } else {
        let mut text = Text::new();
        Pen::without_marks(&mut text).lone(&Diff::whole(&data), 0);
        context.terminal.out(&text);
    }
    Ok(ExitCode::SUCCESS)
}

fn find<'a>(outputs: &'a [Output], name: &str) -> Result<&'a Output, Failure> {
    outputs.iter().find(|output| output.name == name).ok_or_else(|| {
        let names: Vec<_> = outputs.iter().map(|output| output.name.as_str()).collect();
        let hint =
            if names.is_empty() { "apply stores them".to_owned() } else { format!("it has {}", names.join(", ")) };
        Failure::new(format!("the state has no output `{name}`")).hint(hint)
    })
}

fn print_all(context: &mut Context, outputs: &[Output], show_sensitive: bool) -> Outcome {
    if context.options.json {
        let json = outputs.iter().filter_map(|output| {
            let value = output.value.as_ref()?;
            let (r#type, json) = (serde_json::from_str(&output.type_json).ok(), serde_json::from_str(&value.json).ok());
            Some((&output.name, JsonOutput { sensitive: !value.sensitive.is_empty(), r#type, value: json }))
        });
        context.terminal.out_line(&serde_json::to_string(&json.collect::<BTreeMap<_, _>>())?);
    } else if outputs.is_empty() {
        context.terminal.err(&Text::line(PLAIN, "The state has no outputs."));
    } else {
        let values: Vec<_> = outputs.iter().map(|output| Data::stored(output.value.as_ref(), show_sensitive)).collect();
        context.terminal.out(&lines::outputs(outputs.iter().map(|output| &output.name).zip(&values), 0));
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
