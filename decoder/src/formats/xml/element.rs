//! One element of a record, and the columns or JSON that it becomes.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use blobsluice_model::Fault;
use indexmap::IndexMap;
use quick_xml::XmlVersion;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesStart, Event};
use quick_xml::name::{NamespaceResolver, QName, ResolveResult};

use super::events::malformed;
use crate::formats::named_fields::NamedFields;
use crate::formats::nulls::Nulls;
use crate::formats::row::{Row, write_array, write_object};
use crate::halt::Halt;
use crate::sink::Sink;
use crate::typing::Value;

const OWN_TEXT: &str = "_text";
const SCHEMA_INSTANCE: &str = "http://www.w3.org/2001/XMLSchema-instance";

#[derive(Default)]
pub struct Element {
    /// Its namespace and its name, as `key_of` gives them. An attribute's starts with `@`.
    key: String,
    text: String,
    is_nil: bool,
    /// The element's attributes, and then its children.
    parts: Vec<Element>,
}

impl Element {
    pub fn new(start: &BytesStart<'_>, namespaces: &NamespaceResolver) -> Result<Self, Fault> {
        let key = key_of(start.name(), &namespaces.resolve_element(start.name()).0);
        let mut element = Self { key, ..Self::default() };
        for attribute in start.attributes() {
            let attribute = attribute.map_err(malformed)?;
            let text = attribute.normalized_value(XmlVersion::Implicit1_0).map_err(malformed)?.into_owned();
            let (namespace, name) = namespaces.resolve_attribute(attribute.key);
            let is_of_schemas =
                matches!(namespace, ResolveResult::Bound(it) if it.into_inner() == SCHEMA_INSTANCE);
            if attribute.key.as_ref() == "xsi:nil" || (is_of_schemas && name.as_ref() == "nil") {
                element.is_nil = text == "true" || text == "1";
            } else if attribute.key.as_namespace_binding().is_none() {
                let key = format!("@{}", key_of(attribute.key, &namespace));
                element.parts.push(Self { key, text, ..Self::default() });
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
    pub fn fill(
        &self,
        row: &mut Row,
        keys: &mut NamedFields,
        record: u64,
        sink: &mut Sink,
    ) -> Result<(), Halt> {
        let nulls = Nulls::of(sink.rule());
        let value = |text| nulls.value(text);
        for (key, group) in self.grouped(|part| &part.key) {
            let (known, name) = (keys.len(), group[0].name());
            let field = keys.field(key, name, record, sink)?;
            if field == known && (0..known).any(|other| sink.name_of(other) == name) {
                sink.warn_once("namesakes", || {
                    format!(
                        "record {record}: two attributes or elements of different kinds or namespaces are called \
                         {name}. They get columns in the order in which each file first shows them, and a file \
                         that has only one of them feeds the first column, so compare those columns between files"
                    )
                });
            }
            if let Some(inner) = group.iter().find_map(|element| element.inner_namesake()) {
                sink.warn_once("inner namesakes", || {
                    format!(
                        "record {record}: in column {name}, two attributes or elements of different kinds or \
                         namespaces are called {inner}, and the JSON has their values in one array"
                    )
                });
            }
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

    /// A name that two different things within this element share.
    fn inner_namesake(&self) -> Option<&str> {
        let mut keys = HashMap::new();
        self.parts.iter().find_map(|part| {
            let is_namesake = *keys.entry(part.name()).or_insert(&part.key) != &part.key;
            if is_namesake { Some(part.name()) } else { part.inner_namesake() }
        })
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

/// A prefix is only a file's own word for a namespace, so the key has the namespace instead. It has a digest of it,
/// since every element of a record keeps a key.
fn key_of(name: QName<'_>, namespace: &ResolveResult<'_>) -> String {
    match namespace {
        ResolveResult::Bound(namespace) => {
            let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(namespace.into_inner());
            format!("{hash:x}:{}", name.local_name().as_ref())
        }
        ResolveResult::Unbound | ResolveResult::Unknown(_) => name.as_ref().to_owned(),
    }
}

fn write_group(group: &[&Element], out: &mut Vec<u8>) {
    match group {
        [only] => only.write_json(out),
        several => write_array(out, several, |out, element| element.write_json(out)),
    }
}
