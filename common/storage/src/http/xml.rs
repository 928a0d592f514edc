//! The XML replies of storage services, read without trimming any name.

use blobsluice_model::{Fault, Result};
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::Event;

pub struct Element<'a> {
    /// From below the root, such as `/Blobs/Blob/Name`.
    pub path: &'a str,
    /// The text after its last child.
    pub text: &'a str,
    /// Azure percent-encodes text that XML cannot hold, and says so.
    pub is_encoded: bool,
}

/// Visits each element as it ends. A reply that is cut short, or is another document, is a fault and never an
/// empty listing.
pub fn walk(body: &[u8], root: &str, mut visit: impl FnMut(Element<'_>)) -> Result<()> {
    let odd = |cause: &dyn std::fmt::Display| {
        Fault::passing(format!("the service's reply is no {root}: {cause}")).with_remedy("check `endpoint`")
    };
    let mut reader = quick_xml::Reader::from_str(str::from_utf8(body).map_err(|error| odd(&error))?);
    reader.config_mut().expand_empty_elements = true;
    let (mut path, mut text, mut is_encoded, mut is_inside) = (String::new(), String::new(), false, false);
    loop {
        match reader.read_event().map_err(|error| odd(&error))? {
            Event::Start(start) if is_inside => {
                path.extend(["/", start.local_name().as_ref()]);
                is_encoded = start.attributes_raw().contains("Encoded=\"true\"");
                text.clear();
            }
            Event::Start(start) if root.is_empty() || start.local_name().as_ref() == root => is_inside = true,
            Event::Text(more) => text += &more,
            Event::CData(more) => text += &more,
            Event::GeneralRef(name) => match name.resolve_char_ref().map_err(|error| odd(&error))? {
                Some(character) => text.push(character),
                None => text += resolve_xml_entity(&name).ok_or_else(|| odd(&"an unknown entity"))?,
            },
            Event::End(_) => {
                let Some(parent) = path.rfind('/') else { return Ok(()) };
                visit(Element { path: &path, text: &text, is_encoded });
                path.truncate(parent);
                text.clear();
            }
            Event::Start(_) | Event::Eof => return Err(odd(&"it is cut short, or something else")),
            _ => {}
        }
    }
}

/// The text of the first element whose path ends so.
pub fn first(body: &[u8], ending: &str) -> Option<String> {
    let mut found = None;
    walk(body, "", |element| {
        if found.is_none() && element.path.ends_with(ending) {
            found = Some(element.text.to_owned());
        }
    })
    .ok()?;
    found
}
