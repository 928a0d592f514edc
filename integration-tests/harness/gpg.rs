//! GnuPG, which encrypts files as a partner would.

use std::fs;

use tempfile::TempDir;

use super::{Process, scratch_folder, tool};

/// A keyring with one key. Its agent ends when its folder goes.
pub struct Gpg(TempDir);

impl Gpg {
    pub const PASSPHRASE: &str = "open up";

    pub fn new(algorithm: &str) -> Self {
        let gpg = Self(scratch_folder());
        // The default count makes each use of the key take seconds in a debug build.
        fs::write(gpg.0.path().join("gpg-agent.conf"), "s2k-count 65536").unwrap();
        gpg.call(&format!("--quick-generate-key drops@example.com {algorithm} default never"), b"");
        gpg
    }

    pub fn call(&self, words: &str, input: &[u8]) -> Vec<u8> {
        let [input_file, output] = ["in", "out"].map(|name| self.0.path().join(name));
        fs::write(&input_file, input).unwrap();
        fs::write(&output, "").unwrap();
        let mut command = tool("gpg");
        command.env("GNUPGHOME", self.0.path()).arg("--output").arg(&output);
        command.args(["--batch", "--yes", "--pinentry-mode", "loopback", "--passphrase", Self::PASSPHRASE]);
        command.args(words.split_whitespace()).args((!input.is_empty()).then_some(input_file));
        Process::start(&mut command).finish().expect(0);
        fs::read(output).unwrap()
    }

    pub fn encrypt(&self, flags: &str, content: impl AsRef<[u8]>) -> Vec<u8> {
        self.call(&format!("{flags} --recipient drops@example.com --encrypt"), content.as_ref())
    }

    pub fn secret_key(&self) -> Vec<u8> {
        self.call("--export-secret-keys", b"")
    }
}
