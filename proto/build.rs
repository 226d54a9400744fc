//! Compiles every `.proto` file in this folder, with no `protoc`.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use tonic_prost_build::Builder;

const FOLDERS: [&str; 3] = ["raw", "stackwire", "terraform1"];
/// prost derives `Eq` and `Hash` for no message that holds a list of messages. These had them in a release, or are held
/// by one that had. Each name matches the end of a message's full name.
const HASHED: [&str; 20] = [
    "terraform1.Address",
    "terraform1.Diagnostic",
    "v1.Diagnostic",
    "ComponentInstanceInStackAddr",
    "ActionInvocationInstanceInStackAddr",
    "ResourceInstanceObjectInStackAddr",
    "ComponentInstanceStatus",
    "ResourceInstanceStatus",
    "ResourceInstancePlannedChange",
    "DeferredResourceInstancePlannedChange",
    "ActionInvocationPlanned",
    "ActionInvocationStatus",
    "ActionInvocationProgress",
    "ProvisionerOutput",
    "ComponentInstanceChanges",
    "StillWorking",
    "Retrying",
    "WaitingForLimit",
    "EphemeralResourceStatus",
    "StackChangeProgress.Wait",
];

fn main() -> Result<(), Box<dyn Error>> {
    let mut files = Vec::new();
    for folder in FOLDERS {
        println!("cargo::rerun-if-changed={folder}");
        find_protos(Path::new(folder), &mut files)?;
    }
    files.sort();

    let mut compiler = protox::Compiler::new(["."])?;
    compiler.include_imports(true).include_source_info(true).open_files(&files)?;
    // Comments become the generated code's documentation, but would only weigh down the embedded descriptors.
    let documented = compiler.file_descriptor_set();
    let descriptors = compiler.include_source_info(false).encode_file_descriptor_set();
    fs::write(Path::new(&env::var("OUT_DIR")?).join("descriptors.bin"), descriptors)?;

    let hashed = |builder: Builder, name: &str| builder.message_attribute(name, "#[derive(Eq, Hash)]");
    (HASHED.into_iter().fold(tonic_prost_build::configure(), hashed))
        .bytes(".")
        .btree_map(".")
        // Few events have an address in parts, and the others should not be larger for it.
        .boxed("parts")
        .boxed("waited_for")
        .boxed("blocked_by")
        .boxed(".terraform1.Diagnostic.address")
        .extern_path(".stackwire.v1.WatchRunResponse", "crate::v1::WatchRunResponse")
        .emit_rerun_if_changed(false)
        .compile_fds(documented)?;
    Ok(())
}

fn find_protos(folder: &Path, found: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            find_protos(&path, found)?;
        } else if path.extension().is_some_and(|extension| extension == "proto") {
            found.push(path);
        }
    }
    Ok(())
}
