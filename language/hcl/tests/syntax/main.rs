//! Tests of HCL's syntaxes and of evaluation. The conformance kit compares many more expressions with Terraform.

mod bodies;
mod evaluation;
mod limits;
mod parsing;
mod properties;
mod shapes;
mod sources;
mod support;
mod types;
