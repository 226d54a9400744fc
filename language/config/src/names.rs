//! The names of stacks and deployments, which also become names of folders.

use stackwire_hcl::value::text::is_identifier;

const LONGEST: usize = 200;

fn is_allowed(character: char) -> bool {
    character == '.' || is_identifier(&format!("_{character}"))
}

/// `what` is "stack" or "deployment".
pub fn check(what: &str, name: &str) -> Result<(), String> {
    if name.is_empty() || name.len() > LONGEST || name.starts_with('.') || !name.chars().all(is_allowed) {
        let shown: String = name.chars().take(LONGEST).collect();
        return Err(format!(
            "{shown:?} cannot name a {what}: use up to {LONGEST} letters, digits, `-`, `_` and inner `.`"
        ));
    }
    Ok(())
}

/// The valid name of a stack that is closest to a folder's.
pub fn from_folder(folder_name: &str) -> String {
    let characters = folder_name.trim_start_matches('.').chars();
    let mut name: String = characters.map(|character| if is_allowed(character) { character } else { '-' }).collect();
    name.truncate(name.floor_char_boundary(LONGEST));
    if name.is_empty() { "stack".to_owned() } else { name }
}
