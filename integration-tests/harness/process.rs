//! Child processes, ports and folders, none of which outlive the test binary.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex};

pub use rustix::process::Signal;
use tempfile::TempDir;

use super::{unique_name, wait_for};

/// A shell that leads the process group of every child, and waits for its standard input to close.
/// That happens however the test binary ends, even by `kill -9`, when no destructor runs.
struct Janitor {
    shell: Child,
    folder: PathBuf,
}

static JANITOR: LazyLock<Janitor> = LazyLock::new(|| {
    const SCRIPT: &str =
        r#"trap '' INT HUP TERM; cat; kill -INT 0; kill -CONT 0; sleep 2; rm -rf "$0"; kill -KILL 0"#;
    let folder = std::env::temp_dir().join(format!("blobsluice-{}", unique_name()));
    fs::create_dir(&folder).unwrap();
    // PostgreSQL may run as another user, who has to pass through.
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o711)).unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-c", SCRIPT]).arg(&folder).process_group(0);
    let shell = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    Janitor { shell, folder }
});

pub fn scratch_folder() -> TempDir {
    tempfile::Builder::new().prefix("t").tempdir_in(&JANITOR.folder).unwrap()
}

/// A loopback port below the range that outgoing connections use, so it is still free after a restart.
pub fn free_port() -> u16 {
    static GIVEN: LazyLock<Mutex<HashSet<u16>>> = LazyLock::new(Mutex::default);
    std::iter::repeat_with(|| fastrand::u16(12_000..32_000))
        .find(|&port| GIVEN.lock().unwrap().insert(port) && TcpListener::bind(("127.0.0.1", port)).is_ok())
        .unwrap()
}

pub fn listening(port: u16) -> bool {
    TcpStream::connect(("127.0.0.1", port)).is_ok()
}

/// A program that `scripts/services` installs.
pub fn tool(name: &str) -> Command {
    static FOLDERS: LazyLock<String> = LazyLock::new(|| {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts/services");
        Process::start(Command::new(script).arg("path")).finish().expect(0).stdout.trim_end().to_owned()
    });
    let path = std::env::split_paths(&*FOLDERS).map(|folder| folder.join(name)).find(|path| path.is_file());
    Command::new(path.unwrap_or_else(|| panic!("{name} is not installed: run scripts/test")))
}

/// Runs a program with the words after its name.
pub fn run_in(folder: &Path, words: &str) -> Outcome {
    let mut words = words.split(' ');
    Process::start(tool(words.next().unwrap()).args(words).current_dir(folder)).finish()
}

/// A running program, killed when dropped. If a test fails, the end of its output is shown.
pub struct Process {
    name: String,
    child: Child,
    output: TempDir,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let program = Path::new(command.get_program()).file_name().unwrap_or_default();
        let words = [program].into_iter().chain(command.get_args().take(1));
        let name = words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ");
        let output = scratch_folder();
        let log = |name| File::create(output.path().join(name)).unwrap();
        command.stdin(Stdio::null()).stdout(log("stdout")).stderr(log("stderr"));
        command.process_group(JANITOR.shell.id().cast_signed());
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Self { name, child, output }
    }

    /// Starts a server, and waits until it takes connections.
    pub fn serve(command: &mut Command, port: u16) -> Self {
        let mut process = Self::start(command);
        process.wait_until("its port to open", || listening(port));
        process
    }

    /// Fails at once if the process ends first.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut condition: impl FnMut() -> bool) {
        wait_for(what, || {
            let ended = !self.is_running();
            let met = condition();
            assert!(met || !ended, "{} ended while waiting for {what}", self.name);
            met
        });
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Does nothing to a process that has ended, whose id may be another's by now.
    pub fn signal(&mut self, signal: Signal) {
        if self.is_running() {
            rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal).unwrap();
        }
    }

    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.child.wait().unwrap();
    }

    /// Waits for the process to end by itself.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        wait_for(&format!("{} to end", self.name), || !self.is_running());
        let status = self.child.wait().unwrap().code();
        Outcome { status, stdout: self.read("stdout"), stderr: self.read("stderr") }
    }

    /// Standard output and standard error so far.
    pub fn said(&self) -> String {
        self.read("stdout") + &self.read("stderr")
    }

    fn read(&self, stream: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path().join(stream)).unwrap()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- {} said:\n{}", self.name, tail(&self.said()));
        }
    }
}

fn tail(text: &str) -> &str {
    &text[text.floor_char_boundary(text.len().saturating_sub(4000))..]
}

#[derive(Debug)]
pub struct Outcome {
    /// `None` if a signal ended the process.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn expect(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "wrong exit status after:\n{}", tail(&self.said()));
        self
    }

    pub fn said(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn mentions(&self, words: &[&str]) -> &Self {
        let said = self.said();
        for word in words {
            assert!(said.contains(word), "`{word}` is missing from:\n{}", tail(&said));
        }
        self
    }

    #[track_caller]
    pub fn omits(&self, words: &[&str]) -> &Self {
        let said = self.said();
        for word in words {
            assert!(!said.contains(word), "`{word}` should not be in:\n{}", tail(&said));
        }
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("the output is not JSON ({error}):\n{}", tail(&self.said())))
    }
}
