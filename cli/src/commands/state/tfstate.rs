//! `state export --format tfstate`: one component instance as a classic state, and its inputs as a variable file.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use stackwire_addrs::Pattern;
use stackwire_config::Config;
use stackwire_proto::v1::ExportStateRequest;
use stackwire_rpcapi::migration::{Exported, StoredComponent, Syntax, stack_address};
use stackwire_sources::Bundle;
use uuid::Uuid;

use super::{ExportArgs, Target};
use crate::context::Context;
use crate::draw::words::counted;
use crate::failure::{Failure, Outcome};
use crate::files::{check_writable, write_private};
use crate::terminal::text::{PLAIN, Text, YELLOW};

/// The most component instances that a hint lists.
const LISTED: usize = 20;

pub async fn export(context: &mut Context, Target { stack, deployment }: Target, args: ExportArgs) -> Outcome {
    check_files(&args)?;
    let wanted = args.component.as_deref().map(stack_address).transpose()?;
    let request = ExportStateRequest { stack, deployment, version: args.version.number };
    let state = context.client().await?.export_state(request.clone()).await;
    let state = context.or_empty(&request.deployment, state)?;
    let components = StoredComponent::all_in(state.raw)?;
    let component = choose(&components, wanted.as_ref())?;

    // With a new lineage, `terraform state push` refuses to replace a state that is in use.
    let Exported { text, mut warnings } = component.classic_state(&Uuid::new_v4().to_string(), state.version)?;
    match &args.output {
        Some(path) => {
            write_private(path, &text)?;
            let (addr, objects) = (&component.addr, counted(component.object_count(), "object"));
            let wrote = format!("Wrote {addr} of version {}, {objects}, to {}.", state.version, path.display());
            context.terminal.err(&Text::line(PLAIN, wrote));
        }
        None => context.terminal.out_line(&text),
    }
    if let Some(path) = &args.var_file_out {
        // Terraform chooses by the same ending, and minds its case.
        let syntax = if path.to_string_lossy().ends_with(".json") { Syntax::Json } else { Syntax::Hcl };
        let variables = component.variable_file(syntax, configuration(context).as_ref());
        write_private(path, &variables.text)?;
        context.terminal.err(&Text::line(PLAIN, format!("Wrote its inputs to {}.", path.display())));
        warnings.extend(variables.warnings);
    }
    warnings.into_iter().for_each(|warning| context.terminal.err(&Text::line(YELLOW, warning)));
    let next = "The deployment is unchanged. Before Terraform applies, forget the component with \
                `stackwire state rm` and take it out of the stack.";
    context.terminal.err(&Text::line(PLAIN, next));
    Ok(ExitCode::SUCCESS)
}

fn check_files(ExportArgs { output, var_file_out, encrypt, .. }: &ExportArgs) -> Result<(), Failure> {
    if *encrypt {
        return Err(Failure::new("`--encrypt` does not go with `--format tfstate`: Terraform could not read the file")
            .hint("`-o FILE` writes a file that only you can read"));
    }
    output.iter().chain(var_file_out).try_for_each(|path| check_writable(path))?;
    match (output, var_file_out) {
        (Some(state), Some(variables)) if resolved(state) == resolved(variables) => {
            Err(Failure::new("`--output` and `--var-file-out` name the same file"))
        }
        _ => Ok(()),
    }
}

/// Without links and `..`, also if the file does not exist yet.
fn resolved(path: &Path) -> PathBuf {
    let in_folder = || Some(Path::new(".").join(path).parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(in_folder).unwrap_or_else(|| path.to_owned())
}

fn choose<'a>(all: &'a [StoredComponent], wanted: Option<&Pattern>) -> Result<&'a StoredComponent, Failure> {
    let refuse = |problem: String, there: Vec<&StoredComponent>| {
        let mut names: Vec<_> = there.iter().take(LISTED).map(|component| component.addr.to_string()).collect();
        names.extend((there.len() > LISTED).then(|| format!("and {} more", there.len() - LISTED)));
        Failure::new(problem).hint(match names.is_empty() {
            true => "the state holds no component".to_owned(),
            false => format!("name one of {}", names.join(", ")),
        })
    };
    let Some(wanted) = wanted else {
        return Err(refuse("`--format tfstate` needs `--component`".to_owned(), all.iter().collect()));
    };
    // An instance without a key has no other name, though its address also covers those with keys.
    if let Some(exact) = all.iter().find(|component| component.pattern() == *wanted) {
        return Ok(exact);
    }
    let covered: Vec<_> = all.iter().filter(|component| wanted.covers(&component.pattern())).collect();
    match covered[..] {
        [only] => Ok(only),
        [] => Err(refuse(format!("`{wanted}` is not a component instance in the state"), all.iter().collect())),
        _ => Err(refuse(format!("`{wanted}` names {} component instances", covered.len()), covered)),
    }
}

/// An export needs no configuration, so one that is absent or has errors is no failure.
fn configuration(context: &Context) -> Option<Config> {
    let bundle = Bundle::local(&context.directory().ok()?).ok()?;
    let (config, diagnostics) = Config::load(&bundle, bundle.working_folder()?);
    config.filter(|_| !diagnostics.has_errors())
}
