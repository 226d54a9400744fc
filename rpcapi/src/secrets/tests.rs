use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE};
use stackwire_proto::data::mask::mask_text;

use super::*;

fn knowing(texts: &[&str]) -> Secrets {
    let secrets = Secrets::default();
    texts.iter().for_each(|text| secrets.add(&Value::string(*text).with_marks(Marks::SENSITIVE)));
    secrets
}

fn masked(secrets: &Secrets, text: &str) -> String {
    mask_text(text, &secrets.find(text, Wanted { lines: true, ..Wanted::default() })).replace("(sensitive value)", "#")
}

#[test]
fn a_secret_is_found_in_each_of_its_forms() {
    let secret = "p&ss \"wörd\"/>>>?";
    let secrets = knowing(&[secret]);
    for form in [
        secret,
        r#"p&ss \"wörd\"/>>>?"#,
        r#"p\u0026ss \"wörd\"/\u003e\u003e\u003e?"#,
        r#"p&ss \"w\u00f6rd\"/>>>?"#,
        "p%26ss+%22w%C3%B6rd%22%2F%3E%3E%3E%3F",
        "p%26ss%20%22w%C3%B6rd%22/%3E%3E%3E%3F",
        &BASE64_STANDARD.encode(secret),
    ] {
        assert_eq!(masked(&secrets, &format!("before {form} after")), "before # after", "{form}");
    }
    for user in ["", "a", "ab"] {
        for alphabet in [BASE64_STANDARD, BASE64_URL_SAFE] {
            let shown = masked(&secrets, &alphabet.encode(format!("{user}:{secret}!")));
            assert!(shown.contains('#') && shown.len() <= 11, "{shown}");
        }
    }
}

#[test]
fn secrets_that_overlap_or_come_later_are_all_hidden() {
    let secrets = knowing(&["abcdefgh", "efghijkl", "short"]);
    assert_eq!(masked(&secrets, "abcdefghijkl short abcdefg"), "# short abcdefg");
    for number in 0..200 {
        secrets.add_texts([&format!("secret-{number:03}")]);
        assert_eq!(masked(&secrets, &format!("secret-000 secret-{number:03} secret-999")), "# # secret-999");
    }
}

#[test]
fn a_secret_is_hidden_when_it_is_cut_into_lines_or_cut_short() {
    let long = "é0123456789".repeat(60);
    let secrets = knowing(&["-----BEGIN-----\nfirst line\n", &long]);
    assert_eq!(masked(&secrets, "> first line"), "> #");
    assert!(secrets.find("> first line", Wanted::default()).is_empty());
    assert_eq!(masked(&secrets, &format!("{}…", &long[..360])), "#…");
    assert_eq!(masked(&secrets, &BASE64_STANDARD.encode(&long)[76..152]), "#");
}

#[test]
fn a_secret_that_repeats_itself_is_one_place_with_its_end() {
    let repeated = "née again\n".repeat(100);
    let secrets = knowing(&[&format!("{repeated}the end")]);
    let text = format!("<{}the end>", repeated.repeat(50));
    assert_eq!(secrets.0.lock().find(&text, Wanted::default()).len(), 1);
    assert_eq!(masked(&secrets, &text), "<#>");
}

#[test]
fn a_value_that_is_stored_anyway_does_not_count_as_ephemeral() {
    let secrets = knowing(&["in-state"]);
    secrets.add(&Value::tuple(["in-state", "only-in-memory"].map(Value::string)).with_marks(Marks::EPHEMERAL));
    let places = secrets.find("in-state only-in-memory", Wanted::EPHEMERAL);
    assert_eq!((places.len(), places[0].start), (1, 9));
    assert_eq!(secrets.storable(), ["in-state"]);
}
