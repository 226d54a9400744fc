//! Runs the test executable itself as the provider's plugin process.

mod describe;
mod methods;
mod wire;

use std::convert::Infallible;
use std::error::Error;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs, process};

use bytes::Bytes;
use methods::Methods;
use stackwire_providers::plugin::COOKIE;
use stackwire_transport::{
    Address, CLIENT_CERTIFICATE_VARIABLE, Handshake, Identity, RawCodec, SOCKET_FOLDER_VARIABLE,
};
use tokio::net::UnixListener;
use tonic::server::Grpc;
use tonic::transport::Server;
use tonic::{Request, Response};

use crate::{Cloud, SOURCE, VERSION};

const CLOUD_VARIABLE: &str = "LAB_CLOUD";

pub struct Installed {
    /// An unpacked mirror, as `--plugin-dir` takes it.
    pub mirror: PathBuf,
    /// The provider's folder in the mirror.
    pub package: PathBuf,
    /// The provider's executable in that folder.
    pub executable: PathBuf,
    /// The cloud that every process started from there works on.
    pub cloud: Cloud,
}

/// Lays out a mirror and a cloud in `folder`, as `mirror/` and `cloud/`.
///
/// The provider there is a short script that starts this executable, so that it is quick to write and to hash.
pub fn install(folder: &Path) -> Installed {
    try_install(folder).expect("the provider can be installed")
}

fn try_install(folder: &Path) -> std::io::Result<Installed> {
    let folder = std::path::absolute(folder)?;
    let mirror = folder.join("mirror");
    let cloud = folder.join("cloud");
    let system = env::consts::OS.replace("macos", "darwin");
    let architecture = env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
    let package = mirror.join(SOURCE).join(VERSION).join(format!("{system}_{architecture}"));
    let executable = package.join(format!("terraform-provider-lab_v{VERSION}"));
    fs::create_dir_all(&cloud)?;
    fs::create_dir_all(&package)?;

    let quoted = |path: &Path| format!("'{}'", path.to_string_lossy().replace('\'', r"'\''"));
    let script =
        format!("#!/bin/sh\nexport {CLOUD_VARIABLE}={}\nexec {}\n", quoted(&cloud), quoted(&env::current_exe()?));
    // Written by another process: a file that this one holds open while another test forks cannot be executed.
    process::Command::new("sh").args(["-c", r#"printf %s "$1" > "$0""#]).arg(&executable).arg(script).status()?;
    fs::set_permissions(&executable, fs::Permissions::from_mode(0o755))?;
    Ok(Installed { mirror, package, executable, cloud: Cloud::in_folder(cloud) })
}

/// If an engine started this process as the provider, serves it and never returns.
pub fn serve_if_launched() {
    if !env::var(COOKIE.0).is_ok_and(|it| it == COOKIE.1) {
        return;
    }
    let Some(folder) = env::var_os(CLOUD_VARIABLE) else {
        return;
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime starts");
    runtime.block_on(serve(Cloud::in_folder(folder))).expect("the provider serves");
    process::exit(0);
}

async fn serve(cloud: Cloud) -> Result<(), Box<dyn Error>> {
    let speaks_protocol_5 = cloud.with(|world| {
        world.processes.push(process::id());
        world.speaks_protocol_5
    });
    let socket = PathBuf::from(env::var(SOCKET_FOLDER_VARIABLE)?).join(format!("lab{}", process::id()));
    let listener = UnixListener::bind(&socket)?;
    let identity = Identity::generate()?;
    let acceptor = identity.acceptor(&env::var(CLIENT_CERTIFICATE_VARIABLE)?)?;
    let protocol_version = if speaks_protocol_5 { 5 } else { 6 };
    let certificate = Some(identity.certificate_der());
    println!("{}", Handshake { protocol_version, address: Address::Unix(socket), certificate });

    let connections = async_stream::stream! {
        while let Ok((stream, _)) = listener.accept().await {
            yield acceptor.accept(stream).await;
        }
    };
    let methods = Arc::new(Methods::new(cloud, protocol_version));
    let service = tower::service_fn(move |request: http::Request<tonic::body::Body>| {
        let methods = methods.clone();
        let path = request.uri().path().to_owned();
        let answer = tower::service_fn(move |message: Request<Bytes>| {
            std::future::ready(Ok(Response::new(methods.clone().answer(path.clone(), message.into_inner()))))
        });
        // On the wire, a single reply is a stream of one.
        let mut grpc = Grpc::new(RawCodec).max_decoding_message_size(usize::MAX);
        async move { Ok::<_, Infallible>(grpc.server_streaming(answer, request).await) }
    });
    Ok(Server::builder().serve_with_incoming(service, connections).await?)
}
