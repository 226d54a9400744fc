//! The `state` commands that only read.

use std::path::Path;
use std::process::ExitCode;

use stackwire_proto::data::Data;
use stackwire_proto::terraform1::stacks::ChangeType;
use stackwire_proto::v1::{
    ExportStateRequest, ListStateVersionsRequest, Note, ReadStateRequest, ReadStateResponse, StateObject, StateVersion,
};
use stackwire_view::diff::Diff;
use stackwire_view::object_label;

use super::Target;
use super::file::{Source, StateFile};
use crate::context::Context;
use crate::draw::diff::{self, Marks};
use crate::draw::table::table;
use crate::draw::words::{self, counted};
use crate::failure::{Failure, Outcome};
use crate::files::Document;
use crate::terminal::text::{BOLD, DIM, PLAIN, Text, YELLOW};

pub async fn list(context: &mut Context, target: Target, addresses: Vec<String>, version: u64) -> Outcome {
    let request = ReadStateRequest { addresses, version, ..request(target) };
    print(context, request, |text, object| _ = text.plain(label(object)).end()).await
}

pub async fn show(
    context: &mut Context,
    target: Target,
    addresses: Vec<String>,
    version: u64,
    reveal: bool,
) -> Outcome {
    let request =
        ReadStateRequest { addresses, version, include_values: true, show_sensitive: reveal, ..request(target) };
    print(context, request, |text, object| {
        if !text.is_empty() {
            text.end();
        }
        text.push(BOLD, label(object)).push(DIM, format!("  # {}", object.provider_addr)).end();
        diff::draw(
            text,
            &Diff::whole_resource(&Data::stored(object.value.as_ref(), reveal)).body_lines(),
            2,
            Marks::None,
        );
    })
    .await
}

pub async fn pending_creates(context: &mut Context, target: Target) -> Outcome {
    let ReadStateResponse { version, mut notes, .. } = read(context, request(target)).await?;
    notes.retain(is_create);
    if context.options.json {
        context.print_json("ReadStateResponse", &ReadStateResponse { version, notes, ..Default::default() })?;
    } else if notes.is_empty() {
        context.terminal.err(&Text::line(PLAIN, "There is nothing to resolve."));
    } else {
        notes.iter().for_each(|pending| context.terminal.out(&Text::line(PLAIN, &pending.address)));
        let advice = "Look for each object. Then run `stackwire state resolve ADDRESS` with `--id ID` or `--clear`.";
        context.terminal.err(&Text::line(PLAIN, advice));
        for pending in notes.iter().filter(|pending| pending.has_late_result) {
            let advice = format!("The result for {} came late and is kept: `--clear` stores it.", pending.address);
            context.terminal.err(&Text::line(PLAIN, advice));
        }
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn history(context: &mut Context, Target { stack, deployment }: Target) -> Outcome {
    let request = ListStateVersionsRequest { stack, deployment: deployment.clone() };
    let response = context.client().await?.list_state_versions(request).await;
    let response = context.or_empty(&deployment, response)?;
    if context.options.json {
        context.print_json("ListStateVersionsResponse", &response)?;
    } else {
        let row = |StateVersion { version, time, run, summary, author }| {
            [version.to_string(), words::time(time), run, author, summary]
        };
        let rows: Vec<_> = response.versions.into_iter().map(row).collect();
        context.terminal.out(&table(["VERSION", "TIME", "RUN", "BY", "SUMMARY"], &rows));
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn export(
    context: &mut Context,
    target: Target,
    version: u64,
    path: Option<&Path>,
    encrypt: bool,
) -> Outcome {
    let Target { stack, deployment } = target;
    let request = ExportStateRequest { stack: stack.clone(), deployment, version };
    let state = context.client().await?.export_state(request.clone()).await;
    let state = context.or_empty(&request.deployment, state)?;
    let repository = context.checkout().await?.repository().await?;
    let deployment = Some(state.deployment).filter(|name| !name.is_empty());
    let file = StateFile::new(Source { stack: Some(stack), deployment, repository }, state.raw);
    match path {
        Some(path) => {
            if encrypt { file.encrypted().await?.write(path) } else { file.write(path) }?;
            let version = state.version;
            let keys = counted(file.keys(), "key");
            context
                .terminal
                .err(&Text::line(PLAIN, format!("Wrote version {version}, {keys}, to {}.", path.display())));
        }
        None if encrypt => context.terminal.out_line(&file.encrypted().await?.to_json()?),
        None => context.terminal.out_line(&file.to_json()?),
    }
    Ok(ExitCode::SUCCESS)
}

fn request(Target { stack, deployment }: Target) -> ReadStateRequest {
    ReadStateRequest { stack, deployment, ..Default::default() }
}

async fn read(context: &mut Context, request: ReadStateRequest) -> Result<ReadStateResponse, Failure> {
    let state = context.client().await?.read_state(request.clone()).await;
    Ok(context.or_empty(&request.deployment, state)?)
}

async fn print(context: &mut Context, request: ReadStateRequest, draw: impl Fn(&mut Text, &StateObject)) -> Outcome {
    let wanted = request.addresses.join("`, `");
    let state = read(context, request).await?;
    if !wanted.is_empty() && state.objects.is_empty() && state.components.is_empty() && state.notes.is_empty() {
        return Err(
            Failure::new(format!("the state has nothing at `{wanted}`")).hint("`stackwire state list` lists it")
        );
    }
    if context.options.json {
        context.print_json("ReadStateResponse", &state)?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut text = Text::new();
    state.objects.iter().for_each(|object| draw(&mut text, object));
    context.terminal.out(&text);
    for pending in state.notes.iter().filter(|pending| is_create(pending)) {
        let warning = format!(
            "The create of {} is a pending operation with no recorded result: see `stackwire state resolve`.",
            pending.address
        );
        context.terminal.err(&Text::line(YELLOW, warning));
    }
    Ok(ExitCode::SUCCESS)
}

/// Only creates need the user: the next refresh resolves any other pending operation.
fn is_create(pending: &Note) -> bool {
    pending.change() == ChangeType::Create
}

pub(super) fn label(object: &StateObject) -> String {
    object_label(&object.address, &object.deposed_key) + if object.tainted { " (tainted)" } else { "" }
}
