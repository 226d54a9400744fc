//! Terraform1.
