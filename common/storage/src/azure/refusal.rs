//! Turns Azure's error responses into faults that say what to change.

use blobsluice_config::{AzureAuth, AzureSource, Include};
use blobsluice_model::Fault;
use chrono::{DateTime, NaiveDate, NaiveTime, Utc};

use super::account::Account;
use super::auth::Credential;
use crate::config_path::ConfigPath;
use crate::http::Response;

/// Of the built-in roles, only Storage Blob Data Owner has it.
const READ_TAGS: &str = "Microsoft.Storage/storageAccounts/blobServices/containers/blobs/tags/read";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    ListContainers,
    ListBlobs,
    ReadBlob,
    WriteBlob,
    DeleteBlob,
    ProcessQueue,
}

/// A permission or resource type: its name in Azure's portal, and the character that stands for it in a SAS.
type SasFlag = (&'static str, char);

impl Operation {
    fn permission(self) -> SasFlag {
        match self {
            Self::ListContainers | Self::ListBlobs => ("List", 'l'),
            Self::ReadBlob => ("Read", 'r'),
            Self::WriteBlob => ("Write", 'w'),
            Self::DeleteBlob => ("Delete", 'd'),
            Self::ProcessQueue => ("Process", 'p'),
        }
    }

    fn resource_type(self) -> SasFlag {
        match self {
            Self::ListContainers => ("Service", 's'),
            Self::ListBlobs => ("Container", 'c'),
            Self::ReadBlob | Self::WriteBlob | Self::DeleteBlob | Self::ProcessQueue => ("Object", 'o'),
        }
    }

    /// The role that allows this to an Entra ID identity.
    fn role(self) -> &'static str {
        match self {
            Self::ListContainers => "Storage Blob Data Reader on the account",
            Self::ListBlobs | Self::ReadBlob => "Storage Blob Data Reader",
            Self::WriteBlob | Self::DeleteBlob => "Storage Blob Data Contributor",
            Self::ProcessQueue => "Storage Queue Data Message Processor",
        }
    }
}

/// An operation that Azure has refused, with the settings that it was tried under.
pub struct Refusal<'a> {
    pub operation: Operation,
    pub account: &'a Account,
    pub source: &'a AzureSource,
    pub config: &'a ConfigPath,
}

impl Refusal<'_> {
    /// The fault shows only the error's code, because Azure's own message can repeat the signature.
    pub fn explain(&self, response: &Response) -> Fault {
        let (code, account, config) = (response.error_code(), &self.account.address.name, self.config);
        match (code.as_str(), response.status) {
            ("BlobUsesCustomerSpecifiedEncryption", _) => Fault::bad_file(
                "the blob is encrypted with a customer-provided key",
                "have it written without one",
            ),
            ("ContainerNotFound" | "ContainerBeingDeleted", _) => Fault::needs_person(
                format!("the container does not exist in account {account} ({code})"),
                format!("create it, or change `{}`", config.key("container")),
            )
            .at_key(config.key("container")),
            ("InvalidResourceName", _) if self.operation == Operation::ListBlobs => Fault::needs_person(
                format!("Azure allows no container of this name ({code})"),
                format!("use 3 to 63 lower-case letters, digits and `-` in `{}`", config.key("container")),
            )
            .at_key(config.key("container")),
            ("QueueNotFound", _) => {
                Fault::needs_person("the queue does not exist", "create it, or change the trigger's `queue`")
            }
            (_, 401 | 403) | ("ResourceNotFound" | "PublicAccessNotPermitted", _) => {
                self.explain_denial(&code)
            }
            (_, 400 | 414) if self.operation == Operation::ReadBlob => {
                Fault::bad_file(format!("Azure cannot serve this name ({code})"), "rename the blob")
            }
            _ if config.is_destination() => Fault::needs_person(
                format!("account {account} refuses the request ({code})"),
                format!(
                    "check `destination.url` and `{config}.endpoint`, and that no lease or policy holds the blobs"
                ),
            ),
            _ => Fault::needs_person(
                format!("account {account} refuses the request ({code})"),
                format!("check `include`, `container` and `{config}.endpoint`"),
            ),
        }
    }

    fn explain_denial(&self, code: &str) -> Fault {
        let (account, config) = (&self.account.address.name, self.config);
        let (cause, remedy) = if let Some(problem) = self.sas_problem() {
            (
                problem,
                format!("make a SAS that is valid now, {}, for `{config}.auth`", self.sas_requirements()),
            )
        } else if matches!(self.account.credential, Credential::Anonymous) {
            (
                format!("account {account} does not allow this without signing in"),
                format!("choose another `{config}.auth.type`"),
            )
        } else if code == "AuthorizationPermissionMismatch"
            && self.operation == Operation::ListBlobs
            && self.reads_tags()
        {
            (
                "the permission to list blobs with their tags is missing".to_owned(),
                format!(
                    "beside Storage Blob Data Reader, grant the identity in `{config}.auth` a custom role with \
                     the data action {READ_TAGS}, or take `tags` out of `include`"
                ),
            )
        } else if code == "AuthenticationFailed" && self.account.sas_parameter("sr") == Some("d") {
            let paths = if config.is_destination() {
                "the path in `destination.url`"
            } else {
                "each rule's `folder`"
            };
            (
                "the SAS is for one directory, and is not valid for this path".to_owned(),
                format!("start {paths} with that directory's path, and check `{config}.auth`"),
            )
        } else if code == "AuthorizationPermissionMismatch" {
            let (permission, _) = self.operation.permission();
            // Whatever a Destination was refused, it has to write too.
            let role = if config.is_destination() { Operation::WriteBlob } else { self.operation }.role();
            (
                format!("the {permission} permission is missing"),
                format!("grant the role {role} to the identity in `{config}.auth`"),
            )
        } else if code == "ResourceNotFound" {
            (
                format!("account {account} is not found at this address"),
                format!(
                    "check `account`, and for an emulator put the account's name at the end of `{config}.endpoint`"
                ),
            )
        } else {
            (
                format!("account {account} refuses the credentials or this network"),
                format!("check the account's firewall, this machine's clock and `{config}.auth`"),
            )
        };
        let key = match &self.source.auth {
            _ if code == "ResourceNotFound" => "account",
            AzureAuth::AccessKey { .. } => "auth.key",
            AzureAuth::Sas { url: Some(_), .. } => "auth.url",
            AzureAuth::Sas { .. } => "auth.token",
            AzureAuth::ConnectionString { .. } => "auth.value",
            _ => "auth",
        };
        Fault::needs_person(format!("{cause} ({code})"), remedy).at_key(config.key(key))
    }

    /// Everything that a SAS needs for this source, so that the user's next one does not fail on something else.
    fn sas_requirements(&self) -> String {
        if self.operation == Operation::ProcessQueue {
            return "on the account, with the Queue service and the Process permission too".to_owned();
        }
        let permissions = if self.config.is_destination() {
            "Read, Write, Delete and List"
        } else if self.reads_tags() {
            "Read, List and Tags"
        } else {
            "Read and List"
        };
        let is_account_sas = self.account.sas_parameter("srt").is_some();
        let scope = if self.source.containers.is_some() {
            "on the account's Blob service (resource types Service, Container and Object)"
        } else if is_account_sas {
            "on the Blob service (resource types Container and Object)"
        } else {
            "on the container"
        };
        format!("with {permissions} {scope}")
    }

    /// What the parameters of the SAS show to be wrong with it. Azure gives the same code for most such problems.
    fn sas_problem(&self) -> Option<String> {
        let lacks = |parameter, flag| {
            self.account.sas_parameter(parameter).is_some_and(|flags| !flags.contains(flag))
        };
        let time = |parameter| self.account.sas_parameter(parameter).and_then(parse_sas_time);
        let (permission, permission_flag) = self.operation.permission();
        let (resource_type, resource_type_flag) = self.operation.resource_type();
        let service_flag = if self.operation == Operation::ProcessQueue { 'q' } else { 'b' };
        let is_service_sas = self.account.sas_parameter("sr").is_some();
        if let Some(expiry) = time("se").filter(|expiry| *expiry < Utc::now()) {
            Some(format!("the SAS expired at {expiry}"))
        } else if let Some(start) = time("st").filter(|start| *start > Utc::now()) {
            Some(format!("the SAS is not valid before {start}"))
        } else if lacks("ss", service_flag) {
            Some("the SAS is not for this service".to_owned())
        } else if lacks("srt", resource_type_flag) {
            Some(format!("the SAS lacks the {resource_type} resource type"))
        } else if lacks("sp", permission_flag) {
            Some(format!("the SAS lacks the {permission} permission"))
        } else if self.operation == Operation::ListContainers && is_service_sas {
            Some("`containers` needs an account SAS".to_owned())
        } else if self.operation == Operation::ListBlobs && self.reads_tags() && lacks("sp", 't') {
            Some("the SAS lacks the Tags permission".to_owned())
        } else {
            None
        }
    }

    fn reads_tags(&self) -> bool {
        self.source.include.contains(&Include::Tags)
    }
}

/// A SAS gives a time to the second, to the minute, or as a date alone.
fn parse_sas_time(text: &str) -> Option<DateTime<Utc>> {
    let to_the_minute = || text.replace('Z', ":00Z").parse().ok();
    let date_alone = || Some(text.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN).and_utc());
    text.parse().ok().or_else(to_the_minute).or_else(date_alone)
}
