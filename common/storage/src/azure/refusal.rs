//! What Azure's refusals mean, and what mends each.

use blobsluice_model::Fault;
use chrono::{DateTime, NaiveDate, NaiveTime, Utc};

use super::Shared;
use super::account::Credential;
use crate::http::Reply;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    ListContainers,
    List,
    Read,
    ProcessQueue,
}

impl Need {
    /// The permission's name and its letter in a SAS, the resource type's, and the role that grants it.
    fn parts(self) -> ((&'static str, char), (&'static str, char), &'static str) {
        match self {
            Self::ListContainers => {
                (("List", 'l'), ("Service", 's'), "Storage Blob Data Reader, on the account")
            }
            Self::List => (("List", 'l'), ("Container", 'c'), "Storage Blob Data Reader"),
            Self::Read => (("Read", 'r'), ("Object", 'o'), "Storage Blob Data Reader"),
            Self::ProcessQueue => (("Process", 'p'), ("Object", 'o'), "Storage Queue Data Message Processor"),
        }
    }
}

impl Shared {
    /// Only the code is shown, since Azure's own text can repeat the signature.
    pub(super) fn explain(&self, reply: &Reply, need: Need) -> Fault {
        let (code, account) = (reply.code(), &self.account.name);
        let ((permission, _), _, role) = need.parts();
        let mend = |cause: String, how: &str, key: &str| {
            Fault::needs_person(format!("{cause} ({code})"), format!("{how} `{}`", self.place.key(key)))
        };
        match (code.as_str(), reply.status) {
            ("BlobArchived" | "BlobBeingRehydrated", _) => Fault::bad_file(
                "the blob is archived",
                "rehydrate it to the hot or cool tier, and it loads by itself",
            ),
            ("BlobUsesCustomerSpecifiedEncryption", _) => Fault::bad_file(
                "the blob is encrypted with its writer's own key",
                "have it written without one",
            ),
            ("ContainerNotFound" | "ContainerBeingDeleted", _) => mend(
                format!("the container does not exist in account {account}"),
                "create it, or change",
                "container",
            ),
            ("InvalidResourceName", _) if need == Need::List => mend(
                "Azure allows no container of this name".to_owned(),
                "use 3 to 63 lower-case letters, digits and `-` in",
                "container",
            ),
            ("QueueNotFound", _) => {
                Fault::needs_person("the queue does not exist", "create it, or change the trigger's `queue`")
            }
            (_, 401 | 403) | ("ResourceNotFound" | "PublicAccessNotPermitted", _) => {
                match (self.flaw_of_sas(need), &self.account.credential) {
                    (Some(flaw), _) => mend(
                        flaw,
                        &format!("make a SAS that is valid now, {}, for", self.wanted_of_sas(need)),
                        "auth",
                    ),
                    (_, Credential::Anonymous) => mend(
                        format!("account {account} does not allow this without signing in"),
                        "choose another",
                        "auth.type",
                    ),
                    _ if code == "AuthorizationPermissionMismatch" => mend(
                        format!("the {permission} permission is missing"),
                        &format!("grant {role}, to the identity in"),
                        "auth",
                    ),
                    _ if code == "ResourceNotFound" => mend(
                        format!("account {account} is not found at this address"),
                        "check `account`, and for an emulator put the account's name at the end of",
                        "endpoint",
                    ),
                    _ => mend(
                        format!("account {account} refuses the credentials or this network"),
                        "check the account's firewall, this machine's clock and",
                        "auth",
                    ),
                }
            }
            (_, 400 | 414) if need == Need::Read => {
                Fault::bad_file(format!("Azure cannot serve this name ({code})"), "rename the blob")
            }
            _ => mend(
                format!("account {account} refuses the request"),
                "check `include`, `container` and",
                "endpoint",
            ),
        }
    }

    /// All of it at once, so that the next SAS does not fail on something else.
    fn wanted_of_sas(&self, need: Need) -> String {
        if need == Need::ProcessQueue {
            return "of the account, with the Queue service and the Process permission too".to_owned();
        }
        let has_tags = self.source.include.contains(&blobsluice_config::Include::Tags);
        let permissions = if has_tags { "Read, List and Tags" } else { "Read and List" };
        let scope = match (self.source.containers.is_some(), self.account.sas("srt").is_some()) {
            (true, _) => "on the account's Blob service (resource types Service, Container and Object)",
            (false, true) => "on the Blob service (resource types Container and Object)",
            (false, false) => "on the container",
        };
        format!("with {permissions} {scope}")
    }

    /// Azure gives one code for most faults of a SAS, but its parameters show which it is.
    fn flaw_of_sas(&self, need: Need) -> Option<String> {
        let ((permission, letter), (resource, kind), _) = need.parts();
        let lacks =
            |parameter, letter| self.account.sas(parameter).is_some_and(|letters| !letters.contains(letter));
        let time = |parameter| {
            let text = self.account.sas(parameter)?;
            let by_day = || text.parse::<NaiveDate>().ok().map(|day| day.and_time(NaiveTime::MIN).and_utc());
            text.parse::<DateTime<Utc>>().or_else(|_| text.replace('Z', ":00Z").parse()).ok().or_else(by_day)
        };
        let wants_tags =
            need == Need::List && self.source.include.contains(&blobsluice_config::Include::Tags);
        Some(match (time("st"), time("se")) {
            (_, Some(expiry)) if expiry < Utc::now() => format!("the SAS expired at {expiry}"),
            (Some(start), _) if start > Utc::now() => format!("the SAS is not valid before {start}"),
            _ if lacks("ss", if need == Need::ProcessQueue { 'q' } else { 'b' }) => {
                "the SAS is not for this service".to_owned()
            }
            _ if lacks("srt", kind) => format!("the SAS lacks the {resource} resource type"),
            _ if lacks("sp", letter) => format!("the SAS lacks the {permission} permission"),
            _ if need == Need::ListContainers && self.account.sas("sr").is_some() => {
                "`containers` needs an account SAS".to_owned()
            }
            _ if wants_tags && lacks("sp", 't') => "the SAS lacks the Tags permission".to_owned(),
            _ => return None,
        })
    }
}
