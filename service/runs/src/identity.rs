//! Issues the tokens of `identity_token` blocks, with the claims that HCP Terraform gives its own.
//!
//! Invariant: a key is published before it signs, and for as long as a token that it has signed is valid, unless an admin
//! withdraws it.

use std::mem::take;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_SHA256};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use serde_json::{Value as Json, json};
use stackwire_proto::v1::audit_entry::Action;
use stackwire_proto::v1::settings::Identity;
use stackwire_proto::v1::{Permission, RotateSigningKeyRequest, RotateSigningKeyResponse};
use stackwire_store::{RunRecord, SigningKey};
use tokio::task::spawn_blocking;
use uuid::Uuid;

use crate::access::{About, Place};
use crate::{Damage, Error, Refusal, Service};

const HOUR: Duration = Duration::from_secs(3600);
pub(crate) const LONGEST_LIFETIME: Duration = HOUR.saturating_mul(24);
/// How long clouds get to fetch a new key before it signs.
const NOTICE: Duration = HOUR;
/// For clocks that are behind.
const EARLY_SECONDS: u64 = 5;
pub(crate) const SUBJECT_PARTS: [&str; 5] = ["{organization}", "{project}", "{stack}", "{deployment}", "{operation}"];
const SUBJECT: &str =
    "organization:{organization}:project:{project}:stack:{stack}:deployment:{deployment}:operation:{operation}";

pub const CLAIMS: [&str; 16] = [
    "iss",
    "aud",
    "sub",
    "jti",
    "iat",
    "nbf",
    "exp",
    "terraform_operation",
    "terraform_stack_deployment_name",
    "terraform_stack_id",
    "terraform_stack_name",
    "terraform_project_id",
    "terraform_project_name",
    "terraform_organization_id",
    "terraform_organization_name",
    "terraform_plan_id",
];

/// Leaves out the keys whose last token has expired.
fn in_use(mut keys: Vec<SigningKey>) -> Vec<SigningKey> {
    let oldest = keys.iter().rposition(|key| key.begins + LONGEST_LIFETIME < SystemTime::now());
    keys.split_off(oldest.unwrap_or(0))
}

async fn new_key(begins: SystemTime) -> Result<SigningKey, Error> {
    let generate = || KeyPair::generate(KeySize::Rsa2048)?.as_der().map(|der| der.as_ref().to_vec());
    let content = spawn_blocking(generate).await?.map_err(|_| Damage::SigningKey)?;
    Ok(SigningKey { id: Uuid::new_v4().simple().to_string(), begins, content: content.into() })
}

fn pair_of(key: &SigningKey) -> Result<KeyPair, Damage> {
    KeyPair::from_pkcs8(&key.content).map_err(|_| Damage::SigningKey)
}

impl Service {
    /// The first call makes the first key.
    async fn signing_keys(&self) -> Result<Vec<SigningKey>, Error> {
        let store = self.store().await?;
        let keys = store.signing_keys().await?;
        if !keys.is_empty() {
            return Ok(in_use(keys));
        }
        store.add_signing_key(new_key(SystemTime::now()).await?, Vec::new(), None).await?;
        Ok(store.signing_keys().await?)
    }

    /// As a JSON Web Key Set.
    pub async fn public_keys(&self) -> Result<Json, Error> {
        let describe = |key: &SigningKey| {
            let pair = pair_of(key)?;
            let [n, e] = [pair.public_key().modulus(), pair.public_key().exponent()]
                .map(|number| BASE64.encode(number.big_endian_without_leading_zero()));
            Ok(json!({"kty": "RSA", "use": "sig", "alg": "RS256", "kid": key.id, "n": n, "e": e}))
        };
        Ok(json!({"keys": self.signing_keys().await?.iter().map(describe).collect::<Result<Vec<_>, Damage>>()?}))
    }

    pub async fn rotate_signing_key(
        &self,
        mut request: RotateSigningKeyRequest,
    ) -> Result<RotateSigningKeyResponse, Error> {
        self.require(Permission::Administer, Place::Server).await?;
        let call = self.call("RotateSigningKey", take(&mut request.request_id), &request, &[])?;
        let rotate = async {
            let store = self.store().await?;
            let all = store.signing_keys().await?;
            let kept = if request.at_once { 0 } else { in_use(all.clone()).len() };
            let key = new_key(SystemTime::now() + if kept == 0 { Duration::ZERO } else { NOTICE }).await?;
            let old = all[..all.len() - kept].iter().map(|key| key.id.clone()).collect();
            let detail = format!("new signing key {}{}", key.id, if request.at_once { ", at once" } else { "" });
            call.note(self.audit_entry(Action::ChangeAccess, About::default(), &detail));
            let answer = RotateSigningKeyResponse { key_id: key.id.clone(), start_time: Some(key.begins.into()) };
            let kept = answer.clone();
            store.add_signing_key(key, old, call.receipt(|()| kept)).await?;
            Ok(answer)
        };
        self.once(&call, rotate).await
    }

    /// Nothing without an issuer. The caller has checked that the run may have a token for this operation.
    pub(crate) async fn identity_token(
        &self,
        run: &RunRecord,
        audience: &[String],
        operation: &str,
    ) -> Result<Option<String>, Error> {
        let Some(issuer) = self.0.options.server.as_ref().and_then(|it| it.issuer.as_ref()) else { return Ok(None) };
        let Identity { organization, project, subject, lifetime_seconds } =
            self.settings().await?.identity.unwrap_or_default();
        let or = |text: String, default: &str| if text.is_empty() { default.to_owned() } else { text };
        let (organization, project) = (or(organization, "stackwire"), or(project, "default"));
        let (stack, deployment) = (&run.deployment.stack, &run.deployment.name);
        let parts = SUBJECT_PARTS.iter().zip([&organization, &project, stack, deployment, operation]);
        let subject = parts.fold(or(subject, SUBJECT), |text, (part, value)| text.replace(part, value));
        let now = SystemTime::now();
        let issued = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let lifetime = if lifetime_seconds == 0 { HOUR.as_secs() } else { lifetime_seconds.into() };
        let claims = json!({
            "iss": issuer,
            "aud": match audience {
                [] => return Err(Refusal::NoAudience.into()),
                [only] => json!(only),
                all => json!(all),
            },
            "sub": subject,
            "jti": Uuid::new_v4().to_string(),
            "iat": issued,
            "nbf": issued.saturating_sub(EARLY_SECONDS),
            "exp": issued + lifetime,
            "terraform_operation": operation,
            "terraform_stack_deployment_name": deployment,
            "terraform_stack_id": stack,
            "terraform_stack_name": stack,
            "terraform_project_id": project,
            "terraform_project_name": project,
            "terraform_organization_id": organization,
            "terraform_organization_name": organization,
            "terraform_plan_id": run.id,
        });
        let keys = self.signing_keys().await?;
        let key = keys.iter().rfind(|key| key.begins <= now).or(keys.first()).ok_or(Damage::SigningKey)?;
        let header = json!({"typ": "JWT", "alg": "RS256", "kid": key.id});
        let signed = [header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
        let pair = pair_of(key)?;
        let mut signature = vec![0; pair.public_modulus_len()];
        pair.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
            .map_err(|_| Damage::SigningKey)?;
        Ok(Some(format!("{signed}.{}", BASE64.encode(signature))))
    }
}
