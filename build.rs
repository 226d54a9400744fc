//! Stamps the version that `stackwire --version` prints.

/// The release of Terraform that the conformance kit compares Stackwire with.
const TERRAFORM_VERSION: &str = "1.15.5";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!(
        "cargo::rustc-env=STACKWIRE_VERSION={} (matches Terraform {TERRAFORM_VERSION})",
        env!("CARGO_PKG_VERSION")
    );
}
