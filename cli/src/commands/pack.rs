//! `stackwire pack`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use stackwire_proto::v1::{Upload, left_out};
use stackwire_recording::json;
use stackwire_rpcapi::threads::spawn_blocking;
use stackwire_workspace::{MAX_UPLOAD_BYTES, pack};

use crate::context::{Context, require_stack};
use crate::draw::words::counted;
use crate::failure::{Failure, Outcome};
use crate::files::create_private;
use crate::terminal::text::{DIM, PLAIN, Text};

#[derive(Args)]
#[command(after_help = "The upload is a `stackwire.v1.Upload` in protobuf's JSON form.

Examples:
  stackwire pack --list
  stackwire pack -o ../upload.json")]
pub struct PackArgs {
    /// Write this file, private to you, instead of stdout
    #[arg(short, long, value_name = "FILE", conflicts_with = "list")]
    output: Option<PathBuf>,
    /// List its files instead, and on stderr what is left out and why
    #[arg(long)]
    list: bool,
}

pub async fn run(context: &mut Context, args: PackArgs) -> Outcome {
    let directory = context.directory()?;
    require_stack(&directory)?;
    let mut upload = spawn_blocking(move || pack(&directory, MAX_UPLOAD_BYTES)).await??;
    if args.list && !context.options.json {
        list(context, &upload);
    } else if let Some(path) = &args.output {
        let line = json::to_line("stackwire.v1.Upload", &upload)?;
        writeln!(create_private(path)?, "{line}").map_err(Failure::cannot("write", path))?;
        context.terminal.err(&Text::line(PLAIN, format!("Wrote {} to {}.", size(&upload), path.display())));
    } else {
        upload.files.iter_mut().filter(|_| args.list).for_each(|file| file.content.clear());
        context.print_json("Upload", &upload)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn list(context: &mut Context, upload: &Upload) {
    upload.files.iter().for_each(|file| context.terminal.out(&Text::line(PLAIN, &file.path)));
    let mut listed_folder = None::<String>;
    for left_out in &upload.left_out {
        if listed_folder.as_ref().is_some_and(|folder| left_out.path.starts_with(folder)) {
            continue;
        }
        let path =
            if left_out.kind() == left_out::Kind::File { left_out.path.clone() } else { format!("{}/", left_out.path) };
        context.terminal.err(&Text::line(DIM, format!("Left out {path}, since {}.", left_out.reason)));
        listed_folder = Some(path).filter(|path| path.ends_with('/'));
    }
    context.terminal.err(&Text::line(PLAIN, format!("The upload holds {}.", size(upload))));
}

fn size(upload: &Upload) -> String {
    let bytes = upload.files.iter().map(|file| file.content.len()).sum();
    format!("{} in {}", counted(bytes, "byte"), counted(upload.files.len(), "file"))
}
