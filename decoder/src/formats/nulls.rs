//! The texts that mean NULL in a format without types.

use blobsluice_config::Rule;

use crate::typing::Value;

#[derive(Clone, Copy, Default)]
pub struct Nulls<'a> {
    /// `null_value`, or else the empty text.
    usual: &'a str,
    /// The rule, if it has `null_values`.
    rule: Option<&'a Rule>,
}

impl<'a> Nulls<'a> {
    pub fn of(rule: &'a Rule) -> Self {
        let usual = rule.null_value.as_deref().unwrap_or_default();
        Self { usual, rule: Some(rule).filter(|rule| !rule.null_values.is_empty()) }
    }

    #[inline]
    pub fn has(self, text: &str) -> bool {
        text == self.usual || self.rule.is_some_and(|rule| rule.lists_as_null(text))
    }

    #[inline]
    pub fn value(self, text: &str) -> Value<'_> {
        if self.has(text) { Value::Null } else { Value::Loose(text) }
    }
}
