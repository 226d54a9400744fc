//! A stack in a throwaway home, with the test provider and its cloud.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{env, fs};

use stackwire_test_provider::{Cloud, install};
use tempfile::TempDir;

use super::{Output, Process};

/// For a stack's file, or for the `terraform` block of a module.
pub const REQUIRED_PROVIDERS: &str =
    "required_providers {\n  lab = { source = \"example/lab\", version = \"1.0.0\" }\n}\n";

const ONE_COMPONENT: &str = r#"
provider "lab" "main" {}
component "main" {
  source    = "./main"
  providers = { lab = provider.lab.main }
}
"#;

#[derive(Clone)]
pub struct Stack {
    /// Holds everything: the stack's folder, the mirror, the cloud, caches and temporary files.
    pub home: Arc<TempDir>,
    /// The stack's folder, `demo`.
    pub folder: PathBuf,
    /// For `--plugin-dir`.
    pub mirror: PathBuf,
    pub cloud: Cloud,
}

impl Stack {
    /// `files` holds each file after a line `#- PATH`, as for [`Stack::write_files`].
    pub fn new(files: &str) -> Self {
        let home = tempfile::tempdir().unwrap();
        let lab = install(home.path());
        let stack = Self { folder: home.path().to_owned(), home: Arc::new(home), mirror: lab.mirror, cloud: lab.cloud };
        stack.beside("demo", files)
    }

    /// One component, `main`, of this module. It is `main/main.tf`.
    pub fn of_module(module: &str) -> Self {
        Self::new(&format!("#- main.tfcomponent.hcl\n{ONE_COMPONENT}\n#- main/main.tf\n{module}"))
    }

    /// Another stack in the same home, on the same cloud.
    pub fn beside(&self, name: &str, files: &str) -> Self {
        let stack = Self { folder: self.home.path().join(name), ..self.clone() };
        fs::create_dir_all(&stack.folder).unwrap();
        stack.write_files(files);
        stack
    }

    /// Writes each file that follows a line `#- PATH`. Beside a `.tf` or `.tfcomponent.hcl` file that mentions `lab`,
    /// and requires no providers itself, goes a file that requires the provider.
    pub fn write_files(&self, files: &str) {
        for file in format!("\n{files}").split("\n#- ").skip(1) {
            let (path, text) = file.split_once('\n').unwrap_or((file, ""));
            self.write(path, &format!("{text}\n"));
            let (name, requirement) = match path {
                _ if !text.contains("lab") || text.contains("required_providers") => continue,
                _ if path.ends_with(".tf") => ("providers.tf", format!("terraform {{\n{REQUIRED_PROVIDERS}}}\n")),
                _ if path.ends_with(".tfcomponent.hcl") => ("providers.tfcomponent.hcl", REQUIRED_PROVIDERS.to_owned()),
                _ => continue,
            };
            self.write(Path::new(path).with_file_name(name), &requirement);
        }
    }

    pub fn write(&self, path: impl AsRef<Path>, text: &str) {
        let path = self.folder.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.folder.join(path)).unwrap()
    }

    /// The binary in the stack's folder, with no arguments, and with nothing of the user's environment but `PATH`.
    pub fn bare_command(&self) -> Command {
        let mut command =
            Command::new(env::var_os("STACKWIRE_UNDER_TEST").unwrap_or(env!("CARGO_BIN_EXE_stackwire").into()));
        command.current_dir(&self.folder).env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("HOME", self.home.path()).env("TMPDIR", self.home.path());
        command
    }

    /// The binary with the test provider and these arguments.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.bare_command();
        command.arg("--plugin-dir").arg(&self.mirror).args(args);
        command
    }

    pub fn spawn(&self, args: &[&str]) -> Process {
        Process::start(&mut self.command(args))
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Output {
        self.spawn(args).wait()
    }
}
