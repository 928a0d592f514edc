//! Turns S3's error responses into faults that say what to change.

use blobsluice_model::Fault;

use crate::config_path::ConfigPath;
use crate::http::{Response, xml};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    ListBucket,
    GetObject,
    PutObject,
    DeleteObject,
}

/// An action that the store has refused, with the settings that it was tried under.
pub struct Refusal<'a> {
    pub action: Action,
    pub bucket: &'a str,
    pub region: &'a str,
    pub is_anonymous: bool,
    pub requester_pays: bool,
    pub config: &'a ConfigPath,
}

impl Refusal<'_> {
    /// The fault shows only the error's code, because the store's own message can repeat what was signed.
    pub fn explain(&self, response: &Response) -> Fault {
        let (code, Self { bucket, config, .. }) = (response.error_code(), self);
        let action = match self.action {
            Action::ListBucket => "s3:ListBucket",
            Action::GetObject => "s3:GetObject",
            Action::PutObject => "s3:PutObject",
            Action::DeleteObject => "s3:DeleteObject",
        };
        // S3 gives up on a body that comes too slowly.
        if matches!(&*code, "RequestTimeout" | "IncompleteBody" | "OperationAborted" | "NoSuchUpload") {
            return Fault::passing(format!("a request to bucket {bucket} was broken off ({code})"));
        }
        let other_region = response.header("x-amz-bucket-region").filter(|region| region != self.region);
        let key = match (code.as_str(), response.status) {
            ("NoSuchBucket", _) => "bucket",
            _ if other_region.is_some() => "region",
            (_, 401 | 403) | ("ExpiredToken" | "InvalidToken", _) => "auth",
            _ => "endpoint",
        };
        let (cause, remedy) = match (code.as_str(), response.status, other_region) {
            ("NoSuchBucket", ..) => (
                format!("bucket {bucket} does not exist"),
                format!("create it, or change `{}`", config.key("bucket")),
            ),
            (.., Some(region)) => {
                (format!("bucket {bucket} is in {region}"), format!("change `{config}.region`"))
            }
            (_, 401 | 403, _) if self.is_anonymous => (
                format!("bucket {bucket} does not allow {action} without signing in"),
                format!("choose another `{config}.auth.type`"),
            ),
            _ if is_denied_by_kms(&code, response) => (
                "kms:Decrypt is not allowed on the object's KMS key".to_owned(),
                format!("grant it to the identity in `{config}.auth`, in the key's policy too"),
            ),
            _ if code.starts_with("KMS.") => (
                "the object's KMS key cannot be used".to_owned(),
                "check in KMS that the key exists and is enabled".to_owned(),
            ),
            ("AccessDenied", ..) => {
                (format!("{action} is not allowed on bucket {bucket}"), self.remedy_for_denial())
            }
            (_, 401 | 403, _) | ("ExpiredToken" | "InvalidToken", ..) => (
                "the store refuses the credentials".to_owned(),
                format!("check this machine's clock, and `{config}.auth`"),
            ),
            ("InvalidURI" | "KeyTooLongError" | "XMinioInvalidObjectName", ..) => {
                return Fault::bad_file(
                    format!("the store cannot serve this name ({code})"),
                    "rename the object",
                );
            }
            _ if config.is_destination() => (
                format!("the store refuses {action}"),
                format!("check `destination.url`, `{config}.region` and `{config}.endpoint`"),
            ),
            _ => (
                "the store refuses the request".to_owned(),
                format!("check `region`, `bucket` and `{config}.endpoint`"),
            ),
        };
        Fault::needs_person(format!("{cause} ({code})"), remedy).at_key(config.key(key))
    }

    /// S3 gives no reason to a caller from another organisation, so the remedy names every one that may apply.
    fn remedy_for_denial(&self) -> String {
        let config = self.config;
        let mut remedy = format!("grant it to the identity in `{config}.auth`");
        if config.is_destination() {
            remedy += ", which needs s3:ListBucket, s3:GetObject, s3:PutObject, s3:DeleteObject and \
                       s3:AbortMultipartUpload, and with a KMS key kms:GenerateDataKey and kms:Decrypt";
        } else if self.action == Action::GetObject {
            remedy += ", with kms:Decrypt if the object has a KMS key";
        }
        if !self.requester_pays {
            remedy += &format!("; for a Requester Pays bucket, set `{config}.requester_pays`");
        }
        remedy
    }
}

/// S3 mostly has one code for its own denials and for those of KMS. Its message only chooses the wording of ours.
fn is_denied_by_kms(code: &str, response: &Response) -> bool {
    let message = xml::first(&response.body, "/Message").unwrap_or_default();
    let names_kms = message.contains("kms:Decrypt") || message.contains("customer master key");
    code == "KMS.AccessDeniedException" || (code == "AccessDenied" && names_kms)
}
