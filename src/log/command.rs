//! Formats a command's messages as a compiler does:
//!
//! ```text
//! error: unknown key `delimeter`
//!   --> shop.yaml:7:5, in `rules[0]`
//!   help: did you mean `delimiter`?
//! ```

use std::fmt;

use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

use super::terminal::escape_controls;

/// It shows no spans, since a command works on one pipeline.
pub struct CommandFormat;

impl<S, N> FormatEvent<S, N> for CommandFormat
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, _: &FmtContext<'_, S, N>, mut out: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let mut fields = ShownFields::default();
        event.record(&mut fields);
        match *event.metadata().level() {
            Level::ERROR => write!(out, "error: ")?,
            Level::WARN => write!(out, "warning: ")?,
            Level::INFO => {}
            _ => write!(out, "debug: ")?,
        }
        if let Some(file) = fields.file {
            write!(out, "{file}: ")?;
        }
        writeln!(out, "{}", fields.message.unwrap_or_default())?;
        if let Some(location) = fields.location {
            writeln!(out, "  --> {location}")?;
        }
        if let Some(remedy) = fields.remedy {
            writeln!(out, "  help: {remedy}")?;
        }
        Ok(())
    }
}

#[derive(Default)]
struct ShownFields {
    message: Option<String>,
    /// The data file that the message is about.
    file: Option<String>,
    /// Where a mistake lies in a pipeline file or on the command line.
    location: Option<String>,
    remedy: Option<String>,
}

impl Visit for ShownFields {
    fn record_str(&mut self, field: &Field, value: &str) {
        let shown = match field.name() {
            "message" => &mut self.message,
            "file" => &mut self.file,
            "place" => &mut self.location,
            "remedy" => &mut self.remedy,
            _ => return,
        };
        *shown = Some(escape_controls(value));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
