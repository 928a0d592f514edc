//! The body of a message, in each receiver's format. It does no I/O.

use blobsluice_config::MessageFormat;
use blobsluice_model::alert::AlertEvent;
use blobsluice_model::digest::digest;
use blobsluice_model::report::counted;
use serde_json::{Value, json};

use crate::batch::Group;

/// With the length of each, this keeps a message within what Slack and Teams take.
const SHOWN_ITEMS: usize = 10;
const LINE_BYTES: usize = 280;

pub fn body(format: MessageFormat, pipeline: &str, group: &Group) -> Value {
    let mut lines = vec![format!("{pipeline}: {}", title(group))];
    let shown = group.items.iter().take(SHOWN_ITEMS);
    lines.extend(shown.map(|item| one_line(&format!("{}: {}", item.subject, item.detail))));
    let more = group.count - (lines.len() as u64 - 1);
    lines.extend((more > 0).then(|| format!("and {more} more")));
    let mut body = wrapped(format, &group.event.to_string(), pipeline, &lines);
    if format == MessageFormat::Json {
        body["count"] = group.count.into();
        body["id"] = digest([pipeline, &group.first.to_string(), &lines.concat()]).into();
        let files: Vec<_> =
            group.items.iter().filter(|item| item.is_file).map(|item| &item.subject).collect();
        if !files.is_empty() {
            body["files"] = json!(files);
        }
    }
    body
}

pub fn test_body(format: MessageFormat, pipeline: &str) -> Value {
    wrapped(format, "test", pipeline, &[format!("{pipeline}: this is a test of its alerts")])
}

fn title(group: &Group) -> String {
    match group.event {
        AlertEvent::Failed => format!("{} failed", counted(group.count, "file")),
        AlertEvent::Loaded => format!("{} loaded", counted(group.count, "file")),
        AlertEvent::Late => format!("{} late", counted(group.count, "sender")),
        AlertEvent::SchemaChange => format!("{} to tables", counted(group.count, "change")),
        AlertEvent::Stopped => "stopped".to_owned(),
        AlertEvent::Recovered => format!("{} recovered", group.count),
    }
}

/// A name with a line break in it must not pass for two items.
fn one_line(text: &str) -> String {
    let end = text.floor_char_boundary(LINE_BYTES);
    text[..end].replace(char::is_control, " ") + if end < text.len() { "…" } else { "" }
}

/// Slack and Teams each get the lines in the one element that reads no markup.
fn wrapped(format: MessageFormat, event: &str, pipeline: &str, lines: &[String]) -> Value {
    let text = lines.join("\n");
    match format {
        MessageFormat::Json => json!({"event": event, "pipeline": pipeline, "text": text}),
        MessageFormat::Slack => {
            let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            json!({"text": text, "mrkdwn": false, "parse": "none", "unfurl_links": false, "unfurl_media": false})
        }
        MessageFormat::Teams => {
            let block =
                |line| json!({"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": line}]});
            let card = json!({"type": "AdaptiveCard", "version": "1.2", "body": Vec::from_iter(lines.iter().map(block))});
            json!({"type": "message", "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}]})
        }
    }
}

#[cfg(test)]
mod tests {
    use blobsluice_model::alert::AlertItem;

    use super::*;

    #[test]
    fn a_file_s_name_is_no_markup() {
        let group = Group::of(AlertEvent::Failed, AlertItem::of_file("<!channel> [a](b)\n&.csv", "cut"));
        let slack = body(MessageFormat::Slack, "p", &group);
        assert_eq!(slack["text"], "p: 1 file failed\n&lt;!channel&gt; [a](b) &amp;.csv: cut");
        assert_eq!(slack["mrkdwn"], false);
        let teams = body(MessageFormat::Teams, "p", &group);
        let run = &teams["attachments"][0]["content"]["body"][1]["inlines"][0];
        assert_eq!(*run, json!({"type": "TextRun", "text": "<!channel> [a](b) &.csv: cut"}));
    }
}
