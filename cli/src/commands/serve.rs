//! `stackwire serve`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use stackwire_local::client_of;
use stackwire_server::{DEFAULT_ADDRESS, Origin, Role, ServeOptions, Server, Tls, parse_origin};
use stackwire_web::{self as web, Hosts, Source};

use crate::context::Context;
use crate::failure::Outcome;
use crate::signals::stop_on_signal;
use crate::terminal::text::Text;

#[derive(Args)]
#[command(after_help = "The first start makes two tokens in .stackwire/: an operator's and a viewer's.
An operator can run code on the server.

Examples:
  stackwire serve --plugin-dir /opt/providers
  stackwire serve --listen 0.0.0.0:7420 --tls-cert server.pem --tls-key server.key")]
pub struct ServeArgs {
    /// Where to listen. Any address but loopback needs TLS
    #[arg(long, value_name = "ADDRESS", default_value = DEFAULT_ADDRESS)]
    listen: String,
    /// The server's certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Serve the web page under this name too, such as a proxy's; can be repeated
    #[arg(long = "allow-host", value_name = "NAME")]
    allowed_hosts: Vec<String>,
    /// Let pages of this origin, such as https://board.example.com, call the server over gRPC-Web; can be repeated
    #[arg(long = "allow-origin", value_name = "ORIGIN", value_parser = parse_origin)]
    origins: Vec<Origin>,
    /// Let the file functions of uploads read this file or folder of the server; can be repeated
    #[arg(long = "allow-read", value_name = "PATH")]
    readable: Vec<PathBuf>,
    /// How many runs plan or apply at once
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    max_runs: Option<u16>,
    /// How long runs may go on after SIGTERM before they are cancelled
    #[arg(long, value_name = "SECONDS")]
    drain: Option<u32>,
}

pub async fn run(context: &mut Context, args: ServeArgs) -> Outcome {
    let mut options = ServeOptions::new(context.local_options()?);
    options.listen = args.listen;
    options.readable = args.readable;
    options.origins = args.origins;
    options.tls = args.tls_cert.zip(args.tls_key).map(|(certificate, key)| Tls { certificate, key });
    options.max_runs = args.max_runs.map_or(options.max_runs, usize::from);
    options.drain = args.drain.map_or(options.drain, |seconds| Duration::from_secs(seconds.into()));
    let stop = stop_on_signal()?;
    let hosts = Hosts::new(options.tls.as_ref(), args.allowed_hosts)?;
    let server = Server::bind(options).await?;
    let source =
        Source::clients(client_of(server.service(), Role::Viewer), client_of(server.service(), Role::Operator));
    let page = web::routes(source, server.tokens().clone(), hosts);
    let server = server.with_routes(page);

    let [operator, viewer] = [Role::Operator, Role::Viewer].map(|role| server.tokens().path(role));
    if context.options.json {
        let ready = serde_json::json!({"url": server.url(), "operatorTokenFile": operator.to_str(), "viewerTokenFile": viewer.to_str()});
        context.terminal.out_line(&ready.to_string());
    } else {
        context.terminal.out(Text::new().plain(format!("Listening on {}", server.url())).end());
        let tokens = format!("operator's token: {}\nviewer's token:   {}", operator.display(), viewer.display());
        context.terminal.err(Text::new().paragraph(2, &tokens));
    }
    context.terminal.flush();
    server.run(stop.cancelled()).await;
    Ok(ExitCode::SUCCESS)
}
