//! Which paths an upload leaves out: by their names, and by `.terraformignore` or `.gitignore` files.

use std::collections::{HashMap, HashSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use ignore::gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path};
use stackwire_common::git::{self, ANY_OWNER, repository_of};
use stackwire_common::paths::relative_path;
use stackwire_common::text;

use super::{PackError, unreadable};

const TERRAFORM_IGNORE: &str = ".terraformignore";
pub(super) const OF_STORE: &str = "a store is never uploaded";
const FIXED_NAMES: [&str; 4] = [".git", ".terraform", ".env", ".envrc"];
const FIXED_ENDINGS: [&str; 4] = [".tfvars", ".tfvars.json", ".tfstate", ".tfstate.backup"];

/// Why the name is left out whatever the rules say, if it is.
pub(super) fn fixed_exclusion(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_string_lossy();
    let kind = match FIXED_ENDINGS.iter().find(|ending| text::has_extension(&name, &[ending])) {
        Some(ending) => format!("*{ending}"),
        None if FIXED_NAMES.contains(&&*name) => name.into_owned(),
        None if name.starts_with(".env.") => ".env.*".to_owned(),
        None => return None,
    };
    Some(format!("uploads leave out `{kind}`"))
}

/// The files of rules that hold in one folder, strongest first.
#[derive(Clone, Default)]
struct InForce {
    /// It takes the place of git's.
    terraform: Option<Rc<Gitignore>>,
    git: Vec<Rc<Gitignore>>,
}

pub(super) struct Rules {
    stack: PathBuf,
    /// No rule above this folder holds, unless it is in the same repository.
    top: PathBuf,
    /// The stack's `.terraformignore`, as it holds outside the stack: only its patterns without a folder match.
    everywhere: Option<Rc<Gitignore>>,
    /// The reasons that [`Self::ignores`] has given for rules of a `.terraformignore`.
    own_reasons: HashSet<String>,
    by_folder: HashMap<PathBuf, InForce>,
}

impl Rules {
    pub(super) fn new(stack: &Path, top: &Path) -> Result<Self, PackError> {
        let everywhere = read(&stack.join(TERRAFORM_IGNORE), Path::new("/"))?;
        Ok(Self {
            stack: stack.to_owned(),
            top: top.to_owned(),
            everywhere,
            by_folder: HashMap::new(),
            own_reasons: HashSet::new(),
        })
    }

    /// Why a rule ignores this very path, if one does. The folders above it are not looked at.
    pub(super) fn ignores(&mut self, path: &Path, is_folder: bool) -> Result<Option<String>, PackError> {
        let Some(folder) = path.parent() else { return Ok(None) };
        let InForce { terraform, git } = self.in_force(folder)?;
        let outside =
            self.everywhere.iter().filter(|_| !self.stack.starts_with(path) && !path.starts_with(&self.stack));
        let own = if terraform.is_some() { terraform.as_slice() } else { &git };
        let decision = outside.chain(own).map(|rules| rules.matched(path, is_folder)).find(|found| !found.is_none());
        let Some(ignore::Match::Ignore(rule)) = decision else { return Ok(None) };
        let file = rule.from().map_or("git".to_owned(), |file| format!("`{}`", relative_path(file, &self.stack)));
        let reason = format!("{file} ignores `{}`", rule.original());
        if rule.from().is_some_and(|file| file.ends_with(TERRAFORM_IGNORE)) {
            self.own_reasons.insert(reason.clone());
        }
        Ok(Some(reason))
    }

    /// Whether a stack may need a path that is left out for this reason. Git's rules and our own were not written for it.
    pub(super) fn may_be_needed(&mut self, path: &Path, reason: &str) -> bool {
        let of_rule = self.ignores(path, path.is_dir()).ok().flatten();
        let is_declined = self.own_reasons.contains(reason) || of_rule.is_some_and(|it| self.own_reasons.contains(&it));
        !(is_declined || reason == OF_STORE || path.ends_with(".git") || path.ends_with(".terraform"))
    }

    /// Whether the `.terraformignore` that the stack follows is in this folder or below it.
    pub(super) fn holds_stack_rules(&mut self, folder: &Path) -> Result<bool, PackError> {
        let in_force = self.in_force(&self.stack.clone())?;
        Ok(in_force.terraform.is_some_and(|rules| rules.path().starts_with(folder)))
    }

    fn in_force(&mut self, folder: &Path) -> Result<InForce, PackError> {
        if let Some(known) = self.by_folder.get(folder) {
            return Ok(known.clone());
        }
        let repository = repository_of(folder);
        let mut rules = match folder.parent() {
            Some(parent) if parent.starts_with(&self.top) || repository.is_some_and(|top| top != folder) => {
                self.in_force(parent)?
            }
            _ => InForce::default(),
        };
        if repository == Some(folder) {
            let files = exclude_files(folder).into_iter().flatten();
            rules.git = files.filter_map(|file| read(&file, folder).transpose()).collect::<Result<_, _>>()?;
        }
        if repository.is_some() && rules.terraform.is_none() {
            rules.git.splice(..0, read(&folder.join(".gitignore"), folder)?);
        }
        // One further down would bring back what the stack's own, or git's, leave out.
        if self.stack.starts_with(folder) {
            rules.terraform = read(&folder.join(TERRAFORM_IGNORE), folder)?.or(rules.terraform);
        }
        self.by_folder.insert(folder.to_owned(), rules.clone());
        Ok(rules)
    }
}

/// The repository's own file of rules, and the user's. Only git knows where they are in a worktree, or with includes.
fn exclude_files(repository: &Path) -> [Option<PathBuf>; 2] {
    let ask =
        |arguments| git::output(repository, &ANY_OWNER, arguments).map(|it| repository.join(it.trim_end_matches('\n')));
    let own = ask(&["rev-parse", "--git-path", "info/exclude"]).unwrap_or_else(|| repository.join(".git/info/exclude"));
    [Some(own), ask(&["config", "--path", "core.excludesFile"]).or_else(gitconfig_excludes_path)]
}

/// A file that cannot be understood is an error, since it may be what keeps a secret out.
fn read(file: &Path, folder: &Path) -> Result<Option<Rc<Gitignore>>, PackError> {
    let text = match text::read(file) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(None),
        text => text.map_err(unreadable(file))?,
    };
    let invalid = |source| PackError::Rule { path: file.to_owned(), source };
    let mut rules = GitignoreBuilder::new(folder);
    for line in text.lines() {
        // To git, braces are plain characters.
        let line = line.replace("\\{", "{").replace("\\}", "}").replace('{', "\\{").replace('}', "\\}");
        rules.add_line(Some(file.to_owned()), &line).map_err(invalid)?;
    }
    Ok(Some(rules.build().map_err(invalid)?.into()))
}
