//! `stackwire state diff`.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use serde::Serialize;
use stackwire_client::Client;
use stackwire_proto::data::Data;
use stackwire_proto::v1::{GetOutputsRequest, ReadStateRequest};
use stackwire_proto::v1::{GetServerRequest, Permission};
use stackwire_view::diff::{Diff, Edit};

use super::Target;
use super::read::label;
use crate::context::Context;
use crate::draw::diff::{Marks, draw as draw_lines, draw_value};
use crate::failure::{Failure, Outcome};
use crate::terminal::text::{BOLD, GREEN, PLAIN, RED, Text, YELLOW};

const OUTPUT_PREFIX: &str = "output.";

#[derive(Serialize)]
struct Change<'a> {
    address: String,
    change: Edit,
    before: &'a Data,
    after: &'a Data,
    #[serde(skip)]
    diff: Diff,
}

pub async fn run(context: &mut Context, target: Target, [from, to]: [u64; 2], reveal: bool) -> Outcome {
    let client = context.client().await?;
    // Secrets are fetched where that is allowed, so that a change to one shows even while it is hidden.
    let place = GetServerRequest { stack: target.stack.clone(), deployment: target.deployment.clone() };
    let with_secrets = reveal || client.get_server_for(place).await?.allowed().any(|it| it == Permission::ReadSecrets);
    let comparable = async |version| {
        let mut shown = read(&client, &target, version, reveal).await?;
        if with_secrets && !reveal {
            for (address, revealed) in read(&client, &target, version, true).await? {
                shown.entry(address).and_modify(|data| *data = std::mem::take(data).with_secrets_of(revealed));
            }
        }
        Ok::<_, Failure>(shown)
    };
    let (old, new) = (comparable(from).await?, comparable(to).await?);
    let addresses: BTreeSet<_> = old.keys().chain(new.keys()).filter(|it| old.get(*it) != new.get(*it)).collect();
    let compare = |address: &String| {
        let change = match (old.contains_key(address), new.contains_key(address)) {
            (false, _) => Edit::Add,
            (_, false) => Edit::Remove,
            _ => Edit::Update,
        };
        let [old, new] = [&old, &new].map(|side| side.get(address).unwrap_or(&Data::Null));
        let is_output = address.starts_with(OUTPUT_PREFIX);
        let diff = if is_output { Diff::of_value(old, new) } else { Diff::of_resource(old, new, &[]) };
        Change { address: address.clone(), change, before: old, after: new, diff }
    };
    let changes: Vec<_> = addresses.into_iter().map(compare).collect();
    if context.options.json {
        context.terminal.out_line(&serde_json::json!({"from": from, "to": to, "changes": changes}).to_string());
        return Ok(ExitCode::SUCCESS);
    }
    context.terminal.out(&draw(&changes));
    if changes.is_empty() {
        context
            .terminal
            .err(&Text::line(PLAIN, format!("Versions {from} and {to} hold the same objects and outputs.")));
    }
    if !with_secrets {
        context
            .terminal
            .err(&Text::line(PLAIN, "Sensitive values were not compared, which takes an operator's token."));
    }
    Ok(ExitCode::SUCCESS)
}

/// The objects and outputs of a version, by address.
async fn read(
    client: &Client,
    target: &Target,
    version: u64,
    show_sensitive: bool,
) -> Result<BTreeMap<String, Data>, Failure> {
    if version == 0 {
        return Ok(BTreeMap::new());
    }
    let (stack, deployment) = (target.stack.clone(), target.deployment.clone());
    let outputs = GetOutputsRequest { stack: stack.clone(), deployment: deployment.clone(), version, show_sensitive };
    let state =
        ReadStateRequest { stack, deployment, version, show_sensitive, include_values: true, addresses: Vec::new() };
    let objects = client.read_state(state).await?.objects;
    let objects = objects.iter().map(|object| (label(object), Data::stored(object.value.as_ref(), show_sensitive)));
    let outputs = client.get_outputs(outputs).await?.outputs;
    let outputs = outputs
        .iter()
        .map(|it| (format!("{OUTPUT_PREFIX}{}", it.name), Data::stored(it.value.as_ref(), show_sensitive)));
    Ok(objects.chain(outputs).collect())
}

fn draw(changes: &[Change]) -> Text {
    let mut text = Text::new();
    for Change { address, change, diff, .. } in changes {
        match change {
            Edit::Add => text.push(GREEN, "+ "),
            Edit::Remove => text.push(RED, "- "),
            Edit::Update | Edit::Keep => text.push(YELLOW, "~ "),
        };
        text.push(BOLD, address);
        if address.starts_with(OUTPUT_PREFIX) {
            draw_value(text.plain(" = "), &diff.value_lines(), Marks::BeforeText);
        } else {
            draw_lines(text.end(), &diff.body_lines(), 4, Marks::BeforeText);
        }
    }
    text
}
