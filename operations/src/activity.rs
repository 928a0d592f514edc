//! The coordinator's record of what a pipeline has committed lately, which the ledger keeps as a text.

use blobsluice_model::Result;
use blobsluice_model::load::PropertySwap;

use crate::operator::Operator;

const PROPERTY: &str = "activity";

impl Operator {
    pub(crate) async fn read_activity(&self) -> Result<Option<String>> {
        self.loader.property(PROPERTY).await
    }

    /// If another coordinator's record comes first, that stays: it tells of the same loads.
    pub(crate) async fn keep_activity(&self, record: String) -> Result<bool> {
        let expected = self.read_activity().await?;
        let swap =
            PropertySwap { name: PROPERTY.to_owned(), expected, value: Some(record), alerts: Vec::new() };
        self.loader.swap_property(swap).await
    }
}
