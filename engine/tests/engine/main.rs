//! The engine against the in-memory cloud, in process and on a paused clock.

mod fixture;
mod model;
mod ordering;
mod outcomes;
mod owners;
mod reads;
mod regressions;
mod removals;
mod slow_calls;
mod store;
mod stream;

#[test]
fn every_test_file_is_a_module() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/engine");
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_string_lossy();
        if (path.is_dir() || path.extension().is_some_and(|it| it == "rs")) && name != "main" {
            assert!(include_str!("main.rs").contains(&format!("mod {name};")), "add `mod {name};` to main.rs");
        }
    }
}
