//! Turns Ctrl-C and SIGTERM into a request to stop.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// The exit status that shells give a process that Ctrl-C has ended.
const INTERRUPTED: i32 = 130;

/// Returns a token that the first Ctrl-C or SIGTERM cancels. A second signal ends the process at once, which is
/// safe: the loads under way roll back.
pub fn on_signal() -> std::io::Result<CancellationToken> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let stop = CancellationToken::new();
    let returned = stop.clone();
    blobsluice_tasks::spawn("waiting for signals", async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if stop.is_cancelled() {
                std::process::exit(INTERRUPTED);
            }
            stop.cancel();
        }
    });
    Ok(returned)
}
