//! The URL of a Delta Destination.

use std::path::PathBuf;

use percent_encoding::percent_decode_str;

use crate::mistake::Mistake;

/// Where the Delta tables lie. A `path` is not encoded, and is empty or ends in `/`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LakeUrl {
    Folder(PathBuf),
    Azure { container: String, path: String },
    S3 { bucket: String, path: String },
}

impl LakeUrl {
    /// The key in a mistake is relative to the Destination. It never quotes the URL, which may hold a stray secret.
    pub fn parse(url: &str) -> Result<Self, Mistake> {
        let place = url.strip_prefix("delta:").unwrap_or_default();
        if place.is_empty() || place.starts_with("//") {
            return Err(malformed("the URL names no folder, container or bucket"));
        }
        let Some((scheme, rest)) = place.split_once("://") else { return Ok(Self::Folder(place.into())) };
        if !matches!(scheme, "az" | "s3") {
            return Err(malformed("Delta tables cannot be written to this kind of URL"));
        }
        if rest.contains('?') || rest.split('/').next().is_some_and(|name| name.contains('@')) {
            let cause = "the URL takes no account, credentials or options";
            return Err(Mistake::new("url", cause, "put them under `destination.storage`"));
        }
        let rest = percent_decode_str(rest).decode_utf8().map_err(|_| malformed("the path is not UTF-8"))?;
        let (name, path) = rest.split_once('/').unwrap_or((&rest, ""));
        if name.is_empty() {
            return Err(malformed("the URL names no container or bucket"));
        }
        if path.split('/').any(|part| part == "." || part == "..") {
            return Err(malformed("the path has `.` or `..` as a folder"));
        }
        let path = path.split('/').filter(|part| !part.is_empty()).flat_map(|part| [part, "/"]).collect();
        Ok(match scheme {
            "az" => Self::Azure { container: name.to_owned(), path },
            _ => Self::S3 { bucket: name.to_owned(), path },
        })
    }
}

fn malformed(cause: &str) -> Mistake {
    Mistake::new("url", cause, "write delta:FOLDER, delta:az://CONTAINER/PATH or delta:s3://BUCKET/PATH")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_its_place_with_a_plain_path() {
        let parse = |url| LakeUrl::parse(url).unwrap();
        assert_eq!(parse("delta:a%20b/c"), LakeUrl::Folder("a%20b/c".into()));
        assert_eq!(parse("delta:s3://b"), LakeUrl::S3 { bucket: "b".into(), path: String::new() });
        assert_eq!(
            parse("delta:az://c//a%20b%2Fd/"),
            LakeUrl::Azure { container: "c".into(), path: "a b/d/".into() }
        );
    }

    #[test]
    fn a_wrong_url_is_refused_without_being_quoted() {
        for url in ["", "//x", "gs://b", "az://", "az://c/a/../b", "az://c?sig=hunter2", "s3://k:hunter2@b"] {
            let mistake = LakeUrl::parse(&format!("delta:{url}")).unwrap_err();
            assert!(!mistake.to_string().contains("hunter2"), "{mistake}");
        }
    }
}
