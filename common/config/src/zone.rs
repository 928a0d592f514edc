//! A rule's `timezone`. The zone database is built in, so that every node reads a time alike.

use blobsluice_model::moment::SECOND;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone, TimeZoneDatabase};
use jiff::{SignedDuration, civil};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String", inline)]
pub struct Zone(TimeZone);

/// When a zone's clocks showed some time, in microseconds since 1970 UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occurrence {
    Once(i64),
    /// The clocks were put back, and this is the earlier of the two.
    Twice(i64),
    /// The clocks were put forward past it.
    Never,
}

impl Zone {
    /// `local` is what the clocks showed, in microseconds since 1970.
    pub fn occurrence(&self, local: i64) -> Occurrence {
        let Ok(shown) =
            civil::date(1970, 1, 1).at(0, 0, 0, 0).checked_add(SignedDuration::from_micros(local))
        else {
            return Occurrence::Never;
        };
        let utc = |offset: Offset| local - i64::from(offset.seconds()) * SECOND;
        match self.0.to_ambiguous_timestamp(shown).offset() {
            AmbiguousOffset::Unambiguous { offset } => Occurrence::Once(utc(offset)),
            AmbiguousOffset::Fold { before, .. } => Occurrence::Twice(utc(before)),
            AmbiguousOffset::Gap { .. } => Occurrence::Never,
        }
    }

    pub fn name(&self) -> &str {
        self.0.iana_name().unwrap_or("UTC")
    }
}

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let zone = TimeZoneDatabase::bundled().get(&name).ok().filter(|zone| !zone.is_unknown());
        zone.map(Self).ok_or_else(|| {
            format!("`{name}` is not a known time zone; use an IANA name such as `Europe/Berlin`, or `UTC`")
        })
    }
}

impl From<Zone> for String {
    fn from(zone: Zone) -> Self {
        zone.name().to_owned()
    }
}
