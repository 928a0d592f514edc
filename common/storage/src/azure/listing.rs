//! A page of List Blobs or List Containers.

use std::collections::BTreeMap;

use blobsluice_config::Include;
use blobsluice_model::Result;
use blobsluice_model::digest::digest;
use blobsluice_model::file::{FileVersion, Labels, ObjectName};
use blobsluice_model::storage::Listed;
use percent_encoding::percent_decode_str;

use crate::http::object::{http_date, unquoted};
use crate::http::xml::{self, Element};

#[derive(Default)]
pub struct Page {
    pub blobs: Vec<Blob>,
    pub folders: Vec<String>,
    pub containers: Vec<String>,
    pub next_marker: String,
}

pub struct Blob {
    pub listed: Listed,
    pub labels: Labels,
    pub appends: bool,
}

#[derive(Default)]
struct Draft {
    object: ObjectName,
    version: FileVersion,
    metadata: BTreeMap<String, String>,
    tags: BTreeMap<String, String>,
    tag: (String, String),
    is_folder: bool,
    appends: bool,
}

impl Page {
    pub fn parse(body: &[u8], include: &[Include]) -> Result<Self> {
        let (mut page, mut draft) = (Self::default(), Draft::default());
        xml::walk(body, "EnumerationResults", |element| match element.path {
            "/NextMarker" => page.next_marker = element.text.to_owned(),
            "/Containers/Container/Name" => page.containers.push(element.text.to_owned()),
            "/Blobs/BlobPrefix/Name" => page.folders.push(name_in(&element)),
            "/Blobs/Blob" => page.blobs.extend(std::mem::take(&mut draft).finish(include)),
            path => path
                .strip_prefix("/Blobs/Blob/")
                .into_iter()
                .for_each(|path| draft.add(path, &element, include)),
        })?;
        Ok(page)
    }
}

fn name_in(&Element { text, is_encoded, .. }: &Element<'_>) -> String {
    if is_encoded { percent_decode_str(text).decode_utf8_lossy().into_owned() } else { text.to_owned() }
}

impl Draft {
    fn add(&mut self, path: &str, element @ &Element { text, .. }: &Element<'_>, include: &[Include]) {
        match path {
            "Name" => self.object.name = name_in(element),
            // The id is the query that names it. A snapshot also bears the version that it was taken of.
            "Snapshot" if !text.is_empty() => self.object.version_id = format!("snapshot={text}"),
            "VersionId"
                if !text.is_empty()
                    && self.object.version_id.is_empty()
                    && include.contains(&Include::Versions) =>
            {
                self.object.version_id = format!("versionid={text}");
            }
            "Properties/Etag" => self.version.etag = unquoted(text),
            "Properties/Last-Modified" => self.version.modified_at = http_date(text),
            "Properties/Content-Length" => self.version.size = text.parse().unwrap_or_default(),
            "Properties/BlobType" => self.appends = text == "AppendBlob",
            "Properties/ResourceType" => self.is_folder |= text == "directory",
            "Tags/TagSet/Tag/Key" => self.tag.0 = text.to_owned(),
            "Tags/TagSet/Tag/Value" => self.tag.1 = text.to_owned(),
            "Tags/TagSet/Tag" => self.tags.extend([std::mem::take(&mut self.tag)]),
            _ => {
                if let Some(name) = path.strip_prefix("Metadata/") {
                    self.is_folder |=
                        name.eq_ignore_ascii_case("hdi_isfolder") && text.eq_ignore_ascii_case("true");
                    self.metadata.insert(name.to_owned(), text.to_owned());
                }
            }
        }
    }

    fn finish(mut self, include: &[Include]) -> Option<Blob> {
        let json = |what, pairs: BTreeMap<_, _>| {
            include.contains(&what).then(|| serde_json::Value::from_iter(pairs).to_string())
        };
        let labels =
            Labels { metadata: json(Include::Metadata, self.metadata), tags: json(Include::Tags, self.tags) };
        if labels != Labels::default() {
            self.version.labels =
                digest([&labels.metadata, &labels.tags].map(|it| it.as_deref().unwrap_or_default()));
        }
        let is_file = !self.is_folder && !self.object.name.ends_with('/');
        is_file.then_some(Blob {
            listed: Listed { object: self.object, version: self.version },
            labels,
            appends: self.appends,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_taken_as_they_are_and_folders_left_out() {
        let body = "\u{feff}<?xml version=\"1.0\"?><EnumerationResults><Blobs>\
            <Blob><Name> a//b&amp;%20 </Name></Blob><BlobPrefix><Name>d/</Name></BlobPrefix>\
            <Blob><Name Encoded=\"true\">c%EF%BF%BE</Name></Blob><Blob><Name>e/</Name></Blob>\
            <Blob><Name>f</Name><Properties><ResourceType>directory</ResourceType></Properties></Blob>\
            </Blobs><NextMarker/></EnumerationResults>";
        let page = Page::parse(body.as_bytes(), &[]).unwrap();
        assert_eq!(
            page.blobs.iter().map(|blob| &blob.listed.object.name).collect::<Vec<_>>(),
            [" a//b&%20 ", "c\u{fffe}"]
        );
        assert!((0..body.len()).all(|cut| Page::parse(&body.as_bytes()[..cut], &[]).is_err()));
        assert!(Page::parse(b"<html></html>", &[]).is_err());
    }
}
