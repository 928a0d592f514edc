//! Cuts a large object into parts as it is written.

use std::sync::Arc;

use blobsluice_model::{Fault, Result};
use bytes::Bytes;

use super::faults::{checked, of_destination};
use super::objects::{Objects, Parts};

/// Every part but the last has exactly this size, as some stores require.
const PART_SIZE: usize = 8 << 20;

pub struct Upload {
    objects: Arc<dyn Objects>,
    path: String,
    unsent: Vec<u8>,
    /// `None` while the object fits in one request.
    parts: Option<Box<dyn Parts>>,
    /// Set while a part is under way, so that one that failed or was cancelled cannot leave a hole.
    lacks_part: bool,
}

impl Upload {
    pub(super) fn new(objects: Arc<dyn Objects>, path: String) -> Self {
        Self { objects, path, unsent: Vec::new(), parts: None, lacks_part: false }
    }

    pub async fn write(&mut self, mut bytes: Bytes) -> Result<()> {
        // Most objects come in one piece, which needs no copy.
        if self.unsent.is_empty() && bytes.len() <= PART_SIZE {
            self.unsent = bytes.into();
            return Ok(());
        }
        while !bytes.is_empty() {
            if self.unsent.len() == PART_SIZE {
                self.send_part().await?;
                self.unsent.reserve_exact(PART_SIZE);
            }
            let piece = bytes.split_to(bytes.len().min(PART_SIZE - self.unsent.len()));
            self.unsent.extend_from_slice(&piece);
        }
        Ok(())
    }

    /// The object is durable once this returns.
    pub async fn finish(mut self) -> Result<()> {
        if self.parts.is_some() || self.lacks_part {
            self.send_part().await?;
        }
        match &mut self.parts {
            Some(parts) => parts.finish().await.map_err(of_destination),
            None => self.objects.put(checked(&self.path)?, self.unsent.into()).await.map_err(of_destination),
        }
    }

    async fn send_part(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.lacks_part, true) {
            return Err(Fault::bug("an upload went on after one of its parts had failed"));
        }
        let parts = match &mut self.parts {
            Some(parts) => parts,
            none => {
                let started = self.objects.start_parts(checked(&self.path)?).await;
                none.insert(started.map_err(of_destination)?)
            }
        };
        parts.add(std::mem::take(&mut self.unsent).into()).await.map_err(of_destination)?;
        self.lacks_part = false;
        Ok(())
    }
}
