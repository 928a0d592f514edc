//! What is particular to S3, against mocks and against moto with its signature checks on.

use serde_json::json;

use crate::harness::{ALLOW_ALL, Aws, Fault, Mock, Pipeline, Proxy, unique_name};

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

#[test]
fn a_role_is_assumed() {
    let (mut p, role) = (with_file(), unique_name());
    let trust = json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Principal": {"AWS": "*"}, "Action": "sts:AssumeRole"}]});
    let arn = Aws::moto()
        .iam("CreateRole", &[("RoleName", &role), ("AssumeRolePolicyDocument", &trust.to_string())])
        .element("Arn");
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
    assert_eq!(mock.requests().iter().filter(|asked| asked.field("Action") == "AssumeRole").count(), 3);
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
