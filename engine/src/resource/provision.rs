//! Runs an object's provisioners after it is created, or before it is deleted.

use stackwire_hcl::diagnostic::{Diagnostic, Severity};
use stackwire_hcl::value::{Marks, Value};
use stackwire_hooks::{Event, ProvisionerStatus};
use stackwire_providers::ProvisionRequest;

use super::ResourceContext;
use crate::module::{CompiledProvisioner, ModuleScope};
use crate::run::Outcome;
use crate::values::Names;

/// A provisioner's arguments and connection, without their marks.
struct Arguments {
    config: Value,
    connection: Option<Value>,
    /// Its output may repeat any of its arguments.
    is_secret: bool,
}

async fn evaluate(scope: &ModuleScope, provisioner: &CompiledProvisioner) -> Outcome<Arguments> {
    let (config, marks) = scope.evaluate(&provisioner.body).await?.unmark_deep();
    let mut connection: Option<Value> = None;
    for body in &provisioner.connections {
        let own = scope.evaluate(body).await?.without_marks_deep(Marks::ALL);
        connection = Some(match connection {
            None => own,
            Some(shared) => Value::object_of(own.ty(), |name, ty| {
                let set = [&own, &shared].into_iter().filter_map(|it| it.get(name)).find(|value| !value.is_null());
                set.cloned().unwrap_or_else(|| Value::null(ty.clone()))
            }),
        });
    }
    Ok(Arguments { config, connection, is_secret: !marks.is_empty() })
}

/// Finds what is wrong whatever the unknown values turn out to be.
pub(crate) async fn validate(scope: &ModuleScope, provisioner: &CompiledProvisioner) -> Outcome {
    let Arguments { config, connection, .. } = evaluate(scope, provisioner).await?;
    let checked = scope.run().session.provisioners.validate(provisioner.kind.name(), &config, connection.as_ref());
    checked.map_err(|problem| scope.run().fail(Diagnostic::error("Invalid provisioner", problem).at(&provisioner.span)))
}

/// `scope` has the object as `self`. `begin` is asked directly before each provisioner.
pub(crate) async fn run_all(
    resource: &ResourceContext<'_>,
    scope: &ModuleScope,
    list: &[CompiledProvisioner],
    on_destroy: bool,
    begin: &(dyn Fn() -> Outcome + Sync),
) -> Outcome {
    let run = scope.run();
    let object = resource.object_ref();
    let due: Vec<_> = list.iter().filter(|provisioner| provisioner.on_destroy == on_destroy).collect();
    for provisioner in due {
        let Arguments { config, connection, is_secret } = evaluate(scope, provisioner).await?;
        let _permit = resource.walk.permit().await?;
        begin()?;
        let name = provisioner.kind.name();
        let say = |line: &str| run.hook(Event::ProvisionerOutput { object, name, line });
        run.hook(Event::ProvisionerStatus { object, name, status: ProvisionerStatus::Provisioning });
        if is_secret {
            say("(output hidden, because an argument is sensitive or ephemeral)");
        }
        let output = |line: &str| {
            if !is_secret {
                say(line);
            }
        };
        let request = ProvisionRequest {
            type_name: name,
            config: &config,
            connection: connection.as_ref(),
            work_dir: run.session.files.base_dir(),
            stop: &run.session.stop,
            output: &output,
        };
        let result = run.session.provisioners.run(request).await;
        let status = if result.is_ok() { ProvisionerStatus::Provisioned } else { ProvisionerStatus::Errored };
        run.hook(Event::ProvisionerStatus { object, name, status });
        if let Err(problem) = result {
            let problem = if is_secret {
                "The reason is hidden, because an argument is sensitive or ephemeral."
            } else {
                &problem
            };
            let goes_on = provisioner.continues_on_failure && run.proceed().is_ok();
            let severity = if goes_on { Severity::Warning } else { Severity::Error };
            let detail = format!("{problem}\n\nThis is about {}.", resource.name());
            run.check([
                Diagnostic::new(severity, format!("The {name} provisioner failed"), detail).at(&provisioner.span)
            ])?;
        }
    }
    Ok(())
}
