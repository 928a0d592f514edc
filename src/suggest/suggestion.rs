//! The steps from a listing to rules that have been tried out.

use blobsluice_model::Result;

use super::rules::{self, Rule};
use super::sampling::Sampler;
use super::tables;

/// Also gives notes on the files that cannot be read, or that no rule takes.
pub async fn suggest(sampler: &Sampler<'_>) -> Result<(Vec<Rule>, Vec<String>)> {
    let listing = sampler.list().await?;
    let (samples, mut notes) = sampler.sample(&listing).await?;
    let mut rules = rules::for_tables(&tables::group(samples), &listing, sampler.folder);
    if !rules.is_empty() {
        notes.extend(sampler.try_out(&mut rules, &listing).await?);
    }
    Ok((rules, notes))
}
