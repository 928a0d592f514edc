//! XML. A record's attributes and child elements are its columns. No entity is ever fetched or defined.

mod element;
mod events;

use blobsluice_model::Fault;
use quick_xml::events::Event;
use quick_xml::name::NamespaceResolver;

use self::element::Element;
use self::events::{Events, malformed};
use super::named_fields::NamedFields;
use super::reader::Reader;
use super::row::Row;
use crate::halt::Halt;
use crate::rejects::RAW_BYTES;
use crate::sink::Sink;
use crate::unpack::Content;

pub struct Xml;

impl Reader for Xml {
    fn read(&self, content: Content<'_>, sink: &mut Sink) -> Result<(), Halt> {
        let choice = sink.rule().records.as_deref().unwrap_or("children");
        let mut events = Events::new(content, sink);
        let (mut buffer, mut keys, mut row) = (Vec::new(), NamedFields::default(), Row::default());
        let (mut depth, mut count, mut has_children) = (0usize, 0, false);
        let mut record: Option<Record> = None;
        loop {
            let (event, clipped) = events.next(&mut buffer)?;
            match &event {
                Event::Start(start) => {
                    let is_record = match choice {
                        "document" => depth == 0,
                        "children" => depth == 1,
                        name => [start.name().as_ref(), start.local_name().as_ref()].contains(&name),
                    };
                    if is_record {
                        record.get_or_insert_with(|| Record { depth, ..Record::default() });
                    }
                    (has_children, depth) = (has_children || depth > 0, depth + 1);
                }
                Event::End(_) => depth = depth.saturating_sub(1),
                Event::Text(text) if depth == 0 && !text.trim().is_empty() => {
                    return Err(events.at_line(malformed("there is text outside the root element")).into());
                }
                Event::Eof if depth > 0 => {
                    return Err(events.at_line(malformed("the file ends inside an element")).into());
                }
                Event::Eof => break,
                _ => {}
            }
            if let Some(open) = &mut record {
                open.add(&event, clipped, events.namespaces(), sink)
                    .map_err(|fault| events.at_line(fault))?;
            }
            if let Some(whole) = record.take_if(|record| record.depth == depth) {
                count += 1;
                let raw = String::from_utf8_lossy(&whole.raw);
                match whole.flaw {
                    Some(reason) => sink.reject(count, &reason, &raw)?,
                    None => {
                        whole
                            .open
                            .iter()
                            .try_for_each(|element| element.fill(&mut row, &mut keys, count, sink))?;
                        row.send(sink, count, Some(&raw))?;
                    }
                }
            }
        }
        if count == 0 && has_children {
            sink.warn_once("no records", || format!("the file has no element `{choice}`; check `records`"));
        }
        Ok(())
    }
}

#[derive(Default)]
struct Record {
    /// How many elements lie around it.
    depth: usize,
    /// The record's own element, and those within it that have not ended.
    open: Vec<Element>,
    raw: Vec<u8>,
    size: usize,
    flaw: Option<String>,
}

impl Record {
    fn add(
        &mut self,
        event: &Event<'_>,
        clipped: bool,
        namespaces: &NamespaceResolver,
        sink: &Sink,
    ) -> Result<(), Fault> {
        if self.raw.len() <= RAW_BYTES {
            quick_xml::Writer::new(&mut self.raw).write_event(event.borrow()).map_err(Fault::bug)?;
        }
        self.size += event.len() + 2;
        let deepest = sink.limits().nesting;
        if self.flaw.is_some() {
            return Ok(());
        } else if clipped || self.size > sink.record_limit() {
            self.flaw = Some(sink.oversize());
        } else if let Event::Start(start) = event {
            self.open.push(Element::new(start, namespaces)?);
            self.flaw = (self.open.len() > deepest).then(|| crate::typing::too_deep(deepest));
        } else if let Event::End(_) = event {
            if let [.., parent, child] = &mut self.open[..] {
                parent.adopt(std::mem::take(child));
                self.open.pop();
            }
        } else if let Some(innermost) = self.open.last_mut() {
            innermost.add_text(event)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
