//! `stackwire validate`.

use stackwire_proto::v1::ValidateRequest;

use crate::context::Context;
use crate::draw::diagnostic::is_error;
use crate::draw::words::counted;
use crate::failure::{Outcome, exit_code};
use crate::terminal::text::{GREEN, RED, Text};

pub async fn run(context: &mut Context) -> Outcome {
    let configuration = Some(context.configuration().await?);
    // Only a server needs the name, to choose a pool. Doubt about it is no reason not to check the files.
    let stack =
        if context.options.server.is_some() { context.stack().await.unwrap_or_default() } else { String::new() };
    let response = context.client().await?.validate(ValidateRequest { configuration, stack }).await?;
    let errors = response.diagnostics.iter().filter(|diagnostic| is_error(diagnostic)).count();
    if context.options.json {
        context.print_json("ValidateResponse", &response)?;
        return Ok(exit_code(errors == 0));
    }
    context.print_diagnostics(&response.diagnostics);
    match (errors, response.diagnostics.len()) {
        (0, 0) => context.terminal.out(&Text::line(GREEN.bold(), "The configuration is valid.")),
        (0, warnings) => {
            let verdict = format!("The configuration is valid, with {}.", counted(warnings, "warning"));
            context.terminal.out(&Text::line(GREEN.bold(), verdict));
        }
        _ => context
            .terminal
            .err(&Text::line(RED.bold(), format!("The configuration has {}.", counted(errors, "error")))),
    }
    Ok(exit_code(errors == 0))
}
