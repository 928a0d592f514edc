//! What is particular to S3, against mocks and against moto with its signature checks on.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use blobsluice_config::{Allowed, Resolver};
use blobsluice_model::storage::Storage;
use blobsluice_storage::Sources;
use serde_json::json;

use crate::harness::{ALLOW_ALL, Asked, Aws, Fault, Mock, Pipeline, Proxy, block_on, unique_name};

fn with_file() -> Pipeline {
    let p = Pipeline::sqlite().on_s3(Aws::moto());
    p.put("a.csv", "k\n1\n");
    p
}

#[test]
fn a_wrong_key_is_refused_and_not_printed() {
    let mut p = with_file();
    p.config["source"]["auth"]["secret_access_key"] = json!("hunter2");
    p.failing_sync().mentions(&["source.auth"]).omits(&["hunter2"]);
}

#[test]
fn the_environment_is_used_only_if_it_is_complete() {
    let (mut p, metadata) = (with_file(), Mock::start(|_| (404, Vec::new(), String::new())));
    p.config["source"]["auth"] = json!({"type": "environment"});
    p.env = vec![
        ("AWS_METADATA_ENDPOINT".into(), metadata.url.clone()),
        ("AWS_ACCESS_KEY_ID".into(), Aws::moto().key_id.clone()),
    ];
    p.failing_sync().mentions(&["AWS_SECRET_ACCESS_KEY"]);
    p.env.push(("AWS_SECRET_ACCESS_KEY".into(), Aws::moto().secret.clone()));
    assert_eq!((p.sync()["rows_loaded"].as_u64(), metadata.requests().len()), (Some(1), 0));
}

/// Gives the ARN of a role that anyone may assume, and that allows nothing.
fn new_role(name: &str) -> String {
    let trust = json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Principal": {"AWS": "*"}, "Action": "sts:AssumeRole"}]});
    Aws::moto()
        .iam("CreateRole", &[("RoleName", name), ("AssumeRolePolicyDocument", &trust.to_string())])
        .element("Arn")
}

#[test]
fn a_role_is_assumed() {
    let (mut p, role) = (with_file(), unique_name());
    let arn = new_role(&role);
    p.config["source"]["auth"] = json!({"type": "assume_role", "role_arn": arn, "external_id": "ours", "using": p.config["source"]["auth"]});
    p.failing_sync().mentions(&["s3:ListBucket"]);
    Aws::moto()
        .iam("PutRolePolicy", &[("RoleName", &role), ("PolicyName", "all"), ("PolicyDocument", ALLOW_ALL)]);
    assert_eq!(p.sync()["rows_loaded"], 1);
}

#[test]
fn a_role_is_renewed_and_any_key_is_listed() {
    let mock = Mock::start(|asked| {
        let listing = |key, more| {
            format!(
                "<ListBucketResult><Contents><Key>{key}</Key></Contents><EncodingType>url</EncodingType>{more}</ListBucketResult>"
            )
        };
        let body = match (asked.field("ExternalId"), asked.field("list-type"), asked.field("continuation-token")) {
            ("ours", ..) => "<R><Credentials><AccessKeyId>a</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken>\
                <Expiration>2020-01-01T00:00:00Z</Expiration></Credentials></R>".to_owned(),
            (_, "2", "") => listing("/a//b+%2B%01.csv", "<IsTruncated>true</IsTruncated><NextContinuationToken>1/+=</NextContinuationToken>"),
            (_, "2", "1/+=") => listing("folder/", ""),
            _ => "k\n1\n".to_owned(),
        };
        (200, vec![("etag", "e".to_owned())], body)
    });
    let mut p = Pipeline::sqlite();
    let using = json!({"type": "access_key", "access_key_id": "id", "secret_access_key": "secret"});
    p.config["source"] = json!({"type": "s3", "bucket": "b", "endpoint": mock.url, "auth": {"type": "assume_role", "role_arn": "r", "external_id": "ours", "using": using}});
    p.rule(json!({"nested": true, "no_extension": true}));
    p.sync();
    assert_eq!(p.table().values("__file"), ["/a//b +\u{1}.csv"]);
    // The role has always expired, so it is assumed for each of two pages, one look for folders, and one read.
    assert_eq!(mock.requests().iter().filter(|asked| asked.field("Action") == "AssumeRole").count(), 4);
}

#[test]
fn a_bucket_is_retried_whatever_its_name() {
    let store = Mock::start(|_| (200, Vec::new(), "<ListBucketResult></ListBucketResult>".to_owned()));
    let proxy = Proxy::to(store.url.rsplit_once(':').unwrap().1.parse().unwrap());
    proxy.inject(Fault::Refuse, 3);
    let mut p = Pipeline::sqlite();
    // As at Amazon, the bucket's name is in the host name, and so in every network error. Requests go to the proxy.
    p.env.push(("HTTP_PROXY".into(), proxy.reroute(&store.url)));
    p.config["source"] = json!({
        "type": "s3", "bucket": "acme-certificates", "endpoint": "http://acme-certificates.s3.invalid",
        "auth": {"type": "anonymous"},
    });
    p.sync();
    assert_eq!((proxy.struck(), store.requests().len()), (3, 1));
}

/// A bucket with `a.csv`, where `refusal` may give the status and the XML of an error.
fn mocked(refusal: impl Fn(&Asked) -> Option<(u16, &'static str)> + Send + 'static) -> (Pipeline, Mock) {
    let mock = Mock::start(move |asked| match (refusal(asked), asked.field("list-type")) {
        (Some((status, error)), _) => (status, Vec::new(), format!("<Error>{error}</Error>")),
        (None, "2") => (
            200,
            Vec::new(),
            "<ListBucketResult><Contents><Key>a.csv</Key></Contents></ListBucketResult>".to_owned(),
        ),
        _ => (200, vec![("etag", "e".to_owned())], "k\n1\n".to_owned()),
    });
    let mut p = Pipeline::sqlite();
    let auth = json!({"type": "access_key", "access_key_id": "id", "secret_access_key": "secret"});
    p.config["source"] = json!({"type": "s3", "bucket": "b", "endpoint": mock.url, "auth": auth});
    (p, mock)
}

#[test]
fn a_requester_pays_only_if_asked_to() {
    let (mut p, _mock) = mocked(|asked| {
        let is_signed = asked.headers["authorization"].to_str().unwrap().contains("x-amz-request-payer");
        (!is_signed || asked.headers["x-amz-request-payer"] != "requester")
            .then_some((403, "<Code>AccessDenied</Code>"))
    });
    p.failing_sync().mentions(&["source.requester_pays"]);
    p.config["source"]["requester_pays"] = json!(true);
    assert_eq!(p.sync()["rows_loaded"], 1);
}

#[test]
fn a_refusal_by_kms_is_not_blamed_on_s3() {
    for (status, error, cause) in [
        (
            403,
            "<Code>AccessDenied</Code><Message>User: u is not authorized to perform: kms:Decrypt</Message>",
            "kms:Decrypt is not allowed",
        ),
        (400, "<Code>KMS.DisabledException</Code>", "KMS key cannot be used"),
    ] {
        let (p, _mock) = mocked(move |asked| asked.path.ends_with(".csv").then_some((status, error)));
        p.failing_sync().mentions(&[cause]).omits(&["s3:GetObject"]);
    }
}

#[test]
fn a_profile_signs_in_with_keys_a_role_or_the_cli() {
    let (mut p, aws, role) = (with_file(), Aws::moto(), unique_name());
    let arn = new_role(&role);
    aws.iam("PutRolePolicy", &[("RoleName", &role), ("PolicyName", "all"), ("PolicyDocument", ALLOW_ALL)]);
    let (home, Aws { key_id, secret, .. }) = (p.home().to_owned(), aws);
    fs::create_dir(home.join(".aws")).unwrap();
    let keys = format!("# ours\n[default]\naws_access_key_id = {key_id}\naws_secret_access_key={secret}\n");
    fs::write(home.join(".aws/credentials"), keys).unwrap();
    let config = format!(
        "[profile role]\nrole_arn = {arn}\nsource_profile = default\ns3 =\n  addressing_style = path\n\
         [profile sso]\nsso_session = s\n[profile circle]\nrole_arn = r\nsource_profile = circle\n"
    );
    fs::write(home.join(".aws/config"), config).unwrap();
    let printed = json!({"Version": 1, "AccessKeyId": key_id, "SecretAccessKey": secret});
    fs::write(home.join("aws"), format!("#!/bin/sh\n[ $4 = --profile=sso ] && echo '{printed}'\n")).unwrap();
    fs::set_permissions(home.join("aws"), fs::Permissions::from_mode(0o755)).unwrap();
    p.env = ["HOME", "PATH"].map(|name| (name.to_owned(), home.display().to_string())).into();
    for (name, failure) in [
        (None, None),
        (Some("role"), None),
        (Some("sso"), None),
        (Some("circle"), Some("in a circle")),
        (Some("lost"), Some("`lost` does not exist")),
    ] {
        p.config["source"]["auth"] = json!({"type": "profile", "name": name});
        p.call(&["check"]).expect(failure.is_some().into()).mentions(failure.as_slice());
    }
}

#[test]
fn a_profile_is_the_nodes_own_identity() {
    let (mut p, mock) = mocked(|_| None);
    p.config["source"]["auth"] = json!({"type": "profile"});
    let pipeline = blobsluice_config::Pipeline::parse(&p.config.to_string()).unwrap();
    let sources = Sources::new(pipeline.into(), Resolver::guarded(Allowed::default()));
    let fault = block_on(async move { sources.shards("").await }).unwrap_err();
    assert!(fault.to_string().contains("--allow-identity") && mock.requests().is_empty(), "{fault}");
}
