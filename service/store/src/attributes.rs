//! Keeps what is known to be sensitive in each deployment's objects.

use crate::queue::lock_deployment;
use crate::sql::{Param, Tx, lists, params};
use crate::state::sorted_pairs;
use crate::{DeploymentKey, Result, Store};

impl Store {
    /// Pairs of a resource type and an attribute.
    pub async fn sensitive_attributes(&self, key: &DeploymentKey) -> Result<Vec<(String, String)>> {
        let DeploymentKey { stack, name } = key.clone();
        let statement = "SELECT a.resource_type, a.attribute FROM sensitive_attributes a
                         JOIN deployments d ON d.id = a.deployment WHERE d.stack = $1 AND d.name = $2";
        let rows =
            self.backend.read(move |tx| Box::pin(async move { tx.query(statement, params![&stack, &name]).await }));
        sorted_pairs(rows.await?)
    }

    pub async fn add_sensitive_attributes(&self, key: &DeploymentKey, pairs: Vec<(String, String)>) -> Result<()> {
        let key = key.clone();
        if pairs.is_empty() { Ok(()) } else { self.backend.write(|tx| Box::pin(add(tx, key, pairs))).await }
    }
}

async fn add(tx: Tx<'_>, key: DeploymentKey, pairs: Vec<(String, String)>) -> Result<()> {
    let deployment = lock_deployment(tx, &key).await?;
    let rows: Vec<[Param; 3]> =
        pairs.iter().map(|(ty, attribute)| [deployment.into(), ty.into(), attribute.into()]).collect();
    let statement = "INSERT INTO sensitive_attributes (deployment, resource_type, attribute) VALUES ($1, $2, $3)
                     ON CONFLICT DO NOTHING";
    tx.execute_each(statement, &lists(&rows)).await
}
