//! The suite on SQLite, and its files.

mod suite;
mod support;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use stackwire_store::*;
use tempfile::TempDir;

use crate::support::*;

run_suite!(place());

fn place() -> (Place, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    (Place { location: Location::folder(&folder.path().join("store")) }, folder)
}

fn database(folder: &TempDir) -> PathBuf {
    folder.path().join("store/store.db")
}

fn assert_private(path: &Path) {
    assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    for entry in fs::read_dir(path).into_iter().flatten() {
        assert_private(&entry.unwrap().path());
    }
}

#[tokio::test]
async fn files_are_private() {
    let (place, folder) = place();
    let store = place.open().await;
    start(&store, "run", "prod").await;
    assert_private(&folder.path().join("store"));
}

#[tokio::test]
async fn a_version_stores_only_what_it_changed() {
    let (place, folder) = place();
    let store = place.open().await;
    let lease = start(&store, "run", "prod").await;
    for (base, changes) in [(0, "a=1 b=1 c=1"), (1, "note=x"), (1, "note b=2")] {
        store.commit(&lease, changing(base, changes)).await.unwrap();
    }
    let connection = rusqlite::Connection::open(database(&folder)).unwrap();
    assert_eq!(connection.query_row("SELECT COUNT(*) FROM state_entries", [], |row| row.get::<_, i64>(0)).unwrap(), 4);
}

#[tokio::test]
async fn a_store_of_version_1_opens() {
    let (place, folder) = place();
    fs::create_dir(folder.path().join("store")).unwrap();
    rusqlite::Connection::open(database(&folder)).unwrap().execute_batch(include_str!("../fixtures/1.sql")).unwrap();

    suite::the_fixture_of_version_1_is_whole(&place).await;
}

#[tokio::test]
async fn a_newer_store_is_refused() {
    let (place, folder) = place();
    place.open().await.close().await;
    rusqlite::Connection::open(database(&folder)).unwrap().execute("INSERT INTO migrations VALUES (99)", []).unwrap();
    let opened = Store::open(&place.location, None).await;
    assert!(matches!(opened, Err(Error::NewerSchema { found: 99, .. })));
}

#[tokio::test]
async fn another_kind_of_file_is_refused_and_left_alone() {
    let (place, folder) = place();
    fs::create_dir(folder.path().join("store")).unwrap();
    let text = "These are somebody's notes, and no database.\n".repeat(50);
    fs::write(database(&folder), &text).unwrap();
    let error = Store::open(&place.location, None).await.err().unwrap();
    assert!(error.to_string().contains("store.db"), "{error}");
    assert_eq!(fs::read_to_string(database(&folder)).unwrap(), text);
}

async fn open_error(location: &Location) -> Error {
    Store::open(location, None).await.err().expect("the store is refused")
}

#[tokio::test]
async fn a_store_that_is_cut_short_or_missing_is_refused_and_left_alone() {
    let (place, folder) = place();
    let store = place.open().await;
    store.edit_state(&key("prod"), write(0, "a=1")).await.unwrap();
    store.close().await;
    let whole = fs::read(database(&folder)).unwrap();
    for length in [0, 1, 100, 4096, whole.len() - 4096, whole.len() - 1] {
        fs::write(database(&folder), &whole[..length]).unwrap();
        assert!(matches!(open_error(&place.location).await, Error::Damaged { .. }), "{length} bytes");
        assert_eq!(fs::read(database(&folder)).unwrap(), &whole[..length]);
    }
    fs::remove_file(database(&folder)).unwrap();
    assert!(matches!(open_error(&place.location).await, Error::Damaged { .. }));
    rusqlite::Connection::open(database(&folder)).unwrap().execute_batch("PRAGMA journal_mode = WAL").unwrap();
    assert!(matches!(open_error(&place.location).await, Error::Damaged { .. }));

    fs::write(database(&folder), whole).unwrap();
    assert_eq!(state(&place.open().await, "prod", None).await, "v1 a=1");
}

#[tokio::test]
async fn the_database_file_alone_holds_an_idle_store() {
    let (place, folder) = place();
    let store = place.open().await;
    let lease = start(&store, "run", "prod").await;
    store.commit(&lease, changing(0, "a=1")).await.unwrap();
    end(&store, &lease).await;
    // In another process, since closing the file here would drop SQLite's locks.
    let copy = folder.path().join("copy.db");
    assert!(Command::new("cp").arg(database(&folder)).arg(&copy).status().unwrap().success());
    assert_eq!(state(&Place { location: Location::Sqlite(copy) }.open().await, "prod", None).await, "v1 a=1");
}

#[tokio::test]
async fn a_holder_is_alive_under_every_path() {
    let (place, folder) = place();
    let (link, hard_link) = (folder.path().join("link.db"), folder.path().join("hard.db"));
    // The link is there before the file.
    symlink("store/store.db", &link).unwrap();
    let linked = Place { location: Location::Sqlite(link) }.open().await;
    start(&linked, "run", "prod").await;
    assert!(place.open().await.claim_abandoned().await.unwrap().is_empty());

    fs::hard_link(database(&folder), &hard_link).unwrap();
    assert!(matches!(open_error(&Location::Sqlite(hard_link)).await, Error::HardLink(_)));
    assert_eq!(place.open().await.id(), linked.id());
}

#[test]
fn a_location_is_a_folder_or_a_file() {
    let parse = |text| Location::parse(text, Path::new("/nowhere"));
    let file = |path: &str| Location::Sqlite(path.into());
    assert!(parse("state").unwrap() == file("/nowhere/state/store.db"));
    assert!(parse("sqlite:state.db").unwrap() == file("/nowhere/state.db"));
    assert!(parse("sqlite:///elsewhere/all.sqlite").unwrap() == file("/elsewhere/all.sqlite"));
    assert!(matches!(parse("s3://bucket"), Err(Error::UnknownScheme(_))));
    assert!(matches!(parse("postgresql://db.example/x"), Ok(Location::Postgres(_))));
    for mistyped in ["postgres:/ada:hush@db/x", "host=db password=hush"] {
        assert!(matches!(parse(mistyped), Err(Error::InvalidUrl(_))), "{mistyped}");
    }
}

#[tokio::test]
async fn a_sealed_record_opens_only_in_its_place() {
    let folder = tempfile::tempdir().unwrap();
    let owner = Key::parse(b"AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=").unwrap();
    let store = Store::open(&Location::folder(folder.path()), Some(&owner)).await.unwrap();
    for (deployment, base, changes) in [("dev", 0, "a=dev"), ("prod", 0, "a=old b=other"), ("prod", 1, "a=new")] {
        store.edit_state(&key(deployment), write(base, changes)).await.unwrap();
    }
    assert_eq!(state(&store, "prod", None).await, "v2 a=new b=other");

    let database = rusqlite::Connection::open(folder.path().join("store.db")).unwrap();
    let from = |condition| format!("(SELECT value FROM state_entries WHERE version = 1 AND {condition})");
    for value in [from("deployment = 1"), from("key = 'b'"), from("deployment = 2 AND key = 'a'"), "x'00'".to_owned()] {
        database.execute(&format!("UPDATE state_entries SET value = {value} WHERE version = 2"), []).unwrap();
        assert!(matches!(store.read_state(&key("prod"), None).await, Err(Error::Tampered(_))), "{value}");
        assert!(matches!(store.check().await, Err(Error::Tampered(_))));
    }
}
