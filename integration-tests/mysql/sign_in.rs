//! Passwords, TLS, and a server that asks for what it must not have.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::json;

use super::user;
use crate::harness::{Authority, MySql, Outcome, PATIENCE, Pipeline};

fn sync_with(p: &mut Pipeline, url: String) -> Outcome {
    p.config["destination"]["url"] = json!(url);
    p.put("a.csv", format!("k\n{}\n", fastrand::u32(..)));
    let outcome = p.call(&["sync"]);
    outcome.omits(&["hunter2"]);
    outcome
}

#[test]
fn each_ssl_mode_checks_what_it_says() {
    let (authority, stranger) = (Authority::shared(), Authority::create());
    let server = MySql::start_with_tls(&authority.issue("DNS:localhost"), &authority.certificate);
    let mut p = Pipeline::into_database(server.new_database());
    let (by_address, name) = (p.db.url.clone(), user(&p).to_owned());
    let by_name = by_address.replace("127.0.0.1", "localhost");
    let (ours, other) = (authority.certificate.display(), stranger.certificate.display());
    p.db.query(&format!("alter user {name} require ssl"));
    for (url, refusal) in [
        (by_address.clone(), None),
        (format!("{by_address}?ssl-mode=REQUIRED"), None),
        (format!("{by_address}?ssl-mode=disabled"), Some("Access denied")),
        (format!("{by_address}?ssl-mode=verify_ca&ssl-ca={ours}"), None),
        (format!("{by_address}?ssl-mode=verify_ca&ssl-ca={other}"), Some("UnknownIssuer")),
        (format!("{by_address}?ssl-ca={other}"), Some("UnknownIssuer")),
        (format!("{by_name}?ssl-mode=verify_identity&ssl-ca={ours}"), None),
        (format!("{by_address}?ssl-mode=verify_identity&ssl-ca={ours}"), Some("not valid for name")),
        (format!("{by_name}?ssl-mode=verify_identity"), Some("UnknownIssuer")),
        (format!("{by_name}?ssl-ca=/no/such.pem"), Some("cannot read `ssl-ca`")),
    ] {
        println!("{url}");
        sync_with(&mut p, url).expect(refusal.is_some().into()).mentions(refusal.as_slice());
    }

    p.db.query(&format!("alter user {name} require x509"));
    sync_with(&mut p, by_address.clone()).expect(1).mentions(&["Access denied"]);
    let client = authority.issue("DNS:loader");
    let identity = format!("ssl-cert={}&ssl-key={}", client.certificate.display(), client.key.display());
    sync_with(&mut p, format!("{by_address}?{identity}")).expect(0);
}

#[test]
fn a_password_works_without_tls_and_over_a_socket_and_a_wrong_one_is_named() {
    let mut p = Pipeline::mysql();
    let (url, name) = (p.db.url.clone(), user(&p).to_owned());
    p.db.query(&format!("alter user {name} identified by 'hunter2/@é'"));
    let right = url.replace("hunter2", "hunter2%2F%40%C3%A9");
    sync_with(&mut p, format!("{right}?ssl-mode=disabled")).expect(0);
    sync_with(&mut p, format!("{right}?socket={}", MySql::shared().socket().display())).expect(0);
    sync_with(&mut p, url).expect(1).mentions(&["Access denied", "check the user, password"]);
    sync_with(&mut p, format!("{right}x")).expect(1).mentions(&[&format!("{name}x"), "check the database"]);
}

fn send(stream: &mut TcpStream, sequence: u8, payload: &[u8]) {
    stream.write_all(&[&[payload.len() as u8, 0, 0, sequence], payload].concat()).unwrap();
}

fn skip_packet(stream: &mut TcpStream) {
    let mut header = [0; 4];
    stream.read_exact(&mut header).unwrap();
    stream.read_exact(&mut vec![0; usize::from(u16::from_le_bytes([header[0], header[1]]))]).unwrap();
}

/// Syncs with a mock that has no TLS, and that goes on with `script` after its greeting. Gives the outcome, and all that
/// the mock got after its script.
fn against_mock(options: &str, script: impl Fn(&mut TcpStream) + Sync) -> (Outcome, Vec<u8>) {
    let greeting = b"\x0a8.4.0\0\x01\0\0\0abcdefgh\0\xff\xf7\xff\x02\0\x0f\0\x15\0\0\0\0\0\0\0\0\0\0ijklmnopqrst\0mysql_native_password\0";
    let (listener, mut p) = (TcpListener::bind("127.0.0.1:0").unwrap(), Pipeline::sqlite());
    p.config["destination"]["url"] =
        json!(format!("mysql://u:hunter2@{}/d{options}", listener.local_addr().unwrap()));
    listener.set_nonblocking(true).unwrap();
    let (mut sync, mut got) = (p.start(&["sync"]), Vec::new());
    crate::harness::wait_for("the sync to end", || {
        if let Ok((mut stream, _)) = listener.accept() {
            stream.set_read_timeout(Some(PATIENCE)).unwrap();
            send(&mut stream, 0, greeting);
            script(&mut stream);
            stream.read_to_end(&mut got).unwrap();
        }
        !sync.is_running()
    });
    (sync.finish().expect(1), got)
}

#[test]
fn a_server_gets_no_local_file() {
    let folder = crate::harness::scratch_folder();
    let file = folder.path().join("private");
    std::fs::write(&file, "private").unwrap();
    let (outcome, got) = against_mock("", |stream| {
        skip_packet(stream);
        send(stream, 2, b"\0\0\0\x02\0\0\0");
        skip_packet(stream);
        send(stream, 1, &[b"\xfb", file.as_os_str().as_encoded_bytes()].concat());
    });
    outcome.mentions(&["asked for a local file"]);
    assert_eq!(got, b"");
}

#[test]
fn an_unchecked_server_gets_no_clear_password() {
    let (outcome, got) = against_mock("", |stream| {
        skip_packet(stream);
        send(stream, 2, b"\xfemysql_clear_password\0");
    });
    outcome.mentions(&["password in clear", "verify_identity"]);
    assert_eq!(got, b"");
}

#[test]
fn required_tls_is_never_done_without() {
    let (outcome, got) = against_mock("?ssl-mode=required", |_| {});
    outcome.mentions(&["the server has no TLS"]);
    assert_eq!(got, b"");
}
