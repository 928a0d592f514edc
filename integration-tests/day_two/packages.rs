//! The tarball and the wheel, installed outside the checkout.

use std::path::Path;
use std::process::Command;

use crate::harness::{Pipeline, Process, free_port, get, run_in, scratch_folder};

fn assert_works(binary: &Path) {
    let p = Pipeline::sqlite();
    p.put("a.csv", "id\n1\n");
    let port = free_port();
    let mut command = Command::new(binary);
    command
        .env_clear()
        .current_dir(p.home())
        .arg("run")
        .arg(p.save())
        .args(["--listen", &format!("127.0.0.1:{port}")]);
    Process::serve(&mut command, port).wait_until("the row, and the console", || {
        p.table().count() == 1
            && get(&format!("http://127.0.0.1:{port}/"))
                .found()
                .is_some_and(|page| String::from_utf8_lossy(&page).contains("<script"))
    });
}

#[test]
fn each_loads_a_file_and_serves_the_console() {
    let home = scratch_folder();
    let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/package.py"));
    script.args(["--binary", env!("CARGO_BIN_EXE_blobsluice"), "--out"]).arg(home.path());
    let made = Process::start(&mut script).finish().expect(0).said();
    let [tarball, wheel] = Vec::from_iter(made.split_whitespace())[..] else { panic!("{made}") };

    run_in(home.path(), &format!("tar -xzf {tarball} --strip-components=1")).expect(0);
    assert!(
        std::fs::read_to_string(home.path().join("share/zsh/site-functions/_blobsluice"))
            .unwrap()
            .contains("retype")
    );
    assert_works(&home.path().join("bin/blobsluice"));

    run_in(
        home.path(),
        &format!("pip install --no-index --disable-pip-version-check --prefix installed {wheel}"),
    )
    .expect(0);
    assert_works(&home.path().join("installed/bin/blobsluice"));
}
