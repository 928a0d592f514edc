//! Messages on standard error: a compiler's style for commands, and lines or JSON for servers.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::LazyLock;

use indicatif::MultiProgress;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

/// Bars that are added here make way for messages.
pub static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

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

/// Libraries' own logs stay off, since nothing keeps secrets out of them.
pub fn start(style: Style) {
    let level =
        std::env::var("BLOBSLUICE_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(Level::INFO);
    tracing_subscriber::registry()
        .with(style.with_filter(Targets::new().with_target("blobsluice", level)))
        .init();
    // Whoever catches a panic reports it, with the file that it concerns.
    std::panic::set_hook(Box::new(|panic| match std::thread::current().name() {
        Some("main") => tracing::error!(remedy = "please report this as a bug in blobsluice", "{panic}"),
        _ => tracing::debug!("{panic}"),
    }));
}

/// Text from files, with nothing in it that a terminal would obey or that could pass for another line.
pub fn plain(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}

#[derive(Default)]
struct Fields(BTreeMap<&'static str, String>);

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name(), value.to_owned());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.0.insert(field.name(), format!("{value:?}"));
    }
}

impl<S: Subscriber> Layer<S> for Style {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let Fields(mut fields) = fields;
        let level = match *event.metadata().level() {
            Level::ERROR => "error",
            Level::WARN => "warning",
            Level::INFO => "info",
            _ => "debug",
        };
        let time = chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Millis, true);
        let part = |name, before: &str, after: &str| {
            fields.get(name).map(|text| format!("{before}{}{after}", plain(text))).unwrap_or_default()
        };
        let message = part("file", "", ": ") + &part("message", "", "");
        let line = match self {
            Self::Command if level == "info" => message,
            Self::Command => format!(
                "{level}: {message}{}{}",
                part("place", "\n  --> ", ""),
                part("remedy", "\n  help: ", "")
            ),
            Self::Server(LogFormat::Text) => {
                format!(
                    "{time} {level}: {}{}{message}{}",
                    part("pipeline", "", ": "),
                    part("place", "", ": "),
                    part("remedy", "; ", "")
                )
            }
            Self::Server(LogFormat::Json) => {
                fields.extend([("time", time), ("level", level.to_owned())]);
                serde_json::Value::from_iter(fields).to_string()
            }
        };
        // With nowhere to say it, there is nothing more to do.
        drop(BARS.suspend(|| std::io::stderr().write_all((line + "\n").as_bytes())));
    }
}
