//! Headless Chromium, driven over WebDriver. Elements are named by XPath, and each action waits for its element.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{PATIENCE, Process, free_port, request, scratch_folder, tool};

const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

pub struct Browser {
    session: String,
    /// Where downloads go.
    pub home: TempDir,
    _driver: Process,
}

impl Browser {
    /// Keys, as WebDriver spells them.
    pub const TAB: char = '\u{e004}';
    pub const ENTER: char = '\u{e007}';
    pub const ESCAPE: char = '\u{e00c}';

    pub fn start() -> Self {
        let (port, home) = (free_port(), scratch_folder());
        let driver = Process::serve(tool("chromedriver").arg(format!("--port={port}")), port);
        let profile = format!("--user-data-dir={}/profile", home.path().display());
        let mut flags = vec![
            "--headless",
            "--window-size=1280,1000",
            "--hide-scrollbars",
            "--disable-gpu",
            "--disable-quic",
            "--disable-background-networking",
            "--disable-component-update",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            &profile,
        ];
        // As root, Chromium does not start with its sandbox.
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let options = json!({"args": flags, "prefs": {"download.default_directory": home.path()}});
        let wanted = json!({"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let url = format!("http://127.0.0.1:{port}/session");
        let reply = request("POST", &url, &[], json!({"capabilities": {"alwaysMatch": wanted}}).to_string());
        let id = reply.json()["value"]["sessionId"].as_str().map(str::to_owned);
        Self {
            session: format!("{url}/{}", id.unwrap_or_else(|| panic!("{reply:?}"))),
            home,
            _driver: driver,
        }
    }

    fn ask(&self, path: &str, body: Value) -> Result<Value, String> {
        let reply = request("POST", &format!("{}/{path}", self.session), &[], body.to_string());
        if reply.status == 200 {
            Ok(reply.json()["value"].take())
        } else {
            Err(reply.json()["value"]["message"].to_string())
        }
    }

    pub fn open(&self, url: &str) {
        self.ask("url", json!({"url": url})).unwrap();
    }

    pub fn reload(&self) {
        self.ask("refresh", json!({})).unwrap();
    }

    pub fn back(&self) {
        self.ask("back", json!({})).unwrap();
    }

    /// Headless windows cannot be as narrow as a phone, so the page is told its size.
    pub fn resize(&self, width: u64, height: u64) {
        let size = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.ask("goog/cdp/execute", json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": size}))
            .unwrap();
    }

    /// The whole page, as a PNG.
    pub fn screenshot(&self) -> Vec<u8> {
        let command = json!({"cmd": "Page.captureScreenshot", "params": {"captureBeyondViewport": true}});
        BASE64_STANDARD
            .decode(self.ask("goog/cdp/execute", command).unwrap()["data"].as_str().unwrap())
            .unwrap()
    }

    /// Types into whatever has the focus.
    pub fn type_keys(&self, keys: &str) {
        let stroke = |key| [json!({"type": "keyDown", "value": key}), json!({"type": "keyUp", "value": key})];
        let strokes: Vec<_> = keys.chars().flat_map(stroke).collect();
        self.ask("actions", json!({"actions": [{"type": "key", "id": "keys", "actions": strokes}]})).unwrap();
    }

    /// Two clicks on one spot, with time between them for the page to put something else there.
    #[track_caller]
    pub fn double_click(&self, id: &str) {
        self.finds(&format!("//*[@id = '{id}']"));
        let spot = self.run(&format!(
            "const it = document.getElementById('{id}'); it.scrollIntoView(); return it.getBoundingClientRect()"
        ));
        let [x, y] = ["x", "y"].map(|axis| spot[axis].as_f64().unwrap() + 5.0);
        for count in [1, 2] {
            for kind in ["mousePressed", "mouseReleased"] {
                let event = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": count});
                self.ask("goog/cdp/execute", json!({"cmd": "Input.dispatchMouseEvent", "params": event}))
                    .unwrap();
            }
            std::thread::sleep(std::time::Duration::from_millis(1500));
        }
    }

    pub fn run(&self, script: &str) -> Value {
        self.ask("execute/sync", json!({"script": script, "args": []})).unwrap()
    }

    /// What the page shows.
    pub fn text(&self) -> String {
        self.run("return document.body.innerText").as_str().unwrap().to_owned()
    }

    /// Pages draw themselves again as data comes, so an element may be missing or stale at any one try.
    #[track_caller]
    fn patiently(&self, attempt: impl Fn() -> Result<(), String>) {
        let start = std::time::Instant::now();
        while let Err(why) = attempt() {
            assert!(
                start.elapsed() < PATIENCE,
                "{why}\nThe page shows:\n{}\n{:?}",
                self.text(),
                self.errors()
            );
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
    }

    #[track_caller]
    fn act(&self, xpath: &str, actions: &[(&str, Value)]) {
        self.patiently(|| {
            let found = self.ask("element", json!({"using": "xpath", "value": xpath}))?;
            let element = found[ELEMENT].as_str().unwrap();
            actions.iter().try_for_each(|(action, body)| {
                self.ask(&format!("element/{element}/{action}"), body.clone()).map(drop)
            })
        });
    }

    #[track_caller]
    pub fn click(&self, xpath: &str) {
        self.act(xpath, &[("click", json!({}))]);
    }

    #[track_caller]
    pub fn finds(&self, xpath: &str) {
        self.act(xpath, &[]);
    }

    /// Waits until a JavaScript expression has this value.
    #[track_caller]
    pub fn awaits(&self, expression: &str, value: impl Into<Value>) {
        let (script, value) = (json!({"script": format!("return {expression}"), "args": []}), value.into());
        self.patiently(|| match self.ask("execute/sync", script.clone())? {
            found if found == value => Ok(()),
            found => Err(format!("`{expression}` is {found}, and not {value}")),
        });
    }

    /// Waits until the field has this value.
    #[track_caller]
    pub fn holds(&self, id: &str, value: &str) {
        self.awaits(&format!("document.getElementById('{id}').value"), value);
    }

    #[track_caller]
    pub fn no_longer_sees(&self, word: &str) {
        self.awaits(&format!("document.body.innerText.includes({})", json!(word)), false);
    }

    /// The button or link with this text. An open dialog's comes first.
    #[track_caller]
    pub fn press(&self, text: &str) {
        let is_reachable = "not(ancestor::*[@hidden or @inert]) and (ancestor::dialog or not(//dialog))";
        self.click(&format!("//*[(self::button or self::a) and . = '{text}' and {is_reachable}]"));
    }

    #[track_caller]
    pub fn fill(&self, id: &str, text: &str) {
        self.act(
            &format!("//*[@id = '{id}' or @name = '{id}']"),
            &[("clear", json!({})), ("value", json!({"text": text}))],
        );
    }

    #[track_caller]
    pub fn choose(&self, id: &str, value: &str) {
        self.click(&format!("//select[@id = '{id}']/option[@value = '{value}']"));
    }

    #[track_caller]
    pub fn sees(&self, words: &[&str]) {
        self.patiently(|| {
            let text = self.text();
            words
                .iter()
                .find(|word| !text.contains(**word))
                .map_or(Ok(()), |word| Err(format!("`{word}` is missing")))
        });
    }

    /// Uncaught exceptions and breaches of the content security policy, since the last call.
    pub fn errors(&self) -> Vec<Value> {
        let log = self.ask("se/log", json!({"type": "browser"})).unwrap();
        log.as_array().unwrap().iter().filter(|entry| entry["source"] != "network").cloned().collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        request("DELETE", &self.session, &[], "");
    }
}
