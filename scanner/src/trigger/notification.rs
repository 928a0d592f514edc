//! Parses storage events: Event Grid's in either schema, and S3's whether direct or through SNS or EventBridge.

use base64::prelude::{BASE64_STANDARD, Engine};
use blobsluice_model::names::form_decoded;
use blobsluice_model::storage::Origin;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use serde_json::value::RawValue;

/// In bytes. An Azure name has up to 1,024 UTF-16 characters, and an S3 name up to 1,024 bytes.
const LONGEST_NAME: usize = 3072;
/// An event of any kind that we know has at least one of these fields.
const EVENT_FIELDS: [&str; 5] = ["eventType", "source", "Records", "Event", "Message"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notification {
    /// A file was written, deleted or renamed.
    File {
        origin: Origin,
        name: String,
        size: u64,
        /// Is the same in a repeat of this event, and different in any later event about the file.
        write_id: Option<String>,
    },
    /// A folder was renamed or deleted. The files in it get no events of their own.
    Folder { origin: Origin },
    /// An event that is malformed, or of a kind that does not matter here.
    Other,
}

/// Reads a queue's message, which is JSON or base64 of JSON. Returns `None` if it holds no event of any kind.
pub fn from_message(body: &[u8]) -> Option<Vec<Notification>> {
    let json = parse_json(body).or_else(|| parse_json(&BASE64_STANDARD.decode(body.trim_ascii()).ok()?))?;
    let is_event = |value: &Value| EVENT_FIELDS.iter().any(|field| value.get(field).is_some());
    events(&json).iter().any(is_event).then(|| from_json(&json))
}

/// Parses one event or a batch. In a batch, an event with invalid Unicode becomes null, and the others are kept.
pub fn parse_json(body: &[u8]) -> Option<Value> {
    let Ok(batch) = serde_json::from_slice::<Vec<&RawValue>>(body) else {
        return serde_json::from_slice(body).ok();
    };
    Some(batch.iter().map(|event| serde_json::from_str::<Value>(event.get()).unwrap_or_default()).collect())
}

/// The events of a batch, or the single event that `json` is.
pub fn events(json: &Value) -> &[Value] {
    json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice)
}

pub fn from_json(json: &Value) -> Vec<Notification> {
    let mut notifications = Vec::new();
    for event in events(json) {
        // SNS wraps the event as text.
        let unwrapped = event["Message"].as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
        let event = unwrapped.as_ref().unwrap_or(event);
        if let Some(records) = event["Records"].as_array() {
            for record in records {
                notifications
                    .push(from_s3(&record["s3"], &record["eventName"]).unwrap_or(Notification::Other));
            }
        } else if event["source"] == "aws.s3" {
            // This is EventBridge's form.
            notifications
                .push(from_s3(&event["detail"], &event["detail-type"]).unwrap_or(Notification::Other));
        } else {
            notifications.extend(from_azure(event).unwrap_or_else(|| vec![Notification::Other]));
        }
    }
    notifications
}

/// An ETag alone does not identify a write, because it comes back when the same content is written again. So there
/// is no id without a `sequencer`, which differs for every write.
fn write_id(sequencer: &Value, detail: &Value, etag: &Value) -> Option<String> {
    sequencer.is_string().then(|| format!("{sequencer}{detail}{etag}"))
}

/// Returns `None` for a name that no store could hold.
fn file_notification(
    origin: Origin,
    name: String,
    size: &Value,
    write_id: Option<String>,
) -> Option<Notification> {
    let is_valid = (1..=LONGEST_NAME).contains(&name.len()) && !name.contains('\0');
    is_valid.then(|| Notification::File { origin, name, size: size.as_u64().unwrap_or(0), write_id })
}

fn from_s3(detail: &Value, kind: &Value) -> Option<Notification> {
    let origin = Origin::S3 { bucket: detail["bucket"]["name"].as_str()?.to_owned() };
    let object = &detail["object"];
    let name = form_decoded(object["key"].as_str()?);
    file_notification(origin, name, &object["size"], write_id(&object["sequencer"], kind, &object["eTag"]))
}

fn from_azure(event: &Value) -> Option<Vec<Notification>> {
    let field =
        |event_grid: &str, cloud_events: &str| event[event_grid].as_str().or(event[cloud_events].as_str());
    let kind = field("eventType", "type")?.strip_prefix("Microsoft.Storage.")?;
    let account = field("topic", "source")?.rsplit('/').next()?;
    let data = &event["data"];
    // The name in the subject is not percent-encoded.
    let subject = event["subject"].as_str()?;
    let (container, name) =
        subject.strip_prefix("/blobServices/default/containers/")?.split_once("/blobs/")?;
    let origin =
        |container: &str| Origin::Azure { account: account.to_owned(), container: container.to_owned() };
    let sequencer = if data["sequencer"].is_string() { &data["sequencer"] } else { &event["id"] };
    let file = |container: &str, name: &str| {
        let write_id = write_id(sequencer, &event["id"], &data["eTag"]);
        file_notification(origin(container), name.to_owned(), &data["contentLength"], write_id)
    };
    match kind {
        // These create an empty file. Its content comes later, with an event of its own.
        "BlobCreated" if matches!(data["api"].as_str(), Some("CreateFile" | "SftpCreate")) => None,
        "BlobCreated" | "BlobDeleted" | "BlobTierChanged" => Some(vec![file(container, name)?]),
        "BlobRenamed" => {
            let old_file = data["sourceUrl"].as_str().and_then(|url| {
                // The path follows the third slash of `https://HOST/CONTAINER/NAME`.
                let path = percent_decode_str(url.splitn(4, '/').nth(3)?).decode_utf8_lossy();
                let (old_container, old_name) = path.split_once('/')?;
                file(old_container, old_name)
            });
            Some([file(container, name), old_file].into_iter().flatten().collect())
        }
        "DirectoryRenamed" | "DirectoryDeleted" => {
            Some(vec![Notification::Folder { origin: origin(container) }])
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn names(message: impl ToString) -> Vec<String> {
        let describe = |notification| match notification {
            Notification::File { name, .. } => name,
            Notification::Folder { .. } => "folder".to_owned(),
            Notification::Other => "other".to_owned(),
        };
        from_message(message.to_string().as_bytes()).unwrap().into_iter().map(describe).collect()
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
        assert_eq!(from_message(b"1234"), None);
    }
}
