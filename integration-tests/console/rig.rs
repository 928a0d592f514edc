//! A node with its console open in a browser.

use std::ops::Deref;

use serde_json::{Value, json};

use crate::harness::{Browser, Pipeline, Process, Reply, TOKEN, blobsluice, free_port, request};

/// `run` with no pipeline file, in the pipeline's folder.
pub fn run_empty(p: &Pipeline, port: u16) -> Process {
    let mut command = blobsluice();
    command.args(["run", "--listen", &format!("127.0.0.1:{port}"), "--allow-notify", "127.0.0.1"]);
    command
        .arg("--allow-folder")
        .arg(p.home())
        .current_dir(p.home())
        .env("BLOBSLUICE_TOKEN", TOKEN)
        .env("BLOBSLUICE_READ_ONLY_TOKEN", "only-looks");
    Process::serve(&mut command, port)
}

pub fn signed_in(url: &str, token: &str) -> Browser {
    let browser = Browser::start();
    browser.open(url);
    browser.fill("token", token);
    browser.press("Sign in");
    browser.sees(&["Sign out"]);
    browser
}

/// The pipeline with its local folder by its whole path, as a pipeline from the API needs it.
pub fn config_of(p: &Pipeline) -> Value {
    let mut config = p.config.clone();
    if config["source"]["type"] == "local" {
        config["source"]["path"] = json!(p.files());
    }
    config
}

/// Dropping it fails the test if a page has thrown an exception.
pub struct Console {
    browser: Browser,
    pub node: Process,
    pub port: u16,
}

impl Deref for Console {
    type Target = Browser;

    fn deref(&self) -> &Browser {
        &self.browser
    }
}

impl Console {
    pub fn empty(p: &Pipeline) -> Self {
        let port = free_port();
        let node = run_empty(p, port);
        Self { browser: signed_in(&format!("http://127.0.0.1:{port}/"), TOKEN), node, port }
    }

    /// At the pipeline's overview.
    pub fn running(p: &Pipeline) -> Self {
        let console = Self::empty(p);
        console.apply(&config_of(p));
        console.go("pipelines/test");
        console
    }

    /// At the first step of a form that holds the pipeline.
    pub fn drafting(p: &Pipeline) -> Self {
        let console = Self::empty(p);
        console.go("new");
        console.paste(&config_of(p).to_string());
        console.holds("name", "test");
        console
    }

    pub fn restart(&mut self, p: &Pipeline) {
        self.node.kill();
        self.node = run_empty(p, self.port);
    }

    pub fn api(&self, method: &str, path: &str, body: &str) -> Reply {
        let url = format!("http://127.0.0.1:{}/api/v1/{path}", self.port);
        request(
            method,
            &url,
            &[("authorization", &format!("Bearer {TOKEN}")), ("content-type", "application/json")],
            body,
        )
    }

    #[track_caller]
    pub fn apply(&self, config: &Value) {
        let reply =
            self.api("PUT", &format!("pipelines/{}", config["name"].as_str().unwrap()), &config.to_string());
        assert_eq!(reply.status, 200, "{reply:?}");
    }

    /// The keys of a pipeline file, with references for its secrets.
    pub fn keys_of(&self, text: &str) -> Value {
        self.api("POST", "drafts/read", &json!({"text": text}).to_string()).json()
    }

    /// Those of the pipeline `test`.
    pub fn saved(&self) -> Value {
        self.keys_of(&self.api("GET", "pipelines/test/file", "").body)
    }

    /// `page` is what follows `#/`.
    pub fn go(&self, page: &str) {
        self.run(&format!("location.hash = {}", json!(format!("#/{page}"))));
    }

    #[track_caller]
    pub fn paste(&self, text: &str) {
        self.press("Paste a pipeline file");
        self.fill("text", text);
        self.press("Fill the form");
    }

    /// Goes to the last step, and saves once the test has passed.
    #[track_caller]
    pub fn test_and_save(&self) {
        self.press("6. Test and save");
        self.click("//button[@id = 'save' and @class = 'primary']");
        self.finds("//button[@id = 'sync']");
    }

    /// Waits until the pipeline `test` shows this health.
    #[track_caller]
    pub fn shows_health(&self, words: &str) {
        self.awaits("document.querySelector('[data-health=test]').innerText", words);
    }

    /// Waits for a note of this tone that holds the words.
    #[track_caller]
    pub fn notes(&self, tone: &str, words: &str) {
        self.finds(&format!(
            "//*[contains(@class, 'note {tone}') and contains(., '{words}') and not(ancestor::*[@inert])]"
        ));
    }

    /// Waits for a mistake with these words at the field of this key.
    #[track_caller]
    pub fn marks(&self, key: &str, words: &str) {
        self.finds(&format!("//*[@data-path = '{key}']/*[@role = 'alert' and contains(., '{words}')]"));
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.errors(), Vec::<Value>::new());
        }
    }
}
