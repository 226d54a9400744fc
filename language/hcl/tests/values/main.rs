//! Tests of values, conversion, the codecs and the functions. The conformance kit compares many more expressions
//! with Terraform; what is here needs no Terraform, or is where we differ on purpose.

mod codecs;
mod conversion;
mod functions;
mod limits;
mod model;
mod numbers;
mod properties;
mod strategies;
mod support;
