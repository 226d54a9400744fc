//! The identity tokens that a server issues, as a cloud would check them.

use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use serde_json::{Value as Json, json};

use crate::common::{DEPLOYMENTS, files_revealing, reveals};
use crate::support::{Server, Stack};

const ISSUER: &[&str] = &["--issuer", "https://stacks.example.test/sw/"];

/// The provider is given the token as an object's password.
const WITH_TOKEN: &str = r#"
#- main.tfcomponent.hcl
variable "token" {
  type      = string
  ephemeral = true
}
provider "lab" "main" {}
component "main" {
  source    = "./main"
  inputs    = { token = var.token }
  providers = { lab = provider.lab.main }
}
#- main/main.tf
variable "token" { ephemeral = true }
resource "lab_object" "a" {
  name     = "a"
  password = var.token
}
"#;

fn stack_with(token: &str) -> Stack {
    let stack = Stack::new(WITH_TOKEN);
    let block = "identity_token \"cloud\" { audience = [\"lab\"] }";
    stack.write(DEPLOYMENTS, &format!("{block}\ndeployment \"prod\" {{ inputs = {{ token = {token} }} }}"));
    stack
}

fn document(server: &Server, path: &str) -> Json {
    serde_json::from_str(server.get(path, "").split("\r\n\r\n").nth(1).unwrap()).unwrap()
}

fn given_token(stack: &Stack) -> String {
    stack.cloud.world().passwords.into_values().last().unwrap()
}

/// Nothing unless a published key has signed it.
fn verified(server: &Server, token: &str) -> Option<Json> {
    let (signed, signature) = token.rsplit_once('.').unwrap();
    let [header, claims] = [0, 1]
        .map(|at| serde_json::from_slice::<Json>(&BASE64.decode(signed.split('.').nth(at).unwrap()).unwrap()).unwrap());
    assert_eq!([&header["alg"], &header["typ"]], ["RS256", "JWT"]);
    let keys = document(server, "/.well-known/jwks");
    let key = keys["keys"].as_array().unwrap().iter().find(|key| key["kid"] == header["kid"])?;
    let [n, e] = ["n", "e"].map(|name| BASE64.decode(key[name].as_str().unwrap()).unwrap());
    let signature = BASE64.decode(signature).unwrap();
    RsaPublicKeyComponents { n, e }
        .verify(&RSA_PKCS1_2048_8192_SHA256, signed.as_bytes(), &signature)
        .ok()
        .map(|()| claims)
}

#[test]
async fn a_token_names_its_deployment_and_phase_and_is_stored_nowhere() {
    let stack = stack_with("identity_token.cloud.jwt");
    stack.serve(&[]).run(&["plan"]).fails().says("`--issuer`");
    let server = stack.serve(ISSUER);
    server.set(json!({"identity": {"organization": "acme", "lifetimeSeconds": 600}})).succeeds();
    server.run(&["apply", "--auto-approve"]).succeeds();
    let token = given_token(&stack);
    server.run(&["plan", "--out", "../next.plan"]).succeeds();
    // The tokens of plans start in the same way.
    let header = token.split('.').next().unwrap();
    assert!(files_revealing(&stack.home.path().join("server"), header).is_empty());
    assert!(!reveals(&std::fs::read(stack.home.path().join("next.plan")).unwrap(), header));

    let claims = verified(&server, &token).unwrap();
    assert_eq!(claims["sub"], "organization:acme:project:default:stack:demo:deployment:prod:operation:apply");
    assert_eq!([&claims["aud"], &claims["iss"]], ["lab", "https://stacks.example.test/sw"]);
    assert_eq!(claims["exp"].as_u64().unwrap() - claims["iat"].as_u64().unwrap(), 600);
    let discovery = document(&server, "/sw/.well-known/openid-configuration");
    assert_eq!(discovery["issuer"], claims["iss"]);
    let mut listed = Vec::from_iter(discovery["claims_supported"].as_array().unwrap().iter().filter_map(Json::as_str));
    listed.sort();
    assert_eq!(listed, Vec::from_iter(claims.as_object().unwrap().keys()));
}

#[test]
async fn servers_share_keys_and_an_old_one_stays_until_it_is_withdrawn() {
    let stack = stack_with("identity_token.cloud.jwt");
    let (server, other) = (stack.serve(ISSUER), stack.serve(ISSUER));
    let issue = || {
        server.run(&["apply", "--auto-approve"]).succeeds();
        let token = given_token(&stack);
        server.run(&["destroy", "--auto-approve"]).succeeds();
        token
    };
    let header = |token: &str| token.split('.').next().unwrap().to_owned();
    let first = issue();
    other.run(&["tokens", "rotate-key"]).succeeds();
    assert_eq!(document(&server, "/.well-known/jwks")["keys"].as_array().unwrap().len(), 2);
    assert_eq!(header(&issue()), header(&first));
    assert!(verified(&other, &first).is_some());

    other.run(&["tokens", "rotate-key", "--at-once"]).succeeds();
    assert!(verified(&server, &first).is_none() && verified(&other, &issue()).is_some());
}

#[test]
async fn the_environment_wins_and_a_tokens_file_ends_with_its_phase() {
    let stack = stack_with("identity_token.cloud.jwt_filename");
    let mut server = stack.serve(ISSUER);
    server.run(&["apply", "--auto-approve"]).succeeds();
    let path = given_token(&stack);
    assert!(path.starts_with('/') && !std::path::Path::new(&path).exists(), "{path}");
    server.stop().succeeds();

    let stack = stack_with("identity_token.cloud.jwt");
    let server = Server::start(
        &stack,
        stack.serve_command(ISSUER).env("STACKWIRE_IDENTITY_TOKEN_CLOUD", "from-the-environment"),
    );
    server.run(&["apply", "--auto-approve"]).succeeds();
    assert_eq!(given_token(&stack), "from-the-environment");
}
