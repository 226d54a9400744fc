//! `stackwire new`.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use stackwire_config::names;
use stackwire_config::stack::find_stack_files;

use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::terminal::text::{PLAIN, Text};

const FILES: [(&str, &str); 3] = [
    ("stack.tfcomponent.hcl", include_str!("stack.tfcomponent.hcl")),
    ("stack.tfdeploy.hcl", include_str!("stack.tfdeploy.hcl")),
    ("greeting/main.tf", include_str!("greeting/main.tf")),
];

#[derive(Args)]
#[command(after_help = "Examples:\n  stackwire new shop && cd shop && stackwire apply")]
pub struct NewArgs {
    /// The folder to write to, which is made if it is missing [default: this one]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
}

pub fn run(context: &mut Context, args: NewArgs) -> Outcome {
    let folder = args.folder.clone().unwrap_or_else(|| ".".into());
    if find_stack_files(&folder).is_ok() {
        return Err(Failure::new(format!("`{}` already holds a stack", folder.display())));
    }
    let own_name = || Some(std::path::absolute(&folder).ok()?.file_name()?.to_str()?.to_owned());
    let name = context.options.stack.clone().or_else(own_name).unwrap_or_default();
    names::check("stack", &name)
        .map_err(|problem| Failure::new(problem.to_string()).hint("name the stack with `--stack`"))?;
    let settings = format!("# The name that its state is stored under.\nstack = \"{name}\"\n");
    let files: Vec<_> = FILES
        .into_iter()
        .chain([("stackwire.hcl", &*settings)])
        .map(|(path, text)| (folder.join(path), text))
        .collect();
    if let Some((path, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        return Err(Failure::new(format!("`{}` already exists, so nothing was written", path.display())));
    }
    for (path, text) in &files {
        fs::create_dir_all(path.parent().unwrap_or(&folder))
            .and_then(|()| fs::write(path, text))
            .map_err(Failure::cannot("write", path))?;
    }
    let paths: Vec<_> =
        files.iter().map(|(path, _)| path.strip_prefix(".").unwrap_or(path).to_string_lossy()).collect();
    if context.options.json {
        context.terminal.out_line(&serde_json::json!({"stack": name, "files": paths}).to_string());
    } else {
        paths.iter().for_each(|path| context.terminal.out(&Text::line(PLAIN, path)));
        let place = if args.folder.is_some() { " in its folder" } else { "" };
        context
            .terminal
            .err(&Text::line(PLAIN, format!("Wrote the stack `{name}`. To try it, run `stackwire apply`{place}.")));
    }
    Ok(ExitCode::SUCCESS)
}
