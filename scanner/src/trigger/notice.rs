//! Reads the events of Event Grid, in either schema, and of S3, however they are wrapped. Pure.

use base64::prelude::{BASE64_STANDARD, Engine};
use blobsluice_model::names::form_decoded;
use blobsluice_model::storage::Origin;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use serde_json::value::RawValue;

/// Azure's names have 1,024 characters at most, and S3's as many bytes.
const LONGEST_NAME: usize = 3072;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// Written, deleted or renamed. `write` tells this event from a later one about the same file.
    File {
        origin: Origin,
        name: String,
        size: u64,
        write: Option<String>,
    },
    /// Renamed or deleted, with no word of the files in it.
    Folder {
        origin: Origin,
    },
    Other,
}

/// A queue's message, as JSON or as base64 of it. `None` if it holds no event of any kind.
pub fn in_message(body: &[u8]) -> Option<Vec<Notice>> {
    let json = parse(body).or_else(|| parse(&BASE64_STANDARD.decode(body.trim_ascii()).ok()?))?;
    let marks = ["eventType", "source", "Records", "Event", "Message"];
    events(&json)
        .iter()
        .any(|event| marks.iter().any(|mark| event.get(mark).is_some()))
        .then(|| in_json(&json))
}

/// An event with text that is no Unicode becomes null, and spoils no other of its batch.
pub fn parse(body: &[u8]) -> Option<Value> {
    let each = |events: Vec<&RawValue>| {
        events.iter().map(|event| serde_json::from_str::<Value>(event.get()).unwrap_or_default()).collect()
    };
    serde_json::from_slice(body).map(each).or_else(|_| serde_json::from_slice(body)).ok()
}

/// One event, or a batch.
pub fn events(json: &Value) -> &[Value] {
    json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice)
}

pub fn in_json(json: &Value) -> Vec<Notice> {
    let mut notices = Vec::new();
    for event in events(json) {
        // SNS wraps the event as text.
        let unwrapped = event["Message"].as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
        let event = unwrapped.as_ref().unwrap_or(event);
        match (event["Records"].as_array(), event["source"] == "aws.s3") {
            (Some(records), _) => notices.extend(
                records.iter().map(|record| s3(&record["s3"], &record["eventName"]).unwrap_or(Notice::Other)),
            ),
            (None, true) => {
                notices.push(s3(&event["detail"], &event["detail-type"]).unwrap_or(Notice::Other))
            }
            (None, false) => notices.extend(azure(event).unwrap_or_else(|| vec![Notice::Other])),
        }
    }
    notices
}

fn file(origin: Origin, name: String, size: &Value, marks: [&Value; 3]) -> Option<Notice> {
    // An ETag alone could come back with the content, so it needs a sequencer or an id beside it.
    let write = marks[0].is_string().then(|| marks.map(Value::to_string).concat());
    let is_name = (1..=LONGEST_NAME).contains(&name.len()) && !name.contains('\0');
    is_name.then(|| Notice::File { origin, name, size: size.as_u64().unwrap_or(0), write })
}

fn s3(detail: &Value, kind: &Value) -> Option<Notice> {
    let (object, origin) =
        (&detail["object"], Origin::S3 { bucket: detail["bucket"]["name"].as_str()?.to_owned() });
    file(
        origin,
        form_decoded(object["key"].as_str()?),
        &object["size"],
        [&object["sequencer"], kind, &object["eTag"]],
    )
}

fn azure(event: &Value) -> Option<Vec<Notice>> {
    let either = |grid: &str, cloud: &str| event[grid].as_str().or(event[cloud].as_str());
    let (kind, data) = (either("eventType", "type")?.strip_prefix("Microsoft.Storage.")?, &event["data"]);
    let account = either("topic", "source")?.rsplit('/').next()?.to_owned();
    // The subject is not encoded.
    let (container, name) = event["subject"]
        .as_str()?
        .strip_prefix("/blobServices/default/containers/")?
        .split_once("/blobs/")?;
    let origin =
        |container: &str| Origin::Azure { account: account.clone(), container: container.to_owned() };
    let place = if data["sequencer"].is_string() { &data["sequencer"] } else { &event["id"] };
    let named = |container, name: &str| {
        file(origin(container), name.to_owned(), &data["contentLength"], [place, &event["id"], &data["eTag"]])
    };
    Some(match kind {
        // The content comes later, with an event of its own.
        "BlobCreated" if matches!(data["api"].as_str(), Some("CreateFile" | "SftpCreate")) => return None,
        "BlobCreated" | "BlobDeleted" | "BlobTierChanged" => vec![named(container, name)?],
        "BlobRenamed" => {
            let path =
                data["sourceUrl"].as_str().and_then(|url| url.splitn(4, '/').nth(3)).unwrap_or_default();
            let path = percent_decode_str(path).decode_utf8_lossy();
            named(container, name)
                .into_iter()
                .chain(path.split_once('/').and_then(|(container, name)| named(container, name)))
                .collect()
        }
        "DirectoryRenamed" | "DirectoryDeleted" => vec![Notice::Folder { origin: origin(container) }],
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn names(message: impl ToString) -> Vec<String> {
        let shown = |notice| match notice {
            Notice::File { name, .. } => name,
            Notice::Folder { .. } => "folder".to_owned(),
            Notice::Other => "other".to_owned(),
        };
        in_message(message.to_string().as_bytes()).unwrap().into_iter().map(shown).collect()
    }

    fn event(kind: &str, data: Value) -> Value {
        let subject = "/blobServices/default/containers/c/blobs/a+b%20/blobs/x";
        json!({"eventType": format!("Microsoft.Storage.{kind}"), "topic": "/storageAccounts/a", "subject": subject, "data": data})
    }

    #[test]
    fn azure_names_are_taken_as_they_stand() {
        let batch = json!([
            event("BlobCreated", json!({"api": "CreateFile"})),
            7,
            event("BlobRenamed", json!({"sourceUrl": "https://a.dfs.core.windows.net/c/old%20name#1"})),
            event("DirectoryDeleted", json!(null)),
        ]);
        assert_eq!(
            names(BASE64_STANDARD.encode(batch.to_string())),
            ["other", "other", "a+b%20/blobs/x", "old name#1", "folder"]
        );
    }

    #[test]
    fn s3_keys_are_decoded_once_however_they_are_wrapped() {
        let detail = json!({"bucket": {"name": "b"}, "object": {"key": "a+b%2B%2520"}});
        let direct = json!({"Records": [{"s3": detail}]});
        for message in
            [json!({"Message": direct.to_string()}), json!({"source": "aws.s3", "detail": detail}), direct]
        {
            assert_eq!(names(message), ["a b+%20"]);
        }
        assert_eq!(names(json!({"Event": "s3:TestEvent"})), ["other"]);
        assert_eq!(in_message(b"1234"), None);
    }
}
