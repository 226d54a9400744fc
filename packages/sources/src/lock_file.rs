//! Reads and writes `.terraform.lock.hcl`.

use std::fmt::{Display, Write};
use std::path::Path;
use std::str::FromStr;
use std::{fs, io};

use stackwire_addrs::ProviderAddr;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_hcl::syntax::{self, Block, BodySchema, Expr};

use crate::{Location, Lock, Locks, constant, files};

const SUMMARY: &str = "Invalid dependency lock file";
const HEADER: &str = "# `stackwire init` and `terraform init` keep this file up to date.\n";

impl Locks {
    /// The name of the lock file, which is beside a root stack's files.
    pub const FILE: &str = ".terraform.lock.hcl";

    /// Gives nothing if it adds an error.
    pub fn read(file: &Location, diagnostics: &mut Diagnostics) -> Option<Locks> {
        let errors = diagnostics.error_count();
        let source = diagnostics.report(constant::read_lock(&file.path(), &file.to_string()))?;
        // Module locks are reserved for later versions of Terraform, which skips them too.
        let schema = BodySchema::new().block("provider", &["address"]).block("module", &["path"]);
        let content = syntax::parse(&source, diagnostics).content(&schema, diagnostics);
        let mut locks = Locks::default();
        for block in content.blocks_of("provider") {
            if let Some((provider, lock)) = decode(block, diagnostics)
                && let Err(problem) = locks.insert(provider, lock)
            {
                diagnostics.push(invalid(problem).at(&block.header_span));
            }
        }
        if diagnostics.error_count() == errors { Some(locks) } else { None }
    }

    /// Replaces the lock file of a stack's folder in one step.
    pub fn write(&self, folder: &Path) -> io::Result<()> {
        let path = folder.join(Self::FILE);
        // Several stacks may share one file through links.
        files::replace_file(&fs::canonicalize(&path).unwrap_or(path), self.file_text().as_bytes())
    }

    fn file_text(&self) -> String {
        let mut text = HEADER.to_owned();
        for (provider, Lock { version, constraints, hashes }) in self.iter() {
            let _ = writeln!(text, "\nprovider \"{provider}\" {{");
            let _ = match constraints.is_empty() {
                true => writeln!(text, "  version = \"{version}\""),
                false => writeln!(text, "  version     = \"{version}\"\n  constraints = \"{constraints}\""),
            };
            if !hashes.is_empty() {
                let lines: String = hashes.iter().map(|hash| format!("    {hash:?},\n")).collect();
                let _ = writeln!(text, "  hashes = [\n{lines}  ]");
            }
            text.push_str("}\n");
        }
        text
    }
}

pub(crate) fn invalid(problem: impl Display) -> Diagnostic {
    Diagnostic::error(SUMMARY, format!("This cannot be used: {problem}."))
}

fn decode(block: &Block, diagnostics: &mut Diagnostics) -> Option<(ProviderAddr, Lock)> {
    let schema = BodySchema::new().required("version").optional("constraints").optional("hashes");
    let content = block.body.content(&schema, diagnostics);
    let label = block.labels.first()?;
    let provider = diagnostics.report(label.text.parse().map_err(|problem| invalid(problem).at(&label.span)));
    let version = content.expr("version").and_then(|expr| parse_string(expr, diagnostics));
    let constraints = content.expr("constraints").and_then(|expr| parse_string(expr, diagnostics));
    let hashes = content.expr("hashes").and_then(|expr| {
        let list = expr.as_list().filter(|list| !list.is_empty());
        diagnostics.report(list.ok_or_else(|| invalid("it must be a list of one or more checksums").at(expr.span())))
    });
    let hashes = hashes.into_iter().flatten().filter_map(|expr| parse_string(expr, diagnostics)).collect();
    Some((provider?, Lock { version: version?, constraints: constraints.unwrap_or_default(), hashes }))
}

pub(crate) fn parse_string<T: FromStr<Err: Display>>(expr: &Expr, diagnostics: &mut Diagnostics) -> Option<T> {
    let parsed = constant::string(expr, diagnostics)?.parse();
    diagnostics.report(parsed.map_err(|problem| invalid(problem).at(expr.span())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Bundle;

    fn read(text: &str) -> Result<Locks, Vec<usize>> {
        let folder = tempfile::tempdir().unwrap();
        let file = Bundle::local(folder.path()).unwrap().working_folder().unwrap().child(Locks::FILE);
        fs::write(file.path(), text).unwrap();
        let mut diagnostics = Diagnostics::new();
        let locks = Locks::read(&file, &mut diagnostics);
        locks.ok_or_else(|| diagnostics.iter().map(|found| found.subject.as_ref().unwrap().start().line).collect())
    }

    #[test]
    fn a_file_is_read_however_it_was_saved() {
        let text = "# Comment\nprovider \"example.com/a/b\" {\n  version = \"1.2.3\"\n  constraints = \"~> 1.2\"\n  \
                    hashes = [\n    \"zh:2\",\n    \"h1:1\",\n  ]\n}\n";
        let expected = Lock {
            version: "1.2.3".parse().unwrap(),
            constraints: "~> 1.2".parse().unwrap(),
            hashes: vec!["h1:1".into(), "zh:2".into()],
        };
        for text in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            assert_eq!(read(&text).unwrap().get(&"example.com/a/b".parse().unwrap()), Some(&expected));
        }
    }

    #[test]
    fn a_file_is_written_as_terraform_formats_it() {
        let text = r#"
provider "example.com/acme/lab" {
  version = "1.0.0-rc1"
}

provider "registry.terraform.io/hashicorp/random" {
  version     = "3.9.0"
  constraints = ">= 3.0.0, ~> 3.5"
  hashes = [
    "h1:OO+IuvQJSPmWdN8AyyIEvPJbLvDQpgX/zbktoa9KsJE=",
    "zh:161ad0bd9a75768c82f53fb6e7172a9d8be2d4889b012645a34795031aaf1bf1",
  ]
}
"#;
        assert_eq!(read(text).unwrap().file_text(), format!("{HEADER}{text}"));
    }

    #[test]
    fn every_mistake_is_reported_at_its_line() {
        let text = r#"provider "a/b/c/d" { version = "1.0.0" }
            provider "a/b" { version = "one" }
            provider "a/c" { version = 1 }
            provider "a/d" {}
            provider "a/e" { version = "1.0.0" }
            provider "a/e" { version = "1.0.0" }
            provider "a/f" {
              version = "1.0.0"
              hashes  = []
            }"#;
        assert_eq!(read(text), Err(vec![1, 2, 3, 4, 6, 9]));
    }
}
