//! `stackwire serve`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use stackwire_local::client_of;
use stackwire_server::{DEFAULT_ADDRESS, Origin, Route, ServeOptions, Server, Tls, parse_issuer, parse_origin};
use stackwire_web::{self as web, Hosts, Source};

use super::worker::ExecutionArgs;
use crate::context::Context;
use crate::failure::Outcome;
use crate::signals::stop_on_signal;
use crate::terminal::text::Text;

#[derive(Args)]
#[command(
    after_help = "The first start makes two tokens in .stackwire/: operator.token, which is an admin's, and viewer.token.
An admin can run code on the server. `stackwire tokens` makes tokens that can do less.

Examples:
  stackwire serve --plugin-dir /opt/providers
  stackwire serve --listen 0.0.0.0:7420 --tls-cert server.pem --tls-key server.key
  stackwire serve --local-workers 0 --route '*/prod=production' --route-plans '*=reviews'"
)]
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
    /// How many runs of the pool `default` plan or apply at once on this machine. With 0, none does [default: 8]
    #[arg(long, visible_alias = "max-runs", value_name = "N")]
    local_workers: Option<u16>,
    /// Send the runs that match these globs to a pool of workers; can be repeated, and the first match counts
    #[arg(long = "route", value_name = "STACK/DEPLOYMENT=POOL")]
    routes: Vec<Route>,
    /// The same for runs that only plan. These come before `--route`
    #[arg(long = "route-plans", value_name = "STACK/DEPLOYMENT=POOL")]
    plan_routes: Vec<Route>,
    /// How long a worker on another machine may be silent before it loses its runs [default: 30]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    worker_lease: Option<u32>,
    /// Issue the tokens of `identity_token` blocks under this URL, at which clouds reach the server
    #[arg(long, value_name = "URL", value_parser = parse_issuer)]
    issuer: Option<String>,
    #[command(flatten)]
    execution: ExecutionArgs,
}

pub async fn run(context: &mut Context, args: ServeArgs) -> Outcome {
    let mut options = ServeOptions::new(context.local_options()?);
    options.listen = args.listen;
    options.origins = args.origins;
    options.issuer = args.issuer;
    options.tls = args.tls_cert.zip(args.tls_key).map(|(certificate, key)| Tls { certificate, key });
    options.local_workers = args.local_workers.map_or(options.local_workers, usize::from);
    (options.routes.all, options.routes.plans) = (args.routes, args.plan_routes);
    options.worker_lease =
        args.worker_lease.map_or(options.worker_lease, |seconds| Duration::from_secs(seconds.into()));
    (options.drain, options.run_memory) = (args.execution.drain(), args.execution.memory());
    options.readable = args.execution.readable;
    let stop = stop_on_signal()?;
    let hosts = Hosts::new(options.tls.as_ref(), args.allowed_hosts)?;
    let server = Server::bind(options).await?;
    let service = server.service().clone();
    let source = Source::clients(move |caller| client_of(&service, caller));
    let page = web::routes(source, server.tokens().clone(), hosts);
    let server = server.with_routes(page);

    let [operator, viewer] = [&server.tokens().files.operator.path, &server.tokens().files.viewer.path];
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
