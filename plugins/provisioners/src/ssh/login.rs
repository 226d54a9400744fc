//! Offers a host each credential in turn: the private key, the password, then the agent's keys.

use russh::client::KeyboardInteractiveAuthResponse as Interactive;
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::{HashAlg, PrivateKeyWithHashAlg, PublicKey};

use super::connect::Connection;
use super::settings::{Agent, Endpoint};

/// Says whether the host accepted one.
pub(super) async fn log_in(
    link: &mut Connection,
    endpoint: &Endpoint,
    agent: Option<&Agent>,
) -> Result<bool, russh::Error> {
    let user = &*endpoint.user;
    if link.authenticate_none(user).await?.success() {
        return Ok(true);
    }
    if let Some(key) = &endpoint.private_key {
        let key = PrivateKeyWithHashAlg::new(key.clone(), hash_for(link, key.public_key()).await?);
        let answer = match &endpoint.certificate {
            Some(certificate) => link.authenticate_openssh_cert(user, key, certificate.clone()).await?,
            None => link.authenticate_publickey(user, key).await?,
        };
        if answer.success() {
            return Ok(true);
        }
    }
    if let Some(password) = &endpoint.password
        && with_password(link, user, password).await?
    {
        return Ok(true);
    }
    match agent {
        Some(agent) => with_agent(link, user, agent).await,
        None => Ok(false),
    }
}

async fn with_password(link: &mut Connection, user: &str, password: &str) -> Result<bool, russh::Error> {
    if link.authenticate_password(user, password).await?.success() {
        return Ok(true);
    }
    let mut answer = link.authenticate_keyboard_interactive_start(user, None).await?;
    while let Interactive::InfoRequest { prompts, .. } = answer {
        answer = link.authenticate_keyboard_interactive_respond(vec![password.to_owned(); prompts.len()]).await?;
    }
    Ok(matches!(answer, Interactive::Success))
}

async fn with_agent(link: &mut Connection, user: &str, agent: &Agent) -> Result<bool, russh::Error> {
    // `SSH_AUTH_SOCK` often names an agent that has already exited.
    let Ok(mut signer) = AgentClient::connect_uds(&agent.socket).await else { return Ok(false) };
    let mut identities = signer.request_identities().await?;
    if let Some(name) = &agent.identity {
        let files = [name.clone(), format!("{name}.pub")];
        let wanted = files.iter().find_map(|file| std::fs::read_to_string(file).ok()?.parse::<PublicKey>().ok());
        identities.sort_by_key(|identity| match &wanted {
            Some(key) => key.key_data() != identity.public_key().key_data(),
            None => !identity.comment().ends_with(name),
        });
    }
    for identity in identities {
        let hash = hash_for(link, &identity.public_key()).await?;
        let answer = match identity {
            AgentIdentity::PublicKey { key, .. } => {
                link.authenticate_publickey_with(user, key, hash, &mut signer).await
            }
            AgentIdentity::Certificate { certificate, .. } => {
                link.authenticate_certificate_with(user, certificate, hash, &mut signer).await
            }
        };
        match answer {
            Ok(answer) if answer.success() => return Ok(true),
            Ok(_) => {}
            Err(cause) => return Err(std::io::Error::other(format!("the agent did not sign: {cause}")).into()),
        }
    }
    Ok(false)
}

/// Only RSA keys sign with a choice of hashes.
async fn hash_for(link: &Connection, key: &PublicKey) -> Result<Option<HashAlg>, russh::Error> {
    Ok(if key.algorithm().is_rsa() { link.best_supported_rsa_hash().await?.flatten() } else { None })
}
