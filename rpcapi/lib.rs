//! Stackwire plans and applies Terraform Stacks, and streams what it is doing.
