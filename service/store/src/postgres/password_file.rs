//! Finds a password in libpq's `.pgpass`, whose lines are `HOST:PORT:DATABASE:USER:PASSWORD`.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use stackwire_common::text;

/// The first line that matches counts. The error says why the file was not read.
pub(super) fn look_up(path: &Path, wanted: [&str; 4]) -> Result<Option<String>, String> {
    let Ok(metadata) = path.metadata() else { return Ok(None) };
    let ignored = |why: &dyn std::fmt::Display| format!("`{}` was not read: {why}", path.display());
    if metadata.permissions().mode() & 0o077 != 0 {
        return Err(ignored(&"others have access to it, so run `chmod 600` on it"));
    }
    let text = text::read(path).map_err(|error| ignored(&error))?;
    let lines = text.lines().filter(|line| !line.starts_with('#')).map(fields);
    let mut matching = lines.filter(|line| line.iter().zip(wanted).all(|(field, it)| field == "*" || field == it));
    Ok(matching.find_map(|line| line.into_iter().nth(wanted.len())))
}

fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field) = (Vec::new(), String::new());
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or(character)),
            _ => field.push(character),
        }
    }
    fields.push(field);
    fields
}
