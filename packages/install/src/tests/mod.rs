//! Installs from servers and repositories that the tests set up on loopback. What needs TLS or Terraform itself is in
//! `.ci/checks/init`.

mod modules;
mod providers;
mod server;

use std::io::{Cursor, Write};
use std::path::Path;

use zip::write::SimpleFileOptions;

/// An entry whose content starts with `-> ` is a link.
fn zip_of(entries: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in entries {
        match content.strip_prefix("-> ") {
            Some(target) => archive.add_symlink(*name, target, SimpleFileOptions::default()).unwrap(),
            None => {
                archive.start_file(*name, SimpleFileOptions::default()).unwrap();
                archive.write_all(content.as_bytes()).unwrap();
            }
        }
    }
    archive.finish().unwrap().into_inner()
}

/// As [`zip_of`]. Names are written raw, since the crate refuses those that the tests are about.
fn tgz_of(entries: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (name, content) in entries {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        let content = content.strip_prefix("-> ").map_or(*content, |target| {
            header.set_entry_type(tar::EntryType::Symlink);
            header.set_link_name(target).unwrap();
            ""
        });
        header.set_size(content.len() as u64);
        header.set_cksum();
        archive.append(&header, content.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

/// Every file and link under a folder.
fn files_under(top: &Path) -> Vec<String> {
    let names = stackwire_sources::cache::names_in(top).into_iter();
    names
        .flat_map(|name| match top.join(&name) {
            path if path.is_dir() && !path.is_symlink() => {
                files_under(&path).iter().map(|it| format!("{name}/{it}")).collect()
            }
            _ => vec![name],
        })
        .collect()
}
