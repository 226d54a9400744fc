//! Unpacks zip and tar archives.
//!
//! Invariant: nothing is written outside the target, and no link that is left leads out of it. Links are made last,
//! after every folder, so nothing is ever written through one.

use std::fs::{self, File, OpenOptions};
use std::io::ErrorKind::UnexpectedEof;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use bzip2::read::MultiBzDecoder;
use flate2::read::MultiGzDecoder;
use lzma_rust2::XzReader;
use stackwire_sources::checksum;
use stackwire_tls::causes;
use tar::EntryType;

use super::InstallError;

/// The most bytes in one package, packed or not.
pub(super) const MAX_PACKAGE_BYTES: u64 = 8 << 30;
const MAX_ENTRIES: usize = 1_000_000;
const LONGEST_LINK: u64 = 4096;

/// Makes the folder `target` from an archive, whose first bytes tell its format.
pub(super) fn unpack(archive: &Path, target: &Path) -> Result<(), InstallError> {
    let file = File::open(archive).map_err(InstallError::at(archive))?;
    let mut tree = Tree { top: target, links: Vec::new(), bytes_left: MAX_PACKAGE_BYTES, entries: 0 };
    fs::create_dir(target).map_err(InstallError::at(target))?;
    tree.fill_from(file).and_then(|()| tree.make_links()).map_err(|cause| {
        let is_cut =
            causes(&cause).filter_map(|it| it.downcast_ref()).map(io::Error::kind).any(|it| it == UnexpectedEof);
        InstallError::Archive(if is_cut { io::Error::other("it ends too early") } else { cause })
    })
}

struct Tree<'a> {
    top: &'a Path,
    /// Each link's path and what it points to.
    links: Vec<(PathBuf, PathBuf)>,
    bytes_left: u64,
    entries: usize,
}

impl Tree<'_> {
    fn fill_from(&mut self, mut file: File) -> io::Result<()> {
        let mut start = Vec::new();
        (&mut file).take(262).read_to_end(&mut start)?;
        file.rewind()?;
        match &start[..] {
            [b'P', b'K', ..] => self.fill_from_zip(file),
            [0x1f, 0x8b, ..] => self.fill_from_tar(MultiGzDecoder::new(file)),
            [0xfd, b'7', b'z', b'X', b'Z', ..] => self.fill_from_tar(XzReader::new(BufReader::new(file), true)),
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => self.fill_from_tar(MultiBzDecoder::new(file)),
            [.., b'u', b's', b't', b'a', b'r'] => self.fill_from_tar(BufReader::new(file)),
            _ => Err(io::Error::other("it is not a zip file, or a tar file that is plain or in gzip, xz or bzip2")),
        }
    }

    fn fill_from_zip(&mut self, file: File) -> io::Result<()> {
        let mut archive = zip::ZipArchive::new(BufReader::with_capacity(1 << 16, file))?;
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index)?;
            // Some tools on Windows write their own separator.
            let name = PathBuf::from(String::from_utf8_lossy(entry.name_raw()).replace('\\', "/"));
            if entry.is_dir() {
                fs::create_dir_all(self.place(&name)?)?;
            } else if entry.is_symlink() {
                self.link(&name, io::read_to_string(entry.take(LONGEST_LINK))?.into())?;
            } else {
                self.file(&name, entry.unix_mode().unwrap_or_default(), &mut entry)?;
            }
        }
        Ok(())
    }

    fn fill_from_tar(&mut self, stream: impl Read) -> io::Result<()> {
        let mut archive = tar::Archive::new(stream.take(MAX_PACKAGE_BYTES));
        for entry in archive.entries()? {
            let mut entry = entry?;
            let name = entry.path()?.into_owned();
            let mode = entry.header().mode().unwrap_or_default();
            let linked = entry.link_name()?.unwrap_or_default().into_owned();
            match entry.header().entry_type() {
                EntryType::Directory => fs::create_dir_all(self.place(&name)?)?,
                EntryType::Regular | EntryType::GNUSparse => self.file(&name, mode, &mut entry)?,
                EntryType::Symlink => self.link(&name, linked)?,
                EntryType::Link => {
                    let original = File::open(self.place(&linked)?)?;
                    self.file(&name, mode, original)?;
                }
                EntryType::XGlobalHeader => {}
                _ => return Err(io::Error::other(format!("{name:?} is not a file, a folder or a link"))),
            }
        }
        // A compressed stream's own checksum comes after the last entry.
        io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop)
    }

    /// Where an entry goes. The folder that holds it then exists.
    fn place(&mut self, name: &Path) -> io::Result<PathBuf> {
        // As in Terraform, the root is the archive's own.
        let name = name.strip_prefix("/").unwrap_or(name);
        if !name.components().all(|step| matches!(step, Component::Normal(_) | Component::CurDir)) {
            return Err(reaches_outside(name));
        }
        self.entries += 1;
        if self.entries > MAX_ENTRIES {
            return Err(io::Error::other(format!("it is over the limit of {MAX_ENTRIES} entries")));
        }
        let path: PathBuf = self.top.join(name).components().collect();
        fs::create_dir_all(path.parent().unwrap_or(self.top))?;
        Ok(path)
    }

    fn file(&mut self, name: &Path, mode: u32, content: impl Read) -> io::Result<()> {
        let mode = if mode & 0o111 == 0 { 0o644 } else { 0o755 };
        let file = OpenOptions::new().write(true).create(true).truncate(true).mode(mode).open(self.place(name)?)?;
        let mut file = BufWriter::with_capacity(1 << 17, file);
        let written = io::copy(&mut content.take(self.bytes_left + 1), &mut file)?;
        let too_large = || io::Error::other(format!("it is over the limit of {} GiB", MAX_PACKAGE_BYTES >> 30));
        self.bytes_left = self.bytes_left.checked_sub(written).ok_or_else(too_large)?;
        file.flush()
    }

    fn link(&mut self, name: &Path, target: PathBuf) -> io::Result<()> {
        let path = self.place(name)?;
        let led_to = stackwire_sources::source::join(&name.to_string_lossy(), &format!("../{}", target.display()));
        if target.is_absolute() || stackwire_sources::source::leaves(&led_to) {
            return Err(reaches_outside(name));
        }
        self.links.push((path, target));
        Ok(())
    }

    /// Links that each look harmless can still lead out through one another.
    fn make_links(&self) -> io::Result<()> {
        let name = |path: &Path| path.strip_prefix(self.top).unwrap_or(path).to_owned();
        for (path, target) in &self.links {
            symlink(target, path).map_err(|cause| io::Error::other(format!("link {:?}: {cause}", name(path))))?;
        }
        let top = self.top.canonicalize()?;
        for (path, _) in &self.links {
            match path.canonicalize() {
                Ok(real) if real.starts_with(&top) => {}
                Ok(_) => return Err(reaches_outside(&name(path))),
                Err(_) => fs::remove_file(path)?,
            }
        }
        Ok(())
    }
}

/// The `h1:` that Terraform gives a zip file, unless that is the one of its unpacked files: a folder counts as an empty file.
pub(super) fn checksum_with_folders(archive: &Path, unpacked: &Path) -> io::Result<Option<String>> {
    let Ok(archive) = zip::ZipArchive::new(BufReader::new(File::open(archive)?)) else { return Ok(None) };
    let names = archive.file_names().flatten();
    let folders: Vec<_> = names.filter(|name| name.ends_with('/')).map(String::from).collect();
    if folders.is_empty() { Ok(None) } else { checksum::with_folders(unpacked, folders).map(Some) }
}

fn reaches_outside(name: &Path) -> io::Error {
    io::Error::other(format!("{name:?} reaches outside its folder"))
}
