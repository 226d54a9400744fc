//! The `#[test]` attribute for executables that use `tests/support/harness.rs`.
//!
//! The compiler discards an ordinary `#[test]` function in an executable with its own `main`, and says nothing. Import
//! this crate with `#[macro_use] extern crate`, so that this attribute replaces the ordinary one in every module.

use proc_macro::TokenStream;

/// Registers an `async fn` without arguments as a test. The function may block.
#[proc_macro_attribute]
pub fn test(_arguments: TokenStream, mut function: TokenStream) -> TokenStream {
    let mut from_keyword = function.clone().into_iter().skip_while(|token| token.to_string() != "fn");
    let name = from_keyword.nth(1).expect("`#[test]` belongs on a function");
    let registration = format!(
        r#"::inventory::submit! {{
            crate::harness::Test {{ path: concat!(module_path!(), "::{name}"), start: || Box::pin({name}()) }}
        }}"#
    );
    function.extend(registration.parse::<TokenStream>().expect("the registration is valid Rust"));
    function
}
