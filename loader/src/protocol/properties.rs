//! Compare-and-set on the ledger's properties.

use blobsluice_model::load::PropertySwap;

use super::locks;
use crate::error::Result;
use crate::transactional::Session;

/// Returns whether the property was as expected. The caller commits.
pub async fn swap(session: &mut dyn Session, pipeline: &str, swap: &PropertySwap) -> Result<bool> {
    session.lock(&locks::exclusive(locks::property(pipeline, &swap.name))).await?;
    if session.property(&swap.name).await? != swap.expected {
        return Ok(false);
    }
    session.put_property(&swap.name, swap.value.as_deref()).await?;
    swap.alerts.iter().for_each(|alert| session.raise(alert.clone()));
    Ok(true)
}
