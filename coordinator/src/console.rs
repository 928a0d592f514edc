//! Serves the files in `console/`, which are built into the binary.

use axum::http::header;
use axum::response::Response;
use axum::routing::get;
use axum::{Router, middleware};

/// Forbids inline code and strings that become markup, so that no file name or cell can run as a script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! files {
    ($($kind:literal: $($name:literal)*;)*) => {
        [$($((concat!("/console/", $name), $kind, include_str!(concat!("../console/", $name))),)*)*]
    };
}

/// Adds the console's routes to `api`, and the security headers to every response.
pub fn with_console(api: Router) -> Router {
    let files = files! {
        "text/css": "style.css";
        "image/svg+xml": "icon.svg";
        "text/javascript": "address.js" "api.js" "dialog.js" "dom.js" "format.js" "live.js" "main.js" "paging.js"
            "prose.js" "remembered.js" "widgets.js" "pages/actions.js" "pages/chart.js" "pages/files.js"
            "pages/health.js" "pages/nodes.js" "pages/overview.js" "pages/pipeline.js" "pages/pipelines.js"
            "pages/rejects.js" "pages/repairs.js" "pages/tables.js" "pages/upkeep.js" "pages/verify.js"
            "form/alerts.js" "form/cards.js" "form/columns.js" "form/destination.js" "form/draft.js" "form/editor.js"
            "form/fields.js" "form/fixes.js" "form/heading.js" "form/merge.js" "form/mistakes.js" "form/paste.js"
            "form/picker.js" "form/preview.js" "form/rules.js" "form/saving.js" "form/schema.js" "form/secrets.js"
            "form/shaping.js" "form/slots.js" "form/source.js" "form/ssh.js" "form/steps.js" "form/suggest.js"
            "form/trial.js" "form/updates.js" "form/urls.js" "form/webhook.js" "form/words.js";
    };
    let page = ("/", "text/html", include_str!("../console/index.html"));
    let routes = files.into_iter().chain([page]).fold(api, |routes, (path, kind, content)| {
        let headers = [
            (header::CONTENT_TYPE, format!("{kind}; charset=utf-8")),
            (header::CACHE_CONTROL, "no-cache".to_owned()),
        ];
        routes.route(path, get((headers, content)))
    });
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
    ];
    routes
        .layer(middleware::map_response(move |reply: Response| std::future::ready((headers.clone(), reply))))
}
