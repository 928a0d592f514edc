//! Adapts tracing-subscriber's JSON to the fields that docs/operations.md promises.

use std::fmt;

use chrono::{SecondsFormat, Utc};
use serde_json::{Map, Value};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::{self, Writer};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

/// The library would write `timestamp` for `time`, and `WARN` for `warning`. It would also leave a span's `pipeline`
/// inside `spans`.
pub struct JsonFormat;

impl<S, N> FormatEvent<S, N> for JsonFormat
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let library_format =
            format::json().flatten_event(true).with_current_span(false).with_target(false).without_time();
        let mut text = String::new();
        library_format.format_event(context, Writer::new(&mut text), event)?;
        let mut object: Map<String, Value> = serde_json::from_str(&text).map_err(|_| fmt::Error)?;

        let level = match *event.metadata().level() {
            Level::ERROR => "error",
            Level::WARN => "warning",
            Level::INFO => "info",
            _ => "debug",
        };
        object.insert("level".to_owned(), level.into());
        object.insert("time".to_owned(), Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true).into());
        let mut spans = object.get("spans").and_then(Value::as_array).into_iter().flatten();
        if let Some(pipeline) = spans.find_map(|span| span.get("pipeline")).cloned() {
            object.entry("pipeline").or_insert(pipeline);
        }
        writeln!(out, "{}", Value::Object(object))
    }
}
