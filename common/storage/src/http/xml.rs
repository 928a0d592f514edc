//! Reads the XML responses of storage services. Text is never trimmed, because a name may begin or end with a space.

use std::fmt::Display;

use blobsluice_model::{Fault, Result};
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::Event;

pub struct Element<'a> {
    /// The element's path without the root element, such as `/Blobs/Blob/Name`.
    pub path: &'a str,
    /// The element's text. If it has children, only the text after the last of them.
    pub text: &'a str,
    /// Whether it has `Encoded="true"`, which Azure sets when it percent-encodes text that XML cannot hold.
    pub is_encoded: bool,
}

/// Visits each element below `root` as the element ends. A document that is cut short or has another root is a
/// fault, so that it cannot pass for an empty listing.
pub fn walk(body: &[u8], root: &str, visit: impl FnMut(Element<'_>)) -> Result<()> {
    walk_document(body, Some(root), visit).map_err(|cause| {
        Fault::passing(format!("the service's response is not a valid {root} document: {cause}"))
            .with_remedy("check `endpoint`")
    })
}

/// The text of the first element whose path ends with `path_suffix`, in a document with any root.
pub fn first(body: &[u8], path_suffix: &str) -> Option<String> {
    let mut found = None;
    let visit = |element: Element<'_>| {
        if found.is_none() && element.path.ends_with(path_suffix) {
            found = Some(element.text.to_owned());
        }
    };
    walk_document(body, None, visit).ok()?;
    found
}

fn walk_document(body: &[u8], root: Option<&str>, mut visit: impl FnMut(Element<'_>)) -> Result<(), String> {
    let mut reader = quick_xml::Reader::from_str(str::from_utf8(body).map_err(describe)?);
    reader.config_mut().expand_empty_elements = true;
    let mut path = String::new();
    let mut text = String::new();
    let mut is_encoded = false;
    let mut is_inside_root = false;
    loop {
        match reader.read_event().map_err(describe)? {
            Event::Start(start) if is_inside_root => {
                path.extend(["/", start.local_name().as_ref()]);
                is_encoded = start.attributes_raw().contains("Encoded=\"true\"");
                text.clear();
            }
            Event::Start(start) if root.is_none_or(|root| start.local_name().as_ref() == root) => {
                is_inside_root = true;
            }
            Event::Start(_) => return Err("it has another root element".to_owned()),
            Event::Text(more) => text += &more,
            Event::CData(more) => text += &more,
            Event::GeneralRef(name) => match name.resolve_char_ref().map_err(describe)? {
                Some(character) => text.push(character),
                None => text += resolve_xml_entity(&name).ok_or("it has an unknown entity")?,
            },
            Event::End(_) => {
                let Some(parent_length) = path.rfind('/') else { return Ok(()) };
                visit(Element { path: &path, text: &text, is_encoded });
                path.truncate(parent_length);
                text.clear();
            }
            Event::Eof => return Err("it is cut short, or is not XML".to_owned()),
            _ => {}
        }
    }
}

fn describe(error: impl Display) -> String {
    error.to_string()
}
