//! Chooses the log's format and level.

use std::fmt;

use blobsluice_model::Fault;
use tracing::Level;
use tracing::field::Field;
use tracing_subscriber::Layer;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{JsonFields, Writer, debug_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use super::command::CommandFormat;
use super::json::JsonFormat;
use super::terminal::{Stderr, escape_controls};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Command,
    Server(LogFormat),
}

/// Starts logging, at the level that `BLOBSLUICE_LOG` names.
pub fn start(style: Style) {
    // If standard error is closed, there is nowhere to report that.
    let layer = tracing_subscriber::fmt::layer().with_writer(|| Stderr).log_internal_errors(false);
    let layer = match style {
        Style::Command => layer.event_format(CommandFormat).boxed(),
        Style::Server(LogFormat::Text) => {
            layer.with_target(false).fmt_fields(debug_fn(write_field).delimited(" ")).boxed()
        }
        Style::Server(LogFormat::Json) => {
            layer.fmt_fields(JsonFields::new()).event_format(JsonFormat).boxed()
        }
    };
    let level = std::env::var("BLOBSLUICE_LOG").ok().and_then(|level| level.parse().ok());
    // Libraries' own logs stay off, since nothing keeps secrets out of them.
    let filter = Targets::new().with_target("blobsluice", level.unwrap_or(Level::INFO));
    tracing_subscriber::registry().with(layer.with_filter(filter)).init();

    // A panic on any other thread is caught, and reported with the file or the task that it concerns.
    std::panic::set_hook(Box::new(|panic| match std::thread::current().name() {
        Some("main") => tracing::error!(remedy = "please report this as a bug in blobsluice", "{panic}"),
        _ => tracing::debug!("{panic}"),
    }));
}

/// Logs a fault as an error, with its remedy.
pub fn fault(fault: &Fault) {
    tracing::error!(remedy = fault.remedy, "{}", fault.located_cause());
}

/// Writes a field as the library does, except that the library lets a newline in a message through.
fn write_field(out: &mut Writer<'_>, field: &Field, value: &dyn fmt::Debug) -> fmt::Result {
    let text = escape_controls(&format!("{value:?}"));
    match field.name() {
        "message" => out.write_str(&text),
        name => write!(out, "{name}={text}"),
    }
}
