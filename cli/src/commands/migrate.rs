//! `stackwire migrate`.
//!
//! Invariant: the classic state is only read, and nothing that a deployment's state holds is replaced.
//! Invariant: an object that another deployment of the store holds is not migrated again.
//! Invariant: a managed object stays behind only if `--skip` names it.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use serde_json::json;
use stackwire_addrs::{ModuleInstance, ObjectAddr, Pattern, ResourceInstance, ResourceMode};
use stackwire_client::ErrorKind;
use stackwire_config::Config;
use stackwire_config::deployment::Deployments;
use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_proto::v1::{
    Deployment, ExportStateRequest, ExportStateResponse, ImportStateRequest, ListStacksRequest, StateTarget,
};
use stackwire_rpcapi::diagnostics::describe_unloaded;
use stackwire_rpcapi::migration::{ClassicState, Mapping, Migration, Part, Placed};
use stackwire_sources::Bundle;

use super::state::ConfirmArgs;
use crate::context::{Context, require_stack};
use crate::draw::words::counted;
use crate::failure::{Failure, Outcome};
use crate::terminal::text::{CYAN, DIM, GREEN, PLAIN, RED, Text, YELLOW};

/// How many unmapped objects of one resource block are listed.
const LISTED: usize = 3;

#[derive(Args)]
#[command(
    after_help = "Without a rule, `module.NAME` goes to the component or embedded stack of that name, and any other \
resource to the only component that declares it. The mapping is shown first, and the file is left as it is.

Examples:
  stackwire migrate ../classic/terraform.tfstate
  stackwire migrate old.tfstate -d production --into component.main
  stackwire migrate old.tfstate --map module.vpc=component.network --skip aws_s3_bucket.logs
  stackwire migrate old.tfstate --map 'module.region[*].module.vpc=stack.region[*].component.network'
  terraform -chdir=../classic state pull | stackwire migrate - --dry-run"
)]
pub struct MigrateArgs {
    /// The classic state, or `-` for standard input
    #[arg(value_name = "FILE", default_value = ClassicState::FILE)]
    state: PathBuf,
    /// Needed if the stack has several
    #[arg(short, long, value_name = "NAME")]
    deployment: Option<String>,
    /// Send a module, resource or instance to a component or an address in one, or a module to a stack; can be repeated
    #[arg(long = "map", value_name = "FROM=TO")]
    rules: Vec<String>,
    /// Read such rules from FILE, one a line
    #[arg(long, value_name = "FILE")]
    map_file: Option<PathBuf>,
    /// Make the root module this component, except for what other rules cover
    #[arg(long, value_name = "COMPONENT")]
    into: Option<String>,
    /// Leave a module, resource or instance behind; can be repeated
    #[arg(long, value_name = "ADDRESS")]
    skip: Vec<Part>,
    #[command(flatten)]
    confirm: ConfirmArgs,
}

pub async fn run(context: &mut Context, args: MigrateArgs) -> Outcome {
    let classic = read_state(&args.state)?;
    let mapping = read_mapping(&args, &classic)?;
    let Some((config, deployments)) = load(context)? else { return Ok(ExitCode::FAILURE) };
    let deployment = choose(&deployments, args.deployment.as_deref())?;

    let skips: Vec<_> = args.skip.iter().map(Part::pattern).collect();
    let is_skipped = |instance: &ResourceInstance| skips.iter().any(|skip| skip.covers(&instance.into()));
    let mut migration = Migration::new(&classic, &config, |instance| {
        if is_skipped(instance) { None } else { mapping.place_or_guess(&config, instance) }
    });
    // A plan reads data sources again.
    let (skipped, unmapped): (Vec<_>, Vec<_>) = (std::mem::take(&mut migration.unmapped).into_iter())
        .partition(|addr| is_skipped(&addr.instance) || addr.instance.resource.mode == ResourceMode::Data);
    show(context, &migration.objects, &skipped, &unmapped);
    if report(context, &migration.grouped_diagnostics()) {
        return Err(Failure::new("nothing was migrated"));
    }
    if !unmapped.is_empty() {
        return Err(Failure::new(format!(
            "no rule covers {}, so nothing was migrated",
            counted(unmapped.len(), "object")
        ))
        .hint("give each a place with `--map` or `--into`, or leave it behind with `--skip`"));
    }

    let client = context.client().await?;
    let stack = context.stack().await?;
    let count = migration.objects.len();
    let request = ExportStateRequest { stack: stack.clone(), deployment: deployment.clone(), version: 0 };
    let before = match client.export_state(request).await {
        Err(error) if error.kind() == ErrorKind::NotFound => ExportStateResponse::default(),
        other => other?,
    };
    refuse_held_elsewhere(context, &classic, &migration, (&stack, &deployment)).await?;
    let raw = migration.merge_into(before.raw, &classic, &config).map_err(Failure::from_merge)?;
    if count == 0 || args.confirm.dry_run {
        context.terminal.err(&Text::line(PLAIN, "Nothing was changed."));
        return Ok(ExitCode::SUCCESS);
    }
    let objects = counted(count, "object");
    args.confirm
        .ask(context, &format!("Add {objects} to the deployment `{deployment}`? No real object is touched."))
        .await?;
    let target = StateTarget { expected_version: Some(before.version), ..context.state_target(deployment).await? };
    let configuration = context.configuration().await.ok();
    client.import_state(ImportStateRequest { target: Some(target), raw, configuration, ..Default::default() }).await?;
    context.checkout().await?.after_import().await?;
    context.terminal.err(&Text::line(GREEN.bold(), format!("Migrated {objects}.")));
    let next = "Check with `stackwire plan`. The classic state still names these objects, so do not apply it again.";
    context.terminal.err(&Text::line(PLAIN, next));
    Ok(ExitCode::SUCCESS)
}

/// Refuses objects that any other deployment of the store holds, since either could then delete them.
async fn refuse_held_elsewhere(
    context: &mut Context,
    classic: &ClassicState,
    migration: &Migration,
    own: (&str, &str),
) -> Result<(), Failure> {
    let client = context.client().await?;
    for stack in client.list_stacks(ListStacksRequest::default()).await?.stacks {
        for Deployment { name, .. } in stack.deployments.into_iter().filter(|deployment| deployment.holds_objects) {
            if own == (&stack.name, &name) {
                continue;
            }
            let request = ExportStateRequest { stack: stack.name.clone(), deployment: name.clone(), version: 0 };
            let taken = migration.held_by(classic, client.export_state(request).await?.raw)?;
            if let Some((from, holder)) = taken.first() {
                let more = if taken.len() > 1 {
                    format!(", and {} more of these objects", taken.len() - 1)
                } else {
                    String::new()
                };
                return Err(Failure::new(format!(
                    "deployment `{name}` of stack `{}` already holds `{from}` as `{holder}`{more}, so nothing was migrated",
                    stack.name
                ))
                .hint("leave them out with `--skip`, or forget them there with `stackwire state rm`"));
            }
        }
    }
    Ok(())
}

fn read_state(path: &Path) -> Result<ClassicState, Failure> {
    let mut bytes = Vec::new();
    let read = match path == Path::new("-") {
        true => io::stdin().read_to_end(&mut bytes),
        false => fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)),
    };
    let hint = "name a classic state file; `terraform state pull` prints one from any backend";
    read.map_err(|cause| Failure::cannot("read", path)(cause).hint(hint))?;
    ClassicState::read(&bytes).map_err(Failure::cannot("use", path))
}

fn read_mapping(args: &MigrateArgs, classic: &ClassicState) -> Result<Mapping, Failure> {
    let mut rules: Vec<_> = args.rules.iter().map(|rule| (format!("`--map {rule}`"), rule.clone())).collect();
    if let Some(path) = &args.map_file {
        let text = crate::files::read_text(path)?;
        let lines = text.lines().flat_map(|line| line.split('\r')).map(str::trim).zip(1..);
        let lines = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
        rules.extend(lines.map(|(line, number)| (format!("line {number} of `{}`", path.display()), line.to_owned())));
    }
    let instances: Vec<Pattern> = classic.objects.keys().map(|addr| (&addr.instance).into()).collect();
    let is_present = |part: &Part| {
        let pattern = part.pattern();
        instances.iter().any(|instance| pattern.covers(instance))
    };
    if let Some(absent) = args.skip.iter().find(|part| !is_present(part)) {
        return Err(Failure::new(format!("cannot skip `{absent}`: the classic state holds nothing there")));
    }
    let mut mapping = Mapping::default();
    for (place, rule) in rules {
        // An instance key can hold `=` too.
        let mut splits = rule.match_indices('=').map(|(at, _)| (rule[..at].trim(), rule[at + 1..].trim()));
        let added =
            match splits.find_map(|(from, to)| if from.is_empty() { None } else { Some((from.parse().ok()?, to)) }) {
                None => Err("a rule is the address of a module or a resource, `=`, and that of a component".to_owned()),
                Some((from, _)) if !is_present(&from) => Err(format!("the classic state holds nothing at `{from}`")),
                Some((from, to)) => mapping.insert(from, to),
            };
        added.map_err(|problem| Failure::new(format!("cannot use {place}: {problem}")))?;
    }
    if let Some(component) = &args.into {
        let added = mapping.insert(Part::Module(ModuleInstance::root()), component);
        added.map_err(|problem| Failure::new(format!("cannot use `--into`: {problem}")))?;
    }
    Ok(mapping)
}

/// Gives nothing if it has reported errors.
fn load(context: &mut Context) -> Result<Option<(Config, Deployments)>, Failure> {
    let folder = context.directory()?;
    require_stack(&folder)?;
    let bundle = Bundle::local(&folder)?;
    let (config, mut diagnostics) = bundle.working_folder().map(|root| Config::load(&bundle, root)).unwrap_or_default();
    let deployments = Deployments::load(&folder, &mut diagnostics);
    if report(context, &diagnostics) {
        return Ok(None);
    }
    Ok(config.map(|config| (config, deployments)))
}

/// Says whether there were errors.
fn report(context: &mut Context, diagnostics: &Diagnostics) -> bool {
    context.print_diagnostics(&diagnostics.iter().map(describe_unloaded).collect::<Vec<_>>());
    diagnostics.has_errors()
}

fn choose(deployments: &Deployments, named: Option<&str>) -> Result<String, Failure> {
    let names: Vec<&str> = deployments.names().map(|name| &**name).collect();
    let problem = match (named, &names[..]) {
        (None, &[only]) => return Ok(only.to_owned()),
        (Some(name), _) if names.contains(&name) => return Ok(name.to_owned()),
        (Some(name), _) => format!("the stack has no deployment `{name}`"),
        (None, _) => "name a deployment with `--deployment`".to_owned(),
    };
    Err(Failure::new(problem).hint(format!("it has {}", names.join(", "))))
}

fn show(context: &mut Context, objects: &[Placed], skipped: &[ObjectAddr], unmapped: &[ObjectAddr]) {
    let destination = |placed: &Placed| format!("{}.{}", placed.component, placed.addr);
    let mut text = Text::new();
    for placed in objects {
        text.cell(CYAN, "migrate", 10).plain(placed.from.to_string()).push(CYAN, " -> ").plain(destination(placed));
        text.push(YELLOW, if placed.is_tainted() { " (tainted)" } else { "" }).end();
    }
    skipped.iter().for_each(|addr| _ = text.cell(DIM, "skip", 10).plain(addr.to_string()).end());
    let mut blocks = BTreeMap::<_, Vec<_>>::new();
    unmapped.iter().for_each(|addr| blocks.entry(addr.instance.config()).or_default().push(addr));
    for (block, addrs) in blocks {
        addrs.iter().take(LISTED).for_each(|addr| _ = text.cell(RED, "unmapped", 10).plain(addr.to_string()).end());
        if addrs.len() > LISTED {
            text.cell(RED, "unmapped", 10).plain(format!("and {} more of {block}", addrs.len() - LISTED)).end();
        }
    }
    if context.options.json {
        let names = |addrs: &[ObjectAddr]| addrs.iter().map(ToString::to_string).collect::<Vec<_>>();
        let mapped: BTreeMap<_, _> = objects.iter().map(|it| (it.from.to_string(), destination(it))).collect();
        let shown = json!({ "mapped": mapped, "skipped": names(skipped), "unmapped": names(unmapped) });
        context.terminal.out_line(&shown.to_string());
        context.terminal.err(&text);
    } else {
        context.terminal.out(&text);
    }
}
