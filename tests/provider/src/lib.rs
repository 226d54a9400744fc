//! A provider over an in-memory cloud, for tests.
