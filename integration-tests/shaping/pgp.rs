//! Files that GnuPG encrypts.

use std::fs;

use serde_json::json;

use crate::harness::files::{parquet_of_ids, zipped};
use crate::harness::{Gpg, Pipeline, gzip};

fn pipeline(gpg: &Gpg) -> Pipeline {
    let mut p = Pipeline::postgres();
    fs::write(p.home().join("key"), gpg.secret_key()).unwrap();
    p.config["source"]["pgp"] = json!({"private_key": "key", "passphrase": Gpg::PASSPHRASE});
    p.rule(json!({"format": ["csv", "parquet"], "table": "root_csv"}));
    p
}

#[test]
fn every_way_to_wrap_a_file_gives_its_rows() {
    for algorithm in ["default", "future-default"] {
        let (gpg, csv) = (Gpg::new(algorithm), "id\n1\n");
        let files = [
            ("a.csv.pgp", gpg.encrypt("", csv)),
            ("b.csv.asc", gpg.encrypt("--armor", csv)),
            ("c.csv.GPG", gpg.encrypt("--sign --compress-algo bzip2", csv)),
            ("d.csv.gz.gpg", gpg.encrypt("--compress-algo none", gzip(csv))),
            ("e.csv.pgp.gz", gzip(gpg.encrypt("--throw-keyids", csv))),
            ("f.zip.pgp", gpg.encrypt("--compress-algo zip", zipped(&[("a.csv", csv.as_bytes())]))),
            ("g.zip", zipped(&[("a.csv.pgp", &gpg.encrypt("--textmode", csv))])),
            ("h.parquet.pgp", gpg.encrypt("--cipher-algo camellia256", parquet_of_ids(&[1]))),
        ];
        let p = pipeline(&gpg);
        files.iter().for_each(|(name, content)| p.put(name, content));
        p.call(&["check"]).expect(0);
        p.sync();
        assert_eq!(p.table().values("id"), ["1"; 8]);
        p.call(&["verify", "--deep"]).expect(0);
    }
}

#[test]
fn a_file_that_is_altered_cut_or_not_ours_leaves_no_row() {
    let (gpg, stranger) = (Gpg::new("future-default"), Gpg::new("future-default"));
    let sealed = gpg.encrypt("--compress-algo none", format!("id\n{}", "1\n".repeat(300_000)));
    let mut altered = sealed.clone();
    altered[sealed.len() / 2] ^= 1;
    let p = pipeline(&gpg);
    p.put("altered.csv.pgp", altered);
    p.put("cut.csv.pgp", &sealed[..sealed.len() - 30]);
    p.put("joined.csv.pgp", [gpg.encrypt("", "id\n1\n"), gpg.encrypt("", "2\n")].concat());
    p.put("joined.csv.asc", [gpg.encrypt("--armor", "id\n1\n"), gpg.encrypt("--armor", "2\n")].concat());
    p.put("plain.csv.pgp", "id\n1\n");
    p.put("signed.csv.pgp", gpg.call("--sign", b"id\n1\n"));
    p.put("theirs.csv.pgp", stranger.encrypt("", "id\n1\n"));
    p.put("unprotected.csv.pgp", gpg.encrypt("--rfc2440 --cipher-algo aes", "id\n1\n"));
    let outcome = p.failing_sync();
    outcome.mentions(&[
        "integrity check",
        "not encrypted to any key",
        "no PGP message",
        "several PGP messages",
    ]);
    assert_eq!((&outcome.json()["files_failed"], p.table().count()), (&json!(8), 0), "{}", outcome.said());
}

#[test]
fn a_wrong_passphrase_or_key_is_named_and_fails_no_file() {
    let gpg = Gpg::new("future-default");
    let mut p = pipeline(&gpg);
    p.put("a.csv.pgp", gpg.encrypt("", "id\n1\n"));
    p.config["source"]["pgp"]["passphrase"] = json!("a wrong guess");
    let outcome = p.failing_sync();
    outcome.mentions(&["source.pgp.passphrase"]).omits(&["a wrong guess"]);
    assert_eq!(outcome.json()["files_failed"], 0);
    let armoured = |what| String::from_utf8(gpg.call(&format!("--armor {what}"), b"")).unwrap();
    p.config["source"]["pgp"] = json!({"private_key": armoured("--export"), "passphrase": Gpg::PASSPHRASE});
    p.failing_sync().mentions(&["holds no private PGP key"]);
    p.config["source"]["pgp"]["private_key"] = json!(armoured("--export-secret-subkeys"));
    assert_eq!(p.sync()["rows_loaded"], 1);
}

#[test]
fn armoured_keys_can_be_joined_in_one_file() {
    let keys = [Gpg::new("future-default"), Gpg::new("future-default")];
    let p = pipeline(&keys[0]);
    fs::write(
        p.home().join("key"),
        keys.each_ref().map(|it| it.call("--armor --export-secret-keys", b"")).concat(),
    )
    .unwrap();
    p.put("old.csv.pgp", keys[0].encrypt("", "id\n1\n"));
    p.load("new.csv.pgp", keys[1].encrypt("", "id\n1\n"));
    assert_eq!(p.table().count(), 2);
}
