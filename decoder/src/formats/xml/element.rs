//! One element of a record, and the columns or JSON that it becomes.

use blobsluice_model::Fault;
use indexmap::IndexMap;
use quick_xml::XmlVersion;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesStart, Event};

use super::events::malformed;
use crate::formats::row::{Keys, Row, write_array, write_object};
use crate::read::{Halt, Sink};
use crate::typing::Value;

const OWN_TEXT: &str = "_text";

#[derive(Default)]
pub struct Element {
    /// With its prefix. An attribute's starts with `@`.
    key: String,
    text: String,
    is_nil: bool,
    /// Attributes first.
    parts: Vec<Element>,
}

impl Element {
    pub fn new(start: &BytesStart<'_>) -> Result<Self, Fault> {
        let mut element = Self { key: start.name().as_ref().to_owned(), ..Self::default() };
        for attribute in start.attributes() {
            let attribute = attribute.map_err(malformed)?;
            let text = attribute.normalized_value(XmlVersion::Implicit1_0).map_err(malformed)?.into_owned();
            match attribute.key.as_ref() {
                "xsi:nil" => element.is_nil = text == "true" || text == "1",
                _ if attribute.key.as_namespace_binding().is_some() => {}
                name => element.parts.push(Self { key: format!("@{name}"), text, ..Self::default() }),
            }
        }
        Ok(element)
    }

    pub fn adopt(&mut self, child: Self) {
        self.parts.push(child);
    }

    pub fn add_text(&mut self, event: &Event<'_>) -> Result<(), Fault> {
        match event {
            Event::Text(text) => self.text += &text.xml10_content(),
            Event::CData(text) => self.text += &text.xml10_content(),
            Event::GeneralRef(name) if name.is_char_ref() => {
                // NUL is refused as a reference, and is to be a bad row like any other NUL.
                let is_nul = name.trim_start_matches(['#', 'x']).parse() == Ok(0);
                self.text.extend(if is_nul {
                    Some('\0')
                } else {
                    name.resolve_char_ref().map_err(malformed)?
                });
            }
            Event::GeneralRef(name) => {
                self.text += resolve_xml_entity(name).ok_or_else(|| {
                    let cause = format!(
                        "the entity `&{};` is not one of XML's own, and no other is expanded",
                        &**name
                    );
                    Fault::bad_file(cause, "have the file written with the characters themselves")
                })?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Gives `row` a value for each attribute and each kind of child.
    pub fn fill(&self, row: &mut Row, keys: &mut Keys, record: u64, sink: &mut Sink) -> Result<(), Halt> {
        let null = sink.rule().null_value.as_deref().unwrap_or_default();
        let value = |text| if text == null { Value::Null } else { Value::Loose(text) };
        for (key, group) in self.grouped(|part| &part.key) {
            let field = keys.field(key, group[0].name(), record, sink)?;
            match group[..] {
                [only] if only.is_nil && only.parts.is_empty() => row.push(field, Value::Null),
                [only] if only.parts.is_empty() => row.push(field, value(&only.text)),
                _ => row.push_json(field, |_, out| write_group(&group, out)),
            }
        }
        if let Some(text) = self.own_text() {
            row.push(keys.field("#text", OWN_TEXT, record, sink)?, value(text));
        }
        Ok(())
    }

    fn name(&self) -> &str {
        self.key.rsplit(['@', ':']).next().unwrap_or_default()
    }

    /// Between child elements, the spaces around it only lay the file out.
    fn own_text(&self) -> Option<&str> {
        let has_children = self.parts.last().is_some_and(|part| !part.key.starts_with('@'));
        let trimmed = self.text.trim();
        (!trimmed.is_empty()).then_some(if has_children { trimmed } else { &self.text })
    }

    fn grouped<'a>(&'a self, by: impl Fn(&'a Self) -> &'a str) -> IndexMap<&'a str, Vec<&'a Self>> {
        let mut groups: IndexMap<_, Vec<_>> = IndexMap::with_capacity(self.parts.len().min(64));
        self.parts.iter().for_each(|part| groups.entry(by(part)).or_default().push(part));
        groups
    }

    fn write_json(&self, out: &mut Vec<u8>) {
        if self.parts.is_empty() {
            return if self.is_nil { Value::Null } else { Value::Text(&self.text) }.write_json(out);
        }
        let text = self.own_text().map(|text| Self { text: text.to_owned(), ..Self::default() });
        let mut groups = self.grouped(Self::name);
        text.iter().for_each(|text| groups.entry(OWN_TEXT).or_default().push(text));
        write_object(out, groups, |out, group| write_group(&group, out));
    }
}

fn write_group(group: &[&Element], out: &mut Vec<u8>) {
    match group {
        [only] => only.write_json(out),
        several => write_array(out, several, |out, element| element.write_json(out)),
    }
}
