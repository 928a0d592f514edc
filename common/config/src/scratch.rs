//! The files that programs leave beside data: locks, sidecars, logs and unfinished copies.

const DELTA_LOG: &str = "_delta_log/";

/// Whether some part of the folder's path is one in which a program keeps its own files.
pub fn is_scratch_folder(folder: &str) -> bool {
    folder.split('/').any(|part| {
        matches!(part, "_temporary" | "_delta_log" | "_spark_metadata" | "__MACOSX")
            || part.starts_with(".spark-staging")
            || part.starts_with(".hive-staging")
    })
}

/// macOS's sidecars, and the locks of Microsoft Office.
pub fn is_scratch_name(name: &str) -> bool {
    name.starts_with("._") || name.starts_with("~$")
}

/// Whether the file at this path is not data, by its name or by a folder above it.
pub fn is_scratch(path: &str) -> bool {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    is_scratch_name(name) || is_scratch_folder(folder)
}

/// Where the log of a Delta table in `folder` would be.
pub fn delta_log_in(folder: &str) -> String {
    format!("{folder}{DELTA_LOG}")
}

/// The warning to give if the file at this path belongs to a Delta table's log.
pub fn delta_warning(path: &str) -> Option<String> {
    let (table, _) =
        path.split_once(DELTA_LOG).filter(|(table, _)| table.is_empty() || table.ends_with('/'))?;
    Some(format!(
        "`{table}{DELTA_LOG}` shows that its folder is a Delta table. The log is not read, so files that the table \
         has removed would load too; export the table to a folder of its own, and load that"
    ))
}
