//! Shared and exclusive locks, made of the server's named locks, which are only exclusive.
//!
//! A lock is a gate and some seats. To share it, a session passes through the gate and keeps one seat. To have it
//! alone, a session keeps the gate, so that nobody new comes in, and waits for every seat to be free. Named locks belong to the
//! connection, so they outlast the commits that DDL makes, and end when it is reset or closed.

use blobsluice_model::digest::digest;

use super::client::Client;
use super::variables::LOCK_TIMEOUT;
use crate::error::Result;
use crate::transactional::{LockMode, Locks};

/// How many sessions can share a lock. Any more wait for one of them.
const SEATS: u32 = 64;

/// The start of the names of a lock's parts. Those names hold for the whole server, and may have 64 characters.
fn stem(client: &Client, name: &str) -> String {
    format!("blobsluice {}", digest([&client.server.database, name]))
}

/// One named lock with no seats, as an argument of `get_lock`.
pub fn plain_lock(client: &Client, name: &str) -> String {
    format!("'{}'", stem(client, name))
}

/// Takes the locks in order. If a wait runs out, it frees those that it took and gives `false`.
pub async fn try_lock(client: &mut Client, held: &mut Locks, wanted: &Locks) -> Result<bool> {
    let mut taken = Vec::new();
    for (name, &mode) in wanted {
        if held.get(name).is_some_and(|had| *had == mode || *had == LockMode::Exclusive) {
            continue;
        }
        let stem = stem(client, name);
        let is_taken = match mode {
            LockMode::Shared => share(client, &stem, &mut taken).await?,
            LockMode::Exclusive => take_alone(client, &stem, &mut taken).await?,
        };
        if !is_taken {
            for part in taken {
                client.run(&format!("do release_lock({part})")).await?;
            }
            return Ok(false);
        }
    }
    for (name, &mode) in wanted {
        let had = held.entry(name.clone()).or_insert(mode);
        *had = if mode == LockMode::Exclusive { mode } else { *had };
    }
    Ok(true)
}

async fn share(client: &mut Client, stem: &str, taken: &mut Vec<String>) -> Result<bool> {
    let (gate, first) = (format!("'{stem}'"), fastrand::u32(..SEATS));
    for attempt in 1..=SEATS {
        let seat = format!("'{stem} {}'", (first + attempt) % SEATS);
        let wait = if attempt == SEATS { LOCK_TIMEOUT } else { 0 };
        // 0: the gate is shut. 1: the seat is another's. 2: it is ours.
        let sql = format!(
            "select case when get_lock({gate}, {LOCK_TIMEOUT}) is not true then 0 \
             when get_lock({seat}, {wait}) then 1 + release_lock({gate}) else release_lock({gate}) end"
        );
        match client.run(&sql).await?.pop().map_or(0, |mut row| row.number()) {
            0 => return Ok(false),
            1 => {}
            _ => {
                taken.push(seat);
                return Ok(true);
            }
        }
    }
    Ok(false)
}

async fn take_alone(client: &mut Client, stem: &str, taken: &mut Vec<String>) -> Result<bool> {
    let gate = format!("'{stem}'");
    let outwait = |seat| {
        format!(
            "when (get_lock('{stem} {seat}', {LOCK_TIMEOUT}) and release_lock('{stem} {seat}')) is not true then 1 "
        )
    };
    // 0: the gate is shut. 1: a seat stayed taken. 2: all were free.
    let sql = format!(
        "select case when get_lock({gate}, {LOCK_TIMEOUT}) is not true then 0 {}else 2 end",
        (0..SEATS).map(outwait).collect::<String>()
    );
    let outcome = client.run(&sql).await?.pop().map_or(0, |mut row| row.number());
    taken.extend((outcome > 0).then_some(gate));
    Ok(outcome == 2)
}
