//! Deletion vectors: the positions of the rows in a data file that no longer count.

use blobsluice_model::{Fault, Result};
use roaring::RoaringTreemap;
use uuid::Uuid;

use crate::destinations::delta::folder::{DATA, Folder};
use crate::destinations::delta::log::actions::DeletionVector;

const MAGIC: [u8; 4] = 1_681_511_377_u32.to_le_bytes();
const FILE_FORMAT: u8 = 1;
/// The length of a UUID in Z85.
const ID_LENGTH: usize = 20;

/// The vector's file within the table's folder. `None` if it has none there.
pub fn path(vector: &DeletionVector) -> Option<String> {
    let text = Some(&vector.path_or_inline_dv).filter(|_| vector.storage_type == "u")?;
    let (folder, id) = text.split_at_checked(text.len().checked_sub(ID_LENGTH)?)?;
    let id = Uuid::from_slice(&z85::decode(id).ok()?).ok()?;
    let separator = if folder.is_empty() { "" } else { "/" };
    Some(format!("{folder}{separator}deletion_vector_{id}.bin"))
}

pub async fn read(folder: &Folder, vector: &DeletionVector) -> Result<RoaringTreemap> {
    let damaged = || folder.damaged("a deletion vector is not valid");
    let bytes = if vector.storage_type == "i" {
        z85::decode(&vector.path_or_inline_dv).map_err(|_| damaged())?
    } else {
        let path = path(vector).ok_or_else(damaged)?;
        // Its length comes before it, and its checksum after.
        let start = u64::from(vector.offset.unwrap_or(1)) + 4;
        let range = start..start + u64::from(vector.size_in_bytes) + 4;
        let read = folder.lake.get_range(&folder.path_of(&path)?, range).await?;
        let read = read.ok_or_else(|| folder.gone(&path))?;
        let (bytes, checksum) = read.split_last_chunk().ok_or_else(damaged)?;
        if crc32fast::hash(bytes).to_be_bytes() != *checksum {
            return Err(damaged());
        }
        bytes.to_vec()
    };
    RoaringTreemap::deserialize_from(bytes.strip_prefix(&MAGIC).ok_or_else(damaged)?).map_err(|_| damaged())
}

pub async fn write(folder: &Folder, positions: &RoaringTreemap) -> Result<DeletionVector> {
    let mut bytes = MAGIC.to_vec();
    positions.serialize_into(&mut bytes).map_err(Fault::bug)?;
    let size = u32::try_from(bytes.len()).map_err(Fault::bug)?;
    let file =
        [&[FILE_FORMAT][..], &size.to_be_bytes(), &bytes, &crc32fast::hash(&bytes).to_be_bytes()].concat();
    let vector = DeletionVector {
        storage_type: "u".to_owned(),
        path_or_inline_dv: format!(
            "{}{}",
            DATA.trim_end_matches('/'),
            z85::encode(Uuid::new_v4().as_bytes())
        ),
        offset: Some(1),
        size_in_bytes: size,
        cardinality: positions.len(),
    };
    let path = path(&vector).ok_or_else(|| Fault::bug("a new deletion vector has no path"))?;
    folder.lake.put(&folder.path(&path), file.into()).await?;
    Ok(vector)
}
