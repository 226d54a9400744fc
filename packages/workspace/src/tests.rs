use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use stackwire_hcl::functions::FileRead;
use stackwire_proto::v1::{File, Upload};
use tempfile::TempDir;

use crate::*;

const COMPONENT: &str = "component \"c\" { source = \"../modules/m\" }";

/// A git repository whose stack, `infra`, has one module outside its folder.
struct Repository {
    _keeper: TempDir,
    top: PathBuf,
}

impl Repository {
    fn new(files: &[(&str, &str)]) -> Self {
        let keeper = tempfile::tempdir().unwrap();
        let repository = Self { top: keeper.path().canonicalize().unwrap().join("repository"), _keeper: keeper };
        let base = [(".git/HEAD", ""), ("infra/main.tfcomponent.hcl", COMPONENT), ("modules/m/main.tf", "")];
        base.iter().chain(files).for_each(|(path, text)| repository.write(path, text));
        repository
    }

    fn write(&self, path: &str, text: &str) {
        write(&self.top.join(path), text);
    }

    fn pack(&self) -> Result<Upload, PackError> {
        pack(&self.top.join("infra"), 1000)
    }

    /// The uploaded paths, but for the two that every one has.
    fn extra(&self) -> Vec<String> {
        let paths = self.pack().unwrap().files.into_iter().map(|file| file.path);
        paths.filter(|path| !path.ends_with("main.tf") && !path.ends_with("main.tfcomponent.hcl")).collect()
    }

    fn unpacked(&self) -> Workspace {
        Workspace::unpack(&self.pack().unwrap(), Folder::spare(&self.top.join("../home")).unwrap(), &[]).unwrap()
    }

    fn copy(&self) -> Workspace {
        let stack = self.top.join("infra");
        let folder = Folder::usual(&stack.join(HOME), FolderKind::Copy, "stack", "dev").unwrap().unwrap();
        Workspace::local(&Layout::discover(&stack), folder).unwrap()
    }
}

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn read(workspace: &Workspace, path: &str) -> Option<String> {
    fs::read_to_string(workspace.files().base_dir().join(path)).ok()
}

#[test]
fn every_gitignore_holds_unless_there_is_a_terraformignore() {
    let repository = Repository::new(&[
        (".gitignore", "\u{feff}*.log\r\nbig/\r\n"),
        (".git/info/exclude", "mine"),
        ("modules/m/.gitignore", "!keep.log"),
        ("modules/m/keep.log", ""),
        ("infra/run.log", ""),
        ("infra/mine", ""),
        ("infra/prod.tfvars", ""),
        ("infra/big/file", &"x".repeat(5000)),
    ]);
    assert_eq!(repository.extra(), ["modules/m/.gitignore", "modules/m/keep.log"]);

    repository.write("infra/.terraformignore", "big\n.*ignore\n!prod.tfvars");
    assert_eq!(repository.extra(), ["infra/mine", "infra/run.log", "modules/m/keep.log"]);
}

#[test]
fn an_ignored_configuration_file_stops_the_upload() {
    let repository = Repository::new(&[(".gitignore", "*_override.tf"), ("modules/m/my_override.tf", "")]);
    let error = repository.pack().unwrap_err().to_string();
    assert!(error.contains("`../modules/m/my_override.tf`") && error.contains("`*_override.tf`"), "{error}");
    repository.write("infra/stackwire.hcl", "upload = [\"../modules/m/my_override.tf\"]");
    assert_eq!(repository.extra(), ["infra/stackwire.hcl", "modules/m/my_override.tf"]);
}

#[test]
fn a_terraformignore_lets_a_stack_go_whose_folder_git_ignores() {
    let repository = Repository::new(&[(".gitignore", "/infra"), ("infra/notes.txt", ""), ("infra/run.log", "")]);
    assert!(repository.pack().unwrap_err().to_string().contains("`/infra`"));
    repository.write("infra/.terraformignore", "*.log\n.terraformignore");
    assert_eq!(repository.extra(), ["infra/notes.txt"]);
}

#[test]
fn a_link_brings_in_nothing_that_would_be_left_out() {
    let repository = Repository::new(&[("infra/.env", ""), ("infra/real", ""), ("../outside", "")]);
    for (name, target) in [("good", "real"), ("secret", ".env"), ("out", "../../outside"), ("gone", "x"), ("up", ".")] {
        symlink(target, repository.top.join("infra").join(name)).unwrap();
    }
    assert_eq!(repository.extra(), ["infra/good", "infra/real"]);
}

#[test]
fn an_upload_keeps_modes_and_knows_what_it_lacks() {
    let repository =
        Repository::new(&[(".gitignore", "dist/"), ("infra/dist/a.zip", ""), ("infra/run", ""), ("docs/a.md", "")]);
    fs::set_permissions(repository.top.join("infra/run"), Permissions::from_mode(0o750)).unwrap();
    let workspace = repository.unpacked();
    let files = workspace.files();
    assert_eq!(files.base_dir().join("run").metadata().unwrap().permissions().mode() & 0o777, 0o750);

    let exists = |path: &str| files.fingerprint(&FileRead::Existence(path.to_owned())).ok().map(|it| !it.is_empty());
    let paths = ["run", "absent", "dist/absent", "dist/a.zip", "../docs/a.md", "/etc/hostname"];
    assert_eq!(paths.map(exists), [Some(true), Some(false), Some(false), None, None, None]);
    let lists = |pattern: &str| {
        files.fingerprint(&FileRead::Listing { folder: ".".to_owned(), pattern: pattern.to_owned() }).is_ok()
    };
    assert_eq!(["**/*.hcl", "**/*.zip"].map(lists), [true, false]);
}

#[test]
fn an_upload_writes_only_inside_its_folder() {
    let home = tempfile::tempdir().unwrap();
    for path in ["../escape", "/absolute", "a//b", ""] {
        let upload = Upload { files: vec![File { path: path.to_owned(), ..File::default() }], ..Upload::default() };
        let refused = Workspace::unpack(&upload, Folder::spare(home.path()).unwrap(), &[]);
        assert!(matches!(refused, Err(WorkspaceError::InvalidPath { .. })), "{path}");
    }
}

#[test]
fn a_generated_file_comes_back_until_its_source_changes() {
    let repository = Repository::new(&[("infra/edited", "source")]);
    let first = repository.unpacked();
    for path in ["edited", "../modules/m/out/made"] {
        write(&first.files().base_dir().join(path), "generated");
    }
    let generated = first.collect(&[]).unwrap().kept;
    assert!(generated.paths().eq(["../modules/m/out/made", "edited"]));

    for (source, expected) in [("source", "generated"), ("newer", "newer")] {
        repository.write("infra/edited", source);
        let mut next = repository.unpacked();
        next.restore_applied(&generated).unwrap();
        assert_eq!(read(&next, "edited").unwrap(), expected);
        assert_eq!(read(&next, "../modules/m/out/made").unwrap(), "generated");
        assert!(!next.has_new_files());
    }
}

#[test]
fn a_copy_follows_its_source_and_keeps_what_was_made_in_it() {
    let repository = Repository::new(&[("infra/old", ""), ("infra/edited", "one"), ("docs/a.md", "linked")]);
    write(&repository.copy().files().base_dir().join("made"), "generated");
    fs::remove_file(repository.top.join("infra/old")).unwrap();
    repository.write("infra/edited", "two");

    let copy = repository.copy();
    let found = ["old", "edited", "made", "../docs/a.md"].map(|path| read(&copy, path).unwrap_or_default());
    assert_eq!(found, ["", "two", "generated", "linked"]);
    assert!(!repository.top.join("infra/made").exists());
}

#[test]
fn a_folder_is_held_by_one_run_and_cleared_only_when_it_is_free() {
    let home = tempfile::tempdir().unwrap();
    let usual = |deployment| Folder::usual(home.path(), FolderKind::Upload, "stack", deployment).unwrap();
    let held = usual("held").unwrap();
    assert!(usual("held").is_none());
    let files =
        [held.path.join("file"), home.path().join("work/stack/dead/file"), home.path().join("scratch/dead/file")];
    files.iter().for_each(|file| write(file, ""));
    clear_unused_folders(home.path());
    assert_eq!(files.map(|file| file.exists()), [true, false, false]);
}

#[test]
fn only_an_entry_that_names_a_secret_kind_uploads_it() {
    let repository =
        Repository::new(&[("infra/.env", ""), ("infra/a.tfvars", ""), ("infra/b{1,2}", ""), ("infra/b1", "")]);
    repository.write("infra/.terraformignore", "b{1,2}\n.terraformignore");
    repository.write("infra/stackwire.hcl", "upload = [\".e*\", \"*s\"]");
    assert_eq!(repository.extra(), ["infra/b1", "infra/stackwire.hcl"]);
    repository.write("infra/stackwire.hcl", "upload = [\".env\", \"*.tfvars\"]");
    assert_eq!(repository.extra(), ["infra/.env", "infra/a.tfvars", "infra/b1", "infra/stackwire.hcl"]);
}

#[test]
fn a_plan_loses_no_file_of_a_stacks_own_folder() {
    let repository = Repository::new(&[("infra/source.txt", "one")]);
    let stack = repository.top.join("infra");
    let mut own = Workspace::local(&Layout::discover(&stack), Folder::own(&stack).unwrap().unwrap()).unwrap();
    own.watch();
    for path in ["infra/source.txt", "infra/made.zip", "infra/unrelated.txt"] {
        repository.write(path, "during the plan");
    }
    let generated = own.collect(&[b"source.txt made.zip"]).unwrap().kept;
    assert!(generated.paths().eq(["made.zip", "source.txt"]));

    let mut asides = Vec::new();
    for text in ["first", "second"] {
        repository.write("infra/made.zip", text);
        assert_eq!(own.edited_since(&generated), None);
        asides.extend(own.restore_planned(&generated).unwrap().moved_aside);
    }
    assert!(asides.iter().map(|path| fs::read_to_string(path).unwrap()).eq(["first", "second"]));
    repository.write("infra/source.txt", "edited");
    assert_eq!(own.edited_since(&generated), Some("source.txt"));
}
