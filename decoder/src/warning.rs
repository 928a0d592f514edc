//! A warning, with the changes to its file's rule that would settle it.

use blobsluice_model::report::Fix;

#[derive(Clone, Debug)]
pub struct Warning {
    pub text: String,
    /// Alternatives, of which only someone who knows the data can choose one.
    pub fixes: Vec<Fix>,
}

impl Warning {
    pub fn new(text: String, fixes: impl IntoIterator<Item = Fix>) -> Self {
        Self { text, fixes: fixes.into_iter().collect() }
    }
}

impl From<String> for Warning {
    fn from(text: String) -> Self {
        Self::new(text, [])
    }
}

impl From<&String> for Warning {
    fn from(text: &String) -> Self {
        text.clone().into()
    }
}

pub fn date_orders() -> Vec<Fix> {
    ["dmy", "mdy"].map(|order| Fix::of_rule("date_order", order)).into()
}

pub fn separators() -> Vec<Fix> {
    [".", ","].map(|separator| Fix::of_rule("decimal_separator", separator)).into()
}
